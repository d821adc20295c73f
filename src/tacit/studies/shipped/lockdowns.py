"""What the study `epidemic` sets its learners against: a rule of thumb, and hindsight."""

import itertools

import jax.numpy as jnp
import numpy as np

from tacit.core import seeds
from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.core.objectives import scales
from tacit.core.stacks import member
from tacit.envs.builtin.epidemic.lockdown import MEAN_POPULATION
from tacit.envs.factory import EnvFactory, objectives_of
from tacit.envs.trials import trials
from tacit.tradeoffs.front import dominated

WEEKS = 52
_EXPOSED, _UNASCERTAINED, _DATE = 1, 4, 11
"""Places in the observation."""
_BATCH = 100
_MOST_LOCKED = 32
"""The search keeps no plan with more weeks of lockdown. By then they save next to no one."""


class RuleOfThumb(Module):
    """Lock down while E + A is above a threshold, until a given week."""

    threshold: Array
    until: Array

    def initial_state(self, copies: int) -> None:
        return None

    def step(self, state: None, obs: Array, key: None) -> tuple[None, Array]:
        infected = MEAN_POPULATION * (obs[:, _EXPOSED] + obs[:, _UNASCERTAINED])
        return None, ((infected > self.threshold) & (_week(obs) < self.until)).astype(jnp.int32)


class Plans(Module):
    """A fixed plan for each episode, along the axes (week, episode)."""

    locked: Array

    def initial_state(self, copies: int) -> None:
        return None

    def step(self, state: None, obs: Array, key: None) -> tuple[None, Array]:
        locked = self.locked[_week(obs)[0]]  # `trials` may play a few spare episodes.
        return None, jnp.resize(locked, (len(obs),)).astype(jnp.int32)


def rule_of_thumb(env: EnvFactory, episodes: int, seed: int) -> np.ndarray:
    """The mean costs of the rules that did best, out of a grid, on other epidemics."""
    grid = itertools.product(np.geomspace(0.01, 1e7, 28), range(0, WEEKS + 1, 2))
    rules = RuleOfThumb(*np.array(list(grid), np.float32).T)
    tried = -trials(env, rules, min(episodes, 256), seeds.derive(seed, "choosing")).mean(axis=1)
    best = member(rules, ~dominated(tried, objectives_of(env)))
    means: np.ndarray = -trials(env, best, episodes, seed).mean(axis=1, dtype=np.float64)
    return means


def hindsight(env: EnvFactory, episodes: int, seed: int, tries: int) -> np.ndarray:
    """The mean costs, for many weightings, if each epidemic gets the best plan found for it alone.

    For each epidemic and each number of weeks in lockdown, the search keeps the plan with the
    fewest deaths (Mouret and Clune 2015). It tries up to half of its plans from `_patterns`, and
    makes the rest by changing those that it keeps.
    """
    rng, each = seeds.generator(seed, "hindsight"), np.arange(episodes)
    kept = np.zeros((_MOST_LOCKED + 1, episodes), np.int64)
    costs = np.full((*kept.shape, 2), np.inf)
    patterns = np.append(0, rng.permutation(_patterns()))[: tries // 2]
    for first in range(0, tries, _BATCH):
        plans = _changed(kept[rng.integers(len(kept), size=(_BATCH, episodes)), each], rng)
        given = patterns[first : first + _BATCH]
        plans[: len(given)] = given[:, None]
        locked = (plans[:, None] >> np.arange(WEEKS)[:, None] & 1).astype(bool)
        tried = -trials(env, Plans(locked), episodes, seed)
        for plan, weeks, cost in zip(plans, np.bitwise_count(plans), tried, strict=True):
            niche = weeks.clip(max=_MOST_LOCKED)
            better = (weeks == niche) & (cost[:, 0] < costs[niche, each, 0])
            kept[niche[better], each[better]] = plan[better]
            costs[niche[better], each[better]] = cost[better]
    scaled = costs / scales(objectives_of(env))
    choices = ((scaled @ [1 - b, b]).argmin(axis=0) for b in np.linspace(0.001, 0.999, 999))
    return np.array([costs[choice, each].mean(axis=0) for choice in choices])


def _week(obs: Array) -> Array:
    return jnp.round(obs[:, _DATE] * WEEKS).astype(jnp.int32)


def _patterns() -> list[int]:
    """Plans as bits, a week each: open, then a lockdown, and then one in every other week."""
    return [
        sum(1 << week for week in [*range(run), *range(run + 1, run + 2 * more, 2)]) << start
        for start, run, more in itertools.product(range(8), range(1, 7), range(20))
    ]


def _changed(plans: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each with one week flipped, two swapped, one put in or taken out, or another epidemic's."""
    # Weeks long after the last lockdown are seldom worth a try.
    week = (rng.random(plans.shape) * (np.log2(plans + 1) + 2)).astype(np.int64).clip(max=WEEKS - 1)
    before, after = plans & ((1 << week) - 1), plans >> week
    options = [
        plans ^ (1 << week),
        plans ^ (3 << week),
        before | (after << 1 | rng.integers(2, size=plans.shape)) << week,
        before | after >> 1 << week,
        before | (after << 2 | 1) << week,
        before | after >> 2 << week,
        np.roll(plans, rng.integers(plans.shape[1]), axis=1),
    ]
    changed: np.ndarray = np.choose(rng.integers(len(options), size=plans.shape), options)
    return changed & ((1 << WEEKS) - 1)
