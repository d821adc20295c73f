"""Cloning of steps that are chosen once, before it starts: BAIL and top-share cloning."""

import abc
from typing import ClassVar, NamedTuple

import jax
import numpy as np

from tacit.core import trees
from tacit.core.arrays import Array
from tacit.data.buffer import Buffer
from tacit.imitation.cloning import Clone, Examples
from tacit.nn.policy import Policy
from tacit.offline.learner import ROUND, OfflineAlgorithm, log_of
from tacit.offline.selection import Selecting, Selection
from tacit.rl.algorithm import Constant, Metrics, Problem


class State(NamedTuple):
    clone: Clone
    examples: Constant[Buffer]
    selection: Constant[Selection]


class Filtering(OfflineAlgorithm[State], Selecting[State]):
    metrics: ClassVar = {"loss": "The negative log-likelihood of the kept actions."}

    @abc.abstractmethod
    def select(self, problem: Problem, rng: np.random.Generator) -> Selection: ...

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        examples, selection = Examples.of(log_of(problem)), self.select(problem, rng)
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
