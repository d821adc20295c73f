"""A round: roll out, then update.

If every environment compiles, a chunk of rounds is one compiled call. Otherwise the same round
runs from Python. A round's randomness depends only on the seed and its number, so neither the
chunks' sizes nor an interruption changes a bit of the result.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from tacit.core import arrays, compilation, seeds
from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.host.host_vec import HostVecEnv
from tacit.nn import Agent, Policy, Reward
from tacit.nn.agent import reset_where
from tacit.rl.algorithm import Algorithm, Metrics

LONGEST_CHUNK = 256


class Side(NamedTuple):
    """Where the learner's or the expert's episodes stand. `frames` is the state of `memory`."""

    envs: Any
    agent: Tree
    frames: Tree


class Collector(NamedTuple):
    """`memory` makes the algorithm's windows. With no `agent`, the algorithm itself acts."""

    envs: Any
    horizon: int
    memory: Agent
    agent: Agent | None

    def start(self, key: Array) -> Side:
        width, agent = self.envs.width, self.agent or self.memory
        states = agent.initial_state(width), self.memory.initial_state(width)
        return Side(self.envs.reset(key), *states)

    def collect(self, side: Side, agent: Any, key: Array) -> tuple[Side, Transitions]:
        envs, state, steps = self.envs.rollout(side.envs, agent, side.agent, self.horizon, key)
        return Side(envs, state, side.frames), steps


class Plan(NamedTuple):
    """What stays the same in every round."""

    algorithm: Algorithm[Any]
    learner: Collector | None
    expert: Collector | None
    sampler: Any
    reward: Reward | None
    key: Array
    rounds: Array
    weights: Array | None = None


class Carry(NamedTuple):
    """What changes from round to round.

    Attributes:
        returns: The true return so far of each of the learner's open episodes.
        lagging: Where rollouts overlap with updates, the behaviour policy before the latest update.
    """

    state: Any
    learner: Any
    expert: Any
    returns: Array
    lagging: Policy | None = None


class Table(Module):
    """The metrics of a chunk, with a row for each round."""

    names: tuple[str, ...] = eqx.field(static=True)
    rows: Array


def run_round(plan: Plan, carry: Carry, number: Array) -> tuple[Carry, Metrics]:
    return update(*roll_out(plan, carry, number))


def roll_out(
    plan: Plan, carry: Carry, number: Array, record: Callable[[Transitions], None] | None = None
) -> tuple[Carry, tuple[Any, ...]]:
    """The first half of a round, and what the second is given."""
    learner, expert = carry.learner, carry.expert
    learner_key, expert_key, update_key = _keys(plan.key, number)
    batch = observed = shown = None
    if plan.expert is not None:
        expert, shown = plan.expert.collect(expert, plan.expert.agent, expert_key)
        expert, shown = _windowed(plan.expert.memory, expert, shown._replace(reward=None))
    if plan.learner is not None:
        explorer = _explorer(plan.algorithm, carry, plan.learner)
        learner, batch = plan.learner.collect(learner, explorer, learner_key)
        if record is not None:
            record(batch.unmasked())
        learner, observed = _windowed(plan.learner.memory, learner, batch)
        if plan.weights is not None:
            observed = observed._replace(reward=observed.reward @ plan.weights)
    given = (plan.algorithm, plan.reward, plan.sampler, batch, observed, shown)
    moved = carry._replace(learner=learner, expert=expert)
    return moved, (*given, update_key, number / plan.rounds)


def update(carry: Carry, given: tuple[Any, ...]) -> tuple[Carry, Metrics]:
    """The second half."""
    (state, returns), metrics = _learn(given, (carry.state, carry.returns))
    return carry._replace(state=state, returns=returns), metrics


class _Explorer(Module):
    """An algorithm's `act`, as an agent."""

    act: Callable[[Tree, Any], Array]
    memory: Agent

    def initial_state(self, copies: int) -> Tree:
        return self.memory.initial_state(copies)

    def step(self, state: Tree, obs: Tree, key: Any) -> tuple[Tree, Array]:
        state, window = self.memory.step(state, obs, key)
        return state, self.act(window, key)


def _explorer(algorithm: Algorithm[Any], carry: Carry, collector: Collector) -> Agent:
    state = carry.state
    if not isinstance(collector.envs, HostVecEnv):
        return _Explorer(eqx.Partial(type(algorithm).act, algorithm, state), collector.memory)
    if algorithm.only_samples:  # NumPy is quicker, and never waits for a device.
        policy = carry.lagging or algorithm.behaviour_policy(state)
        return _Explorer(arrays.to_host(policy).sample, collector.memory)
    leaves, structure = jax.tree.flatten((algorithm, state))  # Once, and not at every step.
    static = tuple(None if eqx.is_array(leaf) else leaf for leaf in leaves)
    act, leaves = _flat_act(structure, static), jax.device_put(eqx.filter(leaves, eqx.is_array))
    return _Explorer(lambda obs, rng: act(leaves, obs, seeds.draw_key(rng)), collector.memory)


