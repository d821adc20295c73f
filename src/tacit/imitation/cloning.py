"""Supervised learning of a policy, which BC, DAgger and the offline methods share."""

from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import MOST, Code, setting
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.nn import LEAST_CLONED_STD, Activation, Encoder, Params, Policy
from tacit.rl import NeuralAlgorithm, OptState, Problem, optimiser
from tacit.rl.optimiser import optimiser_setting

S = TypeVar("S")


class Clone(NamedTuple):
    policy: Policy
    opt_state: OptState


def weighted_mean(losses: Array, weights: Array | None) -> Array:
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
        return super(Cloning, self.overruled(problem, critics=self.has_critics)).prepare(problem)

    def new_clone(
        self,
        problem: Problem,
        steps: Transitions | None,
        rng: np.random.Generator,
        squash: bool = False,
        encoder: Encoder | None = None,
    ) -> Clone:
        """The starting policy, or else a new one that takes its scales from `steps`."""
        examples = None if steps is None else (steps.observation, steps.action)
        options: dict[str, Any] = {"activation": self.activation, "log_std": -1.0, "squash": squash}
        options |= {"examples": examples, "encoder": encoder}
        policy = problem.init or self.new_policy(problem, self.hidden, rng, **options)
        policy = policy.with_std(least=LEAST_CLONED_STD)
        return Clone(policy, optimiser.init(policy.params, self.optimiser))

    def loss(self, policy: Policy, steps: Transitions, key: Any) -> Array:
        """For each step: the negative log-likelihood of its action."""
        return policy.loss(steps.observation, steps.action)

    def fit(
        self,
        clone: Clone,
        steps: Sampler,
        rows: Array,
        progress: Array,
        weights: Array = None,
        key: Any = None,
    ) -> tuple[Clone, Array]:
        """One update for each row of `rows`, at a step size that falls with `progress`.

        Also returns the mean loss.
        """

        def loss(params: Params, minibatch: tuple[Array, Array, Any]) -> Array:
            rows, weights, key = minibatch
            return weighted_mean(
                self.loss(clone.policy.with_params(params), steps[rows], key), weights
            )

        params, opt_state, mean_loss = optimiser.descend(
            loss,
            clone.policy.params,
            clone.opt_state,
            (rows, weights, None if key is None else jax.random.split(key, len(rows))),
            rate=self.learning_rate * (1 - progress),
            max_norm=10.0,
            weight_decay=self.weight_decay,
        )
        policy = clone.policy.with_params(params).with_std(least=LEAST_CLONED_STD)
        return Clone(policy, opt_state), mean_loss
