"""JSON Lines, and JSON files that hold a list of steps or episodes."""

import json
import re
from pathlib import Path
from typing import Any

from tacit.core.errors import DataError
from tacit.data.episodes import Episodes
from tacit.data.formats import containers, text
from tacit.data.tables.roles import Hints


def recognises(path: Path) -> bool:
    lines = (line.strip() for line in text.lines(path))
    first = next((line for line in lines if line and not line.startswith(("#", "//", "`"))), "")
    if not first.startswith("["):
        return first.startswith("{")
    try:
        json.loads(first)
    except ValueError:  # A table can start with a bracket too, but then there is a number.
        return bool(re.fullmatch(r"\[\s*([\[{].*)?", first)) and not re.match(r"\[+\s*[-\d]", first)
    return True


def read(path: Path, hints: Hints) -> Episodes:
    records, numbers = [], []
    for number, line in enumerate(text.lines(path), 1):
        if not line.strip():
            continue
        try:
            records.append(json.loads(line))
        except json.JSONDecodeError as error:
            if records:
                raise _malformed(error, number) from None
            return _read_whole(path, hints)
        numbers.append(number)
    if len(records) == 1 and _holds_many_steps(records[0]):
        return _read_value(records[0], hints)
    return containers.read(records, hints, "JSON Lines", locate=lambda row: f"line {numbers[row]}")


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


def _read_whole(path: Path, hints: Hints) -> Episodes:
    """One value over many lines, or several such values in a row."""
    content, found, decoder = "".join(text.lines(path)), [], json.JSONDecoder()
    start, filled = 0, re.compile(r"\S")
    while following := filled.search(content, start):
        try:
            value, start = decoder.raw_decode(content, following.start())
        except json.JSONDecodeError as error:
            raise _malformed(error, error.lineno) from None
        found.append(value)
    return _read_value(found[0] if len(found) == 1 else found, hints)


def _malformed(error: json.JSONDecodeError, line: int) -> DataError:
    return DataError(
        f"Line {line} is not JSON at character {error.colno}: {error.msg}. "
        "Correct it, or if the file was cut short, delete that line."
    )
