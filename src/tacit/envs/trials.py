"""Many agents, each through the same episodes, so that chance favours none of them."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import arrays, compilation, seeds, spaces, trees, values
from tacit.core.arrays import Array
from tacit.core.errors import EnvError
from tacit.core.stacks import member
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.environment import Gauge
from tacit.envs.factory import EnvFactory
from tacit.envs.jax_vec import JaxVecEnv, VecEnvState
from tacit.envs.rollouts import CAP, play
from tacit.nn.agent import Agent

_VECTOR, _SUMMARY = 8, 32
_LANES = 2048
"""Episodes that are stepped together. More would not fit a CPU's cache."""


class Outcomes(NamedTuple):
    """Along the axes (agent, episode). `means` has some numbers of the mean observation."""

    returns: Array
    lengths: Array
    means: Array


def trials(
    env: EnvFactory, agents: Agent, episodes: int, seed: int, max_steps: int | None = None
) -> np.ndarray:
    """The returns of `stacked` agents along the axes (agent, episode, objective)."""
    return np.asarray(outcomes(env, agents, episodes, seed, max_steps).returns)


def outcomes(
    env: EnvFactory,
    agents: Agent,
    episodes: int,
    seed: int,
    max_steps: int | None = None,
    played: Callable[[], None] = lambda: None,
) -> Outcomes:
    """How each of the `stacked` agents' episodes went.

    An episode depends on the seed and its number. With a compiled environment this is one call.
    On the host the agents take turns, and `played` is called after each.
    """
    cap = _longest(env, max_steps)
    if env.compiled is None:
        each = []
        for own in _on_host(env, agents, episodes, seed, cap):
            each.append(trees.stack([_outcome(steps) for steps in own]))
            played()
        stacked: Outcomes = trees.stack(each)
        return stacked
    compilation.enable_cache()
    # A CPU steps 32 episodes in two thirds of the time that it takes for 30.
    count = episodes if episodes < _VECTOR else math.ceil(episodes / _VECTOR) * _VECTOR
    key = seeds.key(seed, "trials")
    padded = arrays.to_host(_outcomes(JaxVecEnv(env.compiled, count), agents, cap, key))
    if not values.all_finite((wanted := member(padded, np.s_[:, :episodes])).returns):
        raise EnvError(f"{env.name} gave a reward that is not finite. Mend the environment.")
    return wanted


def _outcome(steps: Transitions) -> Outcomes:
    mean = _summary(spaces.unmasked(steps.observation)).mean(axis=0)
    return Outcomes(steps.reward.sum(axis=0), np.int64(steps.size), mean)


def _summary(obs: Tree) -> Array:
    """For a batch of observations, at most `_SUMMARY` evenly spaced numbers of each."""
    leaves = [leaf.reshape(len(leaf), -1).astype(np.float32) for leaf in trees.leaves(obs)]
    rows = arrays.namespace(*leaves).concatenate(leaves, axis=1)
    return rows[:, :: math.ceil(rows.shape[1] / _SUMMARY)]


class EpisodeTrace(NamedTuple):
    """An episode, step by step. The gauges hold their values after each step."""

    actions: Array
    rewards: Array
    gauges: list[Gauge]


def traces(
    env: EnvFactory, agents: Agent, episodes: int, seed: int, max_steps: int
) -> list[list[EpisodeTrace]]:
    """The first episodes of `trials`, step by step for each agent."""
    cap = _longest(env, max_steps)
    if env.compiled is None:
        found = _on_host(env, agents, episodes, seed, cap)
        return [[EpisodeTrace(steps.action, steps.reward, []) for steps in own] for own in found]
    key = seeds.key(seed, "trials")
    steps, going = arrays.to_host(_traces(JaxVecEnv(env.compiled, episodes), agents, cap, key))
    lengths = going.sum(axis=1)
    return [
        [member(steps, np.s_[index, :length, episode]) for episode, length in enumerate(own)]
        for index, own in enumerate(lengths)
    ]


