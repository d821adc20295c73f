"""Supervised learning of a policy, which BC, DAgger and the offline methods share."""

from typing import ClassVar, NamedTuple, Self, TypeVar

import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import MOST, Code, setting
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.nn import LEAST_CLONED_STD, Activation, Params, Policy
from tacit.rl import NeuralAlgorithm, OptState, Problem, optimiser
from tacit.rl.optimiser import optimiser_setting

S = TypeVar("S")


class Clone(NamedTuple):
    policy: Policy
    opt_state: OptState


def cloning_loss(policy: Policy, steps: Transitions, weights: Array | None = None) -> Array:
    """The mean negative log-likelihood of the steps' actions, or its weighted mean."""
    losses = policy.loss(steps.observation, steps.action)
    if weights is None:
        return losses.mean()
    return (weights * losses).sum() / jnp.maximum(weights.sum(), 1e-9)


class Cloning(NeuralAlgorithm[S]):
    """The settings of a supervised policy, and its training."""

    batch: int = setting(256, "Steps in each gradient update.", at_least=1, at_most=MOST)
    learning_rate: float = setting(2e-3, "Adam's step size at the start.", above=0)
    weight_decay: float = setting(0.0, "Decoupled weight decay.", at_least=0)
    hidden: tuple[int, ...] = setting((64, 64), "Widths of the hidden layers.", at_least=1)
    activation: Activation = setting("tanh", "The hidden layers' activation.")
    optimiser: Code = optimiser_setting()

    has_critics: ClassVar[bool] = False

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        return NeuralAlgorithm.prepare(self.overruled(problem, critics=self.has_critics), problem)

    def new_clone(
        self,
        problem: Problem,
        steps: Transitions | None,
        rng: np.random.Generator,
        squash: bool = False,
    ) -> Clone:
        """The starting policy, or else a new one that takes its scales from `steps`."""
        examples = None if steps is None else (steps.observation, steps.action)
        options = {"activation": self.activation, "squash": squash, "examples": examples}
        policy = problem.init or self.new_policy(problem, self.hidden, rng, log_std=-1.0, **options)
        policy = policy.with_std(least=LEAST_CLONED_STD)
        return Clone(policy, optimiser.init(policy.params, self.optimiser))

    def fit(
        self, clone: Clone, steps: Sampler, rows: Array, progress: Array, weights: Array = None
    ) -> tuple[Clone, Array]:
        """One update for each row of `rows`, at a step size that falls with `progress`.

        Also returns the mean loss.
        """

        def loss(params: Params, minibatch: tuple[Array, Array]) -> Array:
            rows, weights = minibatch
            return cloning_loss(clone.policy.with_params(params), steps[rows], weights)

        params, opt_state, mean_loss = optimiser.descend(
            loss,
            clone.policy.params,
            clone.opt_state,
            (rows, weights),
            rate=self.learning_rate * (1 - progress),
            max_norm=10.0,
            weight_decay=self.weight_decay,
        )
        policy = clone.policy.with_params(params).with_std(least=LEAST_CLONED_STD)
        return Clone(policy, opt_state), mean_loss
