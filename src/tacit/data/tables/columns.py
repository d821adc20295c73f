"""Columns of observations and actions that hold words, codes or times, or that have gaps."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tacit.core import cells
from tacit.core.cells import Label
from tacit.core.errors import DataError, SettingError
from tacit.core.schema import Column, Schema, in_order
from tacit.core.wording import counted, listed, shown, warn
from tacit.data import encoding
from tacit.data.episodes import Episodes
from tacit.data.tables import roles
from tacit.data.tables.roles import Hints, Roles
from tacit.data.tables.table import Chunk, Table

GAP = float(np.finfo(np.float32).min)
"""Stands for a missing observation until the episodes are known, as NaN would equal nothing."""

_MOST_CATEGORIES = 1_000
_MOST_DOSES = 32
"""A column with more values than this is a measurement, if they are numbers or start like them."""

_DECLARE = ", or if the column holds categories, name it with --categorical"
_WEIGH_WORDS = ", or give each word a reward, as in --reward result:won=1,result:lost=-1"


class Vocabulary:
    """Numbers the labels of a column as they come."""

    def __init__(
        self,
        name: str,
        stated: Sequence[Label] = (),
        most: int = _MOST_CATEGORIES,
        refusal: str = "",
    ) -> None:
        self.stated, self._most = tuple(stated), most
        self._refusal = refusal or (
            f"'{shown(name)}' has over {most:,} different words or codes. Leave it out, or put "
            "them in fewer groups."
        )
        self.labels = list(stated)
        self._codes = {cells.key(label): code for code, label in enumerate(stated)}

    def __call__(self, column: Any, decimal: str) -> np.ndarray:
        found = column.reshape(-1).tolist() if isinstance(column, np.ndarray) else column
        codes = {cell: self._code(cells.label(cell, decimal)) for cell in dict.fromkeys(found)}
        return np.fromiter(map(codes.__getitem__, found), np.float64, len(found))

    def _code(self, label: Label | None) -> float:
        if label is None:
            return np.nan
        if (code := self._codes.setdefault(cells.key(label), len(self.labels))) == len(self.labels):
            self.labels.append(label)
        if len(self.labels) > self._most:
            raise DataError(self._refusal)
        return code


class Columns:
    """Reads the cells of such columns as numbers, and then gives the episodes their schema."""

    def __init__(self, table: Table, chosen: Roles, hints: Hints) -> None:
        self._table, self.carries = table, "missing" in hints
        self._obs, self._actions = chosen["obs"], chosen.get("action", [])
        self._observed = set(self._obs)
        self._is_flat = isinstance(roles.arrange(self._obs), roles.Group)
        self._readable = [*self._obs, *self._actions] if self._is_flat else self._actions
        following = chosen.get("next_obs", ())
        self._models = dict(zip(following, self._obs, strict=False))
        self._widths: dict[str, tuple[int, ...]] = {}
        self._clocks: dict[str, list[Column]] = {}
        self._words = {
            name: Vocabulary(name, stated)
            for name, stated in roles.categorical(table.names, hints).items()
        }
        self._remedies = {
            **dict.fromkeys(chosen.get("reward", ()), _WEIGH_WORDS),
            **dict.fromkeys(self._readable, _DECLARE),
        }
        if idle := [name for name in self._words if name not in {*self._obs, *self._actions}]:
            raise SettingError(
                f"--categorical names {listed(idle)}, which neither --obs nor --action does."
            )
        if not self._is_flat and (self.carries or self._words.keys() & self._observed):
            raise SettingError(
                "Gaps and categories can't stand in a Dict. Give --obs without keys."
            )
        table.labels.extend(self._words)
        table.labels.extend(name for name, model in self._models.items() if model in self._words)

    @property
    def are_coded(self) -> bool:
        return bool(self._words or self._clocks)

    def inspect(self, chunk: Chunk) -> None:
        """Tell from the first rows which columns hold words or times."""
        for name in self._readable:
            if name in self._words or cells.is_numeric(column := chunk[name]):
                continue
            if name in self._observed and (clocks := _clocks(name, column)):
                self._clocks[name] = clocks
            elif _holds_words(column, self._table.decimal):
                self._words[name] = Vocabulary(name)
        if worded := [name for name in self._actions if name in self._words]:
            for name in (name for name in self._actions if name not in self._words):
                mixed = (
                    f"The action '{shown(worded[0])}' is a choice, and '{shown(name)}' is an "
                    "amount. A policy can't make both. Put the amounts in a few groups, or leave "
                    "one column out."
                )
                self._words[name] = Vocabulary(name, most=_MOST_DOSES, refusal=mixed)

    def numbers(self, name: str, column: Any, first_row: int) -> np.ndarray:
        model = self._models.get(name, name)
        if model in self._words:
            if not _holds_single_cells(column):
                raise self._table.fault(first_row, name, "holds vectors, which are no categories")
            return self._words[model](column, self._table.decimal)
        if model in self._clocks:
            try:
                found = cells.clock(column, self._clocks[model][0].day_first)
            except cells.CellError as error:
                raise self._table.fault(first_row + error.args[0], name, error.args[1]) from None
            return np.column_stack([found[own.clock] for own in self._clocks[model]])
        if self.carries and name in self._observed and _says_none(column):
            warn(f"In '{shown(name)}', 'none' is taken for a gap. If it means 0, write that.")
        return self._table.numbers(column, name, first_row, self._remedies.get(name, ""))

    def saw(self, name: str, array: np.ndarray) -> None:
        self._widths.setdefault(roles.spelt(name), array.shape[1:])

    def finish(self, data: Episodes) -> Episodes:
        """With its words numbered in order, its gaps filled, and its columns' names."""
        notes = []
        if self._is_flat and (self.carries or {*self._words, *self._clocks} & self._observed):
            own = tuple(column for name in self._obs for column in self._columns(name))
            parts = (data.observations, data.padded_finals())
            rows = np.concatenate([part.reshape(len(part), -1) for part in parts], dtype=np.float64)
            rows[rows == GAP] = np.nan
            values = encoding.Values(own, rows).under(self._ordered(own))
            columns = encoding.with_fills(values.columns, values.rows)
            data = encoding.with_observations(data, values._replace(columns=columns))
            notes += _notes(columns, np.isnan(rows[: data.steps]).mean(axis=0))
        elif self._is_flat:
            data = data.replace(schema=Schema(self._plain(self._obs)))
        if self._words.keys() & set(self._actions):
            own = tuple(column for name in self._actions for column in self._columns(name))
            data = encoding.with_actions(data, own, columns := self._ordered(own))
            notes += [
                f"The action '{shown(c.name)}' is numbered from 0 as: {listed(c.categories)}."
                for c in columns
            ]
        else:
            observed = data.schema.observations if data.schema else ()
            data = data.replace(schema=Schema(observed, self._plain(self._actions)))
        schema = None if data.schema == Schema() else data.schema
        return data.replace(schema=schema, notes=(*data.notes, *notes))

    def _plain(self, names: Sequence[str]) -> tuple[Column, ...]:
        """An array's entries and a headerless file's columns have only positions."""
        if any(self._widths[roles.spelt(name)] or name.isdigit() for name in names):
            return ()
        return tuple(Column(str(roles.spelt(name))) for name in names)

    def _columns(self, name: str) -> list[Column]:
        title = str(roles.spelt(name))
        if name in self._words:
            return [Column(title, tuple(self._words[name].labels))]
        if name in self._clocks:
            return self._clocks[name]
        indices = np.ndindex(self._widths[title])
        return [Column(title + "".join(f"[{i}]" for i in index)) for index in indices]

    def _ordered(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        def ordered(column: Column) -> Column:
            stated = self._words[column.name].stated if column.categories else ()
            if stated and (new := column.categories[len(stated) :]):
                raise DataError(
                    f"'{shown(column.name)}' holds {listed(new)}, which --categorical doesn't list."
                )
            labels = stated or in_order(column.categories)
            return dataclasses.replace(column, categories=labels, ordered=bool(stated))

        return tuple(map(ordered, columns))


def _says_none(column: Any) -> bool:
    return isinstance(column, list) and any(
        isinstance(cell, str) and cell.strip().lower() == "none" for cell in column
    )


def _holds_single_cells(column: Any) -> bool:
    if isinstance(column, np.ndarray) and column.dtype != object:
        return bool(column.size == len(column))
    return not any(isinstance(cell, list | tuple | dict | np.ndarray) for cell in column)


def _holds_words(column: Any, decimal: str) -> bool:
    """Whether no cell is a number. One slip among numbers must stay an error."""
    if not _holds_single_cells(column):
        return False
    words = []
    for cell in dict.fromkeys(np.ravel(column) if isinstance(column, np.ndarray) else column):
        if (label := cells.label(cell, decimal)) is None:
            continue
        if not isinstance(label, str) or re.search(r"[\[(]\s*[-+.\d][^a-z]*[\])]", label):
            return False
        try:
            cells.numbers([label], decimal)
        except cells.CellError:
            words.append(label)
        else:
            if re.search(r"\d", label):
                return False
    amounts = sum(bool(re.search(r"^\W*\d|\d[.,]\d", word)) for word in words)
    return any(re.search(r"[^\W\d]", word) for word in words) and amounts <= _MOST_DOSES


def _clocks(name: str, column: Any) -> list[Column]:
    """What can be read off the column, if it holds times."""
    first = next((cell for cell in column if cells.label(cell) is not None), None)
    if first is None or not cells.is_time(first):
        return []
    day_first = cells.is_day_first(column)
    hands: list[Any] = ["hour", "weekday"] if cells.is_date(first) else ["hour"]
    return [Column(str(name), clock=hand, day_first=day_first) for hand in hands]


def _notes(columns: Sequence[Column], missing: np.ndarray) -> list[str]:
    kinds = {
        "Categories, each of which is a 0 or a 1 in the observation": [
            f"{c.name} ({counted(len(c.categories), 'kind')})" for c in columns if c.categories
        ],
        "Times, read as the hour of the day or the day of the week": [
            c.title for c in columns if c.clock
        ],
        "Gaps, carried forward within each episode and marked": [
            f"{c.title} ({share:.0%})" for c, share in zip(columns, missing, strict=True) if share
        ],
    }
    return [f"{kind}: {listed(names)}." for kind, names in kinds.items() if names]
