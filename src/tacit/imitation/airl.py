"""Adversarial inverse reinforcement learning (Fu, Luo and Levine 2018)."""

import functools
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.data.transitions import Transitions
from tacit.imitation.adversarial import Adversarial, Evidence, State, absorbing_logit
from tacit.nn.encoder import Encoder
from tacit.nn.reward import Reward
from tacit.nn.torsos import MLP
from tacit.rl.algorithm import Problem


def shaped(
    reward: Array, potential: Array, next_potential: Array, terminated: Array, gamma: float
) -> Array:
    """*f* = *r* + γ·*h*(*s*′)·(1 − terminated) − *h*(*s*)."""
    return reward + gamma * jnp.where(terminated, 0, next_potential) - potential


class AIRL(Adversarial):
    """AIRL: imitate the expert, and recover a reward that other learners can reuse."""

    state_only: bool = setting(False, "The reward sees the state alone, and not the action.")
    temperature: float | None = setting(
        None,
        "The weight of the entropy in the learner's reward. Default: 1, or 0.25 for continuous "
        "actions, where more would keep the policy too wide to play the expert's.",
        at_least=0,
    )

    needs_next: ClassVar = True

    def resolve(self, problem: Problem) -> Self:
        continuous = isinstance(problem.action_space, Box)
        filled = self.fill(temperature=0.25 if continuous else 1.0)
        if problem.has_joints:
            # Today's policy finds old steps so unlikely that f − log π takes them for the expert's.
            filled = filled.fill(memory=0.0)
        return Adversarial.resolve(filled, problem)

    def networks(self, seen: Encoder, played: int, rng: np.random.Generator) -> tuple[MLP, ...]:
        """The reward *r*, and the potential *h*."""
        widths = (seen.size + (0 if self.state_only else played), seen.size)
        return tuple(
            MLP.create([width, *self.hidden, 1], rng, "relu", 0.01, seen.images) for width in widths
        )

    def evidence(self, state: State, steps: Transitions) -> Evidence:
        log_probs = self.policy(state).played_log_prob(steps.observation, steps.action)
        features = (
            state.encoder(steps.observation),
            state.action_encoder(steps.action),
            state.encoder(steps.next_observation),
        )
        return Evidence(features, steps.terminated, offset=log_probs)

    def logits(self, networks: tuple[MLP, ...], evidence: Evidence) -> Array:
        """*f* − log π."""
        (reward, potential), (seen, played, reached) = networks, evidence.features
        paid = reward(seen if self.state_only else jnp.concatenate([seen, played], axis=1))
        parts = (paid[:, 0], potential(seen)[:, 0], potential(reached)[:, 0])
        return shaped(*parts, evidence.terminated, self.learner.gamma) - evidence.offset

    def pay(self, logits: Array, offset: Array) -> Array:
        """*f* plus the weighted entropy."""
        assert self.temperature is not None
        return logits + (1 - self.temperature) * offset

    def reward(self, state: State) -> Reward:
        """*r* without the shaping.

        A learner that is given it earns no entropy bonus for the steps before an end, so the
        absorbing state's reward is lowered by the bonus that they earned here.
        """
        absorbing = absorbing_logit(state.weights) + _mean_log_prob(self, state)
        action_encoder = None if self.state_only else state.action_encoder
        terminal = self.value_after_end(absorbing)
        return Reward(state.encoder, action_encoder, state.weights.networks[0], terminal)


@functools.partial(jax.jit, static_argnums=0)
def _mean_log_prob(airl: AIRL, state: State) -> Array:
    steps = state.replay[jnp.arange(state.replay.capacity) % jnp.maximum(state.replay.size, 1)]
    return airl.evidence(state, steps).offset.mean()
