"""Ctrl-C and SIGTERM, held back until the training state is whole."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_USUAL: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


@contextlib.contextmanager
def deferred() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second signal interrupts at once."""
    asked = threading.Event()

    def handle(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    with _handled_by(handle):
        yield asked


def at_once(message: str) -> contextlib.AbstractContextManager[None]:
    """For when all is saved: either signal interrupts, with this message."""

    def handle(*_: object) -> None:
        raise KeyboardInterrupt(message)

    return _handled_by(handle)


@contextlib.contextmanager
def _handled_by(handle: Callable[..., None]) -> Iterator[None]:
    """A handler that the host program installed stays in place."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _USUAL if is_main and signal.getsignal(number) == _USUAL[number]]
    for number in taken:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, _USUAL[number])
