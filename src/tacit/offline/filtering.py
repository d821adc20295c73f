"""Cloning of steps that are chosen once, before it starts: BAIL, and %BC (Chen et al. 2021)."""

import abc
from typing import ClassVar, NamedTuple

import jax
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.imitation.cloning import Clone
from tacit.nn.policy import Policy
from tacit.offline.learner import ROUND, OfflineAlgorithm, log_of, time_limit
from tacit.offline.selection import Selecting, Selection, threshold
from tacit.rl.algorithm import Metrics, Problem


class Kept(NamedTuple):
    steps: Sampler
    selection: Selection


class Filtering(OfflineAlgorithm[Clone], Selecting[Clone]):
    metrics: ClassVar = {"loss": "The negative log-likelihood of the kept actions."}

    @abc.abstractmethod
    def select(self, problem: Problem, rng: np.random.Generator) -> Selection: ...

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Kept:
        selection = self.select(problem, rng)
        return Kept(problem.steps().only(np.flatnonzero(selection.kept)).padded(), selection)

    def init(self, problem: Problem, rng: np.random.Generator) -> Clone:
        return self.new_clone(problem, problem.steps().all(), rng)

    def update(
        self, state: Clone, batch: Kept, key: jax.Array, progress: Array
    ) -> tuple[Clone, Metrics]:
        state, loss = self.fit(
            state, batch.steps, batch.steps.draw(key, ROUND, self.batch), progress
        )
        return state, {"loss": loss}

    def learnt(self, state: Clone) -> Policy:
        return state.policy

    def selection(self, state: Clone, sampler: Kept) -> Selection:
        return sampler.selection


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
