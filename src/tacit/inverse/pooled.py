"""The baseline that takes all tasks for one (Gleave and Habryka 2018)."""

from typing import Self

import numpy as np

from tacit.core.errors import SettingError
from tacit.data.episodes import Episodes
from tacit.inverse.matching import AcrossTasks, State
from tacit.rl.algorithm import Problem


class PooledIRL(AcrossTasks):
    """Pooled IRL: one reward from the demonstrations of all tasks together, as a baseline."""

    def resolve(self, problem: Problem) -> Self:
        if not all(isinstance(related, Episodes) for related in problem.related):
            raise SettingError("PooledIRL needs demonstrations. Give rewards to population-irl.")
        return super().resolve(problem)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        parts = [part for part in (problem.data, *problem.related) if isinstance(part, Episodes)]
        return self.start(problem, Episodes.concatenate(parts), regularisation=self.regularisation)