def _longest(env: EnvFactory, max_steps: int | None) -> int:
    return min(filter(None, [max_steps, env.time_limit]), default=CAP)


def _on_host(
    env: EnvFactory, agents: Agent, episodes: int, seed: int, cap: int
) -> Iterator[list[Transitions]]:
    """Each agent's episodes, in one instance: making one can take longer than an episode."""
    with env.instance() as instance:
        for index in range(len(jax.tree.leaves(agents)[0])):
            yield list(play(env.through(instance), member(agents, index), episodes, seed, cap))


class _Episodes(NamedTuple):
    env_state: VecEnvState
    agent_state: Tree
    keys: jax.Array
    going: Array


def _start(envs: JaxVecEnv, key: Array, agent: Agent) -> _Episodes:
    keys = jax.vmap(jax.random.fold_in, (None, 0))(arrays.as_key(key), jnp.arange(envs.width))
    reset_keys, step_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
    going = jnp.ones(envs.width, bool)
    return _Episodes(envs.start(reset_keys), agent.initial_state(envs.width), step_keys, going)


def _step(
    envs: JaxVecEnv, agent: Agent, episodes: _Episodes, time: Array
) -> tuple[_Episodes, Transitions]:
    """The episodes one step later, and that step. One that has ended gets no reward."""
    env_state, agent_state, keys, going = episodes
    step_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, time)
    env_state, agent_state, step = envs.step(env_state, agent, agent_state, None, step_keys)
    step = step._replace(reward=jnp.where(going[:, None], step.reward, 0))
    return _Episodes(env_state, agent_state, keys, going & ~step.terminated), step


@eqx.filter_jit
def _outcomes(envs: JaxVecEnv, agents: Agent, cap: int, key: Array) -> Outcomes:
    assert envs.env.reward_space is not None
    total = len(jax.tree.leaves(agents)[0])
    groups = math.ceil(total / max(1, _LANES // envs.width))
    size = math.ceil(total / groups)
    (obs,) = _summary(values.zeros(envs.env.observation_space, 1))
    one = Outcomes(np.zeros(envs.env.reward_space.shape, np.float32), np.int32(0), obs)
    zeros = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (size, envs.width, *leaf.shape)), one)

    def of_group(group: Agent) -> Outcomes:
        def advance(carry: tuple[Array, _Episodes, Outcomes]) -> tuple[Array, _Episodes, Outcomes]:
            time, before, sums = carry
            after, step = jax.vmap(partial(_step, envs, time=time))(group, before)
            obs = jnp.where(before.going[..., None], jax.vmap(_summary)(step.observation), 0)
            latest = Outcomes(step.reward, before.going, obs)
            return time + 1, after, jax.tree.map(jnp.add, sums, latest)

        first: Any = 0, jax.vmap(partial(_start, envs, key))(group), zeros
        sums = jax.lax.while_loop(lambda c: (c[0] < cap) & c[1].going.any(), advance, first)[2]
        return Outcomes(sums.returns, sums.lengths, sums.means / sums.lengths[..., None])

    places = (np.arange(groups * size) % total).reshape(groups, size)  # The last group wraps round.
    found = jax.lax.map(of_group, member(agents, places))
    return Outcomes(*(part.reshape(groups * size, *part.shape[2:])[:total] for part in found))


@eqx.filter_jit
def _traces(envs: JaxVecEnv, agents: Agent, cap: int, key: Array) -> tuple[EpisodeTrace, Array]:
    def step(agent: Agent, before: _Episodes, time: Array) -> tuple[_Episodes, Any]:
        after, (_, actions, rewards, *_) = _step(envs, agent, before, time)
        gauges = list(jax.vmap(envs.env.gauges)(after.env_state.states))
        actions = spaces.clip(envs.env.action_space, actions)
        return after, (EpisodeTrace(actions, rewards, gauges), before.going)

    return jax.vmap(
        lambda one: jax.lax.scan(partial(step, one), _start(envs, key, one), jnp.arange(cap))[1]
    )(agents)
