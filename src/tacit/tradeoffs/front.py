"""A Pareto front: measured policies, the volume that they cover, and the ways to pick one."""

import contextlib
import dataclasses
import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Self

import equinox as eqx
import moocore
import numpy as np
from numpy.typing import ArrayLike

from tacit.core import modules, seeds, storage, values
from tacit.core.arrays import Array
from tacit.core.display import Displayed
from tacit.core.errors import EnvError, FileError, SettingError
from tacit.core.modules import Module
from tacit.core.objectives import Objective, scales, shares, signs
from tacit.core.settings import checked
from tacit.core.stacks import alike
from tacit.core.storage import PathLike
from tacit.core.wording import counted, warn
from tacit.envs import agents, factory
from tacit.envs.factory import EnvFactory, EnvLike, objectives_of
from tacit.envs.trials import outcomes
from tacit.nn import Policy
from tacit.nn.user_networks import MakeNetwork, attached
from tacit.runs.progress import progress_bar
from tacit.tradeoffs.budgets import Amounts, Budget, by_position, written
from tacit.tradeoffs.goals import GoalConditioned, Goals

FINAL, BEST = "front", "best-front"
"""The files in a run's folder."""

_ROUNDING = 1e-4
"""Means that differ by this share of their size count as equal."""


class Point(Module):
    """A policy and what it earned. Amounts are in the objectives' own terms: costs are positive.

    Attributes:
        totals: A row for each episode, and a column for each objective.
        weights: Those that the policy was made for, if any.
        limits: For each objective, the limit that the policy was told to keep, or None.
    """

    policy: Policy
    totals: Array
    weights: tuple[float, ...] | None = None
    limits: tuple[float | None, ...] | None = None

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self.totals.mean(axis=0, dtype=np.float64))

    @property
    def std(self) -> np.ndarray:
        return np.asarray(self.totals.std(axis=0, dtype=np.float64))

    @property
    def standard_error(self) -> np.ndarray:
        return self.std / len(self.totals) ** 0.5

    def __repr__(self) -> str:
        pairs = (f"{written(m)} ± {written(s)}" for m, s in zip(self.mean, self.std, strict=True))
        return f"<Point: {', '.join(pairs)} over {len(self.totals)} episodes>"


