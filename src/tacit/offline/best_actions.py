"""What the two forms of BAIL share: their settings, and the returns that they start from."""

from typing import ClassVar, Self, TypeVar

import numpy as np

from tacit.core.settings import setting
from tacit.offline.learner import OfflineAlgorithm, log_of, time_limit
from tacit.offline.monte_carlo import augmented_returns, discounted_returns
from tacit.offline.selection import Rule, Selecting
from tacit.rl.algorithm import Inputs, Problem

S = TypeVar("S")


class BestActions(OfflineAlgorithm[S], Selecting[S]):
    gamma: float = setting(0.99, "The discount.", at_least=0, below=1)
    augment: bool = setting(True, "Carry on the returns of episodes that were cut short.")
    horizon: int | None = setting(
        None,
        "The fewest terms in an augmented return. Default: the environment's time limit, or else "
        "the longest episode.",
        at_least=1,
    )
    rule: Rule = setting("ratio", "Rank steps by return over envelope, or return less envelope.")
    share: float = setting(0.25, "The share of steps that are kept.", above=0, at_most=1)

    inputs: ClassVar = Inputs(data=True, reward=True, returns=True)

    def resolve(self, problem: Problem) -> Self:
        return super().resolve(problem).fill(horizon=time_limit(problem))

    def returns(self, problem: Problem) -> np.ndarray:
        """Each step's return: the user's, or else the log's own."""
        if problem.returns is not None:
            return problem.returns
        data, horizon = log_of(problem), self.horizon or time_limit(problem)

        def compute() -> np.ndarray:
            if self.augment:
                return augmented_returns(data, self.gamma, horizon)
            return discounted_returns(data, self.gamma)

        return problem.recall("returns", [self.gamma, self.augment and horizon], compute)
