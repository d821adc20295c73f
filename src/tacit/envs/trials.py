"""Many players, each through the same episodes, so that chance favours none of them."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import arrays, compilation, seeds, spaces, values
from tacit.core.arrays import Array
from tacit.core.errors import EnvError
from tacit.core.stacks import member
from tacit.data.transitions import Transitions
from tacit.envs import stepping
from tacit.envs.agents import Agent
from tacit.envs.environment import Environment, Gauge
from tacit.envs.factory import EnvFactory
from tacit.envs.rollouts import CAP, play

_VECTOR = 8
_LANES = 2048
"""Episodes that are stepped together. More would not fit a CPU's cache."""


def trials(
    env: EnvFactory, players: Agent, episodes: int, seed: int, max_steps: int | None = None
) -> np.ndarray:
    """The returns of `stacked` players along the axes (player, episode, objective).

    With a compiled environment this is one call. An episode depends on the seed and its number.
    """
    cap = _longest(env, max_steps)
    if env.compiled is None:
        played = _on_host(env, players, episodes, seed, cap)
        return np.array([[steps.reward.sum(axis=0) for steps in own] for own in played])
    compilation.enable_cache()
    # A CPU steps 32 episodes in two thirds of the time that it takes for 30.
    count = episodes if episodes < _VECTOR else math.ceil(episodes / _VECTOR) * _VECTOR
    key = seeds.key(seed, "trials")
    returns = np.asarray(_returns(env.compiled, players, count, cap, key))[:, :episodes]
    if not values.all_finite(returns):
        raise EnvError(f"{env.name} gave a reward that is not finite. Mend the environment.")
    return returns


class EpisodeTrace(NamedTuple):
    """An episode, step by step. The gauges hold their values after each step."""

    actions: np.ndarray
    rewards: np.ndarray
    gauges: list[Gauge]


def stories(
    env: EnvFactory, players: Agent, episodes: int, seed: int, max_steps: int
) -> list[list[EpisodeTrace]]:
    """The first episodes of `trials`, told in full for each player."""
    cap = _longest(env, max_steps)
    if env.compiled is None:
        played = _on_host(env, players, episodes, seed, cap)
        return [[EpisodeTrace(steps.action, steps.reward, []) for steps in own] for own in played]
    key = seeds.key(seed, "trials")
    told, going = arrays.to_host(_stories(env.compiled, players, episodes, cap, key))
    lengths = going.sum(axis=1)
    return [
        [member(told, np.s_[index, :length, episode]) for episode, length in enumerate(own)]
        for index, own in enumerate(lengths)
    ]


def _longest(env: EnvFactory, max_steps: int | None) -> int:
    return min(filter(None, [max_steps, env.time_limit]), default=CAP)


def _on_host(
    env: EnvFactory, players: Agent, episodes: int, seed: int, cap: int
) -> Iterator[list[Transitions]]:
    """Each player's episodes, in one instance: making one can take longer than an episode."""
    with env.instance() as instance:
        for index in range(len(jax.tree.leaves(players)[0])):
            yield list(play(env.through(instance), member(players, index), episodes, seed, cap))


class _Episodes(NamedTuple):
    states: Any
    keys: jax.Array
    going: Array


def _start(env: Environment, count: int, key: Array) -> _Episodes:
    keys = jax.vmap(jax.random.fold_in, (None, 0))(arrays.as_key(key), jnp.arange(count))
    reset_keys, step_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
    states = jax.vmap(functools.partial(stepping.reset, env))(reset_keys)
    return _Episodes(states, step_keys, jnp.ones(count, bool))


def _step(
    env: Environment, player: Agent, episodes: _Episodes, time: Array
) -> tuple[_Episodes, Array, Array]:
    """The episodes one step later, their actions, and their rewards. One that has ended gets 0."""
    states, keys, going = episodes
    actions = player(jax.vmap(functools.partial(stepping.observe, env))(states), None)
    step_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, time)
    moved, rewards, ended = jax.vmap(functools.partial(stepping.step, env))(
        states, actions, step_keys
    )
    return _Episodes(moved, keys, going & ~ended), actions, jnp.where(going[:, None], rewards, 0)


@eqx.filter_jit
def _returns(env: Environment, players: Agent, count: int, cap: int, key: Array) -> Array:
    assert env.reward_space is not None
    total = len(jax.tree.leaves(players)[0])
    groups = math.ceil(total / max(1, _LANES // count))
    size = math.ceil(total / groups)
    one = (_start(env, count, key), jnp.zeros((count, *env.reward_space.shape)))
    step_all = jax.vmap(functools.partial(_step, env), (0, 0, None))
    first: Any = (0, *jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (size, *leaf.shape)), one))

    def returns(group: Agent) -> Array:
        def step(carry: tuple[Array, _Episodes, Array]) -> tuple[Array, _Episodes, Array]:
            time, episodes, totals = carry
            episodes, _, rewards = step_all(group, episodes, time)
            return time + 1, episodes, totals + rewards

        return jax.lax.while_loop(lambda c: (c[0] < cap) & c[1].going.any(), step, first)[2]

    places = (np.arange(groups * size) % total).reshape(groups, size)  # The last group wraps round.
    found = jax.lax.map(returns, member(players, places))
    return found.reshape(groups * size, *found.shape[2:])[:total]


@eqx.filter_jit
def _stories(
    env: Environment, players: Agent, count: int, cap: int, key: Array
) -> tuple[EpisodeTrace, Array]:
    first = _start(env, count, key)

    def story(player: Agent) -> tuple[EpisodeTrace, Array]:
        def step(before: _Episodes, time: Array) -> tuple[_Episodes, tuple[EpisodeTrace, Array]]:
            after, actions, rewards = _step(env, player, before, time)
            gauges = list(jax.vmap(env.gauges)(after.states))
            played = spaces.clip(env.action_space, actions)
            return after, (EpisodeTrace(played, rewards, gauges), before.going)

        return jax.lax.scan(step, first, jnp.arange(cap))[1]

    return jax.vmap(story)(players)
