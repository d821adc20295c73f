"""Episodes under a schema: with gaps carried forward, and categories numbered as it has them."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from tacit.core.errors import DataError
from tacit.core.schema import NO_CATEGORY, Column, Schema, any_encoded, in_order
from tacit.core.wording import listed, shown
from tacit.data import memory

if TYPE_CHECKING:
    from tacit.data.episodes import Episodes

E = TypeVar("E", bound="Episodes")


class Values(NamedTuple):
    """Columns, and their values at each step and then after each episode's last."""

    columns: tuple[Column, ...]
    rows: np.ndarray

    @classmethod
    def of(cls, data: "Episodes", schema: Schema) -> "Values":
        parts = [schema.decode(part) for part in (data.observations, data.padded_finals())]
        return cls(schema.observations, np.concatenate(parts, dtype=np.float64))

    def under(self, columns: tuple[Column, ...]) -> "Values":
        """As columns of the same names have them."""
        own = {c.title: (c, values) for c, values in zip(self.columns, self.rows.T, strict=True)}
        return Values(columns, np.column_stack([_translated(*own[c.title], c) for c in columns]))


def with_fills(columns: Sequence[Column], rows: np.ndarray) -> tuple[Column, ...]:
    """Each column that has gaps gets a stand-in: its median, or else no category."""

    def filled(column: Column, values: np.ndarray) -> Column:
        if len(known := values[~np.isnan(values)]) == len(values):
            return column
        typical = float(np.median(known)) if len(known) else 0.0
        return dataclasses.replace(column, fill=NO_CATEGORY if column.categories else typical)

    return tuple(map(filled, columns, rows.T))


def with_observations(data: E, values: Values) -> E:
    """With the features of these values."""
    schema = dataclasses.replace(data.schema or Schema(), observations=values.columns)
    size = 8 * len(values.rows) * len(schema.features)
    memory.check(size, "A column for each category", "Leave out a column that has many.")
    rows, finals = np.split(values.rows, [data.steps])
    latest = np.where(np.isnan(rows), 0, np.arange(data.steps)[:, None])
    latest[data.starts] = data.starts[:, None]
    carried = np.take_along_axis(rows, np.maximum.accumulate(latest), axis=0)
    last = np.where(np.isnan(finals), carried[data.starts + data.lengths - 1], finals)
    return data.replace(
        observations=schema.encode(rows, carried),
        final_observations=schema.encode(finals, last) if data.has_final.any() else None,
        observation_space=None,
        schema=schema,
    )


def with_actions(data: E, own: Sequence[Column], columns: tuple[Column, ...]) -> E:
    """With actions that are values of `own` as `columns` of the same names have them."""
    values = Values(tuple(own), data.actions.reshape(data.steps, -1))
    for column, target in ((c, t) for c in own for t in columns if c.title == t.title):
        used = np.unique(values.rows[:, own.index(column)]) if column.categories else ()
        taken = [column.categories[int(position)] for position in used]
        if new := set(in_order([*target.categories, *taken])) - set(target.categories):
            raise DataError(
                f"The action '{shown(column.name)}' has {listed(in_order(new))}, and there can "
                f"only be {listed(target.categories) or 'numbers'}. Leave those episodes out."
            )
    actions, space = values.under(columns).rows, None
    if all(sizes := [len(column.categories) for column in columns]):
        actions = actions.astype(np.int64)
        space = MultiDiscrete(sizes) if sizes[1:] else Discrete(sizes[0])
    return data.replace(
        actions=actions if sizes[1:] else actions[:, 0],
        action_space=space,
        schema=dataclasses.replace(data.schema or Schema(), actions=columns),
    )


def recoded(data: E, schema: Schema | None) -> E:
    """With its columns in the order of a policy's `schema`, and its categories numbered so."""
    own = _schema_of(data)
    if schema is None:
        return data
    if _must_match(own.observations, schema.observations):
        space, titles = data.observation_space, [column.title for column in own.observations]
        data = with_observations(data, Values.of(data, own).under(schema.observations))
        if isinstance(space, Box) and not any_encoded(own.observations + schema.observations):
            order = [titles.index(column.title) for column in schema.observations]
            data = data.replace(observation_space=Box(space.low[order], space.high[order]))
    if data.actions is not None and _must_match(own.actions, schema.actions):
        data = with_actions(data, own.actions, schema.actions)
    return data


def agreed(parts: Sequence[E]) -> tuple[Sequence[E], Schema | None]:
    """The parts under one schema, which has the categories and the gaps of them all."""
    schemas = [_schema_of(part) for part in parts]
    if all(schema == schemas[0] for schema in schemas):
        return parts, parts[0].schema if parts else None
    observations, actions = (
        _united([getattr(schema, side) for schema in schemas])
        for side in ("observations", "actions")
    )
    if any(any_encoded(schema.observations) for schema in schemas):
        each = map(Values.of, parts, schemas)
        rows = np.concatenate([values.under(observations).rows for values in each])
        observations = with_fills(observations, rows)
    shared = Schema(observations, actions)
    return [recoded(part, shared) for part in parts], shared


def _schema_of(data: "Episodes") -> Schema:
    """As far as it still holds, since `Episodes.replace` checks nothing."""
    arrays = (data.observations, data.actions)
    shapes = (array.shape[1:] if isinstance(array, np.ndarray) else None for array in arrays)
    return (data.schema or Schema()).fitting(*shapes)


def _united(sides: Sequence[tuple[Column, ...]]) -> tuple[Column, ...]:
    """Empty if their names differ, which they may only if they all hold plain numbers."""
    by_title = [{column.title: column for column in columns} for columns in sides]
    if odd := [own for own in by_title if own.keys() != by_title[0].keys()]:
        if any(map(any_encoded, sides)):
            raise _misfit(tuple(odd[0].values()), sides[0])
        return ()

    def united(column: Column) -> Column:
        labels = in_order(label for own in by_title for label in own[column.title].categories)
        is_ordered = column.ordered and len(labels) == len(column.categories)
        labels = column.categories if is_ordered else labels
        return dataclasses.replace(column, categories=labels, ordered=is_ordered, fill=None)

    return tuple(map(united, sides[0]))


def _must_match(own: tuple[Column, ...], wanted: tuple[Column, ...]) -> bool:
    """Plain numbers under other names are taken as they stand."""
    if not own or not wanted or own == wanted:
        return False
    if {column.title for column in wanted} <= {column.title for column in own}:
        return True
    if any_encoded(own + wanted):
        raise _misfit(own, wanted)
    return False


def _misfit(own: Sequence[Column], wanted: Sequence[Column]) -> DataError:
    found, needed = (listed(column.title for column in side) or "unnamed" for side in (own, wanted))
    return DataError(f"The columns are {found}, where {needed} should be. Choose the same ones.")


def _translated(column: Column, values: np.ndarray, target: Column) -> Any:
    known = values >= 0 if column.categories else ~np.isnan(values)
    if not known.any() or not (column.categories or target.categories):
        return values
    distinct, slots = np.unique(values[known], return_inverse=True)
    if not (target.categories if column.categories else {*distinct} <= {*target.categories}):
        raise DataError(
            f"'{shown(column.name)}' holds categories in one place, and other numbers in another. "
            "Correct its cells, or name it with --categorical."
        )
    labels = (
        [column.categories[int(v)] for v in distinct] if column.categories else distinct.tolist()
    )
    found = values.astype(np.float64)
    found[known] = target.positions(labels)[slots]
    return found
