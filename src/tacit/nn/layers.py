"""The parts of one layer, for NumPy and JAX alike."""

from typing import Any, Literal, TypeAlias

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


@jax.custom_jvp
def _narrow_product(rows: Array, weight: Array) -> Array:
    """A layer with very few inputs or outputs, whose derivative is built one vector at a time.

    XLA has a quick CPU kernel for each of those, and a slow one for the whole. At the sizes of
    classic control this saves about a twelfth of PPO's time.
    """
    return rows @ weight


@_narrow_product.defjvp
def _narrow_tangent(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> Any:
    (rows, weight), (d_rows, d_weight) = primals, tangents
    if weight.shape[0] < weight.shape[1]:
        pairs = zip(rows.T, jnp.unstack(d_weight), strict=True)
        moved = sum(jnp.tensordot(column, d_row, 0) for column, d_row in pairs)
    else:
        moved = jnp.stack([rows @ column for column in jnp.unstack(d_weight, axis=1)], axis=1)
    return rows @ weight, d_rows @ weight + moved