class Front(Module, Displayed):
    """Policies that were measured on the same episodes, dominated or not.

    Attributes:
        env: The name of the environment that they were measured in.
        caveat: What that environment says a reader must know.
        agent: The goal-conditioned agent that they came from, if they did.
        constants: Constant actions on the same episodes, as a baseline.
    """

    objectives: tuple[Objective, ...]
    points: tuple[Point, ...]
    env: str = eqx.field(static=True)
    caveat: str = eqx.field(static=True)
    agent: GoalConditioned | None = None
    constants: tuple[Point, ...] = ()

    @classmethod
    def measure(
        cls,
        policies: Iterable[Policy | PathLike],
        env: EnvLike,
        episodes: int | None = None,
        *,
        seed: int = 0,
        progress: bool = False,
    ) -> Self:
        """Play each policy through the same episodes: by default 1,000 if compiled, else 10."""
        found = factory.resolve(env)
        objectives, listed = objectives_of(found), list(map(agents.as_policy, policies))
        if not listed:
            raise SettingError("A front needs at least one policy. Give some.")
        episodes = checked("episodes", episodes, int | None, at_least=1)
        episodes = episodes or (10 if found.compiled is None else 1000)
        totals = np.zeros((len(listed), episodes, len(objectives)), np.float32)
        seed, count = checked("seed", seed, int, at_least=0), itertools.count(1)
        with progress_bar("measuring", len(listed), show=progress) as show:
            for places, stack in alike([agents.as_agent(policy, found) for policy in listed]):
                own = outcomes(found, stack, episodes, seed, played=lambda: show(next(count), ""))
                totals[places] = own.returns * signs(objectives) + 0  # Adding 0 turns -0 into 0.
        caveat = "" if found.compiled is None else found.compiled.caveat
        return cls(objectives, tuple(map(Point, listed, totals)), found.name, caveat)

    @classmethod
    def of_agent(
        cls,
        agent: GoalConditioned,
        goals: Sequence[Goals],
        env: EnvLike,
        episodes: int | None,
        seed: int,
        progress: bool = False,
    ) -> Self:
        front = cls.measure(map(agent.at, goals), env, episodes, seed=seed, progress=progress)
        points = tuple(
            dataclasses.replace(point, weights=(*goal.weights.tolist(),), limits=agent.limits(goal))
            for point, goal in zip(front.points, goals, strict=True)
        )
        return dataclasses.replace(front, points=points, agent=agent)

    def measured_again(
        self, env: EnvLike, episodes: int | None = None, *, seed: int = 0, progress: bool = False
    ) -> Self:
        """The same points on other episodes, or in another environment with the same objectives."""
        every = *self.points, *self.constants
        policies = [point.policy for point in every]
        fresh = self.measure(
            policies, self.factory_for(env), episodes, seed=seed, progress=progress
        )
        self._check_same_objectives(fresh)
        pairs, count = zip(every, fresh.points, strict=True), len(self.points)
        found = tuple(dataclasses.replace(old, totals=new.totals) for old, new in pairs)
        return dataclasses.replace(
            fresh, points=found[:count], constants=found[count:], agent=self.agent
        )

    def factory_for(self, env: EnvLike) -> EnvFactory:
        """The environment with these objectives, unless it is another that names its own."""
        own = objectives_of(found := factory.resolve(env))
        is_unnamed = own == factory.numbered(len(self.objectives))
        if is_unnamed or found.name == self.env:
            return found.with_objectives(self.objectives)
        return found

    def with_constants(self, policies: Iterable[Policy], env: EnvFactory, seed: int) -> Self:
        """With these as its baseline, but for any that the environment fails under."""
        found = list[Point]()
        for policy in policies:
            with contextlib.suppress(EnvError):
                found += self.measure([policy], env, self.episodes, seed=seed).points
        return dataclasses.replace(self, constants=tuple(found))

    def pruned(self) -> Self:
        """With only the `distinct` points."""
        return dataclasses.replace(
            self, points=tuple(itertools.compress(self.points, self.distinct))
        )

    def __add__(self, other: "Front") -> Self:
        """The points of both, such as those of DQNs with different weights."""
        self._check_same_objectives(other)
        if self.env != other.env:
            raise SettingError(
                f"One front was measured in {self.env}, and another in {other.env}. "
                "Measure them in the same environment (--env)."
            )
        return dataclasses.replace(self, points=self.points + other.points, agent=None)

    @property
    def names(self) -> list[str]:
        return [objective.name for objective in self.objectives]

    @property
    def episodes(self) -> int:
        return min(len(point.totals) for point in self.points)

    @property
    def means(self) -> np.ndarray:
        """A row for each point."""
        return np.array([point.mean for point in self.points])

    @property
    def dominated(self) -> np.ndarray:
        """For each point, whether another is better in one objective and no worse in any."""
        return dominated(self.means, self.objectives)

    @property
    def distinct(self) -> np.ndarray:
        """For each point, whether it is undominated, and the first with about its means."""
        means, found = self.means, np.zeros(len(self.points), bool)
        for index in np.flatnonzero(~self.dominated):
            slight = 0.1 * self.points[index].standard_error + _ROUNDING * abs(means[index])
            found[index] = (abs(means[found] - means[index]) > slight).any(axis=1).all()
        return found

    @property
    def doubts(self) -> list[str]:
        """Why it may be no front at all: it has collapsed, is beaten, or ignores its weights."""
        found, own = [], self.pruned().points
        if len(own) == 1 < len(self.points):
            found.append(
                f"The front has collapsed to one point: {self.describe(own[0])}. Either the "
                "objectives don't compete, or training found no other way to play. Train for "
                "longer, or by another method."
            )
        pairs = itertools.product(self.constants, self.points)
        beaten = np.array([_beats(*pair, self.objectives) for pair in pairs], bool)
        beaten = beaten.reshape(-1, len(self.points))
        if (beaten & self.distinct).any():
            rival = self.constants[int((beaten & self.distinct).sum(axis=1).argmax())]
            _, unlike = np.unique(self.means, axis=0, return_index=True)
            found.append(
                f"A constant action beats {beaten[:, unlike].any(axis=0).sum()} of the front's "
                f"{counted(len(unlike), 'point')}: always taking {_action_of(rival.policy)} "
                f"gives {self.describe(rival)}. Train for longer, or by another method."
            )
        return found + self._neglected()[:1]

    @property
    def has_reference(self) -> bool:
        return all(objective.reference is not None for objective in self.objectives)

    @property
    def share(self) -> float | None:
        """The hypervolume as a share of its box, if every objective is a cost with a reference."""
        return share(self.means, self.objectives)

    def hypervolume(self, reference: Sequence[float] | None = None) -> float:
        """From the worst amounts that still count. By default, the objectives' own references."""
        given = [o.reference for o in self.objectives] if reference is None else list(reference)
        if None in given or len(given) != len(self.objectives):
            raise SettingError(
                f"Give a reference with a number for each of {', '.join(self.names)}."
            )
        worst = checked("reference", given, tuple[float, ...])
        return hypervolume(self.means, worst, self.objectives)

    def best(
        self,
        weights: Sequence[float] | None = None,
        *,
        at_most: Amounts | None = None,
        at_least: Amounts | None = None,
        risk: float | None = None,
    ) -> Point:
        """The point with the best weighted sum, among those whose means are within a budget.

        Weights apply to amounts divided by their scales. By default they are equal for the
        objectives that the budget leaves free. With `risk`, a point must also have kept the budget
        in all but that share of its episodes. Those that did so by two standard errors come first,
        as the cheapest of many is often just lucky.
        """
        budget, means = Budget.of(self.objectives, at_most, at_least), self.means
        factors = self._weights(weights, budget) * signs(self.objectives) / scales(self.objectives)
        if not (allowed := budget.allows(means)).any():
            misses = np.linalg.norm(budget.excess(means) / scales(self.objectives), axis=1)
            still = [_action_of(c.policy) for c in self.constants if budget.allows(c.mean)]
            raise SettingError(
                f"No point has {budget.describe(self.objectives)}. The nearest has "
                f"{self.describe(self._lowest(misses))}. Widen the budget"
                + (f", or always take the action {still[0]}." if still else ".")
            )
        if (risk := checked("risk", risk, float | None, at_least=0, at_most=1)) is not None:
            broken = np.array([(~budget.allows(point.totals)).mean() for point in self.points])
            if not (allowed := allowed & (broken <= risk)).any():
                raise SettingError(
                    f"No point has {budget.describe(self.objectives)} in {1 - risk:.1%} of its "
                    f"episodes. The safest has it in {1 - broken.min():.1%}. Widen the budget."
                )
            margin = 2 * np.sqrt(broken * (1 - broken) / self.episodes)
            if (surely := allowed & (broken + margin <= risk)).any():
                allowed = surely
        return self._lowest(np.where(allowed, -means @ factors, np.inf))

    def answer(
        self,
        env: EnvLike,
        weights: Sequence[float] | None = None,
        *,
        at_most: Amounts | None = None,
        at_least: Amounts | None = None,
        risk: float | None = None,
        episodes: int | None = None,
        seed: int = 0,
    ) -> Point:
        """The agent's best policy for a goal, measured on episodes that didn't choose it.

        An agent may serve a goal better when it is told another limit, or other weights. So the
        agent at this very goal competes with those near it, and with the best of the listed points.
        """
        budget, env = Budget.of(self.objectives, at_most, at_least), self.factory_for(env)
        goal = self.goal(weights, budget)
        limits: dict[str, Any] = {"at_most": at_most, "at_least": at_least, "risk": risk}
        choosing = seeds.derive(seed, "choice")
        rivals = self.of_agent(self._agent, goal.nearby(), env, episodes, choosing)
        with contextlib.suppress(SettingError):
            listed = self._only(self.best(weights, **limits))
            rivals += listed.measured_again(env, episodes, seed=choosing)
        try:
            chosen = rivals.best(weights, **limits)
        except SettingError:
            warn(f"The agent can't be relied on for {budget.describe(self.objectives)}.")
            chosen = rivals.points[0]
        return self._only(chosen).measured_again(env, episodes, seed=seed).points[0]

    def nearest(self, amounts: Amounts) -> Point:
        """The undominated point whose means are nearest to these, each divided by its scale."""
        wanted = by_position(amounts, self.objectives, np.nan)
        gaps = (self.means - wanted) / scales(self.objectives)
        return self._lowest(np.where(self.dominated, np.inf, np.nansum(gaps**2, axis=1)))

    def policy(
        self,
        weights: Sequence[float] | None = None,
        *,
        at_most: Amounts | None = None,
        at_least: Amounts | None = None,
    ) -> Policy:
        """A goal-conditioned agent at any weights, and with limits to keep in each episode."""
        return self._agent.at(self.goal(weights, Budget.of(self.objectives, at_most, at_least)))

    def goal(self, weights: Sequence[float] | None, budget: Budget) -> Goals:
        return self._agent.goal(self._weights(weights, budget), budget)

    def kept(self, point: Point) -> float | None:
        """The share of its episodes in which a point kept its own limits, if it has any."""
        if point.limits is None:
            return None
        limits = np.array(point.limits, float)
        costs, free = signs(self.objectives) < 0, np.isnan(limits)
        least = np.where(costs | free, -np.inf, limits)
        most = np.where(~costs | free, np.inf, limits)
        return float(Budget(least, most).allows(point.totals).mean())

    def describe(self, point: Point) -> str:
        pairs = zip(self.names, point.mean, strict=True)
        return ", ".join(f"{name} {written(mean)}" for name, mean in pairs)

    def save(self, path: PathLike) -> None:
        """Write the front to a file that `tacit.load_front` opens."""
        modules.save(self, path, "front")

    def __repr__(self) -> str:
        return f"<Front: {len(self.points)} points in {', '.join(self.names)}>"

    @property
    def _agent(self) -> GoalConditioned:
        if self.agent is None:
            raise SettingError(
                "Only the front of one goal-dqn or goal-sac run answers new goals. Pick a point "
                "with `best`."
            )
        return self.agent

    def _weights(self, given: Sequence[float] | None, budget: Budget) -> np.ndarray:
        if given is None and not budget.limited.all():
            given = (1.0 * ~budget.limited).tolist()
        return shares(given, self.objectives)

    def _neglected(self) -> list[str]:
        """Where the policy for one objective alone is clearly in the worse half of its range."""
        found, returns = [], self.means * signs(self.objectives)
        for point, own in zip(self.points, returns, strict=True):
            if point.limits is None and point.weights and max(point.weights) == 1:
                column = returns[:, index := int(np.argmax(point.weights))]
                best = self.points[column.argmax()]
                noise = np.hypot(point.standard_error, best.standard_error)[index]
                clear = max(np.ptp(column) / 2, 3 * noise, abs(column.max()) / 10)
                if column.max() - own[index] > clear:
                    found.append(
                        f"The policy for {self.names[index]} alone gets "
                        f"{written(point.mean[index])}, and another {written(best.mean[index])}, "
                        "so the weights are poorly learnt and the front may stop short. Train for "
                        "longer, or if actions soon show their effects, lower --gamma."
                    )
        return found

    def _only(self, point: Point) -> Self:
        return dataclasses.replace(self, points=(point,), constants=())

    def _lowest(self, scores: np.ndarray) -> Point:
        """Of points that tie, an undominated one."""
        return self.points[np.lexsort((self.dominated, scores))[0]]

    def _check_same_objectives(self, other: "Front") -> None:
        if self.names != other.names:
            raise SettingError(
                f"The objectives of {self.env} are {', '.join(self.names)}, but those of "
                f"{other.env} are {', '.join(other.names)}. Use one set of objectives."
            )
        for own, theirs in zip(self.objectives, other.objectives, strict=True):
            if own.cost != theirs.cost:
                raise SettingError(
                    f"{own.name} is a cost in one front and a reward in the other. Use one set of "
                    "objectives."
                )


