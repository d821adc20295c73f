"""Backups and occupancies in a known model. Tables have the shape (actions, states)."""

from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.envs.tabular.dynamics import Dynamics, fold

Backup: TypeAlias = Literal["optimal", "causal", "maxent"]
"""Bellman's, that of maximum causal entropy (Ziebart 2010), or of maximum entropy (2008)."""

_TIE = 16
"""Values that differ by no more than this many rounding errors are tied."""


def action_values(
    dynamics: Dynamics, rewards: Array, values: Array, backup: Backup, gamma: float
) -> Array:
    """*Q* = *r* + γ·E[*V*′]. Maximum entropy takes log E[exp *V*′] in place of the mean."""
    ahead = dynamics.log_expect_exp(values) if backup == "maxent" else dynamics.expect(values)
    return dynamics.among_choices(rewards + gamma * ahead)


def back_up(
    dynamics: Dynamics, rewards: Array, values: Array, backup: Backup, gamma: float
) -> tuple[Array, Array]:
    """The states' values and the policy, one step before `values`.

    Bellman's *V* is max *Q*, and a soft one log Σ exp *Q*.
    """
    q = action_values(dynamics, rewards, values, backup, gamma)
    best = fold(jnp.maximum, q)
    if backup == "optimal":
        tied = best - q <= _TIE * jnp.finfo(q.dtype).eps * jnp.abs(best)
        return best, tied / tied.sum(axis=0, dtype=q.dtype)
    odds = jnp.exp(q - best)
    total = fold(jnp.add, odds)
    return best + jnp.log(total), odds / total


def solve(dynamics: Dynamics, rewards: Array, backup: Backup, gamma: float) -> tuple[Array, Array]:
    """The values at the first step, and the policy of every step along a leading axis."""

    def step(values: Array, _: None) -> tuple[Array, Array]:
        return back_up(dynamics, rewards, values, backup, gamma)

    return jax.lax.scan(step, jnp.zeros(dynamics.shape[1]), length=dynamics.horizon, reverse=True)


def occupancy(dynamics: Dynamics, policy: Array, weights: Array) -> Array:
    """How often each action is taken in each state, with step *t* counting `weights[t]`.

    `policy` is one table for all steps, or one for each.
    """

    def step(carry: tuple[Array, Array], t: Array) -> tuple[tuple[Array, Array], None]:
        mass, total = carry
        flow = mass * (policy if policy.ndim == 2 else policy[t])
        return (dynamics.advance(flow), total + weights[t] * flow), None

    policy, weights = jnp.asarray(policy), jnp.asarray(weights)
    first = jnp.asarray(dynamics.start), jnp.zeros(dynamics.shape)
    (_, total), _ = jax.lax.scan(step, first, jnp.arange(dynamics.horizon))
    return total


def prompt(policy: Array, chosen: Array) -> Array:
    """An optimal policy whose most likely action doesn't put things off.

    Without a discount, waiting ties with acting while there is time to spare, and a policy that
    ignores the time could wait for ever. `chosen` sums the policies of all the steps, so it favours
    the actions that stay optimal as time runs out. It tilts each tie by a hundred-thousandth.
    """
    favourite = (chosen * (policy > 0)).argmax(axis=0) == np.arange(len(policy))[:, None]
    return policy * (1 + 1e-5 * favourite)
