"""Independent fits on all cores. Compiled code frees the interpreter, and threads can share it."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

from tacit.core import processes

T = TypeVar("T")
R = TypeVar("R")

_own = threading.local()


@contextlib.contextmanager
def pool() -> Iterator[ThreadPoolExecutor]:
    """On leaving, work that is under way stops at its next `heed_stop`."""
    stop, count = threading.Event(), processes.own_cores()
    executor = ThreadPoolExecutor(count, initializer=setattr, initargs=(_own, "stop", stop))
    try:
        yield executor
    finally:
        stop.set()
        executor.shutdown(cancel_futures=True)


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map`. Within a pool, whose cores are taken, it does one item after another."""
    if hasattr(_own, "stop"):
        return list(map(function, items))
    with pool() as executor:
        return list(executor.map(function, items))


def heed_stop(*_: Any) -> None:
    if hasattr(_own, "stop") and _own.stop.is_set():
        raise CancelledError
