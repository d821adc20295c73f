"""Learners that take several objectives at one weighting."""

from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from tacit.core.errors import SettingError
from tacit.core.objectives import scales, shares
from tacit.core.settings import setting
from tacit.rl.algorithm import Learner, Problem, VectorRewards, alternatives

S = TypeVar("S")


class Weighted(Learner[S]):
    """The loop hands it the weighted sum as its reward. Its run ends with a front of one point."""

    weights: tuple[float, ...] = setting(
        (), "For a vector reward: each objective's weight, once divided by its scale.", at_least=0
    )

    vector_rewards: ClassVar[VectorRewards] = "too"

    @property
    def sections(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("front",) if self.weights else ()

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        if self.vector_rewards != "only":
            problem = problem.replace(weights=self._factors(problem))
        return super().prepare(problem)

    def _factors(self, problem: Problem) -> np.ndarray | None:
        env: Any = problem.env
        if env.reward_space is None or problem.reward is not None:
            if self.weights:
                raise SettingError(
                    f"There is one reward in {env.name}, and weights need several objectives. "
                    "Leave out --weights."
                )
            return None
        objectives = problem.objectives
        if not self.weights:
            raise SettingError(
                f"{env.name} has several objectives ({', '.join(o.name for o in objectives)}). "
                "Give each a weight with --weights (weights=), or for the whole front train "
                f"{alternatives(problem.action_space, 'only')}."
            )
        return (shares(self.weights, objectives) / scales(objectives)).astype(np.float32)
