"""Where stages run: what the scheduler needs of such a place, and this machine's processes."""

import collections
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from tacit.core import processes
from tacit.studies import bootstrap
from tacit.studies.code import Code
from tacit.studies.runtime import Runtime


class WorkerLostError(Exception):
    """A worker died before it answered. The message says how."""


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks it should be given at a time."""

    def submit(self, task: bytes) -> Future[bytes]:
        """The future holds the worker's reply, or a `WorkerLostError`."""

    def close(self) -> None:
        """Abandon the tasks that are running, and leave no process behind."""


class Local:
    """Each slot is a thread that waits on its own process, and starts another if that dies.

    `ProcessPoolExecutor` won't do: one dead worker breaks its whole pool, and its workers run the
    user's script again.
    """

    def __init__(self, code: Code, runtime: Runtime, workers: int) -> None:
        self.slots, self._code = workers, code
        self._variables = collections.defaultdict[int, dict[str, str]](runtime.turns().__next__)
        self._threads = ThreadPoolExecutor(workers)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._starting, self._closed = threading.Lock(), False
        self._scratch = tempfile.TemporaryDirectory(prefix="tacit-", ignore_cleanup_errors=True)

    def submit(self, task: bytes) -> Future[bytes]:
        return self._threads.submit(self._ask, task)

    def close(self) -> None:
        with self._starting:
            self._closed = True
            for process in self._processes.values():
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes.values():
            _reap(process)
        self._scratch.cleanup()

    def _ask(self, task: bytes) -> bytes:
        messages: list[Any] = [task]
        with self._starting:
            if self._closed:
                raise WorkerLostError("the study stopped")
            if (thread := threading.get_ident()) not in self._processes:
                self._processes[thread] = self._start(self._variables[thread])
                messages.insert(0, (sys.path, self._code.sources))
            process = self._processes[thread]
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            for message in messages:
                pickle.dump(message, process.stdin)
            process.stdin.flush()
            reply: bytes = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            with self._starting:
                del self._processes[thread]
            raise WorkerLostError(_reap(process)) from None
        return reply

    def _start(self, variables: dict[str, str]) -> subprocess.Popen[bytes]:
        _, script = self._code.sources[bootstrap.__name__]
        variables = {**self._code.worker_variables(), **variables, "TMPDIR": self._scratch.name}
        return subprocess.Popen(
            [sys.executable, "-P", "-c", script.decode()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **variables},
        )


def _reap(process: subprocess.Popen[bytes]) -> str:
    """Close its pipes, wait for it, and say how it ended."""
    with contextlib.suppress(OSError), process:
        pass
    return processes.ending(process.wait())
