"""Refusing data that the memory can't hold, before the system ends the process for it."""

import contextlib
import math
import re
from pathlib import Path

from tacit.core.errors import DataError

_FOR_A_FILE = "Use fewer episodes or a larger machine. If the file is small, it is damaged."
_TRIFLE = 2**26
_CGROUPS = {
    "": ("memory.max", "memory.current", r"(?m)^(?:in)?active_file (\d+)"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", r"total_(?:in)?active_file (\d+)"),
}
"""For versions 2 and 1: the limit, the use, and the cached files in it, which give way."""


def check(size: int, what: str, remedy: str = _FOR_A_FILE) -> None:
    """Raise unless `size` more bytes fit in the memory."""
    if size > _TRIFLE and size > (free := available()):
        raise DataError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            f"{remedy}"
        )


def available(root: Path = Path("/")) -> float:
    """The free bytes, within a container's limits. Only Linux is asked: others refuse in time."""
    rooms = [math.inf]
    with contextlib.suppress(OSError):
        if found := re.search(r"MemAvailable:\s*(\d+)", (root / "proc/meminfo").read_text()):
            rooms.append(int(found[1]) * 1024)
    own = ""
    with contextlib.suppress(OSError):
        own = (root / "proc/self/cgroup").read_text()
    for controller, (limit, usage, cache) in _CGROUPS.items():
        found = re.search(rf"(?m)^\d+:{controller}:/(.*)", own)
        group = Path(found[1] if found else "")
        for folder in (root / "sys/fs/cgroup" / controller / up for up in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):  # No limit is written as "max".
                rooms.append(int((folder / limit).read_text()))
                rooms[-1] -= int((folder / usage).read_text())
                rooms[-1] += sum(map(int, re.findall(cache, (folder / "memory.stat").read_text())))
    return max(min(rooms), 0)
