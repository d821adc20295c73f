"""CSV and its relatives."""

import bisect
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core.errors import DataError
from tacit.data.episodes import Episodes
from tacit.data.formats import arrow, dialect, text
from tacit.data.tables.table import Chunk, Table
from tacit.data.wording import counted, shown

_WRITTEN_AT_ONCE = 2**20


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
        self.path, self.dialect = path, dialect.sniff(text.lines(path))
        self.skipped: list[int] = []
        found = self.dialect
        format = "TSV" if found.separator == "\t" else "CSV"
        self.table = Table(format, found.names, self._chunks, self._locate, decimal=found.decimal)
        if found.separator not in ",\t" and len(found.names) > 1:
            self.table.notes.append(f"Cells are parted by {dialect.SEPARATORS[found.separator]}.")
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
        before = self.dialect.skip
        for piece in self._pieces():
            table, odd = self._parse(piece, before)
            numbers = np.delete(np.arange(table.num_rows + len(odd)), odd) + before + 1
            empty = _empty_rows(table)
            for number in [*(before + 1 + row for row in odd), *numbers[empty].tolist()]:
                bisect.insort(self.skipped, number)
            before += table.num_rows + len(odd)
            if empty.any():
                table = table.filter(arrow.mask(~empty))
            yield {name: arrow.to_column(table[self.dialect.names.index(name)]) for name in names}
        if self.skipped:
            rows = counted(len(self.skipped), "row")
            self.table.notes.append(f"Skipped {rows} with nothing or a comment.")

    def _pieces(self) -> Iterator[bytes]:
        """Pieces of the file that end outside any quotes and brackets."""
        separator, bare, held = self.dialect.separator, self.dialect.bare_brackets, b""
        for piece in text.pieces(self.path, self.dialect.skip):
            held += piece
            is_open = b'"' in held and held.count(b'"') % 2
            if not (is_open or (bare and held.count(b"[") > held.count(b"]"))):
                yield dialect.regular(held, separator, bare)
                held = b""
        quoted = re.findall(rb'(?<![^\n%s])"(?:[^"]|"")*+"?' % separator.encode(), held)
        if quoted and quoted[-1].count(b'"') % 2:
            raise DataError(
                f"A quote opens and never closes, at {shown(quoted[-1].decode(errors='replace'))}. "
                "Close it, or if the file was cut short, delete that row."
            )
        if held:
            yield dialect.regular(held, separator, bare)

    def _parse(self, piece: bytes, before: int) -> tuple[Any, list[int]]:
        """The piece as an Arrow table, and the positions of the blank lines and comments in it."""
        library, odd, ragged = arrow.library("csv"), [], []
        width = len(self.dialect.names)

        def judge(row: Any) -> str:
            if dialect.is_comment(row.text) or not row.text.strip(' \t,;|"\x1a'):
                odd.append(row.number - 1)
                return "skip"
            ragged.append(row)
            return "error"

        def attempt(content: bytes, handler: Any) -> Any:
            return library.read_csv(
                arrow.reader(content),
                library.ReadOptions(
                    column_names=[str(index) for index in range(width)],
                    use_threads=handler is None,  # Threads don't know a row's number.
                    block_size=max(2**20, 2**10 * width) if handler is None else len(content) + 1,
                ),
                library.ParseOptions(
                    delimiter=self.dialect.separator,
                    newlines_in_values=b'"' in content,
                    ignore_empty_lines=False,
                    invalid_row_handler=handler,
                ),
                library.ConvertOptions(
                    null_values=[""], strings_can_be_null=True, decimal_point=self.dialect.decimal
                ),
            )

        try:
            return attempt(piece, None), odd
        except arrow.library().ArrowInvalid:
            pass
        try:
            return attempt(piece.decode(errors="replace").encode(), judge), odd
        except arrow.library().ArrowInvalid:
            if not ragged:
                raise
        raise DataError(
            f"Row {before + ragged[0].number} of the file has "
            f"{counted(ragged[0].actual_columns, 'cell')}, and there are {width} columns: "
            f"'{shown(ragged[0].text)}'. Correct it, or if the file was cut short, delete it."
        )


def _empty_rows(table: Any) -> np.ndarray:
    empty = np.ones(table.num_rows, bool)
    for column in sorted(table.columns, key=lambda column: column.type == "string"):
        if column.type == "string":
            empty &= [not (cell and cell.strip()) for cell in column.to_pylist()]
        else:
            empty &= arrow.to_column(column.is_null()) if column.null_count else False
        if not empty.any():
            break
    return empty
