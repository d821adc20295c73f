"""Limited-memory BFGS (Nocedal 1980) that needs gradients alone.

Library line searches compare values of the loss. Here there may be none: the published updates of
maximum-entropy IRL are close to a gradient, but under chance or with a stationary policy they are
not exactly one. So a step is accepted or refused by the slope at its end, as in Hager and Zhang's
(2005) approximate Wolfe condition, which also holds up far better in single precision.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array

_MEMORY = 16
_OVERSHOOT = 0.8
"""A step is refused if the slope at its end climbs by more than this share of that at its start."""

_REACH = 1e-4, 100.0
"""Bounds on the longest step allowed. The upper keeps a problem with no minimum finite."""


class Search(NamedTuple):
    """`position` is the best point so far, and `position + step` the next to be tried."""

    position: Array
    gradient: Array
    step: Array
    reach: Array
    moves: Array
    changes: Array


def start(size: int) -> Search:
    zeros, memory = np.zeros(size, np.float32), np.zeros((_MEMORY, size), np.float32)
    return Search(zeros, np.ones_like(zeros), zeros, np.float32(1), memory, memory)


def advance(search: Search, gradient: Array, curvature: Array) -> Search:
    """Given the gradient at the point that was tried, and a guess at the Hessian's diagonal."""
    gradient, curvature = (part.astype(search.step.dtype) for part in (gradient, curvature))
    before, after = search.gradient @ search.step, gradient @ search.step
    length = jnp.abs(search.step).max()

    def accepted() -> Search:
        change = gradient - search.gradient
        moves, changes = (
            jnp.where(after > before, jnp.concatenate([new[None], old[:-1]]), old)
            for new, old in ((search.step, search.moves), (change, search.changes))
        )
        step = -_divide_by_hessian(gradient, moves, changes, curvature)
        reach = jnp.maximum(search.reach, 2 * length).clip(*_REACH)
        step *= reach / jnp.maximum(reach, jnp.abs(step).max())
        return Search(search.position + search.step, gradient, step, reach, moves, changes)

    def refused() -> Search:
        share = jnp.clip(before / (before - after), 0.1, 0.5)
        return search._replace(step=share * search.step, reach=length / 2)

    return jax.lax.cond(after <= -_OVERSHOOT * before, accepted, refused)


def _divide_by_hessian(vector: Array, moves: Array, changes: Array, curvature: Array) -> Array:
    """The two-loop recursion. The newest pair comes first, and unused ones are zero."""
    products = (moves * changes).sum(axis=1)
    pairs = moves, changes, jnp.where(products > 0, 1 / products, 0)

    def peel(vector: Array, pair: tuple[Array, ...]) -> tuple[Array, Array]:
        move, change, weight = pair
        share = weight * (move @ vector)
        return vector - share * change, share

    def restore(vector: Array, pair: tuple[Array, ...]) -> tuple[Array, None]:
        move, change, weight, share = pair
        return vector + (share - weight * (change @ vector)) * move, None

    vector, shares = jax.lax.scan(peel, vector, pairs)
    scale = jnp.where(products[0] > 0, products[0] / (changes[0] ** 2 / curvature).sum(), 1)
    return jax.lax.scan(restore, scale * vector / curvature, (*pairs, shares), reverse=True)[0]
