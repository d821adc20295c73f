"""Text maps: rows of symbols, and `name = value` lines above or below them."""

import math
import re
from typing import Any, NamedTuple

from tacit.core.errors import EnvError, suggest
from tacit.envs.tabular.grid import START, WALLS, Grid

_OPTIONS = ("horizon", "slip", "terminal")
_SEPARATORS = re.compile(r"[\s,;]+")
_ENTRY = re.compile(r"(\S|\w+)\s*=\s*(.*?)[\s,;]*")


class Map(NamedTuple):
    grid: Grid
    rewards: dict[str, float]
    options: dict[str, Any]


def parse(text: str) -> Map:
    rows: list[str] = []
    entries: dict[str, Any] = {}
    for number, line in enumerate(text.splitlines(), 1):
        line = line.strip().strip("\ufeff\x1a")
        if "=" in line:
            name, value = _entry(line, number)
            if entries.setdefault(name, value) != value:
                raise EnvError(f"Line {number} of the map sets {name} again. Keep one of the two.")
        elif row := _row(line, len(rows) + 1):
            rows.append(row)
    options = {name: entries.pop(name) for name in _OPTIONS if name in entries}
    return Map(_grid(rows), entries, options)


def _entry(line: str, number: int) -> tuple[str, Any]:
    where = f"Line {number} of the map, {line[:40]!r},"
    if (found := _ENTRY.fullmatch(line)) is None:
        raise EnvError(f"{where} must be a symbol or an option, then =, then its value.")
    name, text = found.groups()
    name = name.lower() if len(name) > 1 else name
    if len(name) > 1 and name not in _OPTIONS:
        raise EnvError(f"{where} sets neither one symbol nor an option. {suggest(name, _OPTIONS)}")
    if name == "terminal":
        return name, _SEPARATORS.sub("", text)
    try:
        if math.isfinite(value := float(text.replace("−", "-"))):
            return name, value
    except ValueError:
        pass
    raise EnvError(f"{where} needs a number after the =, such as -0.5.")


def _row(line: str, number: int) -> str:
    """The cells may stand side by side, or all apart, as a spreadsheet saves them."""
    cells = [cell for cell in _SEPARATORS.split(line) if cell]
    cells = [cell[1:-1] if re.fullmatch(r'".+"', cell) else cell for cell in cells]
    if len(cells) > 1 and any(len(cell) > 1 for cell in cells):
        raise EnvError(
            f"Row {number} of the map, {line[:40]!r}, has a gap at column {len(cells[0]) + 1}. "
            "Write one symbol for each cell, with a dot for plain ground."
        )
    return "".join(cells)


def _grid(rows: list[str]) -> Grid:
    if not rows:
        raise EnvError("The map has no rows. Write one symbol for each cell, such as A..X.")
    widths = [len(row) for row in rows]
    width = max(widths, key=widths.count)
    for number, own in enumerate(widths, 1):
        if own != width:
            fault = "is missing" if own < width else "is one too many"
            raise EnvError(
                f"In the map, row {number}, column {min(own, width) + 1} {fault}: that row has "
                f"{own} cells, and others have {width}. Make all rows as long."
            )
    if not any(START in row for row in rows):
        raise EnvError(f"The map has no start. Mark the cells where episodes begin with {START}.")
    return Grid(tuple(rows))


def cell_rewards(grid: Grid, rewards: dict[str, float]) -> list[float]:
    """Each cell's reward. A start pays what plain ground does, unless it has its own."""
    known = {**dict.fromkeys(WALLS, 0.0), **({START: rewards["."]} if "." in rewards else {})}
    known |= rewards
    for state, symbol in enumerate("".join(grid.rows)):
        if symbol not in known:
            raise EnvError(
                f"In the map, {grid.place(state)} holds {symbol!r}, which has no reward. "
                f"Correct the cell, or add a line such as: {symbol} = 0"
            )
    return [known[symbol] for symbol in "".join(grid.rows)]
