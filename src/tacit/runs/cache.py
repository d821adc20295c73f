"""What a method works out from its data before it trains, kept so that other runs can reuse it."""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tacit.core import spaces, storage
from tacit.core.errors import FileError
from tacit.data.episodes import Episodes

_MOST_BYTES = 256_000_000
"""Beyond this, what was used longest ago is deleted."""


class ArrayCache:
    """Arrays under `$XDG_CACHE_HOME/tacit/logs`, each named by a hash of all that it depends on.

    A reused array has the bits that a new one would have. So an entry that is damaged or can't be
    written costs time, and nothing else.
    """

    def __init__(self, data: Episodes | None) -> None:
        self._data = data
        self.reused: list[str] = []

    def __call__(
        self, name: str, depends_on: Sequence[Any], compute: Callable[[], np.ndarray]
    ) -> np.ndarray:
        key = json.dumps([self._context, name, depends_on], default=_digest).encode()
        path = storage.cache_folder() / "logs" / f"{name}-{_digest(key)}"
        with contextlib.suppress(FileError, OSError):
            found = storage.read_archive(path, "shelved").arrays["values"]
            path.touch()
            self.reused.append(name)
            return found
        values = compute()
        with contextlib.suppress(FileError, OSError):
            storage.write_archive(path, "shelved", {}, {"values": values})
            _trim(path.parent)
        return values

    @functools.cached_property
    def _context(self) -> list[Any]:
        assert self._data is not None
        described = [spaces.to_json(space) for space in self._data.spaces()]
        machine = [jax.__version__, np.__version__, jax.devices()[0].device_kind]
        # A study's worker runs a copy of the source, which its disk may no longer or never hold.
        code = os.environ.get("TACIT_CODE") or _code()
        return [self._data.fingerprint(), described, machine, code]


@functools.cache
def _code() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return _digest(b"".join(file.read_bytes() for file in files))


def _digest(content: bytes | np.ndarray) -> str:
    return hashlib.sha256(content if isinstance(content, bytes) else content.tobytes()).hexdigest()


def _trim(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob("[!.]*"), key=lambda path: -path.stat().st_mtime):
        if (total := total + path.stat().st_size) > _MOST_BYTES:
            path.unlink()
