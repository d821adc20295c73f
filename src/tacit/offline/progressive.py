"""Progressive BAIL (Chen et al. 2020): the envelope and the policy learn side by side."""

import functools
from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array, to_host
from tacit.core.settings import setting
from tacit.data.sampler import Sampler
from tacit.imitation.cloning import Clone
from tacit.nn.policy import Policy
from tacit.offline.envelope import Envelope, Fit, Sample
from tacit.offline.selection import BestActions, Selection, scores, threshold
from tacit.rl.algorithm import Cadence, Metrics, Problem


class State(NamedTuple):
    clone: Clone
    envelope: Fit


class Log(NamedTuple):
    steps: Sampler
    returns: Array
    sample: Sample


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

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Log:
        returns = self.returns(problem)
        return Log(
            problem.steps(), returns, Sample.of(problem, returns, self.envelope.validation, rng)
        )

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        log: Log = problem.sampler
        return State(
            self.new_clone(problem, log.steps.all(), rng), self.envelope.start(log.sample, rng)
        )

    def update(
        self, state: State, batch: Log, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        """The updates between two checks.

        The best envelope changes only at a check. So the log is ranked once for all of them, and
        the two networks can take their turns one after the other.
        """
        rows = batch.steps.draw(key, self.envelope.check_every, self.batch)
        envelope, ranked = _rank(self, state, batch)
        share = self.share + (1 - self.share) * (1 - progress) * (self.schedule == "linear")
        least = threshold(ranked[rows] if self.threshold_from == "batch" else ranked, share)
        selected = ranked[rows] >= least[..., None]

        clone, cloning_loss = self.fit(state.clone, batch.steps, rows, progress, selected)
        fit, envelope_loss, held_out_loss = self.envelope.improve(
            state.envelope, batch.sample, rows, progress
        )
        return State(clone, fit), {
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

    def selection(self, state: State, sampler: Log) -> Selection:
        """What the best envelope selects from the whole log, at the final share."""
        envelope, ranked = to_host(_rank(self, state, sampler))
        least = threshold(ranked, self.share)
        return Selection(ranked >= least, least, np.asarray(sampler.returns), envelope)


@functools.partial(jax.jit, static_argnums=0)
def _rank(bail: ProgressiveBAIL, state: State, log: Log) -> tuple[Array, Array]:
    """The best envelope at each step of the log, and the step's score."""
    envelope = log.sample.heights(state.envelope.best)
    return envelope, scores(bail.rule, log.returns, envelope)
