"""The baseline that takes all tasks for one (Gleave and Habryka 2018)."""

from typing import ClassVar, Self

import numpy as np

from tacit.core.errors import SettingError
from tacit.core.settings import setting
from tacit.data.episodes import Episodes
from tacit.inverse.matching import Matching, Soft, State
from tacit.rl.algorithm import Inputs, Problem


class PooledIRL(Matching):
    """Pooled IRL: one reward from the demonstrations of all tasks together, as a baseline."""

    backup: Soft = setting("causal", "Maximum causal entropy (2010), or maximum entropy (2008).")

    inputs: ClassVar = Inputs(model=True, data=True, related=True)

    @property
    def planner(self) -> Soft:
        return self.backup

    def resolve(self, problem: Problem) -> Self:
        if not all(isinstance(related, Episodes) for related in problem.related):
            raise SettingError("PooledIRL needs demonstrations. Give rewards to population-irl.")
        return super().resolve(problem)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        parts = [part for part in (problem.data, *problem.related) if isinstance(part, Episodes)]
        return self.start(problem, Episodes.concatenate(parts), regularisation=self.regularisation)
