"""Calls into a simulator. One that raises or hangs becomes an error that says where."""

import contextlib
import signal
import threading
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from tacit.core.errors import EnvError, TacitError

TICKS = 4
"""Time is counted in ticks, so that a process that was suspended isn't taken to have hung."""


class WarnOnce:
    """Within it, a warning that this process has shown before is dropped.

    Python's own record of that is wiped whenever a filter changes, and so each copy would warn.
    """

    _shown: ClassVar[set[str]] = set()

    def __enter__(self) -> None:
        self._show = warnings.showwarning
        if not isinstance(self._show, WarnOnce):
            warnings.showwarning = self

    def __exit__(self, *_: object) -> None:
        warnings.showwarning = self._show

    def __call__(self, message: Warning | str, *details: Any, **more: Any) -> None:
        if str(message) not in self._shown:
            self._shown.add(str(message))
            self._show(message, *details, **more)


class _Hung(BaseException):
    """Not an `Exception`, which the simulator might catch."""


class Guard:
    """A context for calls to one simulator. It can be used again and again, but not nested."""

    def __init__(self, name: str, timeout: float | None = None) -> None:
        self._name, self._timeout, self._once = name, timeout, WarnOnce()
        self._handling = False

    def __enter__(self) -> None:
        self._ticks, self._own = 0, not self._handling and self._handle()
        if self._handling and self._timeout:
            signal.setitimer(signal.ITIMER_REAL, self._timeout / TICKS, self._timeout / TICKS)
        self._once.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._handling:
            signal.setitimer(signal.ITIMER_REAL, 0)
        if self._own:
            self._release()
        self._once.__exit__()
        if isinstance(error, _Hung):
            raise hung(self._name, self._timeout, _place(error, -2)) from error
        if isinstance(error, Exception | SystemExit) and not isinstance(error, TacitError):
            said = f"{type(error).__name__}: {error}".rstrip(": .")
            raise EnvError(f"{self._name} raised {said}{_place(error, -1)}.") from error

    @contextlib.contextmanager
    def ready(self) -> Iterator[None]:
        """Keep the alarm's handler for many calls: to set it takes as long as a cheap step."""
        own = self._handle()
        try:
            yield
        finally:
            if own:
                self._release()

    def _handle(self) -> bool:
        """Only the main thread can have an alarm, and only if its program has no use for one."""
        self._handling = bool(
            self._timeout
            and hasattr(signal, "setitimer")
            and threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
        )
        if self._handling:
            signal.signal(signal.SIGALRM, self._tick)
        return self._handling

    def _release(self) -> None:
        self._handling = False
        signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def _tick(self, *_: object) -> None:
        self._ticks += 1
        if self._ticks >= TICKS:
            raise _Hung


def hung(name: str, timeout: float | None, place: str = "") -> EnvError:
    return EnvError(
        f"{name} gave no answer for {timeout:g} s{place}. If it is only slow, raise --timeout "
        "(timeout=)."
    )


def _place(error: BaseException, depth: int) -> str:
    frame = traceback.extract_tb(error.__traceback__)[depth]
    return f" (in {frame.name}, at line {frame.lineno} of {Path(frame.filename).name})"
