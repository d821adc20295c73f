"""Rewards as tables hold them: in several columns with weights, or as an episode's outcome."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from tacit.core.errors import DataError
from tacit.core.wording import warn


@dataclasses.dataclass(frozen=True)
class Outcomes:
    """The reward columns that have empty cells beside actions, which only an outcome may.

    Attributes:
        columns: Their positions among the reward's.
        cells: Their numbers, with NaN where they are empty.
    """

    columns: np.ndarray
    cells: np.ndarray

    @classmethod
    def split(cls, rewards: np.ndarray, closing: np.ndarray) -> tuple[np.ndarray, Self | None]:
        """The rewards without their outcomes, and those. The `closing` rows have no action."""
        table = rewards.reshape(len(rewards), -1)
        blank = np.isnan(table)
        columns = np.flatnonzero(np.delete(blank, closing, axis=0).any(axis=0))
        if not len(columns):
            return rewards, None
        rest = table.copy()
        rest[:, columns] = 0
        rest[closing] = np.where(rest[closing] == 0, np.nan, rest[closing])
        return rest.reshape(rewards.shape), cls(columns, table[:, columns])

    def added(
        self, rewards: np.ndarray, last: np.ndarray, closed: np.ndarray, refuse: Callable[..., None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rewards with each outcome on its episode's last action, and which episodes have one.

        `last` has each episode's last row, which holds no action where `closed`.
        """
        table, blank = rewards.reshape(len(rewards), -1), np.isnan(self.cells)
        for column, cells, empty in zip(self.columns, self.cells.T, blank.T, strict=True):
            if empty.all() or len(np.setdiff1d(np.where(~empty), [*last, *last[closed] - 1])):
                refuse(np.setdiff1d(np.where(empty), last[closed]), "reward", column)
            given = np.nan_to_num(cells)
            table[last - closed, column] = given[last] + closed * given[last - 1]
        known = ~blank[last].all(axis=1) | (closed & ~blank[last - 1].all(axis=1))
        if known.mean() < 0.5:
            raise DataError(
                f"Only {known.sum():,} of {len(known):,} episodes have an outcome on their last "
                "row. If an empty one means 0, write that. Otherwise leave those episodes out."
            )
        return table.reshape(rewards.shape), known


def weighted(rewards: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """The weighted sum, if the columns have weights."""
    weights = [getattr(name, "weight", None) for name in names]
    return rewards if None in weights else rewards.reshape(len(rewards), -1) @ np.array(weights)


def warn_of_repeats(rewards: np.ndarray | None, lengths: np.ndarray) -> None:
    """An outcome that stands on every row would be earned at every step."""
    if rewards is None or rewards.ndim > 1 or np.count_nonzero(lengths > 2) < 10:
        return
    firsts = rewards[np.cumsum(lengths) - lengths]
    if firsts.min() < firsts.max() and np.array_equal(rewards, np.repeat(firsts, lengths)):
        warn(
            "The reward is the same on all rows of an episode, and is earned at each of them, so "
            "length counts too. If it is the episode's outcome, keep it on the last row alone."
        )
