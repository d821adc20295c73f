"""CSV and its relatives, whose first lines show their separator, decimal mark and header."""

import csv
import dataclasses
import io
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tacit.core.errors import DataError
from tacit.data.episodes import Episodes
from tacit.data.formats import arrow, text
from tacit.data.tables import roles
from tacit.data.tables.table import Chunk, Column, Table
from tacit.data.wording import counted, shown

_PIECE = 2**22
_SMALL = 2**16
"""So many characters are parsed without Arrow, which is an extra and slow to import."""
_WRITTEN_AT_ONCE = 2**20

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}

_NUMBER = r"[-+−]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
_VALUE = re.compile(
    rf"{_NUMBER}(?:\s+{_NUMBER})*|[\w.]*[\[(][\s\[(]*[-+.\d].*[\])]|true|false|yes|no|nan|-?inf"
    r"|n/?a|null|#n/a|#[a-z/0]+[!?]",
    re.IGNORECASE | re.DOTALL,
)
_INDEXED = re.compile(r"\w+(\[\d+\])+|\w+\(\d+\)")
_BRACKETED = re.compile(
    r'(?a)"[^"]*"|(?<![\w\]])(\[(?:[^\[\]"]|\[[^\[\]"]*\])*\]|\([-+.,\d\se]*\))'
)
_SAMPLE_LINES = 200
_SAMPLE_SIZE = 2**18


def open_table(path: Path) -> Table:
    return _File(path).table


