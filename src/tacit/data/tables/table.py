"""What a format's reader offers: names, and the columns behind them on request."""

import dataclasses
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from tacit.core import cells
from tacit.core.errors import DataError
from tacit.core.wording import shown

Column: TypeAlias = np.ndarray | list[Any]
"""An array with one row a step, or a list of cells: numbers, text, sequences or None."""

Chunk: TypeAlias = Mapping[str, Column]


def _from_zero(row: int) -> str:
    return f"row {row} (counted from 0)"


@dataclasses.dataclass(frozen=True)
class Table:
    """Named columns. The parts of a nested column are named by a path, as in `obs/angle`.

    Attributes:
        format: The kind of file.
        names: The columns, in the file's order.
        read: Gives the named columns, some rows at a time, so that a large file is never held
            twice and a column that isn't needed is never parsed.
        locate: Names a row, counted from 0, as the user would find it in the file.
        notes: What the reader guessed or skipped. `read` may add to them.
        decimal: The mark that the file's text uses before a fraction.
        sample: Gives the first rows of the named columns, where `read` would cost much more.
        labels: The columns that `read` should give as the file spells them, and not as numbers.
        restarts: The rows at which an appended file begins. `read` may add to them.
        stopped: Episodes end where a person stopped recording, unless a flag says otherwise.
    """

    format: str
    names: Sequence[str]
    read: Callable[[Sequence[str]], Iterable[Chunk]]
    locate: Callable[[int], str] = _from_zero
    notes: list[str] = dataclasses.field(default_factory=list)
    decimal: str = "."
    sample: Callable[[Sequence[str]], Chunk] | None = None
    labels: list[str] = dataclasses.field(default_factory=list)
    restarts: list[int] = dataclasses.field(default_factory=list)
    stopped: bool = False

    @classmethod
    def of(cls, format: str, columns: Mapping[Any, Any], **details: Any) -> Self:
        """A table of columns that are in memory already."""
        flat = dict(flatten(columns))
        return cls(format, list(flat), lambda _: [flat], **details)

    def numbers(self, column: Column, name: str, first_row: int, remedy: str = "") -> np.ndarray:
        """`remedy` is offered if a cell holds a word."""
        try:
            return cells.numbers(column, self.decimal)
        except cells.CellError as error:
            row, problem = error.args
            raise self.fault(
                first_row + row, name, problem + remedy * (cells.NO_NUMBER in problem)
            ) from None

    def fault(self, row: int, name: str, problem: str) -> DataError:
        return DataError(f"In {self.locate(row)}, column '{shown(name)}' {problem}.")


def flatten(columns: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each column under its path. A column whose cells are mappings is a column for each key."""
    for key, column in columns.items():
        name = f"{prefix}/{escape(key)}" if prefix else str(key)
        if isinstance(column, np.ndarray) and column.dtype == object and column.ndim < 2:
            column = column.tolist()
        if isinstance(column, list) and _holds_mappings(column):
            column = transpose(column)
        if isinstance(column, Mapping):
            yield from flatten(column, name)
        else:
            yield name, column


def transpose(records: Sequence[Mapping[Any, Any] | None]) -> dict[Any, list[Any]]:
    """Columns from rows. Where a row lacks a key, the cell is None."""
    keys = dict.fromkeys(key for record in records for key in record or ())
    return {key: [record.get(key) if record else None for record in records] for key in keys}


def escape(key: Any) -> str:
    """A key as one part of a path. `urllib.parse.unquote` undoes it."""
    return "".join(
        urllib.parse.quote(c, safe="") if c in '%/[]",;' or c.isspace() else c for c in str(key)
    )


def _holds_mappings(column: list[Any]) -> bool:
    return all(cell is None or isinstance(cell, Mapping) for cell in column) and any(column)
