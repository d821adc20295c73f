"""Soft Q imitation learning (Reddy et al. 2020)."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.data.sampler import Sampler
from tacit.imitation.cloning_term import CLONING_METRICS, cloning_setting, cloning_term
from tacit.imitation.with_learner import WithLearner
from tacit.rl import Inputs, Metrics, Problem, sac


class State(NamedTuple):
    learner: sac.State


class SQIL(WithLearner[State]):
    """SQIL: a reward of 1 for the expert's steps, and of 0 for the learner's own.

    An expert's episode that terminates goes on earning 1. Otherwise the learner would gain by
    putting off an end that the expert sought.

    Among continuous actions that reward is a spike, and the better a critic fits it, the less slope
    is left to follow. The cloning term keeps the policy from wandering off.
    """

    learner: sac.SAC = setting(sac.SAC(gamma=0.97), "The learner that maximises that reward.")
    cloning: float = cloning_setting(10.0)

    inputs: ClassVar = Inputs(env=True, data=True)
    sections: ClassVar = ("learning",)
    metrics: ClassVar = {**sac.SAC.metrics, **CLONING_METRICS}

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Sampler:
        steps = problem.steps(need_next=True)
        return steps.rewarded(1 + steps.rows.terminated * self.value_after_end(1)).padded()

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        return State(self.learner.init(problem, rng))

    def update(
        self, state: State, batch: Any, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        own, shown = batch
        both = own._replace(reward=jnp.zeros(own.terminated.shape)), shown
        penalty = cloning_term(self.cloning, shown, self.learner.batch)
        learner, metrics = self.learner.update(state.learner, both, key, progress, penalty)
        return State(learner), metrics
