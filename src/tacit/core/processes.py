"""What worker processes share, a study's or a simulator's, and why none of them is forked."""

import os
import signal
import sys

from tacit.core.errors import TacitError

WORKER_ENVIRONMENT = {
    # One thread a worker, so that they share the cores and a result doesn't depend on how many.
    **dict.fromkeys(
        ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
    ),
    "XLA_PYTHON_CLIENT_PREALLOCATE": os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
    "TACIT_WORKER": "1",
}

_forked_from_jax = False


def in_worker() -> bool:
    return "TACIT_WORKER" in os.environ


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def own_cores() -> int:
    """Those that this process may fill. A worker has one."""
    return 1 if in_worker() else cores()


def ending(status: int) -> str:
    """How a process with this exit status ended."""
    if status >= 0:
        return f"it exited with status {status}"
    hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
    return f"it got signal {-status} ({signal.strsignal(-status)}){hint}"


def check_not_forked() -> None:
    """A fork copies JAX's runtime without its threads, for which the child would wait for ever."""
    if _forked_from_jax:
        raise TacitError(
            "This process was forked from one that had used JAX, so JAX would hang in it. Spawn it "
            'instead, as with multiprocessing.get_context("spawn").'
        )


def _note_fork() -> None:
    global _forked_from_jax
    # JAX's own way to ask takes a lock, which another thread may have held at the fork.
    _forked_from_jax = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
