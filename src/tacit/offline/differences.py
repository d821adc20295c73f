"""What a policy does otherwise than a log did, by the names of the log's columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from tacit.core import spaces, trees
from tacit.core.schema import Column
from tacit.data.episodes import Episodes

_SAMPLE, _MOST_COLUMNS, _MOST_VALUES, _SHOWN = 20_000, 500, 25, 8
_FEWEST_STEPS = 20


def differences(data: Episodes, chosen: np.ndarray) -> dict[str, list[dict[str, Any]]]:
    """The log's mean action and the `chosen` one: `overall`, and `where` they part in another way.

    A choice's mean is the share of steps in which it is made.
    """
    rows = np.linspace(0, data.steps - 1, min(data.steps, _SAMPLE)).astype(int)
    names, (logged, new) = _actions(data, data.actions[rows], chosen[rows])
    is_share = not isinstance(data.action_space, Box)

    def entry(index: int, mask: Any = np.s_[:]) -> dict[str, Any]:
        means = {"log": float(logged[mask, index].mean()), "policy": float(new[mask, index].mean())}
        return {"action": names[index], "share": is_share, **means}

    gaps = (new - logged) / (1 if is_share else logged.std(axis=0) + 1e-30)
    telling: dict[str, tuple[float, dict[str, Any]]] = {}
    for column, condition, mask in _conditions(data, rows):
        if _FEWEST_STEPS <= mask.sum() < len(mask):
            sizes = np.abs(gaps[mask].mean(axis=0) - gaps.mean(axis=0)) * mask.mean() ** 0.5
            if sizes.max() > telling.get(column, (0.02,))[0]:
                own = {"where": condition, "steps": float(mask.mean())}
                telling[column] = sizes.max(), own | entry(sizes.argmax(), mask)
    largest = np.sort(np.argsort(-np.abs(gaps.mean(axis=0)))[:_MOST_VALUES])
    where = sorted(telling.values(), key=lambda pair: -pair[0])[:_SHOWN]
    return {"overall": [*map(entry, largest)], "where": [own for _, own in where]}


def _actions(data: Episodes, *both: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A name and a column for each continuous action, or for each option of each choice."""
    values = np.stack([side.reshape(len(side), -1) for side in both]).astype(np.float64)
    columns = (data.schema and data.schema.actions) or _unnamed("action", values.shape[-1])
    if isinstance(data.action_space, Box):
        return [column.name for column in columns], values
    names, made = [], []
    for column, own in zip(columns, np.moveaxis(values, -1, 0), strict=True):
        for value in np.unique(own).astype(int):
            names.append(
                f"{column.name} = {column.categories[value] if column.categories else value}"
            )
            made.append(own == value)
    return names, np.stack(made, axis=-1).astype(np.float32)


def _conditions(data: Episodes, rows: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    """A column, words for some of its values, and a mask of the steps that have those."""
    for column, values, is_code in _observed(data, rows):
        name, gaps = column.title, np.isnan(values)
        yield name, f"{name} is missing", gaps
        kinds, counts = np.unique(values[~gaps], return_counts=True)
        if is_code or len(kinds) <= 3:
            for value in kinds[np.argsort(-counts)[:_MOST_VALUES]]:
                label = column.categories[int(value)] if column.categories else f"{value:g}"
                yield name, f"{name} is {label}", values == value
        else:
            low, high = np.quantile(values[~gaps], [1 / 3, 2 / 3])
            yield name, f"{name} ≤ {low:.4g}", values <= low
            yield name, f"{low:.4g} < {name} ≤ {high:.4g}", (low < values) & (values <= high)
            yield name, f"{name} > {high:.4g}", values > high


def _observed(data: Episodes, rows: np.ndarray) -> Iterator[tuple[Column, np.ndarray, bool]]:
    """Each column of the observations apart from images, and whether it holds codes."""
    if data.schema and data.schema.observations:
        columns, is_box = data.schema.observations, isinstance(data.observation_space, Box)
        values = data.schema.decode(data.observations[rows]).astype(np.float64)
        for column, own in zip(columns[:_MOST_COLUMNS], values.T, strict=False):
            yield column, own, bool(column.categories) or not is_box
        return
    parts = spaces.parts(data.spaces()[0], data.observations)
    kinds = {id(leaf): space for space, leaf in parts}
    for name, leaf in trees.named_leaves(data.observations, "observation"):
        if leaf.ndim <= 2:
            values = leaf[rows].reshape(len(rows), -1)[:, :_MOST_COLUMNS].astype(np.float64)
            for column, own in zip(_unnamed(name, values.shape[1]), values.T, strict=True):
                yield column, own, not isinstance(kinds.get(id(leaf)), Box)


def _unnamed(name: str, count: int) -> tuple[Column, ...]:
    return tuple(Column(f"{name}[{index}]" if count > 1 else name) for index in range(count))
