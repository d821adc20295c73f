"""Top-share cloning, known as %BC (Chen et al. 2021)."""

from typing import ClassVar, NamedTuple

import jax
import numpy as np

from tacit.core import trees
from tacit.core.arrays import Array
from tacit.core.policy import Policy
from tacit.core.settings import setting
from tacit.data.buffer import Buffer
from tacit.data.episodes import Episodes
from tacit.imitation.cloning import Clone, Examples
from tacit.offline.learner import ROUND, LogLearner, log_of, time_limit
from tacit.offline.selection import Selecting, Selection, threshold
from tacit.rl.algorithm import Constant, Metrics, Problem


class State(NamedTuple):
    clone: Clone
    examples: Constant[Buffer]
    selection: Constant[Selection]


def merits(data: Episodes, limit: int) -> np.ndarray:
    """Each episode's return. One that was cut before the limit gains nothing by its brevity."""
    assert data.returns is not None
    at_full_length = data.returns * np.maximum(limit / data.lengths, 1)
    return np.where(data.truncated, np.minimum(data.returns, at_full_length), data.returns)


class TopShare(LogLearner[State], Selecting[State]):
    """Top-share cloning: copy the episodes of a log that have the highest returns."""

    share: float = setting(0.1, "The share of episodes that are kept.", above=0, at_most=1)

    metrics: ClassVar = {"loss": "The negative log-likelihood of the kept actions."}

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        data = log_of(problem)
        examples, ranked = Examples.of(data), merits(data, time_limit(problem))
        least = threshold(ranked, self.share)
        selection = Selection(np.repeat(ranked >= least, data.lengths), least)
        kept = Buffer.of(trees.take(examples, selection.kept), padded=True)
        return State(self.new_clone(problem, examples, rng), Constant(kept), Constant(selection))

    def update(
        self, state: State, batch: None, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        clone, loss = self.fit(state.clone, state.examples.value, key, ROUND, progress)
        return state._replace(clone=clone), {"loss": loss}

    def learnt(self, state: State) -> Policy:
        return state.clone.policy

    def selection(self, state: State) -> Selection:
        return state.selection.value
