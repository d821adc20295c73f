"""Returns and advantages along the first axis, which is time."""

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import trees
from tacit.core.arrays import Array
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions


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


def n_step_transitions(
    steps: Transitions, gamma: Array, most: Array = np.inf
) -> tuple[Transitions, Array]:
    """Each column of *n* steps as one, with the reward Σₖ γᵏ·*r*ₖ, and the discount γⁿ after it.

    A column stops after `most` steps, or where one terminates or doesn't lead to the next one's
    observation.
    """
    first = trees.take(steps, 0)
    whole, discount, going_on = first, jnp.full(first.terminated.shape, gamma), True
    for later in range(1, len(steps.reward)):
        step = trees.take(steps, later)
        going_on &= ~whole.terminated & (later < most)
        going_on &= _equal_rows(whole.next_observation, step.observation)
        reward = whole.reward + (discount * step.reward.T).T  # It may have several objectives.
        longer = step._replace(observation=first.observation, action=first.action, reward=reward)
        whole, discount = _where_rows(going_on, (longer, discount * gamma), (whole, discount))
    return whole, discount


def _equal_rows(first: Tree, second: Tree) -> Array:
    def equal(one: Array, other: Array) -> Array:
        return (one == other).reshape(len(one), -1).all(axis=1)

    return jnp.stack(trees.leaves(trees.tree_map(equal, first, second))).all(axis=0)


def _where_rows(chosen: Array, then: Tree, otherwise: Tree) -> Tree:
    def where(one: Array, other: Array) -> Array:
        return jnp.where(chosen.reshape(-1, *[1] * (one.ndim - 1)), one, other)

    return trees.tree_map(where, then, otherwise)
