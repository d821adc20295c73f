"""Kitchens: the published ones, and any other from a text map."""

import functools
import itertools
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tacit.core import storage
from tacit.core.errors import EnvError, suggest
from tacit.data.formats import text

Rows: TypeAlias = tuple[str, ...]
Cell: TypeAlias = tuple[int, int]
"""(x, y), counted from 0 at the north-west corner."""

FLOOR, COUNTER, ONIONS, DISHES, POT, HATCH = SYMBOLS = " XODPS"
STARTS = "12"
DIRECTIONS = ((0, -1), (0, 1), (1, 0), (-1, 0))
"""North, south, east and west."""

LAYOUTS = {
    "cramped_room": ("XXPXX", "O  2O", "X1  X", "XDXSX"),
    "asymmetric_advantages": ("XXXXXXXXX", "O XSXOX S", "X   P 1 X", "X2  P   X", "XXXDXDXXX"),
    "coordination_ring": ("XXXPX", "X 1 P", "D2X X", "O   X", "XOSXX"),
    "forced_coordination": ("XXXPX", "O X1P", "O2X X", "D X X", "XXXSX"),
    "counter_circuit": ("XXXPPXXX", "X      X", "D XXXX S", "X2    1X", "XXXOOXXX"),
}

FAR = 1000

_NAMES = {ONIONS: "onions", DISHES: "dishes", POT: "pot", HATCH: "serving hatch"}
_ONE_LINE = re.compile(r"([A-Zxodps12 .]+/){2,}[A-Zxodps12 .]*")
_MOST_CELLS, _MOST_BYTES = 256, 2**16


class Kitchen:
    """A map as tables. Cooks stand on `floor` cells, which are known by their number there.

    Attributes:
        counters: Those that a cook can face. Likewise `pots`.
        ahead: For each floor cell and direction, the floor cell to which a move leads.
        faced: For the same, the number among `SYMBOLS` of what the cook faces.
        slot: For the same, the number of the counter or the pot that it faces.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.floor = rows, _cells(rows, FLOOR + STARTS)
        near = [[(x + dx, y + dy) for dx, dy in DIRECTIONS] for x, y in self.floor]
        beside = set(itertools.chain(*near))
        self.counters = [cell for cell in _cells(rows, COUNTER) if cell in beside]
        self.pots = [cell for cell in _cells(rows, POT) if cell in beside]
        self.starts = [self.floor.index(_cells(rows, start)[0]) for start in STARTS]
        places, slots = _numbered(self.floor), _numbered(self.counters) | _numbered(self.pots)
        self.ahead = np.array([[places.get(c, own) for c in row] for own, row in enumerate(near)])
        self.faced = np.array([[max(0, SYMBOLS.find(rows[y][x])) for x, y in row] for row in near])
        self.slot = np.array([[slots.get(cell, -1) for cell in row] for row in near])

    @functools.cached_property
    def stations(self) -> dict[str, list[Cell]]:
        """The cells of each kind that a cook can use."""
        return {COUNTER: self.counters, POT: self.pots} | {
            symbol: _cells(self.rows, symbol) for symbol in (ONIONS, DISHES, HATCH)
        }

    @functools.cached_property
    def distances(self) -> np.ndarray:
        """The moves that a lone cook needs to face each of the `stations`, or `FAR`.

        The axes are (floor cell, direction, station).
        """
        cells = np.array(list(itertools.chain(*self.stations.values())))
        faced = np.array(self.floor)[:, None] + DIRECTIONS
        found = np.where((faced[:, :, None] == cells).all(axis=-1), 0, FAR)
        for _ in range(len(self.floor)):
            after_moves = found[self.ahead, np.arange(len(DIRECTIONS))]
            found = np.minimum(found, 1 + after_moves.min(axis=1, keepdims=True))
        return found.astype(np.int32)

    @property
    def terrain(self) -> Rows:
        """The map without the cooks."""
        return tuple(re.sub(f"[{STARTS}]", FLOOR, row) for row in self.rows)


@functools.cache
def kitchen_of(rows: Rows) -> Kitchen:
    _check_cells(rows)
    _check_soup(kitchen := Kitchen(rows))
    return kitchen


def rows_of(layout: Any) -> Rows:
    """From a published name, a map's file, its rows, or its text with `/` or line ends."""
    if isinstance(layout, list | tuple) and all(isinstance(row, str) for row in layout):
        layout = "\n".join(layout) + "\n"
    if not isinstance(layout, str | os.PathLike):
        raise EnvError(f"layout must be a name, a map or its file, not {layout!r:.60}.")
    if layout in LAYOUTS:
        return LAYOUTS[str(layout)]
    if isinstance(layout, str) and ("\n" in layout or _ONE_LINE.fullmatch(layout)):
        return _parse(layout.replace("/", "\n"))
    if not os.path.isfile(path := Path(layout).expanduser()):  # noqa: PTH113 (It may be too long.)
        raise EnvError(
            f"There is no layout or file {str(layout)!r}. {suggest(str(layout), LAYOUTS)}"
        )
    with storage.damaged(path):
        if path.stat().st_size > _MOST_BYTES:
            raise EnvError(f"{path} is too large for a map of at most {_MOST_CELLS} cells.")
        return _parse(text.read(path))


