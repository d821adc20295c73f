"""A JSON Lines file that only grows, and whose last line may have been cut short."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tacit.core import storage


def read(path: Path) -> list[dict[str, Any]]:
    if not path.exists():
        return []
    with storage.damaged(path):
        *whole, _ = path.read_text(encoding="utf-8").split("\n")
        rows = [json.loads(line) for line in whole]
        return [{k: v for k, v in row.items() if k != "format_version"} for row in rows]


def append(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(_lines(rows))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise storage.write_error(path, error) from error


def rewrite(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    storage.write_text(path, _lines(rows))


def _lines(rows: Iterable[Mapping[str, Any]]) -> str:
    version = {"format_version": storage.FORMAT_VERSION}
    return "".join(json.dumps({**row, **version}, allow_nan=False) + "\n" for row in rows)
