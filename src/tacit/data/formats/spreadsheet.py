"""Excel's and OpenDocument's workbooks. A sheet is read as if it had been saved as text."""

import csv
import datetime
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tacit.core.errors import DataError, require
from tacit.core.wording import listed, shown

_MARKS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def recognises(entries: Collection[str]) -> bool:
    """By the names in its zip file."""
    return not _MARKS.isdisjoint(entries)


def write_text(path: Path, sheet: str | None, target: Path) -> str:
    """Save a sheet with tabs between its cells, by default the largest. Returns a note on which."""
    calamine = require("python_calamine", extra="sheets")
    with path.open("rb") as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
    names = [
        each.name for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    if sheet is not None and sheet not in names:
        raise DataError(f"There is no sheet '{shown(sheet)}'. The sheets are: {listed(names)}.")
    sheets = map(book.get_sheet_by_name, names if sheet is None else [sheet])
    chosen = max(sheets, key=lambda each: each.height * each.width)
    if not chosen.height:
        raise DataError(f"The sheet '{shown(chosen.name)}' is empty. Give one row for each step.")
    above, _ = chosen.start  # Empty rows stay, so that a message counts rows as the sheet does.
    with target.open("w", encoding="utf-8", newline="") as text:
        text.write("\n" * above)
        csv.writer(text, "excel-tab").writerows(map(_text, row) for row in chosen.to_python())
    others = [name for name in names if name != chosen.name]
    unread = f" For another, give --sheet: {listed(others)}." * bool(others and sheet is None)
    return f"Read the sheet '{shown(chosen.name)}'.{unread}"


def _text(cell: Any) -> str:
    """A workbook stores every number as a float."""
    if isinstance(cell, datetime.timedelta):
        cell = cell / datetime.timedelta(hours=1)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return " ".join(str(cell).split())
