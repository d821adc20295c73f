"""A model and its costs as an environment: each step is open (0) or in lockdown (1)."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete

from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.objectives import Objective
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.envs.builtin.epidemic.costs import MEAN_POPULATION, Cost, Deaths, GDPLoss, Period
from tacit.envs.builtin.epidemic.model import Model, People
from tacit.envs.builtin.epidemic.regions import find_region
from tacit.envs.builtin.epidemic.seirah import SEIRAH
from tacit.envs.environment import Environment, Gauge

Observation: TypeAlias = Literal["extended", "published"]

WEEK, TOP_LEVEL = 7, 4
_FEWEST = 1e-12
"""Added to a compartment before its logarithm is taken."""


def epidemic(
    region: str = "IDF",
    stochastic: bool = True,
    horizon: int = 364,
    days: int = 7,
    observation: Observation = "extended",
    regions: PathLike | None = None,
    time_limit: int | None = None,
) -> "Epidemic":
    """`tacit/Epidemic-v0`: the fitted model of one region, with deaths and GDP loss as its costs.

    Args:
        regions: A CSV file to find the region in, in place of the French table.
    """
    model = SEIRAH(find_region(region, regions), checked("stochastic", stochastic, bool))
    options: Any = {"horizon": horizon, "days": days, "observation": observation}
    return Epidemic(model, **options, time_limit=time_limit)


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
        seen = [
            *(count / MEAN_POPULATION for count in state.people),
            state.was_locked,
            state.is_locked,
            *(s / cost.observed_unit for s, cost in zip(state.spent, self.costs, strict=True)),
            state.level,
        ]
        if self.observation == "extended":
            seen.append(state.day / self.horizon)
            seen += [jnp.log10(jnp.maximum(count, 0) + _FEWEST) for count in state.people]
        return jnp.stack([jnp.float32(number) for number in seen])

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
