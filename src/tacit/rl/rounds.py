"""A round of training as a pure function, and a chunk of rounds as one compiled call.

A round's randomness depends only on the seed and its number, so neither the chunks' sizes nor an
interruption changes a bit of the result.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from tacit.core import arrays
from tacit.core.arrays import Array
from tacit.data.transitions import Transitions
from tacit.envs.agents import Agent
from tacit.envs.host.pools import HostPool
from tacit.nn.reward import Reward
from tacit.rl.algorithm import Algorithm, Metrics
from tacit.rl.exploring import explorer

LONGEST_CHUNK = 256


class Collector(NamedTuple):
    pool: Any
    horizon: int
    player: Agent | None


class Plan(NamedTuple):
    """What stays the same in every round."""

    algorithm: Algorithm[Any]
    learner: Collector | None
    expert: Collector | None
    reward: Reward | None
    key: Array
    rounds: Array


class Carry(NamedTuple):
    state: Any
    learner_position: Any
    expert_position: Any
    earned: Array
    """The true return so far of each of the learner's open episodes."""


def run_round(
    plan: Plan, carry: Carry, number: Array, record: Callable[[Transitions], None] | None = None
) -> tuple[Carry, Metrics]:
    state, position, expert_position, earned = carry
    learner_key, expert_key, update_key = _keys(plan.key, number)
    batch = shown = None
    if (expert := plan.expert) is not None:
        expert_position, shown = expert.pool.rollout(
            expert_position, expert.player, expert.horizon, expert_key
        )
    if (learner := plan.learner) is not None:
        player = explorer(plan.algorithm, state, on_host=isinstance(learner.pool, HostPool))
        position, batch = learner.pool.rollout(position, player, learner.horizon, learner_key)
        if record is not None:
            record(batch)
    given = (plan.algorithm, plan.reward, batch, shown, update_key, number / plan.rounds)
    (state, earned), metrics = _learn(given, (state, earned))
    return Carry(state, position, expert_position, earned), metrics


@jax.jit
def _keys(key: Array, number: Array) -> tuple[Array, ...]:
    keys = jax.random.split(jax.random.fold_in(arrays.as_key(key), number), 3)
    return tuple(jax.random.key_data(keys))


@eqx.filter_jit(donate="all-except-first")
def _learn(given: tuple[Any, ...], changing: tuple[Any, Array]) -> tuple[Any, Metrics]:
    algorithm, reward, batch, shown, key, progress = given
    state, earned = changing
    tallies: Metrics = {}
    if shown is not None:
        state = algorithm.watch(state, shown._replace(reward=None))
    if batch is not None:
        earned, tallies = _tally(earned, batch)
        if reward is not None:
            steps = batch.flattened()
            paid = reward(steps.observation, steps.action, steps.terminated)
            batch = batch._replace(reward=paid.reshape(batch.terminated.shape))
        if not algorithm.inputs.reward:
            batch = batch._replace(reward=None)
    state, metrics = algorithm.update(state, batch, arrays.as_key(key), progress.astype("f4"))
    return (state, earned), {**metrics, **tallies}


def _tally(earned: Array, batch: Transitions) -> tuple[Array, Metrics]:
    """Count the episodes that end in this batch, and sum their true returns."""
    if batch.reward.ndim > batch.terminated.ndim:
        return earned, {}
    last_end = jnp.where(batch.ended, jnp.arange(len(batch.ended))[:, None], -1).max(axis=0)
    still_open = jnp.arange(len(batch.ended))[:, None] > last_end
    closed = jnp.where(last_end >= 0, earned, 0).sum() + (batch.reward * ~still_open).sum()
    earned = jnp.where(last_end >= 0, 0, earned) + (batch.reward * still_open).sum(axis=0)
    return earned, {"episodes": batch.ended.sum(), "episode_return": closed}


@eqx.filter_jit(donate="all-except-first")
def run_chunk(given: tuple[Plan, Array], carry: Carry) -> tuple[Carry, Array, Metrics]:
    """Up to `count` rounds from the `first`. Both are traced, so every chunk shares this code."""
    plan, (first, count) = given
    one_round = jax.jit(functools.partial(run_round, plan))
    _, shapes = jax.eval_shape(one_round, carry, first)
    table = {name: jnp.zeros(LONGEST_CHUNK) for name in shapes}

    def goes_on(loop: tuple[Carry, Array, Metrics]) -> Array:
        carry, index, _ = loop
        return (index < count) & jnp.logical_not(plan.algorithm.finished(carry.state))

    def body(loop: tuple[Carry, Array, Metrics]) -> tuple[Carry, Array, Metrics]:
        carry, index, table = loop
        carry, metrics = one_round(carry, first + index)
        return carry, index + 1, {name: table[name].at[index].set(metrics[name]) for name in table}

    return jax.lax.while_loop(goes_on, body, (carry, jnp.int32(0), table))


@eqx.filter_jit(donate="all-except-first")
def run_chunks(given: list[Any], carries: list[Carry]) -> list[Any]:
    def stacked(*leaves: Any) -> Any:
        return jnp.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0]

    found = eqx.filter_vmap(run_chunk)(*(jax.tree.map(stacked, *each) for each in (given, carries)))
    return [jax.tree.map(operator.itemgetter(index), found) for index in range(len(carries))]
