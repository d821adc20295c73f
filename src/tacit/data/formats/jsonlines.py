"""JSON Lines, and JSON files that hold a list of steps or episodes."""

import json
import re
from pathlib import Path

from tacit.core.errors import DataError
from tacit.data.episodes import Episodes
from tacit.data.formats import containers, text
from tacit.data.tables.roles import Hints


def recognises(path: Path) -> bool:
    first = next((line.strip() for line in text.lines(path) if line.strip()), "")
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
    if (
        len(records) == 1
        and isinstance(records[0], list)
        and isinstance(records[0][-1], list | dict)
    ):
        return containers.read(records[0], hints, "JSON")
    if len(records) == 1 and isinstance(records[0], dict) and _holds_columns(records[0]):
        return containers.read(records[0], hints, "JSON")
    return containers.read(records, hints, "JSON Lines", locate=lambda row: f"line {numbers[row]}")


def _holds_columns(record: dict[str, object]) -> bool:
    """Whether a lone object holds many steps. One step has an action that is a number or vector."""
    lists = [value for value in record.values() if isinstance(value, list) and value]
    return len(lists) == len(record) or any(isinstance(value[0], list | dict) for value in lists)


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
    return containers.read(found[0] if len(found) == 1 else found, hints, "JSON")


def _malformed(error: json.JSONDecodeError, line: int) -> DataError:
    return DataError(
        f"Line {line} is not JSON at character {error.colno}: {error.msg}. "
        "Correct it, or if the file was cut short, delete that line."
    )
