"""What each number of a vector reward means."""

import dataclasses
from collections.abc import Sequence

import equinox as eqx
import numpy as np

from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.settings import checked


class Objective(Module):
    """One entry of a vector reward. Every amount here is an episode's total, in `unit`.

    Attributes:
        name: What reports and budgets call it.
        unit: Stands after its amounts in reports.
        scale: Amounts are divided by this before they are weighted.
        cost: The reward holds it negated. It is shown as a cost again, of which less is better.
        reference: The worst amount that still counts towards a front's hypervolume.
        ceilings: The range of the limits that a constrained agent learns to keep. Default: the
            range of the totals that it meets.
    """

    name: str = eqx.field(static=True)
    unit: str = eqx.field(static=True, default="")
    scale: float = eqx.field(static=True, default=1.0)
    cost: bool = eqx.field(static=True, default=False)
    reference: float | None = eqx.field(static=True, default=None)
    ceilings: tuple[float, ...] | None = eqx.field(static=True, default=None)

    def __check_init__(self) -> None:
        for field in dataclasses.fields(self):
            limits = {"above": 0} if field.name == "scale" else {}
            name, value = f"An objective's {field.name}", getattr(self, field.name)
            object.__setattr__(self, field.name, checked(name, value, field.type, **limits))
        if (span := self.ceilings) is not None and (len(span) != 2 or span[0] >= span[1]):
            raise SettingError(
                f"The ceilings of {self.name} must be (lowest, highest), not {span}."
            )

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


def signs(objectives: Sequence[Objective]) -> np.ndarray:
    """Returns times these are amounts, and amounts times these are returns."""
    return np.array([-1.0 if objective.cost else 1.0 for objective in objectives])


def scales(objectives: Sequence[Objective]) -> np.ndarray:
    return np.array([objective.scale for objective in objectives])


def shares(weights: Sequence[float] | None, objectives: Sequence[Objective]) -> np.ndarray:
    """A user's weights, checked and made to add up to 1. Without any, they are equal."""
    if weights is None:
        return np.full(len(objectives), 1 / len(objectives))
    given = np.array(checked("weights", weights, tuple[float, ...], at_least=0))
    if len(given) != len(objectives):
        names = ", ".join(objective.name for objective in objectives)
        raise SettingError(
            f"There are {len(objectives)} objectives ({names}), so give {len(objectives)} "
            f"weights in that order, not {len(given)}."
        )
    if not given.any():
        raise SettingError("The weights are all 0. Give at least one objective some weight.")
    return given / given.sum()
