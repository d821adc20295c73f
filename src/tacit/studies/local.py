"""Workers as processes on this machine.

`ProcessPoolExecutor` won't do: one dead worker breaks its whole pool, and its workers run the
user's script again.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tacit.core import processes
from tacit.studies import bootstrap
from tacit.studies.code import Code
from tacit.studies.executor import WorkerLostError


class Local:
    """Each slot is a thread that waits on its own process, and starts another if that dies."""

    def __init__(self, code: Code, workers: int) -> None:
        self.slots, self._code = workers, code
        self._threads = ThreadPoolExecutor(workers)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._starting, self._closed = threading.Lock(), False
        self._scratch = tempfile.TemporaryDirectory(prefix="tacit-", ignore_cleanup_errors=True)

    def submit(self, errand: bytes) -> Future[bytes]:
        return self._threads.submit(self._ask, errand)

    def close(self) -> None:
        with self._starting:
            self._closed = True
            for process in self._processes.values():
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes.values():
            _bury(process)
        self._scratch.cleanup()

    def _ask(self, errand: bytes) -> bytes:
        messages: list[Any] = [errand]
        with self._starting:
            if self._closed:
                raise WorkerLostError("the study stopped")
            if (thread := threading.get_ident()) not in self._processes:
                self._processes[thread] = self._start()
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
            raise WorkerLostError(_bury(process)) from None
        return reply

    def _start(self) -> subprocess.Popen[bytes]:
        _, script = self._code.sources[bootstrap.__name__]
        return subprocess.Popen(
            [sys.executable, "-P", "-c", script.decode()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **self._code.worker_variables(), "TMPDIR": self._scratch.name},
        )


def _bury(process: subprocess.Popen[bytes]) -> str:
    """Close its pipes, wait for it, and say how it ended."""
    with contextlib.suppress(OSError), process:
        pass
    return processes.ending(process.wait())
