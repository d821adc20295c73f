"""A table's columns as checked arrays, one for each role."""

import contextlib
import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tacit.core import cells, trees, values
from tacit.core.errors import DataError
from tacit.core.trees import Tree
from tacit.core.wording import listed, shown, warn
from tacit.data import fields, growable_array, images, splitting
from tacit.data.tables import roles
from tacit.data.tables.columns import GAP, Columns, Vocabulary
from tacit.data.tables.roles import Group, Hints, Roles
from tacit.data.tables.table import Chunk, Column, Table

BLANK = -1
"""A flag whose cell is empty. In any other role, NaN marks one."""

_CARRY = ". With --missing carry, gaps are marked and take the episode's latest value"


@dataclasses.dataclass(frozen=True)
class Successors:
    """Next observations, held only for `rows`. Every other one is the following row's."""

    rows: np.ndarray
    values: Tree

    @classmethod
    def of(cls, observations: Tree, following: Tree) -> Self:
        last = len(trees.leaves(following)[0]) - 1
        rows = np.append(splitting.breaks(observations, following), last)
        return cls(rows, trees.take(following, rows))

    def at(self, observations: Tree, rows: np.ndarray) -> Tree:
        slots = np.searchsorted(self.rows, rows)
        held = self.rows[slots] == rows

        def choose(own: np.ndarray, observed: np.ndarray) -> np.ndarray:
            chosen: np.ndarray = own[slots].astype(np.result_type(own, observed))
            chosen[~held] = observed[rows[~held] + 1]
            return chosen

        return trees.tree_map(choose, self.values, observations)

    def breaks(self, observations: Tree) -> np.ndarray:
        rows, own = self.rows[:-1], trees.take(self.values, slice(-1))
        return rows[splitting.differing(trees.take(observations, rows + 1), own)]


Steps = dict[str, Any]
"""By role: a tree of observations, `Successors`, and one array for each of the others."""


def gather(table: Table, chosen: Roles, hints: Hints) -> tuple[Steps, Columns]:
    """Read the chosen columns. An episode's label becomes its rank among the labels."""
    worded = [name for name in chosen.get("reward", ()) if getattr(name, "word", None)]
    table.labels[:] = [*chosen.get("episode", ()), *worded]
    reader = _Reader(table, chosen, hints)
    chunks = map(reader.read, table.read(list(dict.fromkeys(itertools.chain(*chosen.values())))))
    steps: Steps = growable_array.join(part for part in chunks if part)
    if not steps:
        raise DataError("There are no steps under the columns' names. Give one row for each step.")
    for name in worded:
        if cells.key(name.word) not in map(cells.key, found := reader.outcomes[name].labels):  # type: ignore[attr-defined]
            raise DataError(
                f"--reward asks for {roles.spelt(name)}. It holds: {listed(found) or 'nothing'}."
            )
    if "next_obs" in steps:
        steps["next_obs"] = Successors(*steps["next_obs"])
    if reader.clock and not np.isnan(times := steps["step"]).any():
        if reader.clock == "date":
            times = _unwound(times, steps.get("episode"), cells.HOUR)
            steps["step"] = times.astype(np.int64).view("M8[us]")
        elif "episode" in steps:
            steps["step"] = _unwound(times, steps["episode"], 24 * cells.HOUR)
    if "episode" in steps:
        order = sorted(reader.labels, key=lambda label: [cells.natural(part) for part in label])
        steps["episode"] = np.argsort([reader.labels[label] for label in order])[steps["episode"]]
    return steps, reader.columns


def _unwound(times: np.ndarray, episode: np.ndarray | None, turn: float) -> np.ndarray:
    """Times that run on where a clock went back by `turn`: at midnight, or as summer time ends.

    That is only believed if it explains every row of an episode that is out of order.
    """
    episode = np.zeros(len(times)) if episode is None else episode
    rows = np.argsort(episode, kind="stable")
    rises = np.diff(times[rows]) * (np.diff(episode[rows]) == 0)
    for way in (1, -1):
        back, forward = way * rises < 0, way * rises > 0
        longest, at_night = turn / 2, True
        if turn == cells.HOUR:
            longest = 2 * np.median(abs(rises[forward])) if forward.sum() > 2 * back.sum() else 0
            at_night = (times[rows[1:][back]] % (24 * cells.HOUR) < 4 * cells.HOUR).all()
        gaps = turn - abs(rises[back])
        if at_night and ((gaps > 0) & (gaps <= longest)).all():
            return times + way * turn * np.append(0, np.cumsum(back))[np.argsort(rows)]
    return times


def blank_rows(tree: Tree) -> np.ndarray:
    """The rows in which every cell is empty."""
    leaves = trees.leaves(tree)
    if any(values.all_finite(leaf) for leaf in leaves):
        return np.zeros(0, np.int64)
    blank = [np.isnan(leaf).reshape(len(leaf), -1).all(axis=1) for leaf in leaves]
    return np.flatnonzero(np.all(blank, axis=0))


