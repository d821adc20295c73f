"""Adversarial inverse reinforcement learning (Fu, Luo and Levine 2018)."""

import dataclasses
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.data.transitions import Transitions
from tacit.imitation.adversarial import (
    Adversarial,
    DiscriminatorBatch,
    State,
    absorbing_logit,
    effects,
)
from tacit.nn import MLP, Architecture, Encoder, Policy, Reward
from tacit.rl import Metrics, Problem
from tacit.rl.ppo import PPO
from tacit.rl.presets import WithPreset


def shaped(
    reward: Array, potential: Array, next_potential: Array, terminated: Array, gamma: float
) -> Array:
    """*f* = *r* + γ·*h*(*s*′)·(1 − terminated) − *h*(*s*)."""
    return reward + gamma * jnp.where(terminated, 0, next_potential) - potential


@dataclasses.dataclass(frozen=True)
class AIRLReward:
    """*D* = σ(*f* − log π). Without actions there is no log π, and *r* sees *s* alone."""

    state_only: bool
    temperature: float
    gamma: float
    needs_next: ClassVar[bool] = True

    def networks(
        self, architecture: Architecture, obs: Encoder, action: Encoder, rng: np.random.Generator
    ) -> tuple[MLP, ...]:
        """The reward *r*, and the potential *h*."""
        extras = (0 if self.state_only else action.size, 0)
        return tuple(architecture.build(obs, 1, rng, 0.01, extra) for extra in extras)

    def batch(self, state: State, policy: Policy, steps: Transitions) -> DiscriminatorBatch:
        obs, next_obs = steps.observation, steps.next_observation
        effect = state.action_encoder(effects(state.encoder, steps))
        features = state.encoder(obs), effect, state.encoder(next_obs)
        log_probs = 0.0 if steps.action is None else policy.log_prob(obs, steps.action)
        return DiscriminatorBatch(features, steps.terminated, offset=log_probs)

    def logits(self, networks: tuple[MLP, ...], batch: DiscriminatorBatch) -> Array:
        (reward, potential), (obs, action, next_obs) = networks, batch.features
        rewards = reward(obs if self.state_only else jnp.concatenate([obs, action], axis=1))
        parts = (rewards[:, 0], potential(obs)[:, 0], potential(next_obs)[:, 0])
        return shaped(*parts, batch.terminated, self.gamma) - batch.offset

    def rewards(self, logits: Array, offset: Array) -> Array:
        """*f* plus the weighted entropy."""
        return logits + (1 - self.temperature) * offset


class AIRL(Adversarial, WithPreset[State]):
    """AIRL: imitate the expert, and recover a reward that other learners can reuse."""

    state_only: bool = setting(False, "The reward sees the state alone, and not the action.")
    fixed_sampler: bool = setting(
        False,
        "Never train the learner, and so learn a reward alone. With PPO and continuous actions, "
        "the steps then come from a standard Gaussian.",
    )
    temperature: float | None = setting(
        None,
        "The weight of the entropy in the learner's reward. Default: 1, or 0.25 for continuous "
        "actions, where more would keep the policy too wide to play the expert's.",
        at_least=0,
    )

    for_joints: ClassVar = "the discriminator sees only the learner's newest steps"

    @property
    def reward_model(self) -> AIRLReward:
        temperature = 0.0 if self.temperature is None else self.temperature
        return AIRLReward(self.state_only, temperature, self.gamma)

    def resolve(self, problem: Problem) -> Self:
        continuous = isinstance(problem.action_space, Box)
        filled = self.fill(temperature=0.25 if continuous else 1.0)
        if problem.has_joints:
            # Today's policy finds old steps so unlikely that f − log π takes them for the expert's.
            filled = filled.fill(memory=0.0)
        if self.fixed_sampler and isinstance(self.learner, PPO):
            filled = filled.replace(**filled.unset({"learner.initial_std": 1.0}))
        resolved = Adversarial.resolve(filled, problem)
        return resolved if resolved.actions else resolved.replace(state_only=True)

    def notes(self, problem: Problem) -> tuple[str, ...]:
        fixed = "The sampler is fixed, so the policy learns nothing. Train one on the reward."
        return super().notes(problem) + (fixed,) * self.fixed_sampler

    def update_generator(
        self, state: State, batch: Transitions, shown: Any, key: jax.Array, progress: Array
    ) -> tuple[Any, Metrics]:
        if self.fixed_sampler:
            return state.learner, self.relabel(state, batch.flattened())[1]
        return super().update_generator(state, batch, shown, key, progress)

    def reward(self, state: State) -> Reward:
        """*r* without the shaping.

        A learner that is given it earns no entropy bonus for the steps before an end, so the
        absorbing state's reward is lowered by the bonus that they earned here.
        """
        absorbing = absorbing_logit(state.weights) + _mean_log_prob(self, state)
        action_encoder = None if self.state_only else state.action_encoder
        network, terminal = state.weights.networks[0], self.value_after_end(absorbing)
        return Reward(state.encoder, action_encoder, network, terminal, gamma=self.gamma)


@eqx.filter_jit
def _mean_log_prob(airl: AIRL, state: State) -> Array:
    steps = state.replay[jnp.arange(state.replay.capacity) % jnp.maximum(state.replay.size, 1)]
    return jnp.mean(airl.encoded(state, steps).offset)
