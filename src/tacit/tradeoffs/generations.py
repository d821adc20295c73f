"""The trainer of a population, whose rounds are whole episodes and not stretches of steps."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tacit.core import arrays, seeds
from tacit.envs.agents import PolicyAgent
from tacit.envs.rollouts import as_episodes, play
from tacit.envs.trials import trials
from tacit.nn.policy import Policy
from tacit.rl import snapshots
from tacit.runs.spec import RunSpec
from tacit.tradeoffs.nsga2 import NSGA2

_RANDOM_EPISODES = 32


class Generations:
    """What `Loop` is to other algorithms. Every generation starts new episodes."""

    def __init__(self, job: RunSpec, algorithm: NSGA2) -> None:
        assert job.problem.env is not None
        self._algorithm, self._env, self._seed = algorithm, job.problem.env, job.seed
        cadence = algorithm.cadence(job.problem)
        self.round_steps, self._horizon = cadence.envs * cadence.horizon, cadence.horizon
        self.rounds, self.done = math.ceil(job.steps / self.round_steps), 0
        self.path = "host" if self._env.compiled is None else "compiled"
        rng = seeds.generator(job.seed, "init")
        untrained = Policy.create(self._env.observation_space, self._env.action_space, (), rng)
        player = PolicyAgent(untrained, deterministic=False)
        seed = seeds.derive(job.seed, "random")
        played = list(play(self._env, player, _RANDOM_EPISODES, seed, self._horizon))
        problem = dataclasses.replace(job.problem, data=as_episodes(self._env, played))
        self.state: Any = algorithm.init(problem, rng)

    @property
    def finished(self) -> bool:
        return self.done >= self.rounds

    def advance(self, rounds: int) -> list[dict[str, float]]:
        """Run up to this many generations, at least one, and return the metrics of each."""
        return [self._generation() for _ in range(max(1, min(rounds, self.rounds - self.done)))]

    def snapshot(self) -> dict[str, np.ndarray]:
        return snapshots.capture(self.state)

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        self.done, self.state = done, arrays.to_host(snapshots.restore(self.state, snapshot))

    def close(self) -> None:
        """Nothing stays open between generations."""

    def _generation(self) -> dict[str, float]:
        algorithm, seed = self._algorithm, seeds.derive(self._seed, "generation", self.done)
        assert algorithm.trials is not None
        players = PolicyAgent(algorithm.contestants(self.state))
        returns = trials(self._env, players, algorithm.trials, seed, self._horizon)
        key, progress = seeds.key(seed, "breeding"), self.done / self.rounds
        self.state, metrics = algorithm.update(self.state, returns, key, progress)
        self.done += 1
        return {name: float(value) for name, value in metrics.items()}
