"""Networks over batches of rows.

Weights are drawn with NumPy: that compiles nothing, and gives the same start on every device.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module, storable

Activation: TypeAlias = Literal["tanh", "relu"]

_ACTIVATIONS: dict[str, Callable[[Any, Array], Array]] = {
    "tanh": lambda xp, x: xp.tanh(x),
    "relu": lambda xp, x: np.maximum(x, 0) if xp is np else jax.nn.relu(x),
}


@storable("mlp")
class MLP(Module):
    """Layers `x @ weight + bias`, with the activation between them."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activation: Activation = eqx.field(static=True)

    @classmethod
    def create(
        cls,
        sizes: Sequence[int],
        rng: np.random.Generator,
        activation: Activation = "tanh",
        output_gain: float = 1.0,
    ) -> Self:
        """Orthogonal weights and zero biases. `sizes` runs from the input to the output."""
        shapes = list(itertools.pairwise(sizes))
        gains = [2**0.5] * (len(shapes) - 1) + [output_gain]
        weights = tuple(g * _orthogonal(s, rng) for g, s in zip(gains, shapes, strict=True))
        return cls(weights, tuple(np.zeros(size, np.float32) for size in sizes[1:]), activation)

    def __call__(self, rows: Array) -> Array:
        xp, activate = namespace(rows), _ACTIVATIONS[self.activation]
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            rows = activate(xp, _product(rows, weight) + bias)
        return _product(rows, self.weights[-1]) + self.biases[-1]

    def rescaled(self, factor: Array, shift: Array) -> Self:
        """The network that computes `factor * self(x) + shift`."""
        return dataclasses.replace(
            self,
            weights=(*self.weights[:-1], self.weights[-1] * factor),
            biases=(*self.biases[:-1], self.biases[-1] * factor + shift),
        )


def _product(rows: Array, weight: Array) -> Array:
    narrow = namespace(rows) is jnp and rows.ndim == 2 and 1 < min(weight.shape) <= 4
    return _narrow_product(rows, weight) if narrow else rows @ weight


@jax.custom_vjp
def _narrow_product(rows: Array, weight: Array) -> Array:
    """A layer with very few inputs or outputs, whose gradient is built one vector at a time.

    XLA has a quick CPU kernel for each of those, and a slow one for the whole. At the sizes of
    classic control this saves about a twelfth of PPO's time.
    """
    return rows @ weight


def _narrow_gradient(inputs: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    rows, weight = inputs
    if weight.shape[0] < weight.shape[1]:
        return slope @ weight.T, jnp.stack([column @ slope for column in rows.T])
    return slope @ weight.T, jnp.stack([column @ rows for column in slope.T], axis=1)


_narrow_product.defvjp(lambda rows, weight: (rows @ weight, (rows, weight)), _narrow_gradient)


def _orthogonal(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diag(r))
    return np.ascontiguousarray(q if shape[0] >= shape[1] else q.T, np.float32)


@storable("actor")
class Actor(Module):
    """The trained part of a policy. Continuous actions have a spread that ignores the state."""

    body: MLP
    log_std: Array | None

    def __call__(self, features: Array) -> tuple[Array, Array | None]:
        """The logits or means, and the logarithms of the standard deviations if there are any."""
        return self.body(features), self.log_std
