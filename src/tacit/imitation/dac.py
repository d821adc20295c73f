"""Discriminator-actor-critic (Kostrikov et al. 2019): GAIL's reward, and SAC to maximise it."""

import functools
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp

from tacit.core.arrays import Array
from tacit.core.settings import MOST, setting
from tacit.data.transitions import Transitions
from tacit.imitation.adversarial import DISCRIMINATOR_METRICS, Adversarial, State
from tacit.imitation.cloning_term import CLONING_METRICS, cloning_setting, cloning_term
from tacit.imitation.gail import REWARD_FORMS, GAILReward, RewardForm
from tacit.rl import Cadence, Metrics, Problem
from tacit.rl.sac import SAC


class DAC(Adversarial):
    """DAC: GAIL for slow simulators. It learns from every old step again, with today's reward."""

    learner: SAC = setting(
        SAC(gamma=0.98, n_step=5, updates=32), "The learner that maximises the learnt reward."
    )
    hidden: tuple[int, ...] | None = setting(  # type: ignore[assignment]
        None,
        "Widths of the discriminator's layers. Default: 64 64, or 128 128 without actions.",
        at_least=1,
    )
    gradient_penalty: float | None = setting(  # type: ignore[assignment]
        None,
        "The weight of the penalty on the logit's slope in its inputs. Default: 0.1, or 0.02 "
        "without actions.",
        at_least=0,
    )
    reward_form: RewardForm = setting("logit", REWARD_FORMS)
    updates: int = setting(4, "The discriminator's updates in a round.", at_least=1, at_most=MOST)
    rehearsal: float = setting(
        0.25, "The expert's steps that enter the learner's replay, for each of its own.", at_least=0
    )
    cloning: float = cloning_setting(3.0)
    endings: bool | None = setting(
        None,
        "After a termination, earn no more than on the step that ended the episode. Default: if a "
        "demonstration terminates.",
    )

    static_settings: ClassVar = (*Adversarial.static_settings, "rehearsal")
    metrics: ClassVar = {**DISCRIMINATOR_METRICS, **SAC.metrics, **CLONING_METRICS}

    def resolve(self, problem: Problem) -> Self:
        terminates = problem.data is None or bool(problem.data.terminated.any())
        resolved = super().resolve(problem).fill(endings=terminates)
        if resolved.actions:
            return resolved.fill(hidden=(64, 64), gradient_penalty=0.1)
        # With no action to clone, the reward alone must tell a near miss from the real thing.
        sharper = resolved.fill(hidden=(128, 128), gradient_penalty=0.02)
        return sharper.replace(rehearsal=0.0, cloning=0.0)

    def cadence(self, problem: Problem) -> Cadence:
        return super().cadence(problem)._replace(steps=400_000)

    @property
    def reward_model(self) -> GAILReward:
        return GAILReward(self.reward_form)

    @property
    def needs_next(self) -> bool:
        """The learner replays the expert's steps too."""
        return True

    def reward_after_end(self, absorbing: Array, last: Array) -> Array:
        """A crash leads to the same absorbing state as the expert's landing, and sooner."""
        return jnp.minimum(absorbing, last) if self.endings else absorbing

    def update_generator(
        self, state: State, batch: Transitions, shown: Any, key: jax.Array, progress: Array
    ) -> tuple[Any, Metrics]:
        shown_key, learner_key = jax.random.split(key)
        learner = self.learner.remember(state.learner, batch)
        if count := round(self.rehearsal * batch.size):
            learner = self.learner.remember(learner, shown[shown.draw(shown_key, count)])

        reward_fn = functools.partial(self.relabel, state)
        penalty = cloning_term(self.cloning, shown, self.learner.batch)
        return self.learner.learn(learner, batch, learner_key, progress, reward_fn, penalty)
