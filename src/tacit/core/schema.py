"""What a table's columns are called and hold, and how they become a policy's numbers.

A column's *values* are one number a row: the cell's own, a category's position or a clock's
reading, and NaN for a gap. Its *features* are what a network sees: the value, or a 0 or 1 for each
category, and then a mark for a gap if the column has had any.
"""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np

from tacit.core import cells
from tacit.core.cells import Label
from tacit.core.errors import DataError
from tacit.core.wording import listed, shown, warn

NO_CATEGORY = -1


@dataclasses.dataclass(frozen=True)
class Column:
    """One column of observations or of actions.

    Attributes:
        name: As the table spells it.
        categories: Its words or codes, if it holds such.
        ordered: Whether the user gave their order.
        clock: If it holds times, what is read off them.
        day_first: Whether its dates with slashes start with the day, if it has such.
        fill: If it has gaps, the value that stands in before an episode's first one.
    """

    name: str
    categories: tuple[Label, ...] = ()
    ordered: bool = False
    clock: Literal["", "hour", "weekday"] = ""
    day_first: bool | None = None
    fill: float | None = None

    @property
    def title(self) -> str:
        return f"{self.name} ({self.clock})" if self.clock else self.name

    @property
    def features(self) -> list[str]:
        own = [f"{self.name}={label}" for label in self.categories] or [self.title]
        return own + [f"{self.title} missing"] * (self.fill is not None)

    def read(self, column: list[Any]) -> np.ndarray:
        """The values of these cells."""
        if self.categories:
            return self.positions([cells.label(cell) for cell in column])
        try:
            if self.clock:
                return cells.clock(column, self.day_first)[self.clock]
            found = cells.numbers(column)
        except (cells.CellError, KeyError) as error:
            problem = error.args[1] if error.args[1:] else "has a time without a date. Add it"
            raise DataError(f"The column '{shown(self.name)}' {problem}.") from None
        if found.size != len(column):
            raise DataError(f"The column '{shown(self.name)}' takes one number in each row.")
        return found.reshape(-1)

    def positions(self, labels: Sequence[Label | None]) -> np.ndarray:
        known = {cells.key(label): index for index, label in enumerate(self.categories)}
        new = [own for own in labels if own is not None and cells.key(own) not in known]
        if new:
            warn(
                f"The column '{shown(self.name)}' has {listed(dict.fromkeys(new))}, which counts "
                f"as none of its categories: {listed(self.categories)}."
            )
        found = (
            np.nan if own is None else known.get(cells.key(own), NO_CATEGORY) for own in labels
        )
        return np.fromiter(found, np.float64, len(labels))

    def encode(self, values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The features, from values that may have been carried forward over the `gaps`."""
        if self.fill is None and gaps.any():
            raise DataError(
                f"'{shown(self.name)}' is empty, which it never was in the data that the policy "
                "learnt from. Give it a value."
            )
        own = np.where(np.isnan(values), self.fill or 0, values)[:, None]
        own = own == np.arange(len(self.categories)) if self.categories else own
        return own if self.fill is None else np.column_stack([own, gaps])

    def decode(self, features: np.ndarray) -> np.ndarray:
        own = features[:, : len(self.categories) or 1]
        if self.categories:
            values = np.where(own.any(axis=1), own.argmax(axis=1), NO_CATEGORY)
        else:
            values = own[:, 0]
        return values if self.fill is None else np.where(features[:, -1], np.nan, values)


@dataclasses.dataclass(frozen=True)
class Schema:
    """The columns behind observations and actions. Either side is empty if it has no names."""

    observations: tuple[Column, ...] = ()
    actions: tuple[Column, ...] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        def column(fields: Any) -> Column:
            return Column(**fields | {"categories": tuple(fields["categories"])})

        return cls(**{side: tuple(map(column, columns)) for side, columns in stored.items()})

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @property
    def features(self) -> list[str]:
        """The name of each number in an observation."""
        return [name for column in self.observations for name in column.features]

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.observations + self.actions

    def fitting(self, observation: Any, action: Any) -> Self:
        """Without a side whose values have another shape by now, or none."""

        def side(columns: tuple[Column, ...], size: int, shape: Any) -> tuple[Column, ...]:
            return columns if shape is not None and math.prod(shape) == size else ()

        observations = side(self.observations, len(self.features), observation)
        return type(self)(observations, side(self.actions, len(self.actions), action))

    def read(self, given: Any) -> tuple[np.ndarray, bool] | None:
        """The values of a row or of a data frame, and whether it was a single row.

        None if `given` doesn't go by the columns' names.
        """
        if not self.observations or (found := _by_name(given)) is None:
            return None
        table, single = found
        if lacking := [c.name for c in self.observations if c.name not in table]:
            if any_encoded(self.observations) or isinstance(given, Mapping | list):
                raise DataError(
                    f"The policy reads the columns {listed(c.name for c in self.observations)}, "
                    f"and these are not given: {listed(dict.fromkeys(lacking))}."
                )
            if len(lacking) < len(self.observations):
                warn(f"The frame has no {listed(lacking)}, so its columns are taken by position.")
            return None  # A frame of plain numbers under other names is an array like any other.
        values = [column.read(table[column.name]) for column in self.observations]
        if len({len(own) for own in values}) > 1:
            raise DataError("The columns differ in length. Give each a cell in every row.")
        return np.column_stack(values).astype(np.float64), single

    def encode(self, values: np.ndarray, carried: np.ndarray | None = None) -> np.ndarray:
        """Observations from rows of values. `carried` has the latest value in each gap, if any."""
        carried = values if carried is None else carried
        parts = map(Column.encode, self.observations, carried.T, np.isnan(values.T))
        return np.concatenate(list(parts), axis=1, dtype=np.result_type(values, np.float32))

    def decode(self, observations: np.ndarray) -> np.ndarray:
        ends = np.cumsum([len(column.features) for column in self.observations])
        parts = np.split(observations.reshape(len(observations), -1), ends[:-1], axis=1)
        return np.column_stack(list(map(Column.decode, self.observations, parts)))

    def words(self, actions: np.ndarray) -> list[Any]:
        """Each action as its cell, or as a dict of cells if it has several columns."""
        rows = [
            {
                column.name: column.categories[value] if column.categories else value
                for column, value in zip(self.actions, row, strict=True)
            }
            for row in actions.reshape(len(actions), -1).tolist()
        ]
        return rows if self.actions[1:] else [row[self.actions[0].name] for row in rows]


def any_encoded(columns: Iterable[Column]) -> bool:
    """Whether their features are anything but their cells' own numbers."""
    return any(c.categories or c.clock or c.fill is not None for c in columns)


def in_order(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Numbers by size, and then words by the alphabet. Of several spellings, the first stays."""
    distinct: dict[str, Label] = {}
    for label in labels:
        distinct.setdefault(cells.key(label), label)

    def rank(label: Label) -> tuple[bool, Any]:
        return (True, cells.natural(cells.key(label))) if isinstance(label, str) else (False, label)

    return tuple(sorted(distinct.values(), key=rank))


def _by_name(given: Any) -> tuple[dict[str, list[Any]], bool] | None:
    """The cells under each name: of a dict, a list of those, or a frame or a row of one."""
    if isinstance(given, list) and given and all(isinstance(row, Mapping) for row in given):
        names = dict.fromkeys(name for row in given for name in row)
        given = {name: [row.get(name) for row in given] for name in names}
    elif hasattr(given, "to_pydict"):
        given = given.to_pydict()
    elif hasattr(given, "columns"):
        if len(set(given.columns)) < len(given.columns):
            return None
        given = {name: given[name].to_list() for name in given.columns}
    elif hasattr(given, "to_dict"):
        given = given.to_dict()
    if not isinstance(given, Mapping):
        return None
    single = not any(np.ndim(cell) for cell in given.values())
    return {
        str(name): list(cell) if np.ndim(cell) else [cell] for name, cell in given.items()
    }, single
