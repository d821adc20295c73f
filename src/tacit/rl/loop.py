"""The one training loop, which takes an algorithm through its rounds on either path."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import arrays, compilation, seeds, spaces, trees
from tacit.core.arrays import Array
from tacit.core.errors import DivergedError, EnvError
from tacit.data.frames import Frames
from tacit.data.memory import check as check_memory
from tacit.envs.agents import traceable
from tacit.envs.factory import EnvFactory
from tacit.envs.host.host_vec import HostVecEnv
from tacit.envs.jax_vec import JaxVecEnv
from tacit.envs.rollouts import compiles
from tacit.nn import Agent, FrameStack
from tacit.rl import trainer
from tacit.rl.algorithm import Algorithm, Cadence, Metrics, Problem
from tacit.rl.rounds import (
    LONGEST_CHUNK,
    Carry,
    Collector,
    Plan,
    Table,
    roll_out,
    run_chunk,
    run_chunks,
    update,
)
from tacit.rl.trainer import Trainer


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
        parts = learner, expert, self.sampler, problem.reward and problem.reward.bare()
        self._plan = Plan(algorithm, *parts, key, rounds, problem.weights)
        returns = np.zeros(learner.envs.width if learner else 0, np.float32)
        self._carry = Carry(state, *arrays.to_device((*starts, returns)))
        self._failure = list[EnvError]()
        if "learner" in self._hosted and algorithm.overlaps and algorithm.only_samples:
            self._carry = self._lagging(self._carry)

    @classmethod
    def batches(cls, algorithm: Algorithm[Any], problem: Problem) -> bool:
        env, expert = problem.env, problem.expert
        acts = algorithm.inputs.env and env is not None and env.compiled is not None
        return acts and (expert is None or compiles(expert.env, expert.agent))

    @property
    def shares_cores(self) -> bool:
        """Not with a user's simulator, which may have global state, nor with frames on disk."""
        env, stored = self.problem.env, jax.tree.leaves(self.sampler, _is_on_disk)
        is_stock = env is not None and env.portable and not env.isolated
        apart = self._hosted.keys() <= ({"learner"} if is_stock else set())
        return type(self).advance is Loop.advance and apart and not any(map(_is_on_disk, stored))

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
        if self._carry.lagging is not None and compilation.threads() > 1:
            return self._overlapping(self._span(rounds)[1])
        return self._begun(rounds)()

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

    def _begun(self, rounds: int) -> Callable[[], list[dict[str, float]]]:
        """Step the simulators, if there are any. Any thread may call the result, for the rest."""
        if not (self._hosted or self.record):
            return lambda: self._take(*run_chunk((self._plan, self._span(rounds)), self._carry))
        rolled = self._roll_out(self._plan)
        return lambda: [_as_row(self._update(*rolled))]

    def _round(self, plan: Plan) -> dict[str, float]:
        """One round, driven from Python."""
        return _as_row(self._update(*self._roll_out(plan)))

    def _overlapping(self, rounds: int) -> list[dict[str, float]]:
        """Each update runs in a thread, during the next rollout. A failure awaits the next call."""
        if self._failure:
            raise self._failure.pop()
        found = list[dict[str, float]]()
        carry, given = self._roll_out(self._plan)
        with ThreadPoolExecutor(1) as thread:
            for number in range(self.done + 1, self.done + rounds + 1):
                updating, ahead = thread.submit(self._update, carry, given), None
                try:
                    if len(found) + 1 < rounds:
                        with _rewinding([self]):
                            ahead = roll_out(self._plan, carry, np.int32(number), self.record)
                except EnvError as error:
                    self._failure.append(error)
                found.append(_as_row(updating.result()))
                if ahead is None:
                    break
                carry, given = ahead
                carry = self._lagging(carry._replace(state=self.state, returns=self._carry.returns))
        return found

    def _lagging(self, carry: Carry) -> Carry:
        """With its present policy as the one that acts during the coming update."""
        return carry._replace(lagging=arrays.to_host(self.algorithm.behaviour_policy(carry.state)))

    def _roll_out(self, plan: Plan) -> tuple[Carry, tuple[Any, ...]]:
        with _rewinding([self]):
            carry, given = roll_out(plan, self._carry, np.int32(self.done), self.record)
        return carry if carry.lagging is None else self._lagging(carry), given

    def _update(self, carry: Carry, given: tuple[Any, ...]) -> Metrics:
        self._carry, metrics = update(carry, given)
        self.done += 1
        return metrics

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

    def _take(self, carry: Carry, count: Array, table: Table) -> list[dict[str, float]]:
        self._carry, self.done = carry, self.done + int(count)
        rows = np.asarray(table.rows)[: int(count)].tolist()
        return [_as_row(dict(zip(table.names, row, strict=True))) for row in rows]


def advance_together(loops: Sequence[Loop], rounds: Sequence[int]) -> list[list[dict[str, float]]]:
    """`advance` for compiled loops that differ only in their seeds, as one batched call."""
    spans = [(loop._plan, loop._span(count)) for loop, count in zip(loops, rounds, strict=True)]
    chunks = run_chunks(spans, [loop._carry for loop in loops])
    return [loop._take(*chunk) for loop, chunk in zip(loops, chunks, strict=True)]


def advance_side_by_side(
    loops: Sequence[Loop], rounds: Sequence[int], threads: Executor
) -> list[Future[list[dict[str, float]]]]:
    """How `advance` ended for each. Simulators step in this thread, and compiled code in others."""
    begun, results = {}, [Future[list[dict[str, float]]]() for _ in loops]
    with _rewinding(loops):
        for place, (loop, count) in enumerate(zip(loops, rounds, strict=True)):
            try:
                begun[place] = loop._begun(count)
            except DivergedError as error:  # It is that loop's alone.
                results[place].set_exception(error)
    for place, rest in begun.items():
        results[place] = threads.submit(rest)
    wait(results)
    return results


@contextlib.contextmanager
def _rewinding(loops: Sequence[Loop]) -> Iterator[None]:
    """If a simulator fails, a snapshot must be of the round's start, on all sides."""
    marks = {envs: envs.mark for loop in loops for envs in loop._hosted.values()}
    try:
        yield
    except EnvError:
        for envs, mark in marks.items():
            envs.mark = mark
        raise


def _is_on_disk(leaf: Any) -> bool:
    return isinstance(leaf, Frames)


def _as_row(metrics: Metrics) -> dict[str, float]:
    row = {name: float(value) for name, value in metrics.items()}
    episodes, total = row.pop("episodes", 0), row.pop("episode_return", 0)
    return {**row, "episode_return": total / episodes} if episodes else row
