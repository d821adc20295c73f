"""Action-value networks, for any spaces and any scale of rewards."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self, TypeVar

import jax
import numpy as np

from tacit.core.arrays import Array, namespace
from tacit.core.encoder import Encoder
from tacit.core.modules import Module
from tacit.core.networks import MLP
from tacit.core.trees import Tree

T = TypeVar("T")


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
        hidden: Sequence[int],
        rng: np.random.Generator,
        *,
        count: int,
        typical: np.ndarray,
    ) -> Self:
        """`count` networks that start near the mean of some `typical` values."""
        sizes = [encoder.size + action_encoder.size, *hidden, 1]
        networks = tuple(MLP.create(sizes, rng, "relu", 0.01, encoder.images) for _ in range(count))
        scale = max(typical.std(), 0.01 * abs(typical.mean())) or 1
        return cls(encoder, action_encoder, networks, np.float32(typical.mean()), np.float32(scale))

    def __call__(self, observations: Tree, actions: Array) -> Array:
        """The lowest of the estimates, which offsets their bias (Fujimoto et al. 2018)."""
        inputs = self.inputs(observations, actions)
        estimates = [network(inputs)[:, 0] for network in self.networks]
        return self.mean + self.scale * functools.reduce(namespace(inputs).minimum, estimates)

    def inputs(self, observations: Tree, actions: Array) -> Array:
        seen, played = self.encoder(observations), self.action_encoder(actions)
        return namespace(seen).concatenate([seen, played], axis=1)

    def loss(self, inputs: Array, targets: Array) -> Array:
        """The networks' mean squared error, in their own units."""
        standard = (targets - self.mean) / self.scale
        errors = [((network(inputs)[:, 0] - standard) ** 2).mean() for network in self.networks]
        return sum(errors) / len(errors)

    def using(self, networks: tuple[MLP, ...]) -> Self:
        return dataclasses.replace(self, networks=networks)


def backed_up(rewards: Array, next_values: Array, terminated: Array, gamma: Array) -> Array:
    """The one-step target. A truncated step bootstraps, and a terminated one doesn't."""
    return rewards + gamma * namespace(next_values).where(terminated, 0, next_values)


def trailing(target: T, online: T, rate: float, updates: int) -> T:
    """Target weights, moved as far as `updates` steps of Polyak averaging would move them."""
    share = 1 - (1 - rate) ** updates
    moved: T = jax.tree.map(lambda old, new: old + share * (new - old), target, online)
    return moved
