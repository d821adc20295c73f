"""The one training loop: roll out, then update.

If every environment compiles, a chunk of rounds is one compiled call. Otherwise the same round
runs from Python. A round's randomness depends only on the seed and its number, so neither the
chunks' sizes nor an interruption changes a bit of the result.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import arrays, compilation, seeds
from tacit.core.arrays import Array
from tacit.core.errors import EnvError, SettingError
from tacit.core.modules import Module
from tacit.core.policy import Policy
from tacit.core.reward import Reward
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.compiled import CompiledPool
from tacit.envs.host.pools import HostPool
from tacit.envs.play import compiles
from tacit.envs.players import Player
from tacit.envs.source import Source
from tacit.rl import snapshots
from tacit.rl.algorithm import Algorithm, Cadence, Metrics, Problem

LONGEST_CHUNK = 256


class Demonstrator(NamedTuple):
    """A live expert, and the environment that it acts in."""

    player: Player
    env: Source


class Loop:
    """Trains one algorithm, a chunk of rounds at a time.

    Args:
        algorithm: Already resolved for the problem.
        steps: Rounded up to whole rounds.
        reward: Stands in for the environment's reward.
        record: Is given each round's steps, with the environment's own rewards.
    """

    def __init__(
        self,
        algorithm: Algorithm[Any],
        problem: Problem,
        steps: int,
        seed: int,
        demonstrator: Demonstrator | None = None,
        reward: Reward | None = None,
        record: Callable[[Transitions], None] | None = None,
    ) -> None:
        compilation.enable_cache()
        compilation.make_room()
        cadence = algorithm.cadence(problem)
        if problem.env is not None and problem.env.vector is not None and algorithm.inputs.env:
            width = problem.env.vector.num_envs
            horizon = max(1, round(cadence.envs * cadence.horizon / width))
            cadence = cadence._replace(envs=width, horizon=horizon)
        self.round_steps = cadence.envs * cadence.horizon
        self.rounds = math.ceil(steps / self.round_steps)
        if self.rounds >= 2**31:
            raise SettingError(f"{steps:,} steps are more rounds than a run can count. Take fewer.")
        self.done, self._record = 0, record
        learner = expert = None
        if algorithm.inputs.env:
            assert problem.env is not None
            learner = _collector(problem.env, cadence, problem.env.compiled is not None)
        if demonstrator is not None:
            player, env = demonstrator
            expert = _collector(env, cadence, compiles(env, player), player)
        named = {"learner": learner, "expert": expert}
        self._host_pools = {
            name: collector.pool
            for name, collector in named.items()
            if collector is not None and isinstance(collector.pool, HostPool)
        }
        self._plan = _Plan(
            algorithm, learner, expert, reward, seeds.key(seed, "rounds"), np.int32(self.rounds)
        )
        first = _Carry(
            algorithm.init(problem, seeds.generator(seed, "init")),
            learner and learner.pool.start(seeds.key(seed, "learner")),
            expert and expert.pool.start(seeds.key(seed, "expert")),
            np.zeros(learner.pool.width if learner else 0, np.float32),
        )
        self._carry: _Carry = arrays.to_device(first)

    @property
    def path(self) -> str:
        return "host" if self._host_pools else "compiled"

    @property
    def chunked(self) -> bool:
        """Whether many rounds can be one compiled call."""
        return not (self._host_pools or self._record)

    @property
    def state(self) -> Any:
        """The algorithm's state. The next `advance` reuses its memory."""
        return self._carry.state

    @property
    def finished(self) -> bool:
        return self.done >= self.rounds or bool(self._plan.algorithm.finished(self.state))

    def advance(self, rounds: int) -> list[dict[str, float]]:
        """Run up to this many rounds, at least one, and return the metrics of each."""
        if self.chunked:
            return self._take(*_chunk((self._plan, self._span(rounds)), self._carry))
        number, marks = np.int32(self.done), {pool: pool.mark for pool in self._host_pools.values()}
        try:
            self._carry, metrics = _round(self._plan, self._carry, number, self._record)
        except EnvError:  # A snapshot must be of the round's start, in every pool.
            for pool, mark in marks.items():
                pool.mark = mark
            raise
        self.done += 1
        return [_with_episode_return({name: float(value) for name, value in metrics.items()})]

    def snapshot(self) -> dict[str, np.ndarray]:
        found = snapshots.capture(self._carry)
        for name, pool in self._host_pools.items():
            found |= {f"{name}/{key}": value for key, value in pool.snapshot().items()}
        return found

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        self.done, self._carry = done, snapshots.restore(self._carry, snapshot)
        for name, pool in self._host_pools.items():
            own = {key.removeprefix(f"{name}/"): value for key, value in snapshot.items()}
            if not pool.restore(own) and name == "learner":
                self._carry = self._carry._replace(earned=jnp.zeros_like(self._carry.earned))

    def close(self) -> None:
        for pool in self._host_pools.values():
            pool.close()

    def _span(self, rounds: int) -> np.ndarray:
        return np.array([self.done, min(rounds, LONGEST_CHUNK, self.rounds - self.done)], np.int32)

    def _take(self, carry: "_Carry", count: Array, table: Metrics) -> list[dict[str, float]]:
        columns = {name: np.asarray(column).tolist() for name, column in table.items()}
        self._carry, self.done = carry, self.done + int(count)
        rows = [{name: columns[name][index] for name in columns} for index in range(int(count))]
        return [_with_episode_return(row) for row in rows]


