"""From planned figures to rows of numbers, and from those to `results.csv`."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import storage
from tacit.core.errors import DataError
from tacit.studies.stage import Pending

Row = dict[str, Any]


def rows_of(figure: Row, fetch: Callable[[Pending], Any]) -> list[Row]:
    """One row, or one for each item of a series. A stage that returns None for it gives none."""
    cells = {k: _plain(fetch(v) if isinstance(v, Pending) else v) for k, v in figure.items()}
    if cells["value"] is None:
        return []
    lengths = {name: len(cell) for name, cell in cells.items() if isinstance(cell, list)}
    if lengths and ("value" not in lengths or len(lengths) < 2 or len({*lengths.values()}) > 1):
        raise DataError(
            f"A series needs a value and a swept setting of one length, and these have {lengths}."
        )
    rows = [
        {name: cell[index] if name in lengths else cell for name, cell in cells.items()}
        for index in range(lengths.get("value", 1))
    ]
    for row in rows:
        for name, cell in row.items():
            is_label = name != "value" and isinstance(cell, str | None)
            if not is_label and not (isinstance(cell, int | float) and math.isfinite(cell)):
                raise DataError(f"Its {name} must be a finite number, and is {cell!r:.80}.")
    return [{**row, "value": float(row["value"])} for row in rows]


def missing(figure: Row) -> Row:
    """Stands for a figure that wasn't computed, so that the report can tell what a mean lacks."""
    known = {k: v for k, v in figure.items() if not isinstance(v, Pending | tuple)}
    return {**known, "value": None}


def write_csv(path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(name)) for name in columns] for row in rows)
    with storage.atomic(path) as temporary:
        temporary.write_bytes(text.getvalue().encode(errors="replace"))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
