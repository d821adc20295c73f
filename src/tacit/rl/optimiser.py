"""Gradient descent over a series of minibatches: with Adam, or with a user's Optax optimiser.

For Adam the weights are laid in one flat vector for the whole series. With networks this small, an
update for each array would cost more in overhead than in arithmetic.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from tacit.compat import spellings
from tacit.core.arrays import Array, typed_like
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.settings import setting
from tacit.core.stacks import either
from tacit.core.tracing import is_on

W = TypeVar("W")
Loss: TypeAlias = Callable[[W, Any], Array | tuple[Array, Any]]


def optimiser_setting() -> Any:
    return setting(
        None,
        "An Optax optimiser in place of Adam. It takes no weight decay from here, and no step size "
        "either unless it is a function of that, such as optax:lion.",
    )


class UserOptState(Module):
    optimiser: Any = eqx.field(static=True)
    optax_state: Any


OptState: TypeAlias = optax.ScaleByAdamState | UserOptState


def init(weights: Any, optimiser: Any = None) -> OptState:
    """The first state of Adam, or of `optimiser`. `descend` tells from it which to use."""
    if optimiser is None:
        zeros = np.zeros(sum(leaf.size for leaf in jax.tree.leaves(weights)), np.float32)
        return optax.ScaleByAdamState(count=np.int32(0), mu=zeros, nu=zeros)
    try:
        state, other = (_transformation(optimiser, rate).init(weights) for rate in (1.0, 0.5))
    except (AttributeError, TypeError) as error:
        raise SettingError(
            "optimiser must be an Optax transformation, such as optax.adamw(3e-4), or a function "
            f"from a step size to one, such as optax.adamw: {error}."
        ) from error
    if not eqx.tree_equal(state, other):
        raise SettingError(
            "This optimiser keeps its step size in its state, and so can't follow learning_rate. "
            "Give it with a step size of its own, as in optax.rprop(1e-3)."
        )
    return UserOptState(optimiser, state)


def restarted(state: OptState, weights: Any) -> OptState:
    """The first state of the same optimiser, inside compiled code."""
    if not isinstance(state, UserOptState):
        return init(weights)
    return UserOptState(state.optimiser, _transformation(state.optimiser, 1.0).init(weights))


def descend(
    loss: Loss[W],
    weights: W,
    moments: OptState,
    minibatches: Any,
    *,
    rate: Array,
    max_norm: float | None = None,
    weight_decay: float = 0.0,
) -> tuple[W, OptState, Any]:
    """One step for each entry along the first axis of `minibatches`. At a rate of 0 none moves.

    `loss(weights, minibatch)` returns a number and metrics, whose means are returned last. A
    number that comes alone is its own metric.
    """

    def with_metrics(weights: W, minibatch: Any) -> tuple[Array, Any]:
        found = loss(weights, minibatch)
        return found if isinstance(found, tuple) else (found, found)

    if isinstance(moments, UserOptState):
        return _descend_with(with_metrics, weights, moments, minibatches, rate, max_norm)
    flat, unflatten = ravel_pytree(weights)
    gradient_of = jax.grad(lambda flat, rows: with_metrics(unflatten(flat), rows), has_aux=True)
    adam = optax.scale_by_adam(eps=1e-6)

    def step(carry: tuple[Array, Any], minibatch: Any) -> tuple[tuple[Array, Any], Any]:
        flat, moments = carry
        gradient, metrics = gradient_of(flat, minibatch)
        if max_norm is not None:
            gradient *= jnp.minimum(1, max_norm * jax.lax.rsqrt(gradient @ gradient))
        direction, moments = adam.update(gradient, moments)
        if is_on(weight_decay):
            direction += weight_decay * flat
        return typed_like(carry, (flat - rate * direction, moments)), metrics

    (flat, moments), metrics = jax.lax.scan(step, (flat, moments), minibatches)
    return unflatten(flat), moments, jax.tree.map(jnp.mean, metrics)


def _descend_with(
    loss: Loss[W], weights: W, own: UserOptState, minibatches: Any, rate: Array, max_norm: Any
) -> tuple[W, UserOptState, Any]:
    """On the tree of weights, since an optimiser may treat each layer by itself."""
    optimiser = _transformation(own.optimiser, rate)

    def step(carry: tuple[Any, Any], minibatch: Any) -> tuple[tuple[Any, Any], Any]:
        weights, state = carry
        (value, metrics), gradient = jax.value_and_grad(loss, has_aux=True)(weights, minibatch)
        extra = {"value": value, "grad": gradient, "value_fn": lambda w: loss(w, minibatch)[0]}
        if max_norm is not None:
            gradient, _ = optax.clip_by_global_norm(max_norm).update(gradient, optax.EmptyState())
        updates, state = optimiser.update(gradient, state, weights, **extra)
        weights = either(rate > 0, optax.apply_updates(weights, updates), weights)
        return typed_like(carry, (weights, state)), metrics

    (weights, state), metrics = jax.lax.scan(step, (weights, own.optax_state), minibatches)
    return weights, UserOptState(own.optimiser, state), jax.tree.map(jnp.mean, metrics)


def trial(optimiser: Any) -> Array:
    """Where a few steps on a small problem lead, which tells one optimiser from another."""
    weights = {"matrix": np.arange(1, 7, dtype=np.float32).reshape(2, 3)}
    loss, steps = lambda weights, _: jnp.square(weights["matrix"]).sum(), np.zeros(3)
    with contextlib.suppress(Exception):  # It is tied to the shape of the user's own network.
        return np.asarray(
            descend(loss, weights, init(weights, optimiser), steps, rate=0.01)[0]["matrix"]
        ).round(5)
    return None


def _transformation(optimiser: Any, rate: Array) -> Any:
    return optax.with_extra_args_support(optimiser(rate) if callable(optimiser) else optimiser)


def minibatches(rows: Any, count: int) -> Any:
    """`rows` dealt into `count` minibatches along a new first axis."""
    return jax.tree.map(lambda leaf: leaf.reshape(count, -1, *leaf.shape[1:]), rows)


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


__getattr__ = spellings.of_module(__name__)
