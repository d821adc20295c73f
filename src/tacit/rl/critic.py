"""A state-value network that is indifferent to the scale of the rewards."""

from collections.abc import Sequence
from typing import Self

import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.encoder import Encoder
from tacit.core.layers import Activation
from tacit.core.modules import Module
from tacit.core.networks import MLP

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
        hidden: Sequence[int],
        activation: Activation,
        rng: np.random.Generator,
        outputs: int = 1,
    ) -> Self:
        network = MLP.create([encoder.size, *hidden, outputs], rng, activation, 0.0, encoder.images)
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
