"""Tables with the same columns as one, so that what a column holds is told from them all."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tacit.data.episodes import Episodes
from tacit.data.tables import probing, roles
from tacit.data.tables.assembly import assemble
from tacit.data.tables.roles import Hints
from tacit.data.tables.table import Chunk, Table

_FILE = "each file"
_ROWS = 2**16


def read(tables: Mapping[str, Table], hints: Hints) -> Episodes:
    """The tables under their files' names. No episode runs on from one into the next."""
    first, starts = next(iter(tables.values())), list[int]()

    def chunks(names: Sequence[str]) -> Iterator[Chunk]:
        own, rows, given = [name for name in names if name != _FILE], 0, 0
        held: dict[str, list[Any]] = {name: [] for name in names}
        starts.clear()
        for number, table in enumerate(tables.values()):
            starts.append(rows)
            table.labels[:] = [name for name in whole.labels if name != _FILE]
            for chunk in table.read(own):
                rows += (count := len(chunk[own[0]]))
                for name, column in {**chunk, _FILE: np.full(count, number)}.items():
                    held[name] += column.tolist() if isinstance(column, np.ndarray) else column
                if rows - given >= _ROWS:
                    yield held
                    held, given = {name: [] for name in names}, rows
        yield held

    def locate(row: int) -> str:
        name, table = list(tables.items())[number := bisect.bisect(starts, row) - 1]
        return f"{name}, {table.locate(row - starts[number])}"

    decimal = "," if any(table.decimal == "," for table in tables.values()) else "."
    whole = Table(first.format, [*first.names, _FILE], chunks, locate, decimal=decimal)
    chosen = probing.refined(roles.assign(first.names, hints), first, hints)
    return assemble(whole, hints, chosen=chosen | {"episode": [_FILE, *chosen.get("episode", ())]})
