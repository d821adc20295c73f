"""Text files in whichever encoding they were saved."""

import codecs
from collections.abc import Iterator
from pathlib import Path

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_HEAD = 2**12
_PIECE = 2**23


def encoding(path: Path) -> str | None:
    """The encoding that the file's start shows, or None if it isn't text."""
    with path.open("rb") as file:
        head = file.read(_HEAD)
    for mark, name in _MARKS.items():
        if head.startswith(mark):
            return name
    for name, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if 0.9 * len(high_bytes) < high_bytes.count(0) and head.count(0) <= 0.55 * len(head):
            return name
    if sum(byte < 9 or 13 < byte < 27 for byte in head) > len(head) / 100:
        return None
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def lines(path: Path) -> Iterator[str]:
    with path.open(encoding=encoding(path), errors="replace") as file:
        yield from file


def pieces(path: Path, skip: int) -> Iterator[bytes]:
    """The text after `skip` lines as UTF-8, some megabytes of whole lines at a time."""
    name = encoding(path) or "utf-8"
    with path.open("rb") as file:
        if name.startswith("utf-8") and b"\r" not in file.read(2**16).replace(b"\r\n", b"")[:-1]:
            file.seek(len(codecs.BOM_UTF8) * (name == "utf-8-sig"))
            for _ in range(skip):
                file.readline()
            while piece := file.read(_PIECE):
                yield piece + file.readline()
            return
    with path.open(encoding=name, errors="replace") as decoded:
        for _ in range(skip):
            decoded.readline()
        while part := decoded.read(_PIECE):
            yield (part + decoded.readline()).encode()
