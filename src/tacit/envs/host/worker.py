"""The process that holds some of an environment's copies: `python -m ….worker DESCRIPTOR`."""

import contextlib
import faulthandler
import pickle
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

from tacit.core.errors import TacitError
from tacit.envs.host.guard import guarded
from tacit.envs.host.simulators import Local


def serve(connection: Connection) -> None:
    """Answer each `(group, method, arguments)` with its result, or with its error."""
    name, maker = connection.recv()
    groups: dict[int, Local] = {}
    while True:
        group, method, arguments = connection.recv()
        answer: Any = None
        try:
            with guarded(name, None):
                if method == "open":
                    groups[group] = Local(name, pickle.loads(maker), *arguments)
                elif method == "close":
                    groups.pop(group).close()
                else:
                    answer = getattr(groups[group], method)(*arguments)
        except TacitError as error:
            answer = error
        connection.send(answer)


if __name__ == "__main__":
    faulthandler.enable()
    for number in (signal.SIGINT, signal.SIGTERM):  # The run finishes its round, and then stops us.
        signal.signal(number, lambda *_: None)
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
