"""A simulator that raises or hangs in this process, as an error that says where."""

import contextlib
import signal
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path

from tacit.core.errors import EnvError, TacitError

TICKS = 4
"""Time is counted in ticks, so that a process that was suspended isn't taken to have hung."""


class _Hung(BaseException):
    """Not an `Exception`, which the simulator might catch."""


@contextlib.contextmanager
def guarded(name: str, timeout: float | None) -> Iterator[None]:
    try:
        with _alarm(timeout):
            yield
    except TacitError:
        raise
    except _Hung as error:
        raise hung(name, timeout, _place(error, -2)) from error
    except (Exception, SystemExit) as error:
        said = f"{type(error).__name__}: {error}".rstrip(": .")
        raise EnvError(f"{name} raised {said}{_place(error, -1)}.") from error


def hung(name: str, timeout: float | None, place: str = "") -> EnvError:
    return EnvError(
        f"{name} gave no answer for {timeout:g} s{place}. If it is only slow, raise --timeout "
        "(timeout=)."
    )


def _place(error: BaseException, depth: int) -> str:
    frame = traceback.extract_tb(error.__traceback__)[depth]
    return f" (in {frame.name}, at line {frame.lineno} of {Path(frame.filename).name})"


@contextlib.contextmanager
def _alarm(seconds: float | None) -> Iterator[None]:
    """Only the main thread can have one, and only if the host program has no use for SIGALRM."""
    if not (
        seconds
        and hasattr(signal, "setitimer")
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
    ):
        yield
        return
    ticks = 0

    def tick(*_: object) -> None:
        nonlocal ticks
        if (ticks := ticks + 1) >= TICKS:
            raise _Hung

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, seconds / TICKS, seconds / TICKS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
