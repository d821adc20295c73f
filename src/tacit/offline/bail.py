"""Best-action imitation learning (Chen et al. 2020), and its progressive form."""

import functools
import math
from typing import ClassVar, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array, to_host
from tacit.core.errors import DivergedError
from tacit.core.settings import MOST, setting
from tacit.data import padding
from tacit.data.sampler import Sampler
from tacit.imitation.cloning import Clone
from tacit.nn import Policy
from tacit.offline import selection
from tacit.offline.envelope import Envelope, Fit, Sample
from tacit.offline.selection import BestActions, Filtering, Selection
from tacit.rl import Cadence, Metrics, Problem


class StaticEnvelope(Envelope):
    """An envelope that is fitted once, before any cloning."""

    updates: int = setting(
        8000, "Gradient updates. With none it is level, and the highest returns win.", at_least=0
    )
    batch: int = setting(512, "Steps in each gradient update.", at_least=1, at_most=MOST)
    check_every: int = setting(
        250, "Updates between checks of the held-out loss.", at_least=1, at_most=MOST
    )

    def fitted(self, problem: Problem, returns: np.ndarray, seed: int) -> np.ndarray:
        """Its height at each step of the log."""
        rng = np.random.default_rng(seed)
        sample = Sample.of(problem, returns, self.validation, rng)
        training = np.flatnonzero(sample.points.weight).astype(np.int32)
        fit, sample = jax.device_put((self.start(sample, rng), sample.padded()))
        checks = math.ceil(self.updates / self.check_every)
        for check in range(checks):
            rows = rng.choice(training, (self.check_every, self.batch))
            fit, loss = _improve(self, fit, sample, rows, np.float32(check / checks))
            if not math.isfinite(loss):
                raise DivergedError("The envelope diverged. Lower envelope.learning_rate.")
        return np.asarray(_heights(sample, fit.best))[: len(returns)]


@eqx.filter_jit
def _improve(
    envelope: Envelope, fit: Fit, sample: Sample, rows: Array, progress: Array
) -> tuple[Fit, Array]:
    fit, _, held_out_loss = envelope.improve(fit, sample, rows, progress)
    return fit, held_out_loss


_heights = jax.jit(Sample.heights)


class BAIL(BestActions[Clone], Filtering):
    """BAIL: find the steps of a log that earned the most from their state, and clone those."""

    envelope: StaticEnvelope = setting(StaticEnvelope(), "The upper envelope of the returns.")
    floor: float = setting(
        0.4,
        "At every height of the envelope, at least this much of `share` is kept.",
        at_least=0,
        below=1,
    )

    def select(self, problem: Problem, rng: np.random.Generator) -> Selection:
        returns, seed = self.returns(problem), int(rng.integers(2**31))
        fit = functools.partial(self.envelope.fitted, problem, returns, seed)
        if self.envelope.critic_network or self.envelope.optimiser:  # Its code may have changed.
            envelope = fit()
        else:
            depends_on = [returns, self.envelope.to_dict(), self.history, seed]
            envelope = problem.recall("envelope", depends_on, fit)
        ranked, cap = self.ranked(returns, envelope)
        spared = selection.best_of_each_band(ranked, envelope, self.floor * self.share)
        least = selection.threshold(np.where(spared, ranked.max(), ranked), self.share)
        return Selection(spared | (ranked >= least), least, returns, envelope, cap)


class State(NamedTuple):
    clone: Clone
    envelope: Fit


class Log(NamedTuple):
    """All its parts are padded with repeats."""

    steps: Sampler
    returns: Array
    sample: Sample


class ProgressiveBAIL(BestActions[State]):
    """Progressive BAIL: clone the steps that the best envelope so far selects, as it learns."""

    batch: int = setting(
        512, "Steps in each update, before any are selected.", at_least=1, at_most=MOST
    )
    envelope: Envelope = setting(Envelope(), "The upper envelope of the returns.")
    threshold_from: Literal["batch", "buffer"] = setting(
        "buffer", "Keep the top share of each batch, or of the whole log."
    )
    schedule: Literal["constant", "linear", "linear-constant", "sigmoid"] = setting(
        "constant", "Keep `share` throughout, or fall to it from 1."
    )
    fall: float = setting(
        0.5, "The part of the run over which `linear-constant` falls.", above=0, at_most=1
    )
    steepness: float = setting(10.0, "How fast `sigmoid` falls.", above=0)

    metrics: ClassVar = {
        "loss": "The cloning loss of the selected actions.",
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
        sample = Sample.of(problem, returns, self.envelope.validation, rng).padded()
        padded = padding.repeated(returns, len(sample.points.returns))
        return Log(problem.steps().padded(), padded, sample)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        log: Log = problem.sampler
        clone = self.new_clone(problem, log.steps.all(), rng)
        return State(clone, self.envelope.start(log.sample, rng))

    def update(
        self, state: State, batch: Log, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        """The updates between two checks.

        The best envelope changes only at a check. So the log is ranked once for all of them, and
        the two networks can take their turns one after the other.
        """
        rows = batch.steps.draw(key, self.envelope.check_every, self.batch)
        envelope, ranked, _ = _rank(self, state, batch)
        share = self.share_at(progress)
        if self.threshold_from == "batch":
            least = selection.threshold(ranked[rows], share)
        else:
            least = selection.threshold(ranked, share, batch.steps.size)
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

    def share_at(self, progress: Array) -> Array:
        """The share of steps that are selected, once this part of the run is done."""
        left = {
            "constant": 0,
            "linear": 1 - progress,
            "linear-constant": jnp.maximum(1 - progress / self.fall, 0),
            "sigmoid": 2 * jax.nn.sigmoid(-self.steepness * progress),
        }
        return self.share + (1 - self.share) * left[self.schedule]

    def learnt(self, state: State) -> Policy:
        return state.clone.policy

    def selection(self, state: State, sampler: Log) -> Selection:
        """What the best envelope selects from the whole log, at the final share."""
        envelope, ranked, cap = to_host(_rank(self, state, sampler))
        least = selection.threshold(ranked, self.share, steps := int(sampler.steps.size))
        found = Selection(ranked >= least, least, np.asarray(sampler.returns), envelope, cap)
        return found.resized(steps)


@eqx.filter_jit
def _rank(bail: ProgressiveBAIL, state: State, log: Log) -> tuple[Array, Array, Array | None]:
    """The best envelope at each step of the log, the step's score, and the cap."""
    envelope = log.sample.heights(state.envelope.best)
    real = jnp.arange(len(envelope)) < log.steps.size
    return envelope, *bail.ranked(log.returns, envelope, real)
