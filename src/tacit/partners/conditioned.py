"""PPO's policy and critic for a learner that is told who its partner is.

An observation is then the seat's own with the partner's number, and the features are likewise a
pair. PPO passes both along without looking inside.
"""

import dataclasses
import typing
from collections.abc import Sequence, Set
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete

from tacit.core import spaces
from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.trees import Tree
from tacit.envs.games.factories import FixedPartnerEnv
from tacit.envs.games.partners import Partner
from tacit.nn import MLP, Encoder, Policy
from tacit.rl import Inputs, NeuralAlgorithm, Problem, optimiser
from tacit.rl.algorithm import VectorRewards
from tacit.rl.critic import Critic
from tacit.rl.ppo import PPO, State

S = TypeVar("S")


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

    def __call__(self, obs: Tree) -> Features:
        return Features(self.own(self._own(obs)), self.own.latest(obs)["partner"])

    def latest(self, obs: Tree) -> Tree:
        return self.own.latest(self._own(obs))

    def updated(self, obs: Tree) -> Self:
        return type(self)(self.own.updated(self._own(obs)))

    def _own(self, obs: Tree) -> Tree:
        frames = tuple(frame["observation"] for frame in spaces.frames(self.own.space, obs))
        return frames if self.own.history > 1 else frames[0]


class PartnerConditioned(Policy):
    """A subclass says in `given` how its torso treats each partner."""

    @classmethod
    def around(cls, policy: Policy, torso: Any, **fields: Any) -> Self:
        encoder: Any = _Encoder(policy.encoder)
        return cls(encoder, torso, policy.head, **fields)

    @property
    def own_encoder(self) -> Encoder:
        return typing.cast(_Encoder, self.encoder).own

    def plain(self, torso: Any) -> Policy:
        """The policy for the seat's own observations, with this torso."""
        return Policy(self.own_encoder, torso, self.head)


class WithPartners(NeuralAlgorithm[S]):
    """A learner that needs a game and partners, and is told which of them it is playing with."""

    inputs: ClassVar = Inputs(env=True, reward=True)
    vector_rewards: ClassVar[VectorRewards] = "never"
    action_spaces: ClassVar = (Discrete, MultiDiscrete, MultiBinary)

    def takes(self, name: str) -> bool:
        return name != "reward" and super().takes(name)

    def check_given(self, given: Set[str]) -> None:
        if "partners" not in given:
            name = type(self).__name__
            raise SettingError(f"{name} needs partners to play with. Give --partners (partners=).")

    def starting_policy(self, given: Policy) -> Policy:
        super().starting_policy(given)  # For its checks.
        return given.single()

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        return super().prepare(with_partner_ids(self, problem))


def check_plain(learner: PPO) -> None:
    if isinstance(learner, WithPartners):
        raise SettingError(f"{type(learner).__name__} can't be another method's learner. Use PPO.")


def with_partner_ids(algorithm: Any, problem: Problem) -> Problem:
    if not isinstance(problem.env, FixedPartnerEnv):
        raise SettingError(
            f"{type(algorithm).__name__} learns from other players, and not from itself. For "
            "self-play train self-play, and then give that run's folder to --partners."
        )
    return problem.replace(env=problem.env.with_partner_ids())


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
    plain = Critic.create(policy.own_encoder, learner.critic_architecture, rng, outputs)
    values: Any = Values(plain.network)
    critic = dataclasses.replace(plain, network=values)
    opt_state = optimiser.init((policy.params, critic.network), learner.optimiser)
    return State(policy, critic, opt_state, np.int32(0))
