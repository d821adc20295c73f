"""Goals, and the one agent that serves them all."""

import abc
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array, namespace
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.objectives import Objective, scales, signs
from tacit.core.settings import Settings, setting
from tacit.core.stacks import either
from tacit.data.transitions import Transitions
from tacit.nn import FORBIDDEN, MLP, CategoricalHead, Encoder, Policy, Torso
from tacit.rl.q_learning import ActionValues, running_sums
from tacit.tradeoffs.budgets import Budget, written

S = TypeVar("S")
A = TypeVar("A", bound="GoalConditioned")

_AT_ONCE = 8
_SHIFTS = 0, 0.02, 0.05, 0.1, -0.02
_PENALTY = 1e4
"""For each unit of risk over the tolerance. It outweighs any difference between two values."""
_GAIN = 4.0
"""Numbers from 0 to 1 are stretched by this, to vary as much as standardised observations."""


class Guarded(Torso):
    """Takes the best action whose `risks` are all within `tolerance`, or else the least risky."""

    scores: Torso
    risks: tuple[Torso, ...]
    tolerance: Array

    def __call__(self, features: Array) -> Array:
        risks = [risk(features) for risk in self.risks]
        return guarded(self.scores(features), risks, self.tolerance)


def guarded(scores: Array, risks: Sequence[Array], tolerance: Array) -> Array:
    """Scores whose highest follows `Guarded`'s rule. Each argument has a column for each action."""
    xp = namespace(scores)
    excess = xp.stack(risks).max(axis=0) - tolerance
    return xp.where(excess > 0, -_PENALTY * (1 + excess), scores)


class Goals(NamedTuple):
    """Each part has a column for each objective, and a row for each goal if there are several.

    Attributes:
        weights: They add up to 1.
        tightness: Where a limit stands in its range: 0 is the easiest, and 1 the hardest.
        limited: Whether the goal has that limit.
    """

    weights: Array
    tightness: Array
    limited: Array

    @classmethod
    def from_cube(cls, cube: Array, constrained: bool) -> "Goals":
        """Goals from points of the unit cube, which has two axes for each objective.

        Uniform points give weights that are uniform on the simplex. If `constrained`, half of
        them have a limit on one objective.
        """
        xp, count = namespace(cube), cube.shape[1] // 2
        weights, left = [], 1.0
        for index in range(count - 1):
            weights.append(left * (1 - cube[:, index] ** (1 / (count - 1 - index))))
            left = left - weights[-1]
        limited = xp.floor(2 * count * cube[:, count - 1 : count]) == np.arange(count)
        return cls(xp.stack([*weights, left], axis=1), cube[:, count:], limited & constrained)

    def nearby(self) -> list["Goals"]:
        """This one goal, and then it with its limits a little tighter and a little easier."""
        shifts = _SHIFTS if self.limited.any() else _SHIFTS[:1]
        shifted = ((self.tightness + shift).clip(0, 1) for shift in shifts)
        return [self._replace(tightness=tightness) for tightness in shifted]

    def inputs(self, constrained: bool) -> Array:
        """As a network reads them."""
        parts = [self.weights - 1 / self.weights.shape[-1]]
        if constrained:
            parts += [self.limited / _GAIN, self.limited * (self.tightness - 0.5)]
        return (_GAIN * namespace(*parts).concatenate(parts, axis=-1)).astype(np.float32)


def sobol_goals(count: int, objectives: int, constrained: bool) -> list[Goals]:
    """Evenly spread goals, the first of which put all their weight on one objective."""
    from scipy.stats import qmc  # It takes half a second to import.

    cube = qmc.Sobol(2 * objectives, scramble=False).random_base2(math.ceil(math.log2(count + 1)))
    corners = np.eye(objectives)
    ends = Goals(corners, 0 * corners, corners < 0)
    spread = Goals.from_cube(cube[1:], constrained)
    return [Goals(*row) for goals in (ends, spread) for row in zip(*goals, strict=True)][:count]


class GoalSeeking(Settings):
    """The settings of a method that learns one agent for all goals."""

    constrained: bool = setting(False, "Also learn to keep a limit on each objective's total.")
    risk: float = setting(
        0.05, "The chance of breaking a limit that an action may carry.", above=0, below=1
    )
    points: int = setting(
        100, "Evenly spread goals at which the front is measured.", at_least=2, at_most=100_000
    )
    midpoints: int = setting(
        40, "Further goals, put where that front has gaps.", at_least=0, at_most=10_000
    )

    def agent(self, state: Any) -> "GoalConditioned":
        raise NotImplementedError


