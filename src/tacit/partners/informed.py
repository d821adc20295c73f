"""PPO's policy and critic for a learner that is told who its partner is.

An observation is then the seat's own with the partner's number, and the features are likewise a
pair. PPO passes both along without looking inside.
"""

import dataclasses
import typing
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.core.trees import Tree
from tacit.envs.games.partners import Partner
from tacit.envs.games.seating import FixedPartnerEnv
from tacit.nn.encoder import Encoder
from tacit.nn.policy import Policy
from tacit.nn.torsos import MLP
from tacit.rl import optimiser
from tacit.rl.algorithm import Problem
from tacit.rl.critic import Critic
from tacit.rl.ppo import PPO, State


class Features(NamedTuple):
    rows: Array
    partner: Array

    def own(self, outputs: Array) -> Array:
        """From each partner's outputs along a leading axis, those of each row's partner."""
        chosen = self.partner == jnp.arange(len(outputs))[:, None]
        return jnp.where(chosen[..., None], outputs, 0).sum(axis=0)


class _Encoder(Module):
    own: Encoder

    @property
    def images(self) -> Any:
        return self.own.images

    def __call__(self, observations: Tree) -> Features:
        return Features(self.own(observations["observation"]), observations["partner"])

    def updated(self, observations: Tree) -> Self:
        return type(self)(self.own.updated(observations["observation"]))


class PartnerConditioned(Policy):
    """A subclass says in `given` how its network treats each partner."""

    @classmethod
    def around(cls, policy: Policy, network: Any, **fields: Any) -> Self:
        encoder: Any = _Encoder(policy.encoder)
        return cls(encoder, network, policy.codec, **fields)

    @property
    def own_encoder(self) -> Encoder:
        return typing.cast(_Encoder, self.encoder).own

    def plain(self, network: Any) -> Policy:
        """The policy for the seat's own observations, with this network."""
        return Policy(self.own_encoder, network, self.codec)

    def mask(self, observations: Tree) -> Array | None:
        return super().mask(observations["observation"])

    def over(self, logits: Array, mask: Array | None) -> Any:
        codec: Any = self.codec
        return codec.distribution(logits, None, mask)


class Values(Module):
    """The first output is the task's value. Each of the others is what one partner adds to it."""

    body: MLP

    def __call__(self, features: Features) -> Array:
        outputs = self.body(features.rows)
        return outputs[:, :1] + features.own(outputs.T[1:, :, None])

    def rescaled(self, factor: Array, shift: Array) -> Self:
        first = np.arange(len(self.body.biases[-1])) == 0
        return type(self)(self.body.rescaled(factor, shift * first))


def partners_of(problem: Problem) -> Sequence[Partner]:
    assert isinstance(problem.env, FixedPartnerEnv)
    return problem.env.partners


def first_state(learner: PPO, policy: PartnerConditioned, problem: Problem, rng: Any) -> State:
    outputs = 1 + len(partners_of(problem))
    plain = Critic.create(policy.own_encoder, learner.hidden, learner.activation, rng, outputs)
    values: Any = Values(plain.network)
    critic = dataclasses.replace(plain, network=values)
    moments = optimiser.fresh_moments((policy.network, critic.network))
    return State(policy, critic, moments, np.int32(0))
