"""Adam over a series of minibatches.

The weights are laid in one flat vector for the whole series. With networks this small, an update
for each array would cost more in overhead than in arithmetic.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from tacit.core.arrays import Array

W = TypeVar("W")

Moments: TypeAlias = optax.ScaleByAdamState


def fresh_moments(weights: Any) -> Moments:
    zeros = np.zeros(sum(leaf.size for leaf in jax.tree.leaves(weights)), np.float32)
    return optax.ScaleByAdamState(count=np.int32(0), mu=zeros, nu=zeros)


def descend(
    loss: Callable[[W, Any], tuple[Array, Any]],
    weights: W,
    moments: Moments,
    minibatches: Any,
    *,
    rate: Array,
    max_norm: float | None = None,
    weight_decay: float = 0.0,
) -> tuple[W, Moments, Any]:
    """One step for each entry along the first axis of `minibatches`.

    `loss(weights, minibatch)` returns a number and metrics, whose means are returned last.
    """
    flat, unflatten = ravel_pytree(weights)
    gradient_of = jax.grad(lambda flat, minibatch: loss(unflatten(flat), minibatch), has_aux=True)
    adam = optax.scale_by_adam(eps=1e-6)

    def step(carry: tuple[Array, Moments], minibatch: Any) -> tuple[tuple[Array, Moments], Any]:
        flat, moments = carry
        gradient, metrics = gradient_of(flat, minibatch)
        if max_norm is not None:
            gradient *= jnp.minimum(1, max_norm * jax.lax.rsqrt(gradient @ gradient))
        direction, moments = adam.update(gradient, moments)
        if weight_decay:
            direction += weight_decay * flat
        return (flat - rate * direction, moments), metrics

    (flat, moments), metrics = jax.lax.scan(step, (flat, moments), minibatches)
    return unflatten(flat), moments, jax.tree.map(jnp.mean, metrics)


def shuffled(key: jax.Array, rows: int, epochs: int, size: int) -> Array:
    """Row numbers for `epochs` passes in minibatches of about `size`, one minibatch a row.

    A pass visits no row twice, and leaves out fewer rows than it has minibatches. Sorting random
    numbers is slow on a CPU, so each pass is instead a random rotation between two fixed shuffles.
    """
    count = max(1, round(rows / size))
    inner, outer = (np.random.default_rng(seed).permutation(rows).astype("i4") for seed in (0, 1))
    turns = jax.random.randint(key, (epochs, 1), 0, rows)
    order = jnp.asarray(outer)[(inner[: rows // count * count] + turns) % rows]
    return order.reshape(epochs * count, rows // count)