def advance_together(loops: Sequence[Loop], rounds: Sequence[int]) -> list[list[dict[str, float]]]:
    """`advance` for chunked loops that differ only in their seeds, as one batched call."""
    spans = [(loop._plan, loop._span(count)) for loop, count in zip(loops, rounds, strict=True)]
    chunks = _chunks(spans, [loop._carry for loop in loops])
    return [loop._take(*chunk) for loop, chunk in zip(loops, chunks, strict=True)]


class _Collector(NamedTuple):
    pool: Any
    horizon: int
    player: Player | None


def _collector(
    env: Source, cadence: Cadence, compiled: bool, player: Player | None = None
) -> _Collector:
    if compiled and env.compiled is not None:
        return _Collector(CompiledPool(env.compiled, cadence.envs), cadence.horizon, player)
    # One instance makes up for its missing copies with time. So does a user's function, which
    # may have a memory and should see one episode after another.
    width = env.vector.num_envs if env.vector else 1 if env.borrowed else cadence.envs
    width = width if player is None or isinstance(player, Module) else 1
    horizon = max(1, cadence.horizon * cadence.envs // width)
    return _Collector(HostPool.open(env, width), horizon, player)


class _Plan(NamedTuple):
    """What stays the same in every round."""

    algorithm: Algorithm[Any]
    learner: _Collector | None
    expert: _Collector | None
    reward: Reward | None
    key: Array
    rounds: Array


class _Carry(NamedTuple):
    state: Any
    learner_position: Any
    expert_position: Any
    earned: Array
    """The true return so far of each of the learner's open episodes."""


def _round(
    plan: _Plan, carry: _Carry, number: Array, record: Callable[[Transitions], None] | None = None
) -> tuple[_Carry, Metrics]:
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
    return _Carry(state, position, expert_position, earned), metrics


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


def _with_episode_return(row: dict[str, float]) -> dict[str, float]:
    episodes, total = row.pop("episodes", 0), row.pop("episode_return", 0)
    return {**row, "episode_return": total / episodes} if episodes else row


@eqx.filter_jit(donate="all-except-first")
def _chunk(given: tuple[_Plan, Array], carry: _Carry) -> tuple[_Carry, Array, Metrics]:
    """Up to `count` rounds from the `first`. Both are traced, so every chunk shares this code."""
    plan, (first, count) = given
    one_round = jax.jit(functools.partial(_round, plan))
    _, shapes = jax.eval_shape(one_round, carry, first)
    table = {name: jnp.zeros(LONGEST_CHUNK) for name in shapes}

    def goes_on(loop: tuple[_Carry, Array, Metrics]) -> Array:
        carry, index, _ = loop
        return (index < count) & jnp.logical_not(plan.algorithm.finished(carry.state))

    def body(loop: tuple[_Carry, Array, Metrics]) -> tuple[_Carry, Array, Metrics]:
        carry, index, table = loop
        carry, metrics = one_round(carry, first + index)
        return carry, index + 1, {name: table[name].at[index].set(metrics[name]) for name in table}

    return jax.lax.while_loop(goes_on, body, (carry, jnp.int32(0), table))


@eqx.filter_jit(donate="all-except-first")
def _chunks(given: list[Any], carries: list[_Carry]) -> list[Any]:
    def stacked(*leaves: Any) -> Any:
        return jnp.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0]

    found = eqx.filter_vmap(_chunk)(*(jax.tree.map(stacked, *each) for each in (given, carries)))
    return [jax.tree.map(operator.itemgetter(index), found) for index in range(len(carries))]


class _Explorer(Module):
    algorithm: Algorithm[Any] = eqx.field(static=True)
    state: Any

    def __call__(self, observations: Tree, key: jax.Array) -> Array:
        return self.algorithm.act(self.state, observations, key)


def explorer(algorithm: Algorithm[Any], state: Any, *, on_host: bool) -> Player:
    """The algorithm's `act` as a player."""
    if not on_host:
        return _Explorer(algorithm, state)
    if type(algorithm).act is Algorithm.act:  # NumPy is quicker, and never waits for a device.
        policy: Policy = arrays.to_host(algorithm.policy(state))
        return policy.sample
    leaves, structure = jax.tree.flatten(state)  # Once, and not at every step.
    act = _flat_act(algorithm, structure)
    return lambda observations, rng: act(leaves, observations, seeds.draw_key(rng))


@functools.lru_cache(maxsize=32)
def _flat_act(algorithm: Algorithm[Any], structure: Any) -> Any:
    def act(leaves: list[Array], observations: Tree, key: Array) -> Array:
        return algorithm.act(structure.unflatten(leaves), observations, arrays.as_key(key))

    return jax.jit(act)