def load_front(path: PathLike, *, network: MakeNetwork | str | None = None) -> Front:
    """Open a front's file, the front in a run folder, or all the points of one with several seeds.

    `network` is as for `load_policy`.
    """
    if (found := storage.existing(path)).is_dir():
        if runs := sorted(found.glob("seed-*/config.json")):
            fronts = (load_front(run.parent, network=network) for run in runs)
            return functools.reduce(operator.add, fronts)
        if not (found / FINAL).is_file() and (found / BEST).is_file():
            raise FileError(
                f"The run in {path} has not finished. Resume it, or open its best front so far, "
                f"{found / BEST}."
            )
        if not (found := found / FINAL).is_file():
            raise FileError(
                f"The folder {path} holds no front. Give a finished run of nsga2, goal-dqn or "
                "goal-sac, or one with --weights."
            )
    return attached(read_front(found), network)


def read_front(path: PathLike) -> Front:
    """Enough for its figures. A policy with a user's network can't act until that is attached."""
    return modules.load(path, "front")


def hypervolume(amounts: ArrayLike, reference: ArrayLike, objectives: Sequence[Objective]) -> float:
    """The volume that is better than `reference`, and no better than one of the rows."""
    sign = signs(objectives)
    return float(moocore.hypervolume(amounts * sign, ref=reference * sign, maximise=True))


