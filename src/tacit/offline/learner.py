"""What the methods that learn from a log share."""

import abc
import dataclasses
import math
from typing import Any, ClassVar, Self, TypeVar

import jax.numpy as jnp

from tacit.core import trees
from tacit.core.arrays import Array, namespace
from tacit.core.settings import setting
from tacit.core.trees import Tree
from tacit.data.episodes import Episodes
from tacit.imitation.cloning import LEAST_LOG_STD, Cloning, Examples, negative_log_likelihood
from tacit.nn.layers import Activation
from tacit.nn.policy import Policy
from tacit.nn.torsos import Actor
from tacit.offline.checks import check_log
from tacit.rl.algorithm import Algorithm, Cadence, Inputs, Problem

S = TypeVar("S")

ROUND = 100
"""The updates in a round."""

UPDATES = 20_000
"""The updates in a run, by default."""

_MOST_FINAL_LOG_STD = math.log(0.1)


class OfflineAlgorithm(Cloning, Algorithm[S]):
    learning_rate: float = setting(1e-3, "Adam's step size at the start.", above=0)
    hidden: tuple[int, ...] = setting((128, 128), "Widths of the hidden layers.", at_least=1)
    activation: Activation = setting("relu", "The activation of the policy's hidden layers.")

    inputs: ClassVar = Inputs(data=True, reward=True)

    @abc.abstractmethod
    def learnt(self, state: S) -> Policy:
        """The policy as it is being trained."""

    def resolve(self, problem: Problem) -> Self:
        check_log(log_of(problem), type(self).__name__)
        return self

    def cadence(self, problem: Problem) -> Cadence:
        return Cadence(steps=UPDATES, horizon=ROUND)

    def policy(self, state: S) -> Policy:
        """With a narrow spread.

        The spread that cloning fits is the noise of whatever made the log. A learner that went on
        from it would see the policy fail as the log did, and unlearn what was gained here.
        """
        policy = self.learnt(state)
        if (log_std := policy.network.log_std) is None:
            return policy
        narrow = namespace(log_std).clip(log_std, LEAST_LOG_STD, _MOST_FINAL_LOG_STD)
        return policy.replace(network=dataclasses.replace(policy.network, log_std=narrow))


def log_of(problem: Problem) -> Episodes:
    assert problem.data is not None
    return problem.data


def time_limit(problem: Problem) -> int:
    """The environment's, or else the length of the log's longest episode."""
    return (problem.env and problem.env.time_limit) or int(log_of(problem).lengths.max())


def weighted_cloning(policy: Policy, network: Actor, examples: Examples, weights: Array) -> Array:
    """The weighted mean of the examples' negative log-likelihoods under `network`."""
    if network.log_std is not None:
        network = dataclasses.replace(network, log_std=jnp.maximum(network.log_std, LEAST_LOG_STD))
    losses = negative_log_likelihood(policy.replace(network=network), examples)
    return (weights * losses).sum() / jnp.maximum(weights.sum(), 1e-9)


def minibatches(rows: Tree, count: int) -> Any:
    """`rows` dealt into `count` minibatches along a new first axis."""
    return trees.tree_map(lambda leaf: leaf.reshape(count, -1, *leaf.shape[1:]), rows)
