"""JSON Lines, and JSON files that hold a list of steps or episodes."""

import json
import re
from pathlib import Path
from typing import Any

from tacit.core.errors import DataError
from tacit.data import memory
from tacit.data.episodes import Episodes
from tacit.data.formats import containers, text
from tacit.data.tables.roles import Hints


def recognises(head: str) -> bool:
    """From the start of a file's text."""
    lines = (line.strip() for line in head.split("\n"))
    first = next((line for line in lines if line and not line.startswith(("#", "//", "`"))), "")
    if len(first) > 2**19 and first.startswith(("[[", "[ [")) and "\n" not in head.strip():
        return True
    if not first.startswith("["):
        return first.startswith("{")
    try:
        json.loads(first)
    except ValueError:  # A table can start with a bracket too, but then there is a number.
        return bool(re.fullmatch(r"\[\s*([\[{].*)?", first)) and not re.match(r"\[+\s*[-\d]", first)
    return True


def read(path: Path, hints: Hints) -> Episodes:
    """One value a line, one over many lines, or several such in a row."""
    memory.check(4 * path.stat().st_size, "Parsing this JSON")
    content, records, starts, end = text.read(path), [], [], 0
    decoder, filled = json.JSONDecoder(), re.compile(r"\S")
    while found := filled.search(content, end):
        try:
            record, end = decoder.raw_decode(content, found.start())
        except json.JSONDecodeError as error:
            raise DataError(
                f"Line {error.lineno} is not JSON at character {error.colno}: {error.msg}. "
                "Correct it, or if the file was cut short, delete that line."
            ) from None
        records.append(record)
        starts.append(found.start())
    if len(records) == 1 and ("\n" in content[starts[0] : end] or _holds_many_steps(records[0])):
        return _read_value(records[0], hints)

    def locate(row: int) -> str:
        return f"line {content.count(chr(10), 0, starts[row]) + 1}"

    return containers.read(records, hints, "JSON Lines", locate=locate)


def _holds_many_steps(value: Any) -> bool:
    """Whether a lone line is a whole dataset. A single step has a field that is just a number."""
    parts = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(parts, list):
        return False
    nested = [part for part in parts if isinstance(part, list | dict) and part]
    return len(nested) == len(parts) or any(
        isinstance(part, list) and isinstance(part[0], list | dict) for part in nested
    )


def _read_value(value: Any, hints: Hints) -> Episodes:
    def is_indexed(column: Any) -> bool:
        return isinstance(column, dict) and all(key.isdigit() for key in column)

    if isinstance(value, dict) and all(map(is_indexed, value.values())):  # pandas' `to_json()`.
        value = {name: list(column.values()) for name, column in value.items()}
    return containers.read(value, hints, "JSON")
