"""The parts of one layer, for NumPy and JAX alike."""

from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array, namespace

Activation: TypeAlias = Literal["tanh", "relu", "silu"]

_ONE, _TWO = np.array(1, np.float32), np.array(2, np.float32)
"""NumPy takes longer to convert a Python number than to add it to one row."""


def orthogonal(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Drawn with NumPy: that compiles nothing, and gives the same start on every device."""
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diag(r))
    return np.ascontiguousarray(q if shape[0] >= shape[1] else q.T, np.float32)


def activate(activation: Activation, rows: Array) -> Array:
    xp = namespace(rows)
    if activation == "tanh":
        return xp.tanh(rows)
    if activation == "silu":  # x·σ(x), in a form that can't overflow.
        return rows / _TWO * (_ONE + xp.tanh(rows / _TWO))
    return jax.nn.relu(rows) if xp is jnp else np.maximum(rows, 0)


def product(rows: Array, weight: Array) -> Array:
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
