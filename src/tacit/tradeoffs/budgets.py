"""Limits on the totals of an episode, as users state them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from tacit.core.errors import SettingError, suggest
from tacit.core.objectives import Objective
from tacit.core.settings import checked

Amounts: TypeAlias = Mapping[str, float]
"""Amounts of some objectives, by their names."""


class Budget(NamedTuple):
    """Each objective's lowest and highest amount. Where there is no limit, it is infinite."""

    least: np.ndarray
    most: np.ndarray

    @classmethod
    def of(
        cls, objectives: Sequence[Objective], at_most: Amounts | None, at_least: Amounts | None
    ) -> Self:
        least = by_position(at_least, objectives, -np.inf)
        return cls(least, by_position(at_most, objectives, np.inf))

    @property
    def limited(self) -> np.ndarray:
        return np.isfinite(self.least) | np.isfinite(self.most)

    def excess(self, amounts: np.ndarray) -> np.ndarray:
        """How far each amount lies beyond its limits."""
        return np.maximum(self.least - amounts, amounts - self.most).clip(min=0)

    def allows(self, amounts: np.ndarray) -> np.ndarray:
        """Whether each row keeps every limit, give or take the rounding of single precision."""
        return (self.excess(amounts) <= 1e-6 * np.abs(amounts)).all(axis=-1)

    def describe(self, objectives: Sequence[Objective]) -> str:
        return " and ".join(
            f"{objective.name} {side} {written(limit)}"
            for objective, *limits in zip(objectives, *self, strict=True)
            for side, limit in zip(("at least", "at most"), limits, strict=True)
            if np.isfinite(limit)
        )


def by_position(
    given: Amounts | None, objectives: Sequence[Objective], absent: float
) -> np.ndarray:
    """The amounts in the order of the objectives."""
    names = [objective.name for objective in objectives]
    found = np.full(len(names), absent)
    for name, amount in checked("A set of amounts", given, Mapping | None).items() if given else ():
        if name not in names:
            raise SettingError(f"There is no objective {name!r}. {suggest(str(name), names)}")
        found[names.index(name)] = checked(name, amount, float)
    return found


def written(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 1000 else f"{amount + 0:.4g}"