def write(data: Episodes, path: Path, separator: str = ",") -> None:
    """One row a step and one column a number, each with the digits that give it back exactly."""
    columns = {
        name + "".join(f"[{i}]" for i in index): array[(slice(None), *index)]
        for name, array in arrow.step_columns(data)
        for index in np.ndindex(array.shape[1:])
    }
    library = arrow.library("csv")
    options = library.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    size = max(1, _WRITTEN_AT_ONCE // len(columns))
    with path.open("wb") as file:
        file.write(f"{separator.join(columns)}\n".encode())
        for start in range(0, data.steps, size):
            part = {name: _printable(each[start : start + size]) for name, each in columns.items()}
            library.write_csv(arrow.library().table(part), file, options)


def _printable(column: np.ndarray) -> Any:
    if column.dtype.kind != "f":
        return column
    array = arrow.library().array(column.astype(np.float64), mask=np.isnan(column))
    if not np.array_equal(column, np.rint(column), equal_nan=True):
        return array
    # Arrow prints 2.0 as 2, and a column of those would come back as integers.
    return arrow.library("compute").replace_substring_regex(
        array.cast("string"), r"^-?\d+$", r"\0.0"
    )


class _File:
    """Reads a file piece by piece, and remembers the rows that held no step."""

    def __init__(self, path: Path) -> None:
        with text.stream(path) as file:
            self.path, self.dialect = path, _sniff(file)
        found, self.skipped = self.dialect, list[int]()
        format = "TSV" if found.separator == "\t" else "CSV"
        self.table = Table(format, found.names, self._chunks, self._locate, decimal=found.decimal)
        if found.separator not in ",\t" and len(found.names) > 1:
            self.table.notes.append(f"Cells are parted by {_SEPARATORS[found.separator]}.")
        if found.decimal == ",":
            self.table.notes.append("Numbers have decimal commas.")
        if not found.has_header:
            self.table.notes.append("There is no header, so the columns are numbered from 0.")
        if found.titles:
            self.table.notes.append(f"Skipped {counted(found.titles, 'line')} above the data.")

    def _locate(self, row: int) -> str:
        number = self.dialect.skip + row + 1
        for skipped in self.skipped:
            number += skipped <= number
        return f"row {number} of the file (data row {row}, counted from 0)"

    def _chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        places, rows = {name: index for index, name in enumerate(self.dialect.names)}, 0
        wanted = [places[name] for name in names]
        for piece in self._pieces():
            columns = self._parse_quickly(piece, wanted) if len(piece) > _SMALL else None
            columns = columns or self._parse(piece, wanted, rows)
            rows += len(columns[0])
            yield dict(zip(names, columns, strict=True))
        if self.skipped:
            count = counted(len(self.skipped), "row")
            self.table.notes.append(f"Skipped {count} with nothing or a comment.")

    def _pieces(self) -> Iterator[str]:
        """Pieces of the file that end outside any quotes and brackets."""
        separator, bare, held = self.dialect.separator, self.dialect.bare_brackets, ""
        with text.stream(self.path) as file:
            for _ in range(self.dialect.skip):
                file.readline()
            while piece := file.read(_PIECE):
                held += piece + file.readline()
                is_open = '"' in held and held.count('"') % 2
                if not (is_open or (bare and held.count("[") > held.count("]"))):
                    yield _regular(held, separator, bare)
                    held = ""
        quoted = re.findall(rf'(?<![^\n{separator}])"(?:[^"]|"")*+"?', held)
        if quoted and quoted[-1].count('"') % 2:
            raise DataError(
                f"A quote opens and never closes, at {shown(quoted[-1])}. "
                "Close it, or if the file was cut short, delete that row."
            )
        if held:
            yield _regular(held, separator, bare)

    def _parse(self, piece: str, wanted: list[int], before: int) -> list[Column]:
        """The cells as text. `before` counts the rows of data above the piece."""
        separator, width, kept = self.dialect.separator, len(self.dialect.names), []
        first = self.dialect.skip + before + len(self.skipped) + 1
        for number, row in enumerate(_split(piece, separator), first):
            line = separator.join(row)
            if not line.strip(' \t\xa0,;|"\x1a') or (len(row) != width and _is_comment(line)):
                self.skipped.append(number)
            elif len(row) == width:
                kept.append(row)
            else:
                raise DataError(
                    f"Row {number} of the file has {counted(len(row), 'cell')}, and there are "
                    f"{width} columns: '{shown(line)}'. Correct it, or if the file was cut short, "
                    "delete it."
                )
        return [[row[index] for row in kept] for index in wanted]

    def _parse_quickly(self, piece: str, wanted: list[int]) -> list[Column] | None:
        """With Arrow, unless the piece may have rows to skip or to complain of."""
        library, names = arrow.library("csv"), list(map(str, range(len(self.dialect.names))))
        try:
            table = library.read_csv(
                arrow.reader(piece.encode()),
                library.ReadOptions(column_names=names, block_size=max(2**20, 2**10 * len(names))),
                library.ParseOptions(
                    delimiter=self.dialect.separator,
                    newlines_in_values='"' in piece,
                    ignore_empty_lines=False,
                ),
                library.ConvertOptions(null_values=[""], decimal_point=self.dialect.decimal),
            )
        except arrow.library().ArrowInvalid:
            return None
        is_full = any(each.type != "string" and not each.null_count for each in table.columns)
        return [arrow.to_column(table[index]) for index in wanted] if is_full else None


@dataclasses.dataclass(frozen=True)
class Dialect:
    """What a file's first lines show.

    Attributes:
        separator: A space stands for any run of spaces and tabs.
        bare_brackets: Whether vectors hold the separator or a line break without being quoted.
        names: The columns. They are numbered from 0 if there is no header.
        skip: The lines before the first row of data.
        titles: How many of those are neither empty nor the header.
    """

    separator: str
    bare_brackets: bool
    decimal: str
    names: list[str]
    has_header: bool
    skip: int
    titles: int


class _Row(NamedTuple):
    line: int
    cells: list[str]
    values: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


class _Reading(NamedTuple):
    """The first lines, as one separator parts them.

    Attributes:
        share: Of the rows' cells, how many are values.
        fits: The header has a name for each cell.
        is_even: Every row has the same number of cells, and several of them are filled.
    """

    dialect: Dialect
    share: float
    fits: bool
    is_even: bool
    width: int


def _regular(text: str, separator: str, bare_brackets: bool) -> str:
    """The text as strict CSV: vectors are quoted, and one space parts the cells."""
    if bare_brackets:
        text = _BRACKETED.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text)
    if separator == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
    return text


def _split(text: str, separator: str) -> Any:
    """A `csv.reader` of strict CSV."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    return csv.reader(io.StringIO(text), delimiter=separator)


def _is_comment(line: str) -> bool:
    """A spreadsheet's errors, such as #DIV/0!, #N/A and ####, start like comments."""
    return bool(re.match(r"\s*#(?![A-Z/0]+[!?]|N/A|NV|###)", line))


def _sniff(lines: Iterable[str]) -> Dialect:
    """The dialect under which most of the first lines' cells read as values."""
    sample, size = [], 0
    for line in lines:
        sample.append(line.replace("\0", "\ufffd"))
        size += len(line)
        if len(sample) >= _SAMPLE_LINES or (size > _SAMPLE_SIZE and len(sample) > 10):
            break
    text = "".join(sample)
    present = [separator for separator in _SEPARATORS if separator in text] or [","]
    readings = {separator: _reading(text, separator) for separator in present}
    if (spaced := readings.get(" ")) and not (spaced.is_even and spaced.share == 1):
        # Where another mark makes a table, spaces are inside its cells, as in "run 2".
        tables = {s: r for s, r in readings.items() if s != " " and r.is_even}
        if "\t" in tables or any(table.fits for table in tables.values()):
            del readings[" "]
    return max(readings.values(), key=lambda r: (r.share + r.fits / 2, r.width)).dialect


