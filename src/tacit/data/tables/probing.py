"""What the first rows show of a table's columns, where their names don't tell."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tacit.core import cells, trees
from tacit.core.errors import DataError
from tacit.core.trees import Tree
from tacit.core.wording import listed
from tacit.data import splitting
from tacit.data.tables.columns import Columns
from tacit.data.tables.roles import Hints, Roles, plain
from tacit.data.tables.steps import Steps, gather
from tacit.data.tables.table import Table

ROWS = 40
_STAMP = re.compile(r"((chart|event|record)_?|date_?)?time(_?stamp)?(_utc)?|date")

FOUND = "found_next_obs"
"""The role of columns that repeat the following observation in the first rows."""


def refined(chosen: Roles, table: Table, hints: Hints) -> Roles:
    """Without an observation's parts that are words, and with what only the cells reveal.

    That is a next observation under any name, and dates that put an episode's rows in order.
    """
    if "obs" not in hints and any("/" in name for name in chosen["obs"]):
        sample = _sample(table, chosen["obs"])
        words = [name for name in chosen["obs"] if name in sample and _is_words(sample[name])]
        if words and len(words) < len(chosen["obs"]):
            table.notes.append(f"Left out of the observation, as not numbers: {listed(words)}.")
            kept = [name not in words for name in chosen["obs"]]
            for role in ("obs", "next_obs"):
                if len(chosen.get(role, ())) == len(kept):
                    chosen[role] = [n for n, keep in zip(chosen[role], kept, strict=True) if keep]
    if "episode" in hints and "episode" in chosen and "step" not in {*chosen, *hints}:
        stamps = [name for name in table.names if _STAMP.fullmatch(plain(name))]
        if len(stamps) == 1 and all(map(cells.is_date, _sample(table, stamps).get(stamps[0], "?"))):
            chosen["step"] = stamps
    used = {name for names in chosen.values() for name in names}
    unread = [name for name in table.names if name not in used]
    if "next_obs" not in {*chosen, *hints} and len(unread) >= len(chosen["obs"]):
        with contextlib.suppress(Exception):  # No fault in an unread column may stop the reading.
            sample = _numeric(_sample(table, [*chosen["obs"], *unread]), table.decimal)
            if found := _successors([sample.pop(name) for name in chosen["obs"]], sample):
                chosen[FOUND] = found
    return chosen


def gathered(table: Table, chosen: Roles, hints: Hints) -> tuple[Roles, Steps, Columns]:
    """The columns and their steps. Found next observations count if they hold to the end."""
    known = {role: names for role, names in chosen.items() if role != FOUND}
    if FOUND in chosen:
        with contextlib.suppress(DataError):
            steps, columns = gather(table, more := {**known, "next_obs": chosen[FOUND]}, hints)
            if _repeats(steps["obs"], len(steps["next_obs"].rows) - 1):
                table.notes.append("Next observations are told by repeating the following row.")
                return more, steps, columns
    return known, *gather(table, known, hints)


def _sample(table: Table, names: Sequence[str]) -> dict[str, Any]:
    chunk = table.sample(names) if table.sample else next(iter(table.read(names)), {})
    columns = {name: chunk[name] for name in names if name in chunk}
    return {n: c[:ROWS] for n, c in columns.items() if isinstance(c, list | tuple) or np.ndim(c)}


def _numeric(sample: Mapping[str, Any], decimal: str) -> dict[str, np.ndarray]:
    arrays = {}
    for name, column in sample.items():
        with contextlib.suppress(cells.CellError):
            arrays[name] = cells.numbers(column, decimal)
    return arrays


def _is_words(column: Any) -> bool:
    given = {str(row): [cell] for row, cell in enumerate(column) if cell is not None}
    return not _numeric(given, ".") and not _numeric(given, ",")


def _successors(obs: list[np.ndarray], others: Mapping[str, np.ndarray]) -> list[str]:
    """For each of the observation's columns, another that is one row ahead of it."""
    rows = len(obs[0])
    others = {name: column for name, column in others.items() if len(column) == rows}
    for start in range(min(rows - 2, 6)) if all(len(column) == rows for column in obs) else ():
        alike = defaultdict(list)
        for name, column in reversed(others.items()):
            alike[column[start : start + 2].astype(np.float32).tobytes()].append(name)
        keys = (column[start + 1 : start + 3].astype(np.float32).tobytes() for column in obs)
        found = [alike[key].pop() for key in keys if alike[key]]
        if len(found) == len(obs):
            first, second = _joined(obs), _joined([others[name] for name in found])
            if _repeats(first, len(splitting.breaks(first, second))):
                return found
    return []


def _joined(columns: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([column.reshape(len(column), -1) for column in columns], axis=1)


def _repeats(obs: Tree, breaks: int) -> bool:
    """Whether so few breaks are no chance. An observation that stands still proves nothing."""
    moves = len(splitting.differing(trees.take(obs, slice(1, None)), trees.take(obs, slice(-1))))
    return moves >= 3 and breaks <= moves / 3
