"""CSV and its relatives, whose first lines show their separator, decimal mark and header."""

import csv
import dataclasses
import io
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from tacit.core.errors import DataError
from tacit.core.wording import counted, listed, shown
from tacit.data.episodes import Episodes
from tacit.data.formats import arrow, text
from tacit.data.tables import probing, roles
from tacit.data.tables.assembly import assemble
from tacit.data.tables.roles import Hints
from tacit.data.tables.table import Chunk, Column, Table

_PIECE = 2**23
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
_LABEL = re.compile(r"\s*#\s?\d")
_LONGEST_LINE = 2**24
_MOST_COLUMNS = 500_000
_TOO_WIDE = "Give one row for each step, or save the arrays as .npz."
_MOST_ROLES = 6
_MOST_SKIPPED = 2_000_000
_SAMPLE_LINES = 200
_SAMPLE_SIZE = 2**18


def open_table(path: Path) -> Table:
    return _File(path).table


def read(path: Path, hints: Hints) -> Episodes:
    file = _File(path)
    try:
        return assemble(file.table, hints)
    except DataError:
        rows = file.few_long_rows()
        is_named = {"obs", "action"} <= {roles.meaning(row[0]).role for row in rows}
        if not (rows and (is_named or not hints or len(set(map(len, rows))) > 1)):
            raise
    if not is_named:
        raise DataError(
            f"The file has only {len(rows)} rows, of {listed(map(len, rows))} cells. If that is "
            "one row of states and one of actions, transpose it, or begin each row with its name: "
            "states, actions. If each row is a step, choose the columns with --obs and --action."
        )
    notes = ["Each row holds one role, with a cell for each step."]
    columns = {row[0]: row[1:] for row in rows}
    return assemble(Table.of("CSV", columns, notes=notes, decimal=file.dialect.decimal), hints)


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
            self.path, self.dialect = path, _sniff(iter(lambda: _line(file), ""))
        found, self.skipped = self.dialect, list[int]()
        self.places = {name: index for index, name in enumerate(found.names)}
        format = "TSV" if found.separator == "\t" else "CSV"
        self.table = Table(
            format,
            found.names,
            self._chunks,
            self._locate,
            decimal=found.decimal,
            sample=self._sample,
        )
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

    def few_long_rows(self) -> list[list[str]]:
        """All the rows, if there are a few with no header and more cells than that. Else none."""
        rows: list[list[str]] = []
        for row in (
            row for piece in self._pieces(0) for row in _split(piece, self.dialect.separator)
        ):
            while row and not row[-1].strip():
                row.pop()
            rows += [row] * bool(row)
            if len(rows) > _MOST_ROLES:
                return []
        is_long = len(rows) > 1 and all(len(row) > len(rows) + 1 for row in rows)
        return rows if is_long and _is_value(rows[0][1].strip()) else []

    def _sample(self, names: Sequence[str]) -> Chunk:
        rows = self.dialect.first_rows
        wanted = {name: self.places[name] for name in names}
        return {name: [row[index] for row in rows] for name, index in wanted.items()}

    def _chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        wanted, rows = [self.places[name] for name in names], 0
        self.skipped.clear()
        self.table.restarts.clear()
        for piece in self._pieces(self.dialect.skip):
            is_plain = len(piece) > _SMALL and not self.dialect.may_skip(piece)
            columns = self._parse_quickly(piece, wanted) if is_plain else None
            columns = columns or self._parse(piece, wanted, rows)
            rows += len(columns[0])
            if len(self.skipped) > _MOST_SKIPPED + 10 * rows:
                raise DataError(f"Over {_MOST_SKIPPED:,} rows hold no step. Delete them.")
            yield dict(zip(names, columns, strict=True))
        kinds = (
            "nothing, a comment or the header" if self.table.restarts else "nothing or a comment"
        )
        note = f"Skipped {counted(len(self.skipped), 'row')} with {kinds}."
        if self.skipped and note not in self.table.notes:
            self.table.notes.append(note)

    def _pieces(self, skip: int) -> Iterator[str]:
        """Pieces of the file that end outside any quotes and brackets."""
        separator, bare, held = self.dialect.separator, self.dialect.bare_brackets, ""
        # Each piece costs some time for each column, so a wide table needs long ones.
        size = _PIECE * min(1 + len(self.dialect.names) // 2000, 16)
        with text.stream(self.path) as file:
            for _ in range(skip):
                _line(file)
            while piece := file.read(size):
                held += piece + _line(file)
                is_open = '"' in held and held.count('"') % 2
                if not (is_open or (bare and held.count("[") > held.count("]"))):
                    yield _regular(held, separator, bare)
                    held = ""
                elif (
                    len(held) > size + 2 * _LONGEST_LINE
                ):  # The mark is a stray one, as in 5" nail.
                    yield self._closed(held)
                    held = ""
        if held:
            yield self._closed(held)

    def _closed(self, piece: str) -> str:
        separator = self.dialect.separator
        quoted = re.findall(rf'(?<![^\n{separator}])"(?:[^"]|"")*+"?', piece)
        if quoted and quoted[-1].count('"') % 2:
            raise DataError(
                f"A quote opens and never closes, at {shown(quoted[-1])}. "
                "Close it, or if the file was cut short, delete that row."
            )
        return _regular(piece, separator, self.dialect.bare_brackets)

    def _parse(self, piece: str, wanted: list[int], before: int) -> list[Column]:
        """The cells as text. `before` counts the rows of data above the piece."""
        found, kept = self.dialect, list[list[str]]()
        first, width = found.skip + before + len(self.skipped) + 1, len(found.names)
        for number, row in enumerate(_split(piece.replace("\ufeff", ""), found.separator), first):
            line = found.separator.join(row)
            if line.strip() in found.preamble:
                self.table.restarts.append(before + len(kept))
                self.skipped.append(number)
            elif not line.strip(' \t\xa0,;|"\x1a') or found.is_comment(line):
                self.skipped.append(number)
            elif len(row) == width:
                kept.append(row)
            else:
                raise DataError(
                    f"Row {number} of the file has {counted(len(row), 'cell')}, and there are "
                    f"{width} columns: '{shown(line)}'. Correct it, or if the file was cut short, "
                    "delete it."
                )
        columns = list(zip(*kept, strict=True)) or [()] * width
        return [list(columns[index]) for index in wanted]

    def _parse_quickly(self, piece: str, wanted: list[int]) -> list[Column] | None:
        """With Arrow, unless the piece may have rows to skip or to complain of."""
        library, names = arrow.library("csv"), list(map(str, range(len(self.dialect.names))))
        pyarrow, labels = arrow.library(), {self.places[name] for name in self.table.labels}
        label = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
        try:
            table = library.read_csv(
                arrow.reader(piece.encode()),
                library.ReadOptions(column_names=names, block_size=max(2**20, 2**10 * len(names))),
                library.ParseOptions(
                    delimiter=self.dialect.separator,
                    newlines_in_values='"' in piece,
                    ignore_empty_lines=False,
                ),
                library.ConvertOptions(
                    column_types={str(index): label for index in labels},
                    null_values=[""],
                    timestamp_parsers=["none"],  # Arrow would lose the hour that a cell shows.
                    decimal_point=self.dialect.decimal,
                ),
            )
        except pyarrow.ArrowInvalid:
            return None
        if all(each.type in ("string", label) or each.null_count for each in table.itercolumns()):
            return None
        return [(arrow.to_text if i in labels else arrow.to_column)(table[i]) for i in wanted]


def check_line(size: int) -> None:
    if size >= _LONGEST_LINE:
        raise DataError(f"A line has {_LONGEST_LINE:,} characters or more. {_TOO_WIDE}")


def _line(file: TextIO) -> str:
    check_line(len(line := file.readline(_LONGEST_LINE)))
    return line


@dataclasses.dataclass(frozen=True)
class Dialect:
    """What a file's first lines show.

    Attributes:
        separator: A space stands for any run of spaces and tabs.
        bare_brackets: Whether vectors hold the separator or a line break without being quoted.
        names: The columns. They are numbered from 0 if there is no header.
        skip: The lines before the first row of data.
        titles: How many of those are neither empty nor the header.
        preamble: Those lines, which stand again where another file was appended.
        hash_labels: Whether a row that starts like `#1` is a step, and no comment.
        first_rows: The cells of the first steps.
    """

    separator: str
    bare_brackets: bool
    decimal: str
    names: list[str]
    has_header: bool
    skip: int
    titles: int
    preamble: set[str]
    hash_labels: bool
    first_rows: list[list[str]]

    def is_comment(self, line: str) -> bool:
        is_full = line.count(self.separator) >= len(self.names) - 1
        is_label = _LABEL.match(line) and " " not in line.split(self.separator)[0][2:].strip()
        is_step = is_label or (is_full and (_LABEL.match(line) or line[1:2].strip()))
        return _is_comment(line) and not (self.hash_labels and is_step)

    def may_skip(self, piece: str) -> bool:
        """Whether a comment or a numbered header could pass for a step."""
        marks = [line for line in self.preamble if any(map(_is_value, line.split(self.separator)))]
        marks += [] if self.hash_labels or "#" not in piece else ["#"]
        return any(f"\n{mark}" in piece or piece.startswith(mark) for mark in marks)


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
        if len(sample) >= _SAMPLE_LINES or size > (
            _SAMPLE_SIZE if len(sample) > 10 else _LONGEST_LINE
        ):
            break
    text = "".join(sample)
    present = [separator for separator in _SEPARATORS if separator in text] or [","]
    readings = {separator: _reading(text, separator) for separator in present}
    if (spaced := readings.get(" ")) and not (spaced.is_even and spaced.share == 1):
        # Where another mark makes a table, spaces are inside its cells, as in "run 2".
        tables = {s: r for s, r in readings.items() if s != " " and r.is_even}
        if "\t" in tables or any(table.fits for table in tables.values()):
            del readings[" "]
    best = max(readings.values(), key=lambda r: (r.share + r.fits / 2, r.width))
    if best.width > _MOST_COLUMNS:
        raise DataError(f"A row has more than the {_MOST_COLUMNS:,} cells that it may. {_TOO_WIDE}")
    return best.dialect


def _reading(text: str, separator: str) -> _Reading:
    parting = re.compile(r"\s" if separator == " " else f"[\n{separator}]")
    bare = any(parting.search(vector) for vector in _BRACKETED.findall(text))
    rows = _filled_rows(strict := _regular(text, separator, bare), separator)
    hash_labels = not any(_is_value(row.cells[0]) for row in rows)
    steps = [row for row in rows if row.values and not _is_comment(row.cells[0])]
    if not hash_labels or steps:
        is_step = _LABEL.match if hash_labels else lambda _: False
        hidden = [_is_comment(row.cells[0]) and not is_step(row.cells[0]) for row in rows]
        rows = [row._replace(values=0) if h else row for row, h in zip(rows, hidden, strict=True)]
    usual = statistics.mode([row.values for row in rows if row.values] or [1])
    first = next(
        (i for i, row in enumerate(rows) if row.values > usual / 2 and not _is_numbered(rows, i)),
        len(rows),
    )
    data = rows[first:]
    width = statistics.mode([len(row.cells) for row in data or rows] or [1])
    above = [row for i, row in enumerate(rows[:first]) if _may_be_header(rows, i, width)]
    # With no number to show where the steps begin, the first of equals is the header.
    order = 1 if data else -1
    header = max(above, key=lambda r: (_recognised(r), len(r.filled), order * r.line), default=None)
    if header is None:  # A damaged first row is still a row.
        start = next(
            (i for i in range(first) if rows[i].values and len(rows[i].filled) == width), first
        )
        names = [str(index) for index in range(width)]
    else:  # Words under the header are units. Anything else is a row, and is held to that.
        names, start = _names(header, data, width), rows.index(header) + 1
        later = (i for i in range(start, first) if not data or _is_step(rows[i], rows[i + 1 :]))
        start = next(later, first)
    cells = [cell for row in data for cell in row.filled]
    share = sum(row.values for row in data) / max(len(cells), 1)
    fits = header is not None and len(names) == width > 1
    skip = rows[start].line if start < len(rows) else text.count("\n") + 1
    above_data = "\n".join(strict.split("\n", skip)[:skip])
    titles = start - (header is not None)
    steps = [row for row in data if row.values]
    preamble = {separator.join(row).strip() for row in _split(above_data, separator)} - {""}
    first_rows = [row.cells for row in steps[: probing.ROWS] if len(row.cells) == len(names)]
    decimal = _decimal(cells, separator)
    layout = (separator, bare, decimal, names, bool(header), skip, titles)
    found = Dialect(*layout, preamble, hash_labels, first_rows)
    is_even = all(len(row.cells) == width for row in steps) and len(cells) > len(data)
    return _Reading(found, share, fits, is_even, width)


def _filled_rows(text: str, separator: str) -> list[_Row]:
    """The rows that aren't empty, each with the number of lines before it."""
    reader, filled, line = _split(text, separator), [], 0
    for found in reader:
        if any(cells := [cell.strip() for cell in found[: _MOST_COLUMNS + 1]]):
            filled.append(_Row(line, cells, sum(map(_is_value, cells))))
        line = reader.line_num
    return filled


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell)) and not _INDEXED.fullmatch(cell)


def _is_step(row: _Row, below: list[_Row]) -> bool:
    """A row of words alone holds no units if they stand above words, and some come again."""
    if row.values:
        return True
    pairs = [pair for other in below for pair in zip(row.cells, other.cells, strict=False)]
    filled = [(own, other) for own, other in pairs if own]
    return any(own == other for own, other in filled) and not any(_is_value(c) for _, c in filled)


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

    cells = cells[:: 1 + len(cells) // 20_000]
    commas, points = [cell for cell in telling(",") if cell.count(",") == 1], telling(".")
    if sum(map(is_plain, commas)) > sum(map(is_plain, points)):
        return ","
    return "," if commas and not points and separator == ";" else "."
