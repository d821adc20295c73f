"""What the two kinds of worker process share: a study's, and a simulator's."""

import os
import signal
import sys

WORKER_ENVIRONMENT = {
    # One thread a worker, so that they share the cores and a result doesn't depend on how many.
    **dict.fromkeys(
        ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
    ),
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TACIT_WORKER": "1",
}


def in_worker() -> bool:
    return "TACIT_WORKER" in os.environ


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def ending(status: int) -> str:
    """How a process with this exit status ended."""
    if status >= 0:
        return f"it exited with status {status}"
    hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
    return f"it got signal {-status} ({signal.strsignal(-status)}){hint}"