def place(cell: Cell) -> str:
    return f"row {cell[1] + 1}, column {cell[0] + 1}"


def _parse(drawn: str) -> Rows:
    """Floor is a space or a dot. A spreadsheet parts the cells, and leaves the floor empty."""
    lines = [line for line in drawn.strip("\x1a").splitlines() if line.strip(' \t,;"')]
    if any(re.search(r"[,;]|\S\t+\S", line) for line in lines):
        cells = (re.split(r"[,;\t]", line.rstrip(" \t,;")) for line in lines)
        lines = ["".join(cell.strip(' "') or FLOOR for cell in row) for row in cells]
    lines = textwrap.dedent("\n".join(lines)).upper().splitlines()
    rows = tuple(re.sub("[.\xa0]", FLOOR, line.rstrip()) for line in lines)
    return kitchen_of(rows).rows


def _cells(rows: Rows, symbols: str) -> list[Cell]:
    return [(x, y) for y, row in enumerate(rows) for x, own in enumerate(row) if own in symbols]


def _numbered(cells: Sequence[Cell]) -> dict[Cell, int]:
    return {cell: number for number, cell in enumerate(cells)}


def _check_cells(rows: Rows) -> None:
    if not rows:
        raise EnvError("The map is empty. Draw a row of cells on each line.")
    if (size := sum(map(len, rows))) > _MOST_CELLS:
        raise EnvError(f"The map has {size:,} cells, and the limit is {_MOST_CELLS}.")
    for y, row in enumerate(rows):
        for x, symbol in enumerate(row):
            if symbol not in SYMBOLS + STARTS:
                raise EnvError(
                    f"In the map, {place((x, y))} holds {symbol!r}. Write X for a counter, O for "
                    "onions, D for dishes, P for a pot, S for serving, 1 and 2 for the cooks, and "
                    "a space or a dot for floor."
                )
    drawn = set(_cells(rows, SYMBOLS + STARTS))
    for x, y in _cells(rows, FLOOR + STARTS):
        if any((x + dx, y + dy) not in drawn for dx, dy in DIRECTIONS):
            raise EnvError(
                f"In the map, the floor at {place((x, y))} is open to the outside. Close the "
                "kitchen with counters, X."
            )
    for start in STARTS:
        if len(found := _cells(rows, start)) != 1:
            has = f"it at {' and at '.join(map(place, found[:2]))}" if found else "none"
            raise EnvError(f"The map needs one cell marked {start} for that cook, and has {has}.")


def _check_soup(kitchen: Kitchen) -> None:
    """A cook must reach each thing, and what one holds must get to the other if it has to."""
    first, second = reach = list(_within_reach(kitchen))
    for symbol, name in _NAMES.items():
        if not (cells := _cells(kitchen.rows, symbol)):
            raise EnvError(f"No soup can be made on this map: it has no {name}, {symbol}.")
        if not (first | second) & set(cells):
            raise EnvError(
                f"No soup can be made on this map: neither cook can get to the {name} at "
                f"{place(cells[0])}."
            )
    if first & second & set(kitchen.counters):
        return

    def suppliers(symbol: str, pot: Cell) -> bool:
        return any(pot in own and own & set(_cells(kitchen.rows, symbol)) for own in reach)

    def serves(pot: Cell) -> bool:
        needs = [set(_cells(kitchen.rows, symbol)) for symbol in (DISHES, HATCH)]
        return any(pot in own and all(own & cells for cells in needs) for own in reach)

    pots = [pot for pot in kitchen.pots if pot in first | second]
    if not any(suppliers(ONIONS, pot) and serves(pot) for pot in pots):
        lacks = "dishes and a serving hatch" if suppliers(ONIONS, pots[0]) else "onions"
        raise EnvError(
            f"No soup can be made on this map: no cook gets to the pot at {place(pots[0])} and "
            f"also to {lacks}, and they share no counter to pass things over."
        )


def _within_reach(kitchen: Kitchen) -> Iterator[set[Cell]]:
    """The cells that each cook can come to face. In a corridor, one may be in the other's way."""
    ahead, (a, b) = kitchen.ahead.tolist(), kitchen.starts
    reached, fresh = {(a, b)}, [(a, b)]
    for a, b in fresh:
        for pair in (*((cell, b) for cell in ahead[a]), *((a, cell) for cell in ahead[b])):
            if pair[0] != pair[1] and pair not in reached:
                reached.add(pair)
                fresh.append(pair)
    for places in zip(*reached, strict=True):
        cells = (kitchen.floor[place] for place in set(places))
        yield {(x + dx, y + dy) for x, y in cells for dx, dy in DIRECTIONS}
