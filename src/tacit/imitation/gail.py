"""Generative adversarial imitation learning (Ho and Ermon 2016)."""

import dataclasses
from typing import ClassVar, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.data.transitions import Transitions
from tacit.imitation.adversarial import Adversarial, DiscriminatorBatch, State, effects
from tacit.nn import MLP, Architecture, Encoder, Policy

RewardForm: TypeAlias = Literal["softplus", "logit"]
REWARD_FORMS = "The learner's reward: −log(1 − D), or log D − log(1 − D)."


@dataclasses.dataclass(frozen=True)
class GAILReward:
    """*D*(*s*, *a*) is one network. Without actions it is *D*(*s*, *s*′ − *s*)."""

    form: RewardForm
    needs_next: ClassVar[bool] = False

    def networks(
        self, architecture: Architecture, obs: Encoder, action: Encoder, rng: np.random.Generator
    ) -> tuple[MLP, ...]:
        return (architecture.build(obs, 1, rng, 0.01, action.size),)

    def batch(self, state: State, policy: Policy, steps: Transitions) -> DiscriminatorBatch:
        effect = state.action_encoder(effects(state.encoder, steps))
        parts = [state.encoder(steps.observation), effect]
        return DiscriminatorBatch((jnp.concatenate(parts, axis=1),), steps.terminated, offset=0.0)

    def logits(self, networks: tuple[MLP, ...], batch: DiscriminatorBatch) -> Array:
        return networks[0](batch.features[0])[:, 0]

    def rewards(self, logits: Array, offset: Array) -> Array:
        return jax.nn.softplus(logits) if self.form == "softplus" else logits


class GAIL(Adversarial):
    """GAIL: match the expert's states and actions, by fooling a discriminator."""

    reward_form: RewardForm = setting("softplus", REWARD_FORMS)

    @property
    def reward_model(self) -> GAILReward:
        return GAILReward(self.reward_form)
