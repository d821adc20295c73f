"""Supervised learning of a policy, which BC, DAgger and the offline methods share."""

import dataclasses
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import Settings, setting
from tacit.core.trees import Tree
from tacit.data.buffer import Buffer
from tacit.data.episodes import Episodes
from tacit.nn.distributions import Gaussian
from tacit.nn.heads import Continuous
from tacit.nn.layers import Activation
from tacit.nn.policy import Policy
from tacit.nn.torsos import Actor
from tacit.rl import optimiser
from tacit.rl.algorithm import Problem

LEAST_LOG_STD = -4.0
"""Against an expert who never varies, the likelihood would otherwise grow without bound."""


class Examples(NamedTuple):
    observation: Tree
    action: Array

    @classmethod
    def of(cls, data: Episodes) -> Self:
        return cls(data.observations, data.actions)


class Clone(NamedTuple):
    policy: Policy
    moments: optimiser.Moments


def negative_log_likelihood(policy: Policy, examples: Examples) -> Array:
    """One number for each example.

    A squashed policy is judged after its tanh. Before it, an action on a bound is infinitely far.
    """
    distribution, codec = policy.distribution(examples.observation), policy.codec
    if isinstance(codec, Continuous) and isinstance(distribution, Gaussian) and codec.squash:
        distribution = distribution._replace(mean=jnp.tanh(distribution.mean))
        codec = dataclasses.replace(codec, squash=False)
    return -distribution.log_prob(codec.encode(examples.action))


class Cloning(Settings):
    """The settings of a supervised policy, and its training."""

    batch: int = setting(256, "Steps in each gradient update.", at_least=1)
    learning_rate: float = setting(2e-3, "Adam's step size at the start.", above=0)
    weight_decay: float = setting(0.0, "Decoupled weight decay.", at_least=0)
    hidden: tuple[int, ...] = setting((64, 64), "Widths of the hidden layers.", at_least=1)
    activation: Activation = setting("tanh", "The hidden layers' activation.")

    def new_clone(
        self, problem: Problem, examples: Examples | None, rng: np.random.Generator
    ) -> Clone:
        policy = problem.init or Policy.create(
            problem.observation_space,
            problem.action_space,
            self.hidden,
            rng,
            activation=self.activation,
            log_std=-1.0,
            examples=examples,
        )
        return Clone(policy, optimiser.fresh_moments(policy.network))

    def fit(
        self, clone: Clone, examples: Buffer, key: jax.Array, updates: int, progress: Array
    ) -> tuple[Clone, Array]:
        """Take `updates` steps, at a step size that falls with `progress`. Also the mean loss."""

        def loss(network: Actor, rows: Array) -> tuple[Array, Array]:
            policy = clone.policy.replace(network=_floored(network))
            value = negative_log_likelihood(policy, examples[rows]).mean()
            return value, value

        network, moments, mean_loss = optimiser.descend(
            loss,
            clone.policy.network,
            clone.moments,
            examples.draw(key, updates, self.batch),
            rate=self.learning_rate * (1 - progress),
            max_norm=10.0,
            weight_decay=self.weight_decay,
        )
        return Clone(clone.policy.replace(network=_floored(network)), moments), mean_loss


def _floored(network: Actor) -> Actor:
    if network.log_std is None:
        return network
    # The gradient passes the floor, so that a spread which reached it can grow again.
    lift = jax.lax.stop_gradient(jnp.maximum(LEAST_LOG_STD - network.log_std, 0))
    return dataclasses.replace(network, log_std=network.log_std + lift)