class GoalConditioned(Module):
    """An agent for all goals.

    Attributes:
        easiest: For each objective, the least return that the easiest limit allows.
        hardest: The same for the hardest limit.
    """

    easiest: Array
    hardest: Array
    objectives: tuple[Objective, ...]

    @property
    @abc.abstractmethod
    def constrained(self) -> bool:
        """Whether it has learnt to keep limits."""

    @staticmethod
    def declared_by(objectives: tuple[Objective, ...]) -> dict[str, Any]:
        """These three fields, with the ranges of limits that the objectives declare."""
        ends = np.array([objective.ceilings or (0, 0) for objective in objectives])
        easiest, hardest = np.sort(ends * signs(objectives)[:, None]).T.astype(np.float32)
        return {"easiest": easiest, "hardest": hardest, "objectives": objectives}

    @abc.abstractmethod
    def at(self, goal: Goals) -> Policy:
        """The ordinary policy that acts as the agent does under one goal."""

    def rescaled(self, goal: Goals) -> Goals:
        """The goal with its weights read as shares of each objective's size, if that is known."""
        return goal

    @property
    def declared(self) -> np.ndarray:
        """For each objective, whether it declares the range of its limits."""
        return np.array([objective.ceilings is not None for objective in self.objectives])

    def widened(self, totals: Array, ended: Array, has_range: Array) -> Self:
        """Where an objective declares no range of limits, it spans the episodes that have ended."""
        kept = self.declared | ~ended.any()

        def highest(old: Array, new: Array) -> Array:
            new = new.max(axis=0, where=ended[:, None], initial=-jnp.inf)
            return jnp.where(kept, old, jnp.where(has_range, jnp.maximum(old, new), new))

        easiest, hardest = -highest(-self.easiest, -totals), highest(self.hardest, totals)
        return (
            dataclasses.replace(self, easiest=easiest, hardest=hardest)
            if self.constrained
            else self
        )

    def floors(self, tightness: Array) -> Array:
        """The least return of each objective that these limits allow."""
        return self.easiest + tightness * (self.hardest - self.easiest)

    def limits(self, goal: Goals) -> tuple[float | None, ...] | None:
        """A goal's limits as amounts, if it has any."""
        amounts = self.floors(goal.tightness) * signs(self.objectives)
        pairs = zip(amounts.tolist(), goal.limited, strict=True)
        limits = tuple(amount if has else None for amount, has in pairs)
        return limits if any(goal.limited) else None

    def goal(self, weights: np.ndarray, budget: Budget) -> Goals:
        """The goal that asks for a budget.

        A limit that no training episode broke is dropped. One that is easier than a declared range
        becomes that range's easiest.
        """
        if budget.limited.any() and not self.constrained:
            raise SettingError(
                "This agent has learnt no limits. Train it with --constrained, or pick the best "
                "point whose means are within the budget."
            )
        sign = signs(self.objectives)
        floors = np.where(sign > 0, budget.least, -budget.most)
        span = np.maximum(self.hardest - self.easiest, 1e-30)
        tightness = (floors - self.easiest) / span
        for index, objective in enumerate(self.objectives):
            side, other = ("most", budget.least) if objective.cost else ("least", budget.most)
            if np.isfinite(other[index]) or tightness[index] > 1 + 1e-6:
                low, high = sorted(sign[index] * end[index] for end in (self.easiest, self.hardest))
                raise SettingError(
                    f"The agent has learnt to keep {objective.name} at {side} an amount from "
                    f"{written(low)} to {written(high)}. Ask for such a limit."
                )
        binding = (tightness > 0) | self.declared
        return Goals(weights, tightness.clip(0, 1), budget.limited & binding)


