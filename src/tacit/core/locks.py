"""Folders that one process at a time may write to."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from tacit.core import storage
from tacit.core.errors import RunError


@contextlib.contextmanager
def exclusive(folder: Path, check_free: Callable[[], None]) -> Iterator[None]:
    """Make the folder and hold it. The system lets go of it if the process dies.

    `check_free` raises if the folder may not be used. It runs before anything is written there,
    and again once no other process can change the answer.
    """
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        check_free()
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise RunError(
            f"Another process is working in {folder}. Wait, or choose another --out."
        ) from None
    except OSError as error:
        raise storage.write_error(folder, error) from error
    try:
        check_free()
        yield
    finally:
        lock.release(force=True)
