"""Refusing data that the memory can't hold, before the system ends the process for it."""

import contextlib
import math
import re
from pathlib import Path

from tacit.core.errors import DataError

_TRIFLE = 2**26


def check(size: int, what: str) -> None:
    """Raise unless `size` more bytes fit in the memory."""
    if size > _TRIFLE and size > (free := available()):
        raise DataError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            "Use fewer episodes or a larger machine. If the file is small, it is damaged."
        )


def available() -> float:
    """The free bytes, within a container's limit. Only Linux is asked: others refuse in time."""
    limits = [math.inf]
    with contextlib.suppress(OSError):
        if found := re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text()):
            limits.append(int(found[1]) * 1024)
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)