def share(amounts: ArrayLike, objectives: Sequence[Objective]) -> float | None:
    """The hypervolume as a share of the box from no cost to the reference, if there is that box."""
    reference = [objective.reference or 0 for objective in objectives]
    if min(reference) <= 0 or not all(objective.cost for objective in objectives):
        return None
    return hypervolume(amounts, reference, objectives) / float(np.prod(reference))


def dominated(amounts: np.ndarray, objectives: Sequence[Objective]) -> np.ndarray:
    """Whether another row is better in one objective, and no worse in any."""
    returns = amounts * signs(objectives)
    return ~moocore.is_nondominated(returns, maximise=True, keep_weakly=True)


def _beats(rival: Point, point: Point, objectives: Sequence[Objective]) -> bool:
    """Whether it is no worse in any objective, and in one better by two standard errors."""
    gains = (rival.mean - point.mean) * signs(objectives)
    noise = np.hypot(rival.standard_error, point.standard_error)
    return bool((gains >= 0).all() and (gains > 2 * noise + _ROUNDING * abs(point.mean)).any())


def _action_of(constant: Policy) -> str:
    action = constant.mode(values.zeros(constant.observation_space, 1))
    return ", ".join(dict.fromkeys(map(written, np.ravel(action))))


def covers_more(new: np.ndarray, old: np.ndarray, objectives: Sequence[Objective]) -> bool:
    """Whether `new` has the larger hypervolume, or an equal one.

    An objective with no reference takes a point a tenth of its range beyond the worst of both.
    """
    sign = signs(objectives)
    returns = np.concatenate([new, old]) * sign
    beyond = sign * (returns.min(axis=0) - 0.1 * np.ptp(returns, axis=0) - 1e-6)
    pairs = zip(objectives, beyond, strict=True)
    reference = [edge if each.reference is None else each.reference for each, edge in pairs]
    return hypervolume(new, reference, objectives) >= hypervolume(old, reference, objectives)
