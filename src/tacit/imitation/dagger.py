"""Dataset aggregation (Ross, Gordon and Bagnell 2011)."""

from collections.abc import Set
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.settings import setting
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.imitation.aggregation import Aggregation
from tacit.imitation.cloning import Clone, Cloning
from tacit.nn.policy import Policy
from tacit.rl.algorithm import Cadence, Inputs, Metrics, Problem

_STAGES = 10
"""Within a round the step size falls towards zero in this many stages."""


class DAgger(Cloning[Clone]):
    """DAgger: ask an expert what it would do in the states that the learner reaches."""

    round_steps: int | None = setting(
        None,
        "Steps that the expert labels in a round. Default: the environment's time limit, but from "
        "200 to 1,000.",
        at_least=1,
    )
    beta_rounds: int = setting(
        2, "Rounds over which the expert's share of the driving falls from 1 to 0.", at_least=0
    )
    updates: int = setting(1000, "Gradient updates after each round.", at_least=_STAGES)
    normalise: bool | None = setting(
        None, "Keep adapting the observation normaliser. Default: unless started from a policy."
    )

    inputs: ClassVar = Inputs(env=True, data=True, expert=True)
    trainer: ClassVar = Aggregation
    metrics: ClassVar = {
        "loss": "The negative log-likelihood of all labels so far, late in the round's training.",
        "beta": "The chance that a step of the round ran the expert's action.",
        "labels": "The steps labelled so far.",
    }

    def beta(self, number: int) -> float:
        """The chance that a step of this round, counted from 0, runs the expert's action."""
        return max(0.0, 1 - number / self.beta_rounds) if self.beta_rounds else 0.0

    def check_given(self, given: Set[str]) -> None:
        if "expert" not in given:
            raise SettingError("DAgger needs an expert to ask. Give --expert (expert=), or use BC.")
        if "expert_env" in given:
            raise SettingError("DAgger asks its expert in the learner's environment, not another.")

    def resolve(self, problem: Problem) -> Self:
        # A round starts a new episode, so a shorter one would never label an episode's end.
        limit = (problem.env and problem.env.time_limit) or 0
        return self.fill(round_steps=min(max(limit, 200), 1000), normalise=problem.init is None)

    def cadence(self, problem: Problem) -> Cadence:
        assert self.round_steps is not None
        return Cadence(steps=20 * self.round_steps, horizon=self.round_steps)

    def init(self, problem: Problem, rng: np.random.Generator) -> Clone:
        return self.new_clone(problem, None if problem.data is None else problem.steps().all(), rng)

    def watch(self, state: Clone, demonstrations: Transitions) -> Clone:
        if not self.normalise:
            return state
        encoder = state.policy.encoder.updated(demonstrations.observation)
        return state._replace(policy=state.policy.replace(encoder=encoder))

    def update(
        self, state: Clone, batch: Sampler, key: jax.Array, progress: Array
    ) -> tuple[Clone, Metrics]:
        """Clone `batch`, which holds the examples of all rounds so far."""

        def stage(clone: Clone, given: tuple[jax.Array, Array]) -> tuple[Clone, Array]:
            rows = batch.draw(given[0], self.updates // _STAGES, self.batch)
            return self.fit(clone, batch, rows, given[1])

        stages = (jax.random.split(key, _STAGES), jnp.arange(_STAGES) / _STAGES)
        state, losses = jax.lax.scan(stage, state, stages)
        return state, {"loss": losses[-1], "labels": batch.size}

    def policy(self, state: Clone) -> Policy:
        return state.policy
