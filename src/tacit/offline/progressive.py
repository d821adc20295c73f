"""Progressive BAIL (Chen et al. 2020): the envelope and the policy learn side by side."""

import functools
from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array, to_host
from tacit.core.settings import setting
from tacit.data.buffer import Buffer
from tacit.imitation.cloning import Clone, Examples
from tacit.nn.policy import Policy
from tacit.nn.torsos import Actor
from tacit.offline.best_actions import BestActions
from tacit.offline.envelope import Envelope, Fit, Sample
from tacit.offline.learner import log_of, weighted_cloning
from tacit.offline.selection import Selection, scores, threshold
from tacit.rl import optimiser
from tacit.rl.algorithm import Cadence, Constant, Metrics, Problem


class State(NamedTuple):
    clone: Clone
    envelope: Fit
    examples: Constant[Buffer]
    returns: Constant[Array]
    sample: Constant[Sample]


class ProgressiveBAIL(BestActions[State]):
    """Progressive BAIL: clone the steps that the best envelope so far selects, as it learns."""

    batch: int = setting(512, "Steps in each update, before any are selected.", at_least=1)
    envelope: Envelope = setting(Envelope(), "The upper envelope of the returns.")
    threshold_from: Literal["batch", "buffer"] = setting(
        "buffer", "Keep the top share of each batch, or of the whole log."
    )
    schedule: Literal["constant", "linear"] = setting(
        "constant", "Keep `share` throughout, or fall to it from 1 over the run."
    )

    metrics: ClassVar = {
        "loss": "The negative log-likelihood of the selected actions.",
        "envelope_loss": "The envelope's training loss, on standardised returns.",
        "held_out_loss": "The same on held-out steps. The envelope with the lowest selects.",
        "selection_threshold": "The lowest ratio or margin that is selected.",
        "share": "The share of steps that are to be selected.",
        "selected": "The steps selected from a batch, on average.",
        "envelope_min": "The lowest value of the selecting envelope over the log.",
        "envelope_max": "Its highest value.",
    }

    def cadence(self, problem: Problem) -> Cadence:
        return super().cadence(problem)._replace(horizon=self.envelope.check_every)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        data, returns = log_of(problem), self.returns(problem)
        sample = Sample.of(data, returns, self.envelope.validation, rng)
        return State(
            self.new_clone(problem, Examples.of(data), rng),
            self.envelope.start(sample, rng),
            Constant(Buffer.of(Examples.of(data))),
            Constant(returns),
            Constant(sample),
        )

    def update(
        self, state: State, batch: None, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        """The updates between two checks.

        The best envelope changes only at a check. So the log is ranked once for all of them, and
        the two networks can take their turns one after the other.
        """
        policy, examples = state.clone.policy, state.examples.value
        rows = examples.draw(key, self.envelope.check_every, self.batch)
        envelope, ranked = _rank(self, state)
        share = self.share + (1 - self.share) * (1 - progress) * (self.schedule == "linear")
        least = threshold(ranked[rows] if self.threshold_from == "batch" else ranked, share)
        selected = ranked[rows] >= least[..., None]

        def loss(network: Actor, minibatch: tuple[Array, Array]) -> tuple[Array, Array]:
            value = weighted_cloning(policy, network, examples[minibatch[0]], minibatch[1])
            return value, value

        network, moments, cloning_loss = optimiser.descend(
            loss,
            policy.network,
            state.clone.moments,
            (rows, selected),
            rate=self.learning_rate * (1 - progress),
            max_norm=10.0,
            weight_decay=self.weight_decay,
        )
        fit, envelope_loss, held_out_loss = self.envelope.improve(
            state.envelope, state.sample.value, rows, progress
        )
        clone = Clone(policy.replace(network=network), moments)
        return state._replace(clone=clone, envelope=fit), {
            "loss": cloning_loss,
            "envelope_loss": envelope_loss,
            "held_out_loss": held_out_loss,
            "selection_threshold": least.mean(),
            "share": jnp.float32(share),
            "selected": selected.sum(axis=1).mean(),
            "envelope_min": envelope.min(),
            "envelope_max": envelope.max(),
        }

    def learnt(self, state: State) -> Policy:
        return state.clone.policy

    def selection(self, state: State) -> Selection:
        """What the best envelope selects from the whole log, at the final share."""
        envelope, ranked = to_host(_rank(self, state))
        least = threshold(ranked, self.share)
        return Selection(ranked >= least, least, state.returns.value, envelope)


@functools.partial(jax.jit, static_argnums=0)
def _rank(bail: ProgressiveBAIL, state: State) -> tuple[Array, Array]:
    """The best envelope at each step of the log, and the step's score."""
    envelope = state.sample.value.heights(state.envelope.best)
    return envelope, scores(bail.rule, state.returns.value, envelope)
