"""The actions over which SAC takes an expectation, for either kind of policy."""

import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Space

from tacit.core import spaces, trees
from tacit.core.arrays import Array
from tacit.core.distributions import FORBIDDEN, Categorical
from tacit.core.policy import Policy
from tacit.core.trees import Tree
from tacit.rl.q_critic import QCritic


class Outlook(NamedTuple):
    """For each state, what the policy can expect.

    Attributes:
        q: The value of its action.
        entropy: Its entropy, in nats. Continuous actions are measured with their bounds at ±1.
        most_entropy: That of a uniform choice among the legal actions. Zero for continuous ones.
        excess: The squared distance by which an action leaves its bounds.
    """

    q: Array
    entropy: Array
    most_entropy: Array
    excess: Array


def combinations(space: Space) -> int:
    return math.prod(spaces.choices(space)[1].tolist())  # type: ignore[arg-type]


def log_tanh_slope(codes: Array) -> Array:
    """log(1 − tanh² *u*), in a form that stays finite where tanh rounds to ±1."""
    return 2 * (math.log(2) - codes - jax.nn.softplus(-2 * codes))


def outlook(policy: Policy, critic: QCritic, observations: Tree, noise: Array) -> Outlook:
    """Exact for choices. For continuous actions, from the one draw that `noise` decides."""
    distribution, codec = policy.distribution(observations), policy.codec
    if isinstance(distribution, Categorical):
        return _enumerated(policy, distribution, critic, observations)
    codes = distribution.mean + jnp.exp(distribution.log_std) * noise
    entropy, drawn = -distribution.log_prob(codes), codec.decode(codes)
    nothing = jnp.zeros_like(entropy)
    if getattr(codec, "squash", False):
        entropy += log_tanh_slope(codes).sum(axis=1)
        return Outlook(critic(observations, drawn), entropy, nothing, nothing)
    # A policy from another learner is clipped, not squashed, and could earn entropy for nothing
    # beyond its bounds.
    box: Any = codec.space
    played = drawn.clip(box.low.astype("f4"), box.high.astype("f4"))
    excess = jnp.square(codes - codec.encode(played)).sum(axis=1)
    return Outlook(critic(observations, played), entropy, nothing, excess)


def _enumerated(
    policy: Policy, distribution: Categorical, critic: QCritic, observations: Tree
) -> Outlook:
    _, sizes = spaces.choices(policy.codec.space)
    codes = np.array(list(itertools.product(*map(range, sizes))), np.int32)
    log_probs = jax.vmap(distribution.log_prob, out_axes=1)(codes[:, None])
    rows = len(log_probs)
    values = critic(
        trees.tree_map(lambda leaf: jnp.repeat(leaf, len(codes), axis=0), observations),
        jnp.tile(policy.codec.decode(codes), (rows, *[1] * len(policy.action_space.shape or ()))),
    )
    q = (jnp.exp(log_probs) * values.reshape(rows, len(codes))).sum(axis=1)
    legal = (log_probs > FORBIDDEN / 2).sum(axis=1)
    return Outlook(q, distribution.entropy(), jnp.log(legal), jnp.zeros(rows))
