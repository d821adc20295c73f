"""Discriminator-actor-critic (Kostrikov et al. 2019)."""

import functools
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
from gymnasium.spaces import Box

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.data.transitions import Transitions
from tacit.imitation.adversarial import DISCRIMINATOR_METRICS, State, demonstrated
from tacit.imitation.cloning import Examples, negative_log_likelihood
from tacit.imitation.gail import GAIL
from tacit.nn.policy import Policy
from tacit.rl.algorithm import Cadence, Metrics, Problem
from tacit.rl.sac import SAC


def cloning_error(policy: Policy, examples: Examples) -> Array:
    """It leaves the spread of continuous actions alone, which is SAC's to choose."""
    if not isinstance(policy.action_space, Box):
        return negative_log_likelihood(policy, examples).mean()
    misses = (policy.mode(examples.observation) - examples.action).reshape(len(examples.action), -1)
    return jnp.square(misses / policy.codec.radius).sum(axis=1).mean()  # type: ignore[union-attr]


class DAC(GAIL):
    """DAC: GAIL for slow simulators. It learns from every old step again, with today's reward."""

    learner: SAC = setting(  # type: ignore[assignment]
        SAC(gamma=0.97), "The learner that maximises the learnt reward."
    )
    reward_form: Literal["softplus", "logit"] = setting(
        "logit", "The learner's reward: −log(1 − D), or log D − log(1 − D)."
    )
    updates: int = setting(4, "The discriminator's updates in a round.", at_least=1)
    rehearsal: float = setting(
        0.25, "The expert's steps that enter the learner's replay, for each of its own.", at_least=0
    )
    cloning: float = setting(
        10.0, "The weight of the demonstrated actions in the policy's loss.", at_least=0
    )

    metrics: ClassVar = {
        **DISCRIMINATOR_METRICS,
        **SAC.metrics,
        "cloning_error": "The squared distance from the demonstrated actions, where ±1 spans the "
        "bounds. For choices, their negative log-likelihood.",
    }
    needs_next: ClassVar = True

    def learner_for(self, problem: Problem) -> SAC:
        return self.learner

    def cadence(self, problem: Problem) -> Cadence:
        return self.learner.cadence(problem)

    def teach(
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[Any, Metrics]:
        shown, (shown_key, learner_key) = demonstrated(state), jax.random.split(key)
        learner = self.learner.remember(state.learner, batch)
        if count := round(self.rehearsal * batch.size):
            learner = self.learner.remember(learner, shown[shown.draw(shown_key, count)])

        def guide(policy: Policy, key: jax.Array) -> tuple[Array, Metrics]:
            steps = shown[shown.draw(key, self.learner.batch)]
            error = cloning_error(policy, Examples(steps.observation, steps.action))
            return self.cloning * error, {"cloning_error": error}

        pay = functools.partial(self.relabel, state)
        return self.learner.learn(
            learner, learner_key, progress, pay, guide if self.cloning else None
        )
