"""Critics of states and of actions, which are indifferent to the scale of the rewards."""

import dataclasses
import functools
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module
from tacit.core.settings import setting
from tacit.core.trees import Tree
from tacit.nn import MLP, Architecture, Encoder

T = TypeVar("T")

_ADAPTATION = 0.2
"""The share of the way that the statistics move towards each new batch's."""


class Critic(Module):
    """The network learns values in units of `scale` around `mean` (van Hasselt et al. 2016)."""

    network: MLP
    mean: Array
    scale: Array
    batches: Array

    @classmethod
    def create(
        cls,
        encoder: Encoder,
        architecture: Architecture,
        rng: np.random.Generator,
        outputs: int = 1,
    ) -> Self:
        network = architecture.build(encoder, outputs, rng, 0.0)
        return cls(network, np.float32(0), np.float32(1), np.int32(0))

    def __call__(self, features: Array) -> Array:
        return self.mean + self.scale * self.network(features)[:, 0]

    def standardise(self, values: Array) -> Array:
        return (values - self.mean) / self.scale

    def adapted(self, values: Array, targets: Array) -> Self:
        """With units that suit these targets, and all values moved by their mean error.

        Gradient steps are in units of the targets' spread, so they would be slow to close a gap
        that is large against it.
        """
        share = jnp.maximum(_ADAPTATION, 1 / (self.batches + 1))
        shift = targets.mean() - self.mean
        mean = self.mean + share * shift
        variance = (1 - share) * (self.scale**2 + share * shift**2) + share * targets.var()
        scale = jnp.maximum(jnp.sqrt(variance), 0.01 * jnp.abs(mean) + 1e-6)
        error = (targets - values).mean()
        network = self.network.rescaled(self.scale / scale, (self.mean + error - mean) / scale)
        return type(self)(network, mean, scale, self.batches + 1)


class QCritic(Module):
    """Independent estimates of *Q*(*s*, *a*). They are learnt in units of `scale` around `mean`."""

    encoder: Encoder
    action_encoder: Encoder
    networks: tuple[MLP, ...]
    mean: Array
    scale: Array

    @classmethod
    def create(
        cls,
        encoder: Encoder,
        action_encoder: Encoder,
        architecture: Architecture,
        rng: np.random.Generator,
        *,
        count: int,
        typical: np.ndarray,
    ) -> Self:
        """`count` networks that start near the mean of some `typical` values."""
        extra = action_encoder.size
        networks = tuple(architecture.build(encoder, 1, rng, 0.01, extra) for _ in range(count))
        scale = max(typical.std(), 0.01 * abs(typical.mean())) or 1
        return cls(encoder, action_encoder, networks, np.float32(typical.mean()), np.float32(scale))

    def __call__(self, obs: Tree, actions: Array) -> Array:
        """The lowest of the estimates, which offsets their bias (Fujimoto et al. 2018)."""
        inputs = self.inputs(obs, actions)
        estimates = [network(inputs)[:, 0] for network in self.networks]
        return self.mean + self.scale * functools.reduce(namespace(inputs).minimum, estimates)

    def inputs(self, obs: Tree, actions: Array) -> Array:
        parts = [self.encoder(obs), self.action_encoder(actions)]
        return namespace(*parts).concatenate(parts, axis=1)

    def loss(self, inputs: Array, targets: Array) -> Array:
        """The networks' mean squared error, in their own units."""
        standard = (targets - self.mean) / self.scale
        errors = [((network(inputs)[:, 0] - standard) ** 2).mean() for network in self.networks]
        return sum(errors) / len(errors)

    def using(self, networks: tuple[MLP, ...]) -> Self:
        return dataclasses.replace(self, networks=networks)


def td_target(rewards: Array, next_values: Array, terminated: Array, gamma: Array) -> Array:
    """*r* + γ·(1 − terminated)·*v*(*s*′). So a truncated step bootstraps."""
    return rewards + gamma * namespace(next_values).where(terminated, 0, next_values)


def polyak_update(target: T, online: T, rate: float | Array, updates: int) -> T:
    """θ′ ← θ′ + τ·(θ − θ′), as `updates` steps of Polyak averaging at this `rate` would do."""
    share = 1 - (1 - rate) ** updates
    return jax.tree.map(lambda old, new: old + share * (new - old), target, online)


def critic_network_setting() -> Any:
    return setting(None, "The critics' network, if your own: make(inputs, outputs, key).")


def target_rate_setting(default: float) -> float:
    doc = "The share of the way that target networks move in an update (tau)."
    return setting(default, doc, above=0, at_most=1)
