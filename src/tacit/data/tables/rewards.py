"""Rewards as tables hold them: in several columns with weights, or as an episode's outcome."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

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
    def split(cls, rewards: np.ndarray, closing: np.ndarray) -> tuple[np.ndarray, Self]:
        """The rewards without their outcomes, and those. The `closing` rows have no action."""
        table = rewards.reshape(len(rewards), -1)
        blank = np.isnan(table)
        columns = np.flatnonzero(np.delete(blank, closing, axis=0).any(axis=0))
        found = cls(columns, table[:, columns])
        if len(columns):
            table = table.copy()
            table[:, columns] = 0
            table[np.ix_(closing, columns)] = np.nan
        return table.reshape(rewards.shape), found

    def paid(
        self,
        rewards: np.ndarray,
        last: np.ndarray,
        closed: np.ndarray,
        refuse: Callable[[np.ndarray, int], None],
    ) -> np.ndarray:
        """The rewards, with each outcome on its episode's last action.

        `last` has each episode's last row, which holds no action where `closed`.
        """
        table = rewards.reshape(len(rewards), -1)
        for column, cells in zip(self.columns, self.cells.T, strict=True):
            given = np.flatnonzero(~np.isnan(cells))
            if not len(given) or len(np.setdiff1d(given, [*last, *last[closed] - 1])):
                refuse(np.setdiff1d(np.flatnonzero(np.isnan(cells)), last[closed]), column)
            before = np.where(closed, cells[last - 1], np.nan)
            table[last - closed, column] = np.nan_to_num(np.fmax(cells[last], before))
        return table.reshape(rewards.shape)

    def known(self, last: np.ndarray, closed: np.ndarray) -> np.ndarray:
        """Whether each episode has one."""
        given = ~np.isnan(self.cells).all(axis=1)
        return np.asarray(given[last] | (closed & given[last - 1]))


def weighted(rewards: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """The weighted sum, if the columns have weights."""
    weights = [getattr(name, "weight", None) for name in names]
    return rewards if None in weights else rewards.reshape(len(rewards), -1) @ np.array(weights)


def warn_of_repeats(rewards: np.ndarray, lengths: np.ndarray) -> None:
    """An outcome that stands on every row would be earned at every step."""
    if rewards.ndim > 1 or np.count_nonzero(lengths > 2) < 10:
        return
    firsts = rewards[np.cumsum(lengths) - lengths]
    if firsts.min() < firsts.max() and np.array_equal(rewards, np.repeat(firsts, lengths)):
        warn(
            "The reward is the same on all rows of an episode, and is earned at each of them, so "
            "length counts too. If it is the episode's outcome, keep it on the last row alone."
        )
