"""Generative adversarial imitation learning (Ho and Ermon 2016)."""

from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.data.transitions import Transitions
from tacit.imitation.adversarial import Adversarial, Evidence, State
from tacit.nn.encoder import Encoder
from tacit.nn.torsos import MLP


class GAIL(Adversarial):
    """GAIL: match the expert's states and actions, by fooling a discriminator."""

    reward_form: Literal["softplus", "logit"] = setting(
        "softplus", "The learner's reward: −log(1 − D), or log D − log(1 − D)."
    )

    needs_next: ClassVar = False

    def networks(self, seen: Encoder, played: int, rng: np.random.Generator) -> tuple[MLP, ...]:
        return (MLP.create([seen.size + played, *self.hidden, 1], rng, "relu", 0.01, seen.images),)

    def evidence(self, state: State, steps: Transitions) -> Evidence:
        parts = [state.encoder(steps.observation), state.action_encoder(steps.action)]
        return Evidence((jnp.concatenate(parts, axis=1),), steps.terminated, offset=0.0)

    def logits(self, networks: tuple[MLP, ...], evidence: Evidence) -> Array:
        return networks[0](evidence.features[0])[:, 0]

    def pay(self, logits: Array, offset: Array) -> Array:
        return jax.nn.softplus(logits) if self.reward_form == "softplus" else logits
