"""How a delimited text file is written: its separator, its decimal mark and its header."""

import csv
import dataclasses
import io
import re
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from tacit.data.tables import spellings

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}

_NUMBER = r"[-+−]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
_VALUE = re.compile(
    rf"{_NUMBER}(?:\s+{_NUMBER})*|[\w.]*[\[(][\s\[(]*[-+.\d].*[\])]|true|false|yes|no|nan|-?inf"
    r"|n/?a|null|#n/a|#[a-z/0]+[!?]",
    re.IGNORECASE | re.DOTALL,
)
_INDEXED = re.compile(r"\w+(\[\d+\])+|\w+\(\d+\)")
_BRACKETED = re.compile(rb'"[^"]*"|(?<![\w\]])(\[(?:[^\[\]"]|\[[^\[\]"]*\])*\]|\([-+.,\d\se]*\))')
_SAMPLE_LINES = 200
_SAMPLE_SIZE = 2**18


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


def regular(text: bytes, separator: str, bare_brackets: bool) -> bytes:
    """The text as strict CSV: vectors are quoted, and one space parts the cells."""
    if bare_brackets:
        text = _BRACKETED.sub(lambda found: b'"%s"' % found[1] if found[1] else found[0], text)
    if separator == " ":
        text = b"\n".join(b" ".join(line.split()) for line in text.splitlines()) + b"\n"
    return text


def is_comment(line: str) -> bool:
    """A spreadsheet's errors, such as #DIV/0!, #N/A and ####, start like comments."""
    return bool(re.match(r"\s*#(?![A-Z/0]+[!?]|N/A|NV|###)", line))


def sniff(lines: Iterable[str]) -> Dialect:
    """The dialect under which most of the first lines' cells read as values."""
    sample, size = [], 0
    for line in lines:
        sample.append(line.replace("\0", "\ufffd"))
        size += len(line)
        if len(sample) >= _SAMPLE_LINES or (size > _SAMPLE_SIZE and len(sample) > 10):
            break
    text = "".join(sample).encode()
    present = [separator for separator in SEPARATORS if separator.encode() in text] or [","]
    readings = {separator: _read(text, separator) for separator in present}
    if (spaced := readings.get(" ")) and not (spaced.is_even and spaced.share == 1):
        # Where another mark makes a table, spaces are inside its cells, as in "run 2".
        tables = {s: r for s, r in readings.items() if s != " " and r.is_even}
        if "\t" in tables or any(table.fits for table in tables.values()):
            del readings[" "]
    return max(readings.values(), key=lambda r: (r.share + r.fits / 2, r.width)).dialect


def _read(text: bytes, separator: str) -> _Reading:
    parting = re.compile(rb"\s" if separator == " " else b"[\n%s]" % separator.encode())
    bare = any(parting.search(vector) for vector in _BRACKETED.findall(text))
    rows = _rows(regular(text, separator, bare).decode(), separator)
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
    skip = rows[start].line if start < len(rows) else text.count(b"\n") + 1
    titles = start - (header is not None)
    found = Dialect(separator, bare, _decimal(cells, separator), names, bool(header), skip, titles)
    steps = [row for row in data if row.values]
    is_even = all(len(row.cells) == width for row in steps) and len(cells) > len(data)
    return _Reading(found, share, fits, is_even, width)


def _rows(text: str, separator: str) -> list[_Row]:
    """The rows that aren't empty, each with the number of lines before it."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader, rows, line = csv.reader(io.StringIO(text), delimiter=separator), [], 0
    for found in reader:
        cells = [cell.strip() for cell in found]
        if any(cells):
            values = sum(map(_is_value, cells)) * (not is_comment(cells[0]))
            rows.append(_Row(line, cells, values))
        line = reader.line_num
    return rows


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
    return sum(spellings.meaning(cell.lstrip("# ")).role is not None for cell in row.cells)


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
