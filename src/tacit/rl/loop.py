"""The one training loop: roll out, then update.

If every environment compiles, a chunk of rounds is one compiled call. Otherwise the same round
runs from Python.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tacit.core import arrays, seeds, spaces
from tacit.core.arrays import Array
from tacit.core.errors import EnvError
from tacit.envs.agents import traceable
from tacit.envs.factory import EnvFactory
from tacit.envs.host.host_vec import HostVecEnv
from tacit.envs.jax_vec import JaxVecEnv
from tacit.envs.rollouts import compiles
from tacit.nn.agent import Agent, FrameStack
from tacit.rl import trainer
from tacit.rl.algorithm import Algorithm, Cadence, Metrics, Problem
from tacit.rl.rounds import LONGEST_CHUNK, Carry, Collector, Plan, run_chunk, run_chunks, run_round
from tacit.rl.trainer import Trainer


class Loop(Trainer):
    """The trainer of every algorithm whose round is a rollout and an update."""

    cannot_record = None

    def start(self) -> None:
        algorithm, problem, seed = self.algorithm, self.problem, self.seed
        learner = expert = None
        if algorithm.inputs.env and problem.env is not None:
            learner = self._collector(problem.env, None)
        if problem.expert is not None:
            expert = self._collector(problem.expert.env, problem.expert.agent)
        named = {"learner": learner, "expert": expert}
        self._hosted = {n: c.envs for n, c in named.items() if c and isinstance(c.envs, HostVecEnv)}
        self.path = "host" if self._hosted else "compiled"
        self.holds_env = learner is not None
        state, self.sampler = arrays.to_device(self.first_state())
        key, rounds = seeds.key(seed, "rounds"), np.int32(self.rounds)
        self._plan = Plan(algorithm, learner, expert, self.sampler, problem.reward, key, rounds)
        starts = (each and each.start(seeds.key(seed, name)) for name, each in named.items())
        returns = np.zeros(learner.envs.width if learner else 0, np.float32)
        self._carry = Carry(state, *arrays.to_device((*starts, returns)))

    @classmethod
    def batches(cls, algorithm: Algorithm[Any], problem: Problem) -> bool:
        acts = algorithm.inputs.env and problem.env is not None and problem.env.compiled is not None
        return acts and (
            problem.expert is None or compiles(problem.expert.env, problem.expert.agent)
        )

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
        number, marks = np.int32(self.done), {envs: envs.mark for envs in self._hosted.values()}
        try:
            self._carry, metrics = run_round(self._plan, self._carry, number, self.record)
        except EnvError:  # A snapshot must be of the round's start, on both sides.
            for envs, mark in marks.items():
                envs.mark = mark
            raise
        self.done += 1
        return [_with_episode_return({name: float(value) for name, value in metrics.items()})]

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
