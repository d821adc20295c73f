"""DAgger's rounds. Each is collected into files of its own, so an expert can take its time."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np

from tacit.core import arrays, seeds
from tacit.core.errors import DataError, SpaceError
from tacit.core.trees import Tree
from tacit.data.episodes import Episodes
from tacit.data.formats import load
from tacit.data.sampler import Sampler
from tacit.envs.agents import PolicyAgent
from tacit.envs.host.host_vec import HostVecEnv
from tacit.envs.rollouts import as_episodes
from tacit.nn.agent import Agent
from tacit.rl.trainer import Trainer


class _Mixture:
    """Asks the expert at every step, and runs its action with the chance `beta`."""

    def __init__(self, expert: Agent, learner: Agent, beta: float) -> None:
        self._agents, self._beta, self.labels = (expert, learner), beta, list[np.ndarray]()

    def initial_state(self, copies: int) -> Tree:
        return tuple(agent.initial_state(copies) for agent in self._agents)

    def step(self, state: Tree, obs: Tree, key: np.random.Generator) -> tuple[Tree, np.ndarray]:
        moves = (agent.step(own, obs, key) for agent, own in zip(self._agents, state, strict=True))
        state, (label, action) = zip(*moves, strict=True)
        self.labels.append(label)
        return state, label if key.random() < self._beta else action


class Aggregation(Trainer):
    """It steps from Python, where any function can be the expert."""

    cannot_record = "keeps its rounds in the run's folder. Leave out --record"
    scheduled = False

    def start(self) -> None:
        super().start()
        self._env: Any = self.problem.env
        self._data = [] if self.problem.data is None else [self.problem.data]

    def round_folder(self, number: int) -> Path:
        assert self.folder is not None
        return self.folder / "rounds" / f"{number:03d}"

    def collect(self, expert: Agent) -> Episodes:
        """Drive with the mixture, and record the expert's action for every state."""
        # The learner takes its likeliest actions, since the finished policy's mistakes are to mend.
        agents = (expert, PolicyAgent(arrays.to_host(self.state.policy)))
        mixture = _Mixture(*map(self._env.adapt, agents), self.algorithm.beta(self.done))  # type: ignore[call-arg]
        taken = len(self._files(self.done))
        rng = seeds.generator(self.seed, "round", self.done, taken)
        with contextlib.closing(HostVecEnv.open(self._env, 1)) as envs:
            envs.reset(seeds.draw_key(rng))
            state, key = mixture.initial_state(1), seeds.draw_key(rng)
            *_, steps = envs.rollout(None, mixture, state, self.round_steps, key)
        # The rewards were earned by other actions than those recorded.
        labelled = steps.flattened()._replace(action=np.concatenate(mixture.labels), reward=None)
        episodes = as_episodes(self._env, [labelled])
        if self.folder is not None:
            while (path := self.round_folder(self.done) / f"collected-{taken}.tacit").exists():
                taken += 1
            episodes.save(path)
        return episodes

    def advance(self, rounds: int) -> list[dict[str, float]]:
        """One round: collect it, unless its folder has files already, and update."""
        new = self._load(self.done)
        if not new and self.problem.expert is not None:
            new = [self._fitted(self.collect(self.problem.expert.agent), "the expert")]
        if not new:
            raise DataError(
                f"Round {self.done} has no demonstrations. Collect some, or put files of them "
                f"into {self.round_folder(self.done)}, and then update."
            )
        state, history = arrays.to_host(self.state), self.problem.history
        for episodes in new:
            state = self.algorithm.watch(state, Sampler.of(episodes, history).all())
        self._data += new
        steps = Sampler.of(Episodes.concatenate(self._data), history).padded()
        key = arrays.as_key(seeds.key(self.seed, "update", self.done))
        update = eqx.filter_jit(type(self.algorithm).update)
        self._state, metrics = update(self.algorithm, state, steps, key, np.float32(0))
        row = {name: float(value) for name, value in metrics.items()}
        self.done += 1
        return [{**row, "beta": self.algorithm.beta(self.done - 1)}]

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        super().restore(done, snapshot)
        for number in range(done):
            if not (found := self._load(number)):
                raise DataError(
                    f"The files in {self.round_folder(number)} are gone. Put them back."
                )
            self._data += found

    def _files(self, number: int) -> list[Path]:
        if self.folder is None:
            return []
        return sorted(self.round_folder(number).glob("[!.]*"))

    def _load(self, number: int) -> list[Episodes]:
        return [self._fitted(load(path), str(path)) for path in self._files(number)]

    def _fitted(self, data: Episodes, origin: str) -> Episodes:
        env = self._env
        try:
            fitted = data.fitted_to(env.observation_space, env.action_space, env.name)
        except SpaceError as error:
            raise SpaceError(f"From {origin}: {error}") from None
        return fitted.replace(rewards=None)
