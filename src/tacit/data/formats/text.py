"""The one place where the bytes of a user's file become text."""

from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from tacit.core.errors import FileError

_SAMPLE = 2**16
_NARROW: dict[str, Any] = {"cp_isolation": ["utf_8", "cp1252", "latin_1"], "chunk_size": 0}
"""With no chunk to score, the first that decodes wins. Tables and maps don't look like prose."""
_WIDE: dict[str, Any] = {"cp_isolation": ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]}
"""For a file that is full of control bytes. If none of these fits, it is no text."""


def read(path: Path) -> str:
    with stream(path) as file:
        return file.read()


def stream(path: Path) -> TextIO:
    """The open file, with any line ends as `\\n` and without a byte-order mark."""
    with path.open("rb") as file:
        head = file.read(_SAMPLE)
    while len(head) > _SAMPLE // 2 and not head[-4:].isascii():  # Don't cut a character in two.
        head = head[:-4]
    options = _WIDE if sum(map(head.count, range(9))) > len(head) / 100 else _NARROW
    matches = charset_normalizer.from_bytes(
        head, 1, threshold=1, preemptive_behaviour=False, **options
    )
    if (found := matches.best()) is None:
        raise FileError(f"{path} is not a text file. Check the path.")
    return path.open(encoding=found.encoding.replace("_8", "_8_sig"), errors="backslashreplace")
