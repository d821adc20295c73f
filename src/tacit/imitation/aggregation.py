"""DAgger's rounds. Each is collected into files of its own, so an expert can take its time."""

import math
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np

from tacit.core import arrays, compilation, seeds, trees
from tacit.core.errors import DataError, SpaceError
from tacit.core.trees import Tree
from tacit.data.buffer import Buffer
from tacit.data.episodes import Episodes
from tacit.data.formats import load
from tacit.envs.agents import Agent
from tacit.envs.host.pools import HostPool
from tacit.envs.rollouts import as_episodes
from tacit.imitation.cloning import Clone, Examples
from tacit.imitation.dagger import DAgger
from tacit.rl import snapshots
from tacit.runs.spec import RunSpec

_update = jax.jit(DAgger.update, static_argnums=0)


class Aggregation:
    """Stands in for `Loop`. It steps from Python, where any function can be the expert."""

    path = "host"

    def __init__(self, job: RunSpec, folder: Path | None) -> None:
        assert isinstance(job.algorithm, DAgger)
        assert job.problem.env is not None
        compilation.enable_cache()
        self._job, self._dagger, self._env = job, job.algorithm, job.problem.env
        self._folder = folder
        self._data = [] if job.problem.data is None else [job.problem.data]
        self.round_steps = self._dagger.cadence(job.problem).horizon
        self.rounds, self.done = math.ceil(job.steps / self.round_steps), 0
        self.state = self._dagger.init(job.problem, seeds.generator(job.seed, "init"))

    @property
    def finished(self) -> bool:
        return self.done >= self.rounds

    def round_folder(self, number: int) -> Path:
        assert self._folder is not None
        return self._folder / "rounds" / f"{number:03d}"

    def collect(self, expert: Agent) -> Episodes:
        """Drive with the mixture, and record the expert's action for every state."""
        policy, beta = arrays.to_host(self.state.policy), self._dagger.beta(self.done)
        labels = []

        def mixture(observations: Tree, rng: np.random.Generator) -> np.ndarray:
            labels.append(expert(observations, rng))
            return labels[-1] if rng.random() < beta else policy.mode(observations)

        taken = len(self._files(self.done))
        rng = seeds.generator(self._job.seed, "round", self.done, taken)
        pool = HostPool.open(self._env, 1)
        try:
            pool.start(seeds.draw_key(rng))
            _, steps = pool.rollout(None, mixture, self.round_steps, seeds.draw_key(rng))
        finally:
            pool.close()
        # The rewards were earned by other actions than those recorded.
        labelled = steps.flattened()._replace(action=np.concatenate(labels), reward=None)
        episodes = as_episodes(self._env, [labelled])
        if self._folder is not None:
            while (path := self.round_folder(self.done) / f"collected-{taken}.tacit").exists():
                taken += 1
            episodes.save(path)
        return episodes

    def advance(self, rounds: int) -> list[dict[str, float]]:
        """One round: collect it, unless its folder has files already, and update."""
        new = self._load(self.done)
        if not new and self._job.demonstrator is not None:
            new = [self._fitted(self.collect(self._job.demonstrator.player), "the expert")]
        if not new:
            raise DataError(
                f"Round {self.done} has no demonstrations. Collect some, or put files of them "
                f"into {self.round_folder(self.done)}, and then update."
            )
        state: Clone = arrays.to_host(self.state)
        for episodes in new:
            state = self._dagger.watch(state, episodes.transitions(need_next=False))
        self._data += new
        examples = Buffer.of(trees.concatenate([Examples.of(d) for d in self._data]), padded=True)
        key = arrays.as_key(seeds.key(self._job.seed, "update", self.done))
        self.state, metrics = _update(self._dagger, state, examples, key, np.float32(0))
        row = {name: float(value) for name, value in metrics.items()}
        self.done += 1
        return [{**row, "beta": self._dagger.beta(self.done - 1)}]

    def snapshot(self) -> dict[str, np.ndarray]:
        return snapshots.capture(self.state)

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        self.done, self.state = done, snapshots.restore(self.state, snapshot)
        for number in range(done):
            if not (found := self._load(number)):
                raise DataError(
                    f"The files in {self.round_folder(number)} are gone. Put them back."
                )
            self._data += found

    def close(self) -> None:
        """Nothing stays open between rounds."""

    def _files(self, number: int) -> list[Path]:
        if self._folder is None:
            return []
        return sorted(self.round_folder(number).glob("[!.]*"))

    def _load(self, number: int) -> list[Episodes]:
        return [self._fitted(load(path), str(path)) for path in self._files(number)]

    def _fitted(self, data: Episodes, origin: str) -> Episodes:
        env = self._env
        try:
            return data.fitted_to(env.observation_space, env.action_space, env.name)
        except SpaceError as error:
            raise SpaceError(f"From {origin}: {error}") from None