def _reading(text: str, separator: str) -> _Reading:
    parting = re.compile(r"\s" if separator == " " else f"[\n{separator}]")
    bare = any(parting.search(vector) for vector in _BRACKETED.findall(text))
    rows = _filled_rows(_regular(text, separator, bare), separator)
    usual = statistics.mode([row.values for row in rows if row.values] or [1])
    first = next(
        (i for i, row in enumerate(rows) if row.values > usual / 2 and not _is_numbered(rows, i)),
        len(rows),
    )
    data = rows[first:]
    width = statistics.mode([len(row.cells) for row in data or rows] or [1])
    above = [row for i, row in enumerate(rows[:first]) if _may_be_header(rows, i, width)]
    header = max(above, key=lambda row: (_recognised(row), len(row.filled), row.line), default=None)
    if header is None:  # A damaged first row is still a row.
        start = next(
            (i for i in range(first) if rows[i].values and len(rows[i].filled) == width), first
        )
        names = [str(index) for index in range(width)]
    else:  # Words under the header are units. Anything else is a row, and is held to that.
        names, start = _names(header, data, width), rows.index(header) + 1
        start = next((i for i in range(start, first) if rows[i].values), first)
    cells = [cell for row in data for cell in row.filled]
    share = sum(row.values for row in data) / max(len(cells), 1)
    fits = header is not None and len(names) == width > 1
    skip = rows[start].line if start < len(rows) else text.count("\n") + 1
    titles = start - (header is not None)
    found = Dialect(separator, bare, _decimal(cells, separator), names, bool(header), skip, titles)
    steps = [row for row in data if row.values]
    is_even = all(len(row.cells) == width for row in steps) and len(cells) > len(data)
    return _Reading(found, share, fits, is_even, width)


def _filled_rows(text: str, separator: str) -> list[_Row]:
    """The rows that aren't empty, each with the number of lines before it."""
    reader, filled, line = _split(text, separator), [], 0
    for found in reader:
        if any(cells := [cell.strip() for cell in found]):
            filled.append(
                _Row(line, cells, sum(map(_is_value, cells)) * (not _is_comment(cells[0])))
            )
        line = reader.line_num
    return filled


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell)) and not _INDEXED.fullmatch(cell)


def _may_be_header(rows: list[_Row], index: int, width: int) -> bool:
    row = rows[index]
    is_wide = len(row.filled) > width / 2
    return _recognised(row) > 1 or (is_wide and (not row.values or _is_numbered(rows, index)))


def _is_numbered(rows: list[_Row], index: int) -> bool:
    """Whether a row's numbers are the names 0, 1, 2, ..., as pandas gives to unnamed columns."""
    row, below = rows[index], rows[index + 1 : index + 2]
    numbers = [cell for cell in row.cells if _is_value(cell)]
    if not below or numbers != [str(number) for number in range(len(numbers))]:
        return False
    has_fractions = any(re.search(r"\d[.,]\d", cell) for cell in below[0].cells)
    return row.values < below[0].values or (len(numbers) > 2 and has_fractions)


def _recognised(row: _Row) -> int:
    return sum(roles.meaning(cell.lstrip("# ")).role is not None for cell in row.cells)


def _names(header: _Row, data: list[_Row], width: int) -> list[str]:
    names = header.cells[header.cells[0] == "#" and len(header.cells) > width :]
    names = [names[0].lstrip("# "), *names[1:]]
    if not any(names[width:]):
        names = names[:width]
    if not any(cell for row in data for cell in row.cells[len(names) :]):
        names += [""] * (width - len(names))  # Rows may end with a separator.
    return [name or f"unnamed {index}" for index, name in enumerate(names)]


def _decimal(cells: list[str], separator: str) -> str:
    def telling(mark: str) -> list[str]:
        fraction = re.compile(rf"[-+−]?[\d\s.,']*\d{re.escape(mark)}\d+([eE][-+]?\d+)?")
        return [cell for cell in cells if fraction.fullmatch(cell)]

    def is_plain(cell: str) -> bool:  # 1,234 may be a thousand. 0,234 and 1,23 may not.
        return not re.fullmatch(r"[-+−]?[1-9]\d{0,2}([.,]\d{3})+", cell)

    commas, points = [cell for cell in telling(",") if cell.count(",") == 1], telling(".")
    if sum(map(is_plain, commas)) > sum(map(is_plain, points)):
        return ","
    return "," if commas and not points and separator == ";" else "."
