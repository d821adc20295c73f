"""The one training loop: roll out, then update.

If every environment compiles, a chunk of rounds is one compiled call. Otherwise the same round
runs from Python. A round's randomness depends only on the seed and its number, so neither the
chunks' sizes nor an interruption changes a bit of the result.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import arrays, seeds, spaces, trees
from tacit.core.arrays import Array
from tacit.core.errors import EnvError
from tacit.core.modules import Module
from tacit.core.trees import Tree
from tacit.data.memory import check as check_memory
from tacit.data.transitions import Transitions
from tacit.envs.agents import traceable
from tacit.envs.factory import EnvFactory
from tacit.envs.host.host_vec import HostVecEnv
from tacit.envs.jax_vec import JaxVecEnv
from tacit.envs.rollouts import compiles
from tacit.nn import Agent, FrameStack, Reward
from tacit.nn.agent import reset_where
from tacit.rl import trainer
from tacit.rl.algorithm import Algorithm, Cadence, Metrics, Problem
from tacit.rl.trainer import Trainer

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
    """`returns` has the true return so far of each of the learner's open episodes."""

    state: Any
    learner: Any
    expert: Any
    returns: Array


def run_round(
    plan: Plan, carry: Carry, number: Array, record: Callable[[Transitions], None] | None = None
) -> tuple[Carry, Metrics]:
    state, learner, expert, returns = carry
    learner_key, expert_key, update_key = _keys(plan.key, number)
    batch = observed = shown = None
    if plan.expert is not None:
        expert, shown = plan.expert.collect(expert, plan.expert.agent, expert_key)
        expert, shown = _windowed(plan.expert.memory, expert, shown._replace(reward=None))
    if plan.learner is not None:
        explorer = _explorer(plan.algorithm, state, plan.learner)
        learner, batch = plan.learner.collect(learner, explorer, learner_key)
        if record is not None:
            record(batch.unmasked())
        learner, observed = _windowed(plan.learner.memory, learner, batch)
        if plan.weights is not None:
            observed = observed._replace(reward=observed.reward @ plan.weights)
    given = (plan.algorithm, plan.reward, plan.sampler, batch, observed, shown)
    (state, returns), metrics = _learn((*given, update_key, number / plan.rounds), (state, returns))
    return Carry(state, learner, expert, returns), metrics


class _Explorer(Module):
    """An algorithm's `act`, as an agent."""

    act: Callable[[Tree, Any], Array]
    memory: Agent

    def initial_state(self, copies: int) -> Tree:
        return self.memory.initial_state(copies)

    def step(self, state: Tree, obs: Tree, key: Any) -> tuple[Tree, Array]:
        state, window = self.memory.step(state, obs, key)
        return state, self.act(window, key)


def _explorer(algorithm: Algorithm[Any], state: Any, collector: Collector) -> Agent:
    if not isinstance(collector.envs, HostVecEnv):
        return _Explorer(eqx.Partial(type(algorithm).act, algorithm, state), collector.memory)
    if algorithm.only_samples:  # NumPy is quicker, and never waits for a device.
        return _Explorer(arrays.to_host(algorithm.behaviour_policy(state)).sample, collector.memory)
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


