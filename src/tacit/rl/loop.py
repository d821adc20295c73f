"""The one training loop: roll out, then update.

If every environment compiles, a chunk of rounds is one compiled call. Otherwise the same round
runs from Python.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from tacit.core import arrays, compilation, seeds
from tacit.core.arrays import Array
from tacit.core.errors import EnvError, SettingError
from tacit.core.modules import Module
from tacit.data.transitions import Transitions
from tacit.envs.agents import Agent
from tacit.envs.compiled import CompiledPool
from tacit.envs.factory import EnvFactory
from tacit.envs.host.pools import HostPool
from tacit.envs.rollouts import compiles
from tacit.nn.reward import Reward
from tacit.rl import snapshots
from tacit.rl.algorithm import Algorithm, Cadence, Metrics, Problem
from tacit.rl.rounds import LONGEST_CHUNK, Carry, Collector, Plan, run_chunk, run_chunks, run_round


class Demonstrator(NamedTuple):
    """A live expert, and the environment that it acts in."""

    player: Agent
    env: EnvFactory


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
        self._plan = Plan(
            algorithm, learner, expert, reward, seeds.key(seed, "rounds"), np.int32(self.rounds)
        )
        first = Carry(
            algorithm.init(problem, seeds.generator(seed, "init")),
            learner and learner.pool.start(seeds.key(seed, "learner")),
            expert and expert.pool.start(seeds.key(seed, "expert")),
            np.zeros(learner.pool.width if learner else 0, np.float32),
        )
        self._carry: Carry = arrays.to_device(first)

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
            return self._take(*run_chunk((self._plan, self._span(rounds)), self._carry))
        number, marks = np.int32(self.done), {pool: pool.mark for pool in self._host_pools.values()}
        try:
            self._carry, metrics = run_round(self._plan, self._carry, number, self._record)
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

    def _take(self, carry: Carry, count: Array, table: Metrics) -> list[dict[str, float]]:
        columns = {name: np.asarray(column).tolist() for name, column in table.items()}
        self._carry, self.done = carry, self.done + int(count)
        rows = [{name: columns[name][index] for name in columns} for index in range(int(count))]
        return [_with_episode_return(row) for row in rows]


def advance_together(loops: Sequence[Loop], rounds: Sequence[int]) -> list[list[dict[str, float]]]:
    """`advance` for chunked loops that differ only in their seeds, as one batched call."""
    spans = [(loop._plan, loop._span(count)) for loop, count in zip(loops, rounds, strict=True)]
    chunks = run_chunks(spans, [loop._carry for loop in loops])
    return [loop._take(*chunk) for loop, chunk in zip(loops, chunks, strict=True)]


def _collector(
    env: EnvFactory, cadence: Cadence, compiled: bool, player: Agent | None = None
) -> Collector:
    if compiled and env.compiled is not None:
        return Collector(CompiledPool(env.compiled, cadence.envs), cadence.horizon, player)
    # One instance makes up for its missing copies with time. So does a user's function, which
    # may have a memory and should see one episode after another.
    width = env.copies(cadence.envs) if player is None or isinstance(player, Module) else 1
    horizon = max(1, cadence.horizon * cadence.envs // width)
    return Collector(HostPool.open(env, width), horizon, player)


def _with_episode_return(row: dict[str, float]) -> dict[str, float]:
    episodes, total = row.pop("episodes", 0), row.pop("episode_return", 0)
    return {**row, "episode_return": total / episodes} if episodes else row
