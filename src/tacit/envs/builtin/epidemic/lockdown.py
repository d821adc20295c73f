"""An epidemic's model and its costs as an environment: a step is open (0) or in lockdown (1)."""

import abc
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete

from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.objectives import Objective
from tacit.core.settings import checked
from tacit.envs.environment import Environment, Gauge

People: TypeAlias = Any
"""A named tuple with the number of people in each compartment."""

MEAN_POPULATION = 5_379_439.58
"""Of a French region. Observations count people in this unit."""

_FATALITY = 0.005
_GDP_A_HEAD = 2317 / 64_553_275
"""Billions of euros a year."""
_IDLE_IN_LOCKDOWN = 0.5
_LABOUR_ELASTICITY = 0.63

Observation: TypeAlias = Literal["extended", "published"]

WEEK, TOP_LEVEL = 7, 4
_FEWEST = 1e-12
"""Added to a compartment before its logarithm is taken."""


class Model(Module):
    """Differential equations for an epidemic, with time in days.

    Attributes:
        steps_a_day: Runge-Kutta steps. A model whose fastest rate is over 2.7 times this diverges.
        caveat: What a reader of its results must know.
    """

    steps_a_day: ClassVar[int] = 2
    caveat: ClassVar[str] = ""

    @abc.abstractmethod
    def start(self, key: jax.Array) -> tuple[People, Any]:
        """The people when an episode starts, and its parameters: any tree of arrays."""

    @abc.abstractmethod
    def rates(self, people: People, parameters: Any, level: Array) -> People:
        """Each compartment's change a day, at a lockdown level from 0 to 4."""

    def gauges(self, people: People) -> Sequence[Gauge]:
        """What the report draws of the people. By default, every compartment."""
        return [Gauge("Compartments", name, count) for name, count in people._asdict().items()]

    def run(
        self, people: People, parameters: Any, level: Array, days: Array
    ) -> tuple[People, People]:
        """The people some whole days later, and the change in each compartment.

        The change is summed apart: in single precision, a few people vanish beside ten million.
        """
        h = 1 / self.steps_a_day

        def step(_: Array, carry: tuple[People, People]) -> tuple[People, People]:
            now, change = carry
            k1 = self.rates(now, parameters, level)
            k2 = self.rates(_plus(now, h / 2, k1), parameters, level)
            k3 = self.rates(_plus(now, h / 2, k2), parameters, level)
            k4 = self.rates(_plus(now, h, k3), parameters, level)
            slope = jax.tree.map(lambda a, b, c, d: a + 2 * (b + c) + d, k1, k2, k3, k4)
            return _plus(now, h / 6, slope), _plus(change, h / 6, slope)

        first = (people, jax.tree.map(jnp.zeros_like, people))
        last: tuple[People, People] = jax.lax.fori_loop(0, days * self.steps_a_day, step, first)
        return last


def _plus(people: People, days: float, rates: People) -> People:
    return jax.tree.map(lambda count, rate: count + days * rate, people, rates)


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


class State(NamedTuple):
    people: People
    parameters: Any
    day: Array
    level: Array
    was_locked: Array
    is_locked: Array
    spent: tuple[Array, ...]


