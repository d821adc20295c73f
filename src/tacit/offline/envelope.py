"""The upper envelope: the best return that a log shows from each state."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import trees
from tacit.core.arrays import Array
from tacit.core.settings import MOST, Code, setting
from tacit.core.stacks import either
from tacit.core.tracing import TracedSettings
from tacit.core.trees import Tree
from tacit.data import padding
from tacit.nn import MLP, Architecture, Encoder
from tacit.rl import OptState, Problem, optimiser
from tacit.rl.critic import critic_network_setting
from tacit.rl.optimiser import optimiser_setting

_MOST_HELD_OUT_STEPS = 16_384
"""A check looks at no more of the held-out steps than this, so that it stays cheap."""

_GRAIN = 2.0**-8
"""Standardised returns are rounded to this. Rewards in other units differ in their last bits, and
gradient descent would blow that up into another envelope."""

_BLOCK = 1024


class Points(NamedTuple):
    """States with their standardised returns. Those with no `weight` are held out."""

    obs: Tree
    returns: Array
    weight: Array


class Sample(NamedTuple):
    """A log as the envelope sees it. Standardised returns make it blind to the rewards' scale."""

    encoder: Encoder
    points: Points
    held_out: Points
    mean: Array
    scale: Array

    @classmethod
    def of(
        cls, problem: Problem, returns: np.ndarray, validation: float, rng: np.random.Generator
    ) -> Self:
        """The highest return is never held out. If nothing is, the training steps stand in."""
        obs, mean, scale = problem.steps().all().observation, returns.mean(), returns.std() or 1.0
        standard = (np.round((returns - mean) / scale / _GRAIN) * _GRAIN).astype(np.float32)
        order = rng.permutation(len(returns))
        held = order[order != returns.argmax()][: int(validation * len(returns))]
        ones = np.ones(len(returns), np.float32)
        weight = ones.copy()
        weight[held] = 0
        probed = (held if len(held) else order)[:_MOST_HELD_OUT_STEPS]
        encoder = Encoder.create(problem.observation_space).updated(obs)
        points = Points(obs, standard, weight)
        held_out = trees.take(Points(obs, standard, ones), probed)
        return cls(encoder, points, held_out, np.float32(mean), np.float32(scale))

    def padded(self) -> Self:
        """With spare points, which have no weight."""

        def filled(points: Points, size: int) -> Points:
            weight = np.pad(points.weight, (0, size - len(points.weight)))
            return padding.repeated(points, size)._replace(weight=weight)

        points = filled(self.points, padding.capacity(self.points))
        most = min(_MOST_HELD_OUT_STEPS, padding.capacity(self.held_out))
        return self._replace(points=points, held_out=filled(self.held_out, most))

    def heights(self, network: MLP) -> Array:
        """The envelope at every step of the log, in the rewards' units."""
        return self.mean + self.scale * self.values(network, self.points)

    def values(self, network: MLP, points: Points) -> Array:
        """In blocks, so that the hidden layers never fill the memory."""

        def value(obs: Tree) -> Array:
            return network(self.encoder(trees.take(obs, np.newaxis)))[0, 0]

        return jax.lax.map(value, points.obs, batch_size=_BLOCK)


class Fit(NamedTuple):
    network: MLP
    opt_state: OptState
    best: MLP
    best_loss: Array
    worse_checks: Array


def envelope_loss(values: Array, returns: Array, weight: Array, penalty: float) -> Array:
    """The weighted mean of (*V* − *G*)²·(*K* if *V* < *G*, else 1), where *K* is `penalty`."""
    errors = values - returns
    losses = jnp.where(errors < 0, penalty, 1) * errors**2
    return (weight * losses).sum() / jnp.maximum(weight.sum(), 1)


class Envelope(TracedSettings):
    """The settings of the upper envelope, and its training."""

    penalty: float = setting(
        1000.0, "The weight of an error where the envelope is below a return.", at_least=1
    )
    hidden: tuple[int, ...] = setting((128, 128), "Widths of the hidden layers.", at_least=1)
    learning_rate: float = setting(3e-3, "Adam's step size at the start.", above=0)
    weight_decay: float = setting(2e-2, "Decoupled weight decay.", at_least=0)
    validation: float = setting(0.2, "The share of steps held out.", at_least=0, below=1)
    check_every: int = setting(
        1250, "Updates between checks of the held-out loss.", at_least=1, at_most=MOST
    )
    patience: int = setting(
        4, "Go back to the best weights after this many worse checks in a row.", at_least=1
    )
    critic_network: Code = critic_network_setting()
    optimiser: Code = optimiser_setting()

    def start(self, sample: Sample, rng: np.random.Generator) -> Fit:
        """A level envelope, at the highest return.

        From below, the penalty's first gradients would stall Adam for thousands of updates.
        """
        architecture = Architecture(self.hidden, network=self.critic_network)
        network = architecture.build(sample.encoder, 1, rng, 0.0)
        network = network.rescaled(np.float32(1), sample.points.returns.max())
        unbeaten = np.finfo(np.float32).max
        return Fit(network, optimiser.init(network, self.optimiser), network, unbeaten, np.int32(0))

    def improve(
        self, fit: Fit, sample: Sample, rows: Array, progress: Array
    ) -> tuple[Fit, Array, Array]:
        """One update for each row of `rows`, and a check. Also the training and held-out losses."""

        def loss(network: MLP, chosen: Array) -> Array:
            points = trees.take(sample.points, chosen)
            return self._loss(network(sample.encoder(points.obs))[:, 0], points)

        rate = self.learning_rate * (1 - progress)
        network, opt_state, training_loss = optimiser.descend(
            loss, fit.network, fit.opt_state, rows, rate=rate, weight_decay=self.weight_decay
        )
        held_out_loss = self._loss(sample.values(network, sample.held_out), sample.held_out)
        fit = self.after_check(fit._replace(network=network, opt_state=opt_state), held_out_loss)
        return fit, training_loss, held_out_loss

    def after_check(self, fit: Fit, loss: Array) -> Fit:
        """Keep the weights if their held-out `loss` is the best, or go back if patience ran out."""
        better = loss < fit.best_loss
        worse_checks = jnp.where(better, 0, fit.worse_checks + 1)
        best = either(better, fit.network, fit.best)
        network = either(worse_checks == self.patience, best, fit.network)
        best_loss = jnp.minimum(loss, fit.best_loss)
        return Fit(network, fit.opt_state, best, best_loss, worse_checks % self.patience)

    def _loss(self, values: Array, points: Points) -> Array:
        return envelope_loss(values, points.returns, points.weight, self.penalty)