class _Reader:
    """Turns one chunk after another into arrays, and knows where in the file it is."""

    def __init__(self, table: Table, chosen: Roles, hints: Hints) -> None:
        self.table, self.chosen = table, dict(chosen)
        if "next_obs" in chosen:
            self.chosen["next_obs"] = list(roles.alike(chosen["obs"], chosen["next_obs"]))
        self.labels: dict[tuple[str, ...], int] = {}
        self.columns = Columns(table, self.chosen, hints)
        self.outcomes: dict[str, Vocabulary] = {}
        self.offset, self.clock = 0, ""
        self.day_first: bool | None = None

    def read(self, chunk: Chunk) -> Steps:
        if not (count := self._count(chunk)):
            return {}
        if not self.offset:
            self.columns.inspect(chunk)
        steps: Steps = {}
        for role, names in self.chosen.items():
            if role == "episode":
                steps[role] = self._codes(names, chunk)
            elif role == "step":
                steps[role] = self._counter(chunk[names[0]])
            elif role == "propensity":
                steps[role] = self._propensities(names[0], chunk)
            elif role in roles.FLAGS:
                steps[role] = self._flags(role, names[0], chunk)
            else:
                groups = roles.arrange(names) if role.endswith("obs") else roles.group(names)
                steps[role] = trees.tree_map(lambda group: self._stack(group, chunk), groups)
                if role.endswith("obs") and self.columns.carries:
                    steps[role] = _with_gaps(steps[role], may_be_blank=role != "obs")
                if role != "next_obs":
                    self._check(steps[role], groups, chunk, role)
        if "next_obs" in steps:
            steps["next_obs"] = self._successors(steps["obs"], steps["next_obs"], chunk)
        self.offset += count
        return steps

    def _count(self, chunk: Chunk) -> int:
        """The chunk's steps. Observations may be more, as they can hold each episode's last."""
        sizes = {}
        for name in (name for names in self.chosen.values() for name in names):
            column = chunk[name]
            if not (isinstance(column, list | tuple) or np.ndim(column)):
                raise DataError(f"'{name}' is a single value. Give one row for each step.")
            sizes[name] = len(column)
        counted = self.chosen[roles.counting(self.chosen)][0]
        observed = dict.fromkeys(self.chosen["obs"])
        has_spares = not {"next_obs", "step"} & self.chosen.keys()
        for name, size in sizes.items():
            model = self.chosen["obs"][0] if name in observed and has_spares else counted
            if size != sizes[model]:
                raise DataError(
                    f"There are {size} rows in {name} and {sizes[model]} in {model}. "
                    "Give one row of each for every step."
                )
        return sizes[counted]

    def _numbers(self, name: str, chunk: Chunk) -> np.ndarray:
        if word := getattr(name, "word", None):
            words = self.outcomes.setdefault(name, Vocabulary(name))
            codes = words(chunk[name], self.table.decimal)
            same = [cells.key(label) == cells.key(word) for label in words.labels]
            return np.where(np.isnan(codes), np.nan, np.isin(codes, np.flatnonzero(same)))
        array = self.columns.numbers(name, chunk[name], self.offset)
        if (entries := getattr(name, "entries", None)) is None:
            return array
        if array.ndim < 2 or not roles.is_within(entries, array.shape[1]):
            raise DataError(
                f"There is no {shown(roles.spelt(name))}: a row of '{shown(name)}' has shape "
                f"{array.shape[1:]}. Count from 0, and end a slice after its last column."
            )
        return np.ascontiguousarray(array[:, entries])

    def _stack(self, group: Group, chunk: Chunk) -> np.ndarray:
        parts = [self._numbers(name, chunk) for name in group.names]
        if empty := [name for name, part in zip(group.names, parts, strict=True) if not part.size]:
            raise self.table.fault(self.offset, empty[0], "holds no numbers. Choose another")
        for name, part in zip(group.names, parts, strict=True) if not self.offset else ():
            self.columns.saw(name, part)
            if isinstance(name, roles.Term) and part.size != len(part):
                raise self.table.fault(0, name, "holds vectors. Give a weight to single numbers")
        if len(parts) > 1:
            for name, part in zip(group.names, parts, strict=True):
                if not self.offset and images.is_image(part):
                    warn(
                        f"'{shown(name)}' holds images, which are flattened and joined to the "
                        "other columns. To keep them as images, give each part a key, as in "
                        f"--obs pixels={shown(name)},state=..."
                    )
            parts = [np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)]
        return parts[0].reshape(len(parts[0]), *group.shape) if group.shape else parts[0]

    def _check(self, tree: Tree, groups: Tree, chunk: Chunk, role: str, rows: Any = None) -> None:
        """Raise at a number that isn't finite, unless it is a blank that may have a meaning."""
        if all(values.all_finite(leaf) for leaf in trees.leaves(tree)):
            return
        for leaf, group in zip(trees.leaves(tree), trees.leaves(groups), strict=True):
            kept = np.arange(len(leaf)) if rows is None else rows
            kept = np.delete(kept, blank_rows(tree)) if role != "obs" else kept
            for name in () if values.all_finite(leaf) else group.names:
                part = self._numbers(name, chunk)[kept]
                is_outcome = role == "reward" and part.ndim == 1
                if is_outcome or (role.endswith("obs") and self.columns.carries):
                    part = np.where(np.isnan(part), 0, part)
                if not values.all_finite(part):
                    row, column, fault = values.first_fault(part)
                    remedy = _CARRY * ("nan" in fault and role.endswith("obs"))
                    fault = "is empty or NaN" if "nan" in fault else fault
                    fault = f"at position {column} {fault}" if part.ndim > 1 else fault
                    problem = f"{fault}. Correct it, or leave that episode out{remedy}"
                    raise self.table.fault(self.offset + int(kept[row]), name, problem)

    def _successors(self, observations: Tree, following: Tree, chunk: Chunk) -> Tree:
        groups = roles.arrange(self.chosen["next_obs"])
        first = trees.leaves(following)[0]
        if np.isnan(first[0]).all() and len(blank_rows(following)) == len(first):
            following = trees.tree_map(lambda leaf: np.full(leaf.shape, np.nan), observations)
        fields.check_alike(observations, following, "the next observations")
        found = Successors.of(observations, following)
        self._check(found.values, groups, chunk, "next_obs", found.rows)
        return found.rows + self.offset, found.values

    def _flags(self, role: str, name: str, chunk: Chunk) -> np.ndarray:
        array = self._numbers(name, chunk)
        if array.size != len(array):
            raise self.table.fault(self.offset, name, "holds several values. Give one flag a step")
        array = array.reshape(-1)
        if array.dtype == bool:
            return array.view(np.int8)
        blank = np.isnan(array)
        if (bad := (array != 0) & (array != 1) & ~blank).any():
            problem = f"holds {array[bad.argmax()]}, but a flag is 0 or 1. Correct it"
            problem += f", or if the column is no flag, give {roles.flag(role)} none"
            raise self.table.fault(self.offset + int(bad.argmax()), name, problem)
        return (array == 1).view(np.int8) + BLANK * blank.view(np.int8)

    def _propensities(self, name: str, chunk: Chunk) -> np.ndarray:
        array = self._numbers(name, chunk).astype(np.float64)
        if array.size != len(array):
            problem = "holds several values. Give only the probability of the action that was taken"
            raise self.table.fault(self.offset, name, problem)
        array = array.reshape(-1)
        if (bad := (array <= 0) | np.isinf(array)).any():
            problem = f"holds {array[bad.argmax()]:g}, but an action that was taken had a chance "
            problem += "above 0. Give its probability, and not the logarithm"
            raise self.table.fault(self.offset + int(bad.argmax()), name, problem)
        return array

    def _codes(self, names: Sequence[str], chunk: Chunk) -> np.ndarray:
        """A number for each row's episode, whose label may be text and span several columns."""
        parts = [_comparable(chunk[name]) for name in names]
        for name, part in zip(names, parts, strict=True):
            if part.dtype.kind == "f" and (rounded := np.abs(part) >= 2.0**53).any():
                problem = "holds a number too long to tell from its neighbours. Put a letter in it"
                raise self.table.fault(self.offset + int(rounded.argmax()), name, problem)
        changes = np.any([part[1:] != part[:-1] for part in parts], axis=0)
        heads, codes = np.append(0, np.flatnonzero(changes) + 1), []
        for row, *found in zip(heads, *(part[heads].tolist() for part in parts), strict=True):
            label = tuple(map(_label, found))
            for name, text in zip(names, label, strict=True):
                if text in ("", "nan", "NaN", "None"):
                    raise self.table.fault(self.offset + int(row), name, "is empty. Fill it in")
            codes.append(self.labels.setdefault(label, len(self.labels)))
        return np.repeat(np.array(codes, np.int32), np.diff(heads, append=len(parts[0])))

    def _counter(self, column: Column) -> np.ndarray:
        """Numbers, or times in microseconds. Any other column counts nothing: it is all NaN."""
        if self.day_first is None:
            self.day_first = cells.is_day_first(column)
        with contextlib.suppress(ValueError):
            self.clock, times = cells.times(column, self.day_first)
            return times
        with contextlib.suppress(cells.CellError):
            if (array := cells.numbers(column, self.table.decimal)).size == len(column):
                return array.reshape(-1)
        return np.full(len(column), np.nan)


def _with_gaps(rows: np.ndarray, *, may_be_blank: bool) -> np.ndarray:
    gaps = np.isnan(rows)
    if may_be_blank:
        gaps[blank_rows(rows)] = False
    return np.where(gaps, GAP, rows)


def _label(cell: Any) -> str:
    """`1.1` and `1.10` are two labels. `1`, `1.0` and `1.0e+00` are one."""
    text = " ".join(unicodedata.normalize("NFC", str(cell)).split())
    text = repr(float(text)) if re.fullmatch(r"-?\d\.\d+[eE][-+]\d+", text) else text
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def _comparable(column: Column) -> np.ndarray:
    if isinstance(column, np.ndarray) and column.size == len(column):
        return column.reshape(-1)
    return np.array([str(cell) for cell in column])
