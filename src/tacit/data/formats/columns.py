"""A table that holds no steps, such as a graph's links, read whole as labels and numbers."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np

from tacit.core import cells, storage
from tacit.core.errors import DataError
from tacit.core.wording import listed, shown
from tacit.data.formats import delimited, files
from tacit.data.tables.roles import plain
from tacit.data.tables.table import Table

Name: TypeAlias = int | str


def name_of(cell: Any) -> Name:
    """`7`, `"7"` and `7.0` are one. Any other text is itself, even `NA`."""
    if isinstance(found := cells.label(cell), int):
        return found
    return "" if cell is None or cell != cell else normalize("NFC", str(cell).strip())


class Columns:
    """Those of a file, a data frame or a dict. `keys` hold labels, and are found in any case."""

    def __init__(self, table: Table, keys: Sequence[str], what: str) -> None:
        spelt = {plain(name): name for name in table.names}
        if lacking := [key for key in keys if plain(key) not in spelt]:
            raise DataError(
                f"{what} need the columns {listed(keys)}, and there is no {lacking[0]!r} among "
                f"{listed(table.names)}. Rename the one that holds it."
            )
        if twice := [name for name in table.names if table.names.count(name) > 1]:
            raise DataError(f"Two columns are called '{shown(twice[0])}'. Rename one.")
        self._table, self._spelt = table, {key: spelt[plain(key)] for key in keys}
        self.others = [
            name
            for name in table.names
            if name not in self._spelt.values() and not name.lower().startswith("unnamed")
        ]

    def labels(self, key: str, *, gaps: bool = False) -> list[Name]:
        self._table.labels[:] = [name := self._spelt.get(key, key)]
        found = [name_of(cell) for cell in self._cells(name)]
        if "" in found and not gaps:
            raise self._table.fault(found.index(""), name, "is empty. Fill it in")
        return found

    def numbers(self, name: str) -> np.ndarray:
        self._table.labels[:], name = [], self._spelt.get(name, name)
        remedy = ", or make a column of 0 and 1 for each kind"
        found = self._table.numbers(self._cells(name), name, 0, remedy).astype(np.float64)
        if found.ndim > 1 or not np.isfinite(found).all():
            row = int(np.isfinite(found).argmin()) if found.ndim == 1 else 0
            raise self._table.fault(row, name, "needs one finite number. Correct it")
        return found

    def row(self, number: int) -> str:
        return self._table.locate(number)

    def _cells(self, name: str) -> list[Any]:
        return [
            cell for chunk in self._table.read([name]) for cell in np.array(chunk[name], object)
        ]


@contextlib.contextmanager
def opened(source: Any, keys: Sequence[str], what: str) -> Iterator[Columns]:
    """Any error within names the file."""
    if isinstance(source, str | os.PathLike):
        with files.naming(path := storage.existing(source)):
            yield Columns(delimited.open_table(path), keys, what)
    elif isinstance(source, Mapping) or hasattr(source, "columns"):
        names = source if isinstance(source, Mapping) else source.columns
        content = {name: list(source[name]) for name in names}
        if len({*map(len, content.values())}) > 1:
            raise DataError("The columns differ in length. Give each a cell in every row.")
        yield Columns(Table.of("table", content), keys, what)
    else:
        raise DataError(f"{what} must be a table: a file, a data frame or a dict of columns.")