class Epidemic(Environment):
    """The reward is each cost, negated. An episode terminates at the horizon.

    The lockdown level moves at the start of each week: up by 1 in lockdown, to 4 at most, and
    otherwise down by 1.

    The `published` observation is the compartments, lockdown in the last two steps, the costs so
    far and the level. The `extended` one adds the share of the horizon that has passed, and the
    compartments' logarithms.

    Args:
        horizon: The days of an episode.
        days: The days of a step.
    """

    model: Model
    costs: tuple[Cost, ...]
    horizon: int = eqx.field(static=True)
    days: int = eqx.field(static=True)
    observation: Observation = eqx.field(static=True)
    compartments: int = eqx.field(static=True)

    def __init__(
        self,
        model: Model,
        costs: Sequence[Cost] = (Deaths(), GDPLoss()),
        *,
        horizon: int = 364,
        days: int = 7,
        observation: Observation = "extended",
        time_limit: int | None = None,
    ) -> None:
        self.model = checked("model", model, Model)
        self.costs = checked("costs", costs, tuple[Cost, ...])
        self.horizon = checked("horizon", horizon, int, at_least=1)
        self.days = checked("days", days, int, at_least=1)
        self.observation = checked("observation", observation, Observation)
        steps, rest = divmod(self.horizon, self.days)
        if rest:
            raise SettingError(
                f"A horizon of {horizon} days is no whole number of steps of {days} days. "
                f"Take horizon={(steps + 1) * self.days}."
            )
        if wrong := [cost.objective.name for cost in self.costs if not cost.objective.cost]:
            raise SettingError(f"{wrong[0]} is a cost, so give its objective cost=True.")
        self.time_limit = min(time_limit or steps, steps)
        self.compartments = len(jax.eval_shape(lambda: model.start(jax.random.key(0))[0]))

    @property
    def observation_space(self) -> Box:
        published = self.compartments + len(self.costs) + 3
        added = 0 if self.observation == "published" else 1 + self.compartments
        return Box(-np.inf, np.inf, (published + added,))

    @property
    def action_space(self) -> Discrete:
        return Discrete(2)

    @property
    def reward_space(self) -> Box:
        return Box(-np.inf, 0, (len(self.costs),))

    @property
    def objectives(self) -> Sequence[Objective]:
        return [cost.objective for cost in self.costs]

    @property
    def finite_horizon(self) -> bool:
        return self.observation == "extended" and self.time_limit == self.horizon // self.days

    @property
    def caveat(self) -> str:
        return self.model.caveat

    @property
    def step_name(self) -> str:
        return {1: "day", WEEK: "week"}.get(self.days, f"{self.days}-day step")

    def reset(self, key: jax.Array) -> State:
        people, parameters = self.model.start(key)
        zero, spent = jnp.int32(0), (jnp.float32(0),) * len(self.costs)
        return State(jax.tree.map(jnp.float32, people), parameters, zero, zero, zero, zero, spent)

    def observe(self, state: State) -> Array:
        obs = [
            *(count / MEAN_POPULATION for count in state.people),
            state.was_locked,
            state.is_locked,
            *(s / cost.observed_unit for s, cost in zip(state.spent, self.costs, strict=True)),
            state.level,
        ]
        if self.observation == "extended":
            obs.append(state.day / self.horizon)
            obs += [jnp.log10(jnp.maximum(count, 0) + _FEWEST) for count in state.people]
        return jnp.stack([jnp.float32(number) for number in obs])

    def step(self, state: State, action: Array, key: jax.Array) -> tuple[State, Array, Array]:
        locked, span = jnp.int32(action), math.gcd(self.days, WEEK)

        def run_span(
            carry: tuple[People, Array], day: Array
        ) -> tuple[tuple[People, Array], People]:
            people, level = carry
            level = jnp.where(day % WEEK == 0, (level + 2 * locked - 1).clip(0, TOP_LEVEL), level)
            people, change = self.model.run(people, state.parameters, level, span)
            return (people, level), change

        first_days = state.day + np.arange(0, self.days, span, dtype=np.int32)
        (people, level), changes = jax.lax.scan(run_span, (state.people, state.level), first_days)
        period = Period(people, jax.tree.map(jnp.sum, changes), locked, self.days)
        costs = [jnp.float32(cost(period)) for cost in self.costs]
        spent = tuple(map(jnp.add, state.spent, costs))
        day = state.day + self.days
        state = State(people, state.parameters, day, level, state.is_locked, locked, spent)
        return state, -jnp.stack(costs), day >= self.horizon

    def gauges(self, state: State) -> Sequence[Gauge]:
        return [*self.model.gauges(state.people), Gauge("", "lockdown", state.is_locked == 1)]
