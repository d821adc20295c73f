"""What an epidemic and its lockdown cost."""

import abc
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp

from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.core.objectives import Objective
from tacit.envs.builtin.epidemic.model import People

MEAN_POPULATION = 5_379_439.58
"""Of a French region. Observations count people in this unit."""

_FATALITY = 0.005
_GDP_A_HEAD = 2317 / 64_553_275
"""Billions of euros a year."""
_IDLE_IN_LOCKDOWN = 0.5
_LABOUR_ELASTICITY = 0.63


class Period(NamedTuple):
    """One step of an epidemic.

    Attributes:
        people: The compartments at its end.
        change: How far each of them moved in it.
        lockdown: 1 in lockdown, and 0 otherwise.
    """

    people: People
    change: People
    lockdown: Array
    days: int

    @property
    def population(self) -> Array:
        return sum(self.people)


class Cost(Module):
    """One objective of an epidemic.

    Attributes:
        objective: Its name, unit and scale, with `cost=True`.
        observed_unit: The agent sees the cost so far divided by this.
    """

    objective: eqx.AbstractClassVar[Objective]
    observed_unit: ClassVar[float] = 1.0

    @abc.abstractmethod
    def __call__(self, period: Period) -> Array:
        """What this step cost."""


class Deaths(Cost):
    """A share of those who enter the compartment `R`."""

    fatality: float = _FATALITY

    objective: ClassVar = Objective(
        "deaths", scale=650, cost=True, reference=70_000, ceilings=(1_000, 62_000)
    )
    observed_unit: ClassVar = MEAN_POPULATION

    def __call__(self, period: Period) -> Array:
        return self.fatality * period.change.R


class GDPLoss(Cost):
    """Output lost by a Cobb-Douglas economy whose workers are ill, dead or locked down.

    It reads the compartments `I` and `R`, and `H` if the model has one.
    """

    fatality: float = _FATALITY

    objective: ClassVar = Objective(
        "gdp_loss", "billion euros", cost=True, reference=200, ceilings=(20, 160)
    )
    observed_unit: ClassVar = 150.0

    def __call__(self, period: Period) -> Array:
        people, population = period.people, period.population
        ill = people.I + getattr(people, "H", 0) + self.fatality * people.R
        log_labour = jnp.log1p(-_IDLE_IN_LOCKDOWN * period.lockdown) + jnp.log1p(-ill / population)
        output = _GDP_A_HEAD * population * period.days / 365
        return -output * jnp.expm1(_LABOUR_ELASTICITY * log_labour)