@functools.lru_cache(maxsize=32)
def _flat_act(structure: Any, static: tuple[Any, ...]) -> Any:
    def act(leaves: list[Array], obs: Tree, key: Array) -> Array:
        algorithm, state = structure.unflatten(eqx.combine(leaves, list(static)))
        return algorithm.act(state, obs, arrays.as_key(key))

    return jax.jit(act)


def _windowed(memory: Agent, side: Side, steps: Transitions) -> tuple[Side, Transitions]:
    """A rollout as an algorithm with history observes it."""
    if side.frames is None:
        return side, steps
    frames, steps = _windows(memory, side.frames, steps)
    return side._replace(frames=frames), steps


@eqx.filter_jit
def _windows(memory: Agent, frames: Tree, steps: Transitions) -> tuple[Tree, Transitions]:
    def one(frames: Tree, step: Transitions) -> tuple[Tree, Transitions]:
        frames, obs = memory.step(frames, step.observation, None)
        _, next_obs = memory.step(frames, step.next_observation, None)
        windowed = step._replace(observation=obs, next_observation=next_obs)
        return reset_where(step.ended, memory, frames), windowed

    return jax.lax.scan(one, frames, steps)


@jax.jit
def _keys(key: Array, number: Array) -> tuple[Array, ...]:
    keys = jax.random.split(jax.random.fold_in(arrays.as_key(key), number), 3)
    return tuple(jax.random.key_data(keys))


@eqx.filter_jit(donate="all-except-first")
def _learn(given: tuple[Any, ...], changing: tuple[Any, Array]) -> tuple[Any, Metrics]:
    algorithm, reward, sampler, steps, batch, shown, key, progress = given
    state, returns = changing
    tallies: Metrics = {}
    if shown is not None:
        state = algorithm.watch(state, shown)
    if steps is not None:
        returns, tallies = _tally(returns, steps)
        if reward is not None:
            flat = (batch if reward.history > 1 else steps).flattened()
            rewards = reward(flat.observation, flat.action, flat.terminated)
            batch = batch._replace(reward=rewards.reshape(batch.terminated.shape))
        if not algorithm.inputs.reward:
            batch = batch._replace(reward=None)
    if sampler is not None:
        batch = sampler if batch is None else (batch, sampler)
    state, metrics = algorithm.update(state, batch, arrays.as_key(key), progress.astype("f4"))
    return arrays.typed_like(changing, (state, returns)), {**metrics, **tallies}


def _tally(returns: Array, batch: Transitions) -> tuple[Array, Metrics]:
    """Count the episodes that end in this batch, and sum their true returns."""
    if batch.reward.ndim > batch.terminated.ndim:
        return returns, {}
    last_end = jnp.where(batch.ended, jnp.arange(len(batch.ended))[:, None], -1).max(axis=0)
    still_open = jnp.arange(len(batch.ended))[:, None] > last_end
    closed = jnp.where(last_end >= 0, returns, 0).sum() + (batch.reward * ~still_open).sum()
    returns = jnp.where(last_end >= 0, 0, returns) + (batch.reward * still_open).sum(axis=0)
    return returns, {"episodes": batch.ended.sum(), "episode_return": closed}


def _chunk(given: tuple[Plan, Array], carry: Carry) -> tuple[Carry, Array, Table]:
    """Up to `count` rounds from the `first`. Both are traced, so every chunk shares this code."""
    plan, (first, count) = given
    one_round = jax.jit(functools.partial(run_round, plan))
    _, shapes = jax.eval_shape(one_round, carry, first)

    def goes_on(loop: tuple[Carry, Array, Array]) -> Array:
        carry, index, _ = loop
        return (index < count) & jnp.logical_not(plan.algorithm.finished(carry.state))

    def body(loop: tuple[Carry, Array, Array]) -> tuple[Carry, Array, Array]:
        carry, index, rows = loop
        carry, metrics = one_round(carry, first + index)
        return carry, index + 1, rows.at[index].set(jnp.array([*metrics.values()], rows.dtype))

    blank = jnp.zeros((LONGEST_CHUNK, len(shapes)))
    carry, done, rows = jax.lax.while_loop(goes_on, body, (carry, jnp.int32(0), blank))
    return carry, done, Table(tuple(shapes), rows)


@functools.partial(compilation.sooner, donate="all-except-first")
def run_chunk(given: tuple[Plan, Array], carry: Carry) -> tuple[Carry, Array, Table]:
    return _chunk(given, carry)


@eqx.filter_jit(donate="all-except-first")
def run_chunks(given: list[Any], carries: list[Carry]) -> list[Any]:
    def stacked(*leaves: Any) -> Any:
        return jnp.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0]

    found = eqx.filter_vmap(_chunk)(*(jax.tree.map(stacked, *each) for each in (given, carries)))
    return [jax.tree.map(operator.itemgetter(index), found) for index in range(len(carries))]
