"""Networks over batches of rows."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module, storable
from tacit.nn import layers
from tacit.nn.images import Convolutions
from tacit.nn.layers import Activation

_LOG_STD_RANGE = (-5.0, 2.0)


@storable("mlp")
class MLP(Module):
    """Layers `x @ weight + bias`, with the activation between them.

    If the rows start with images, each passes through one of the `stems` first.
    """

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activation: Activation = eqx.field(static=True)
    stems: tuple[Convolutions, ...] = ()

    @classmethod
    def create(
        cls,
        sizes: Sequence[int],
        rng: np.random.Generator,
        activation: Activation = "tanh",
        output_gain: float = 1.0,
        images: Sequence[tuple[int, int, int]] = (),
    ) -> Self:
        """Orthogonal weights and zero biases. `sizes` runs from the input to the output."""
        stems = tuple(Convolutions.create(shape, rng) for shape in images)
        first = sizes[0] + sum(stem.outputs - stem.inputs for stem in stems)
        shapes = list(itertools.pairwise([first, *sizes[1:]]))
        gains = [2**0.5] * (len(shapes) - 1) + [output_gain]
        weights = tuple(g * layers.orthogonal(s, rng) for g, s in zip(gains, shapes, strict=True))
        biases = tuple(np.zeros(size, np.float32) for size in sizes[1:])
        return cls(weights, biases, activation, stems)

    def __call__(self, rows: Array) -> Array:
        return self.head(self.latent(rows))

    def latent(self, rows: Array) -> Array:
        """The last hidden layer."""
        if self.stems:
            xp, cuts = namespace(rows), np.cumsum([stem.inputs for stem in self.stems])
            *pixels, rest = xp.split(rows, cuts.tolist(), axis=1)
            read = [stem(image) for stem, image in zip(self.stems, pixels, strict=True)]
            rows = xp.concatenate([*read, rest], axis=1)
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            rows = layers.activate(self.activation, layers.product(rows, weight) + bias)
        return rows

    def head(self, latent: Array) -> Array:
        return layers.product(latent, self.weights[-1]) + self.biases[-1]

    def rescaled(self, factor: Array, shift: Array) -> Self:
        """The network that computes `factor * self(x) + shift`."""
        return self.with_head(self.weights[-1] * factor, self.biases[-1] * factor + shift)

    def with_head(self, weight: Array, bias: Array) -> Self:
        weights, biases = (*self.weights[:-1], weight), (*self.biases[:-1], bias)
        return dataclasses.replace(self, weights=weights, biases=biases)


@storable("actor")
class Actor(Module):
    """The trained part of a policy.

    Continuous actions have a spread that ignores the state, unless the body has a second output
    for each of them, which is added to `log_std`.
    """

    body: MLP
    log_std: Array | None

    def __call__(self, features: Array) -> tuple[Array, Array | None]:
        """The logits or means, and the logarithms of the standard deviations if there are any."""
        outputs, log_std = self.body(features), self.log_std
        if log_std is None or outputs.shape[-1] == (size := log_std.shape[-1]):
            return outputs, log_std
        return outputs[..., :size], (log_std + outputs[..., size:]).clip(*_LOG_STD_RANGE)

    def with_varying_spread(self) -> Self:
        """The same distributions, from a network that can learn a spread for each state."""
        weight, bias = self.body.weights[-1], self.body.biases[-1]
        if self.log_std is None or len(bias) > len(self.log_std):
            return self
        widened = (np.concatenate([part, 0 * part], axis=-1) for part in (weight, bias))
        return dataclasses.replace(self, body=self.body.with_head(*widened))


def averaged(actors: Sequence[Actor]) -> Actor:
    """The actor whose outputs are the mean of theirs. They must not read images."""
    if (count := len(actors)) == 1:
        return actors[0]
    bodies = [actor.body for actor in actors]
    weights = [block_diag(*layer) for layer in zip(*(body.weights for body in bodies), strict=True)]
    biases = [jnp.concatenate(layer) for layer in zip(*(b.biases for b in bodies), strict=True)]
    weights[0] = weights[0].reshape(count, -1, len(biases[0])).sum(axis=0)
    weights[-1] = weights[-1].reshape(len(weights[-1]), count, -1).mean(axis=1)
    biases[-1] = biases[-1].reshape(count, -1).mean(axis=0)
    spreads = [actor.log_std for actor in actors if actor.log_std is not None]
    log_std = jnp.stack(spreads).mean(axis=0) if spreads else None
    return Actor(MLP(tuple(weights), tuple(biases), bodies[0].activation), log_std)
