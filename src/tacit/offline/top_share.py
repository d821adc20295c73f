"""Top-share cloning, known as %BC (Chen et al. 2021)."""

import numpy as np

from tacit.core.settings import setting
from tacit.data.episodes import Episodes
from tacit.offline.filtering import Filtering
from tacit.offline.learner import log_of, time_limit
from tacit.offline.selection import Selection, threshold
from tacit.rl.algorithm import Problem


def merits(data: Episodes, limit: int) -> np.ndarray:
    """Each episode's return. One that was cut before the limit gains nothing by its brevity."""
    assert data.returns is not None
    at_full_length = data.returns * np.maximum(limit / data.lengths, 1)
    return np.where(data.truncated, np.minimum(data.returns, at_full_length), data.returns)


class TopShare(Filtering):
    """Top-share cloning: copy the episodes of a log that have the highest returns."""

    share: float = setting(0.1, "The share of episodes that are kept.", above=0, at_most=1)

    def select(self, problem: Problem, rng: np.random.Generator) -> Selection:
        data = log_of(problem)
        ranked = merits(data, time_limit(problem))
        least = threshold(ranked, self.share)
        return Selection(np.repeat(ranked >= least, data.lengths), least)