class Loop(Trainer):
    """The trainer of every algorithm whose round is a rollout and an update."""

    cannot_record: ClassVar[str | None] = None

    def start(self) -> None:
        algorithm, problem, seed = self.algorithm, self.problem, self.seed
        learner = expert = None
        if algorithm.inputs.env and problem.env is not None:
            size = self.round_steps * sum(
                leaf.nbytes for leaf in trees.leaves(problem.blank_step())
            )
            check_memory(
                size, f"A round of {self.round_steps:,} steps", "Lower --envs or --horizon."
            )
            learner = self._collector(problem.env, None)
        if problem.expert is not None:
            expert = self._collector(problem.expert.env, problem.expert.agent)
        named = {"learner": learner, "expert": expert}
        self._hosted = {n: c.envs for n, c in named.items() if c and isinstance(c.envs, HostVecEnv)}
        self.path = "host" if self._hosted else "compiled"
        self.holds_env = learner is not None
        try:
            starts = [each and each.start(seeds.key(seed, name)) for name, each in named.items()]
            if "learner" in self._hosted:  # Only a reset shows whether a simulator gives masks.
                self.problem = problem.replace(masked=self._hosted["learner"].masked)
            state, self.sampler = arrays.to_device(self.first_state())
        except BaseException:
            self.close()
            raise
        key, rounds = seeds.key(seed, "rounds"), np.int32(self.rounds)
        # What only describes a reward would make another program of the same code.
        reward = problem.reward and dataclasses.replace(problem.reward, gamma=None, fit=None)
        parts = learner, expert, self.sampler, reward
        self._plan = Plan(algorithm, *parts, key, rounds, problem.weights)
        returns = np.zeros(learner.envs.width if learner else 0, np.float32)
        self._carry = Carry(state, *arrays.to_device((*starts, returns)))

    @classmethod
    def batches(cls, algorithm: Algorithm[Any], problem: Problem) -> bool:
        env, expert = problem.env, problem.expert
        acts = algorithm.inputs.env and env is not None and env.compiled is not None
        return acts and (expert is None or compiles(expert.env, expert.agent))

    @property
    def state(self) -> Any:
        """The next `advance` reuses its memory."""
        return self._carry.state

    def cadence(self) -> Cadence:
        cadence, env = super().cadence(), self.problem.env
        if env is None or env.vector is None or not self.algorithm.inputs.env:
            return cadence
        horizon = max(1, round(cadence.envs * cadence.horizon / env.vector.num_envs))
        return cadence._replace(envs=env.vector.num_envs, horizon=horizon)

    def advance(self, rounds: int) -> list[dict[str, float]]:
        if not (self._hosted or self.record):
            return self._take(*run_chunk((self._plan, self._span(rounds)), self._carry))
        return [self._round(self._plan)]

    def snapshot(self) -> dict[str, np.ndarray]:
        found = trainer.capture(self._carry)
        for name, envs in self._hosted.items():
            found |= {f"{name}/{key}": value for key, value in envs.snapshot().items()}
        return found

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        fresh = self._carry
        self.done, self._carry = done, trainer.restore(fresh, snapshot)
        for name, envs in self._hosted.items():
            if not envs.restore({k.removeprefix(f"{name}/"): v for k, v in snapshot.items()}):
                self._carry = self._carry._replace(**{name: getattr(fresh, name)})
                if name == "learner":
                    self._carry = self._carry._replace(returns=jnp.zeros_like(fresh.returns))

    def close(self) -> None:
        for envs in self._hosted.values():
            envs.close()

    def _round(self, plan: Plan) -> dict[str, float]:
        """One round, driven from Python."""
        number, marks = np.int32(self.done), {envs: envs.mark for envs in self._hosted.values()}
        try:
            self._carry, metrics = run_round(plan, self._carry, number, self.record)
        except EnvError:  # A snapshot must be of the round's start, on both sides.
            for envs, mark in marks.items():
                envs.mark = mark
            raise
        self.done += 1
        return _with_episode_return({name: float(value) for name, value in metrics.items()})

    def _collector(self, env: EnvFactory, agent: Agent | None) -> Collector:
        windows = spaces.with_history(env.observation_space, self.problem.history)
        memory, (_, horizon, count) = env.adapt(FrameStack(spaces.Frozen(windows))), self.cadence()
        agent = agent and env.adapt(agent)
        if env.compiled is not None and compiles(env, agent or memory):
            return Collector(JaxVecEnv(env.compiled, count), horizon, memory, agent)
        # One instance makes up for its missing copies with time. So does a user's function, which
        # may have a memory and should see one episode after another.
        width = env.copies(count) if traceable(agent or memory) else 1
        envs = HostVecEnv.open(env, width)
        return Collector(envs, max(1, horizon * count // width), memory, agent)

    def _span(self, rounds: int) -> np.ndarray:
        return np.array([self.done, min(rounds, LONGEST_CHUNK, self.rounds - self.done)], np.int32)

    def _take(self, carry: Carry, count: Array, table: Metrics) -> list[dict[str, float]]:
        columns = {name: np.asarray(column).tolist() for name, column in table.items()}
        self._carry, self.done = carry, self.done + int(count)
        rows = [{name: columns[name][index] for name in columns} for index in range(int(count))]
        return [_with_episode_return(row) for row in rows]


def advance_together(loops: Sequence[Loop], rounds: Sequence[int]) -> list[list[dict[str, float]]]:
    """`advance` for compiled loops that differ only in their seeds, as one batched call."""
    spans = [(loop._plan, loop._span(count)) for loop, count in zip(loops, rounds, strict=True)]
    chunks = run_chunks(spans, [loop._carry for loop in loops])
    return [loop._take(*chunk) for loop, chunk in zip(loops, chunks, strict=True)]


def _with_episode_return(row: dict[str, float]) -> dict[str, float]:
    episodes, total = row.pop("episodes", 0), row.pop("episode_return", 0)
    return {**row, "episode_return": total / episodes} if episodes else row
