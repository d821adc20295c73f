"""Returns and advantages along the first axis, which is time."""

import jax
import jax.numpy as jnp

from tacit.core.arrays import Array


def discounted_sums(terms: Array, ended: Array, discount: float) -> Array:
    """For each step, the discounted sum of `terms` from there to its episode's end.

    `terms` may have further axes after those of `ended`, such as one for objectives.
    """
    going_on = discount * ~ended.reshape(ended.shape + (1,) * (terms.ndim - ended.ndim))

    def backwards(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        term, weight = step
        total = term + weight * later
        return total, total

    return jax.lax.scan(backwards, jnp.zeros_like(terms[0]), (terms, going_on), reverse=True)[1]


def generalised_advantages(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    truncated: Array,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """GAE (Schulman et al. 2016): *A* = Σₖ (γλ)ᵏ·δₖ, where δ = *r* + γ·*v*′ − *v*.

    A truncated step bootstraps from *v*′, and a terminated one doesn't.
    """
    errors = rewards + gamma * jnp.where(terminated, 0, next_values) - values
    return discounted_sums(errors, terminated | truncated, gamma * gae_lambda)