class GoalAgent(GoalConditioned):
    """Action values that see the goal, and perhaps a critic of each limit's risk.

    Attributes:
        risks: For each objective, each action's risk of breaking its limit. None if unconstrained.
        tolerance: The highest risk that the agent takes, in those critics' units.
        conditioned: Whether the values see the goal.
    """

    encoder: Encoder
    head: CategoricalHead
    values: ActionValues
    risks: tuple[MLP, ...]
    tolerance: Array
    conditioned: bool = eqx.field(static=True)

    @property
    def constrained(self) -> bool:
        return bool(self.risks)

    def value_inputs(self, features: Array, goals: Goals) -> Array:
        return jnp.concatenate([features, self.goal_inputs(goals)], axis=1)

    def goal_inputs(self, goals: Goals) -> Array:
        return self.conditioned * goals.inputs(self.constrained)

    def risk_inputs(self, features: Array, goals: Goals) -> list[Array]:
        limits = _GAIN * (goals.tightness - 0.5)
        return [jnp.column_stack([features, limits[:, i]]) for i in range(len(self.risks))]

    def assess(self, features: Array, goals: Goals) -> tuple[Array, list[Array]]:
        """Scores whose highest is each row's action, and each critic's risks."""
        inputs = self.value_inputs(features, goals)
        scores = self.values.scores(inputs, goals.weights / scales(self.objectives))
        if not self.risks:
            return scores, []
        inputs = self.risk_inputs(features, goals)
        risks = [critic(rows) for critic, rows in zip(self.risks, inputs, strict=True)]
        heeded = [jnp.where(goals.limited[:, i, None], r, FORBIDDEN) for i, r in enumerate(risks)]
        return guarded(scores, heeded, self.tolerance), risks

    def at(self, goal: Goals) -> Policy:
        values = self.values.weighted((goal.weights / scales(self.objectives)).astype(np.float32))
        body, limits = with_inputs(values, self.goal_inputs(goal)), _GAIN * (goal.tightness - 0.5)
        risks = tuple(
            with_inputs(self.risks[i], limits[i, None]) for i in np.flatnonzero(goal.limited)
        )
        network = Guarded(body, risks, self.tolerance) if risks else body
        return Policy(self.encoder, network, self.head)


class Conditioned(Torso):
    """A network whose last inputs are always `goal`."""

    network: MLP
    goal: Array

    def __call__(self, features: Array) -> Array:
        xp = namespace(features)
        goals = xp.broadcast_to(self.goal, (len(features), self.goal.size))
        return self.network(xp.concatenate([features, goals], axis=1))


def with_inputs(network: MLP, last_inputs: Array) -> Torso:
    """The network with its last inputs fixed: in its first layer's bias, if that is Tacit's own."""
    if network.base is not None:
        return Conditioned(network, last_inputs.astype(np.float32))
    (weight, *weights), (bias, *biases) = network.weights, network.biases
    bias = bias + last_inputs.astype(np.float32) @ weight[-len(last_inputs) :]
    weight = weight[: -len(last_inputs)]
    return dataclasses.replace(network, weights=(weight, *weights), biases=(bias, *biases))


def draw_goals(
    key: jax.Array, count: int, agent: GoalConditioned, share_limited: float = 0.5
) -> Goals:
    cube = jax.random.uniform(key, (count, 2 * len(agent.objectives)))
    cube = cube.at[:, len(agent.objectives) - 1].divide(2 * share_limited)
    return Goals.from_cube(cube, agent.constrained)


def follow_episodes(state: S, agent: A, batch: Transitions, key: jax.Array) -> tuple[S, A, Array]:
    """Take in a round, for a state with each open episode's `goals` and `returns`, and `ended`.

    An environment whose episode ended gets a new goal, and the agent's limits span that episode.
    The array has, for each step of the flattened round, its episode's returns up to its end.
    """
    old: Any = state
    (returns, totals), ended = running_sums(old.returns, batch), batch.ended.ravel()
    totals = totals.reshape(len(ended), -1)
    renewed = jnp.resize(batch.ended.any(axis=0), (len(returns), 1))
    goals = either(renewed, draw_goals(key, len(renewed), agent), old.goals)
    new = old._replace(goals=goals, returns=returns, ended=old.ended | ended.any())
    return new, agent.widened(totals, ended, old.ended), totals


def midpoints(
    goals: Sequence[Goals], count: int, means_of: Callable[[Sequence[Goals]], np.ndarray]
) -> list[Goals]:
    """`count` goals, each halfway between two neighbours whose outcomes are among the furthest.

    Where a front is nearly straight, a narrow band of weights covers all of it, and evenly spread
    goals leave it almost empty.
    """
    from scipy.sparse.csgraph import minimum_spanning_tree  # It is slow to import.

    known = [goal for goal in goals if not goal.limited.any()]
    if not count or len(known) < 2:
        return []
    means, added = means_of(known), list[Goals]()
    ranges = np.maximum(np.ptp(means, axis=0), 1e-30)
    while len(added) < count:
        weights = np.array([goal.weights for goal in known])
        distances = np.linalg.norm(weights[:, None] - weights, axis=2)
        first, second = minimum_spanning_tree(distances).nonzero()
        gaps = np.linalg.norm((means[first] - means[second]) / ranges, axis=1)
        widest = np.argsort(-gaps, kind="stable")[: min(_AT_ONCE, count - len(added))]
        halfway = (weights[first[widest]] + weights[second[widest]]) / 2
        new = [known[0]._replace(weights=row) for row in halfway]
        known, added, means = known + new, added + new, np.concatenate([means, means_of(new)])
    return added
