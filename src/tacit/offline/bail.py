"""Best-action imitation learning (Chen et al. 2020)."""

import functools
import math
from typing import Literal

import jax
import numpy as np

from tacit.core.arrays import Array
from tacit.core.errors import DivergedError
from tacit.core.settings import setting
from tacit.imitation.cloning import Clone
from tacit.offline.envelope import Envelope, Fit, Sample
from tacit.offline.filtering import Filtering
from tacit.offline.selection import (
    BestActions,
    Selection,
    automatic_cap,
    best_of_each_band,
    scores,
    threshold,
)
from tacit.rl.algorithm import Problem


class StaticEnvelope(Envelope):
    """An envelope that is fitted once, before any cloning."""

    updates: int = setting(
        8000, "Gradient updates. With none it is level, and the highest returns win.", at_least=0
    )
    batch: int = setting(512, "Steps in each gradient update.", at_least=1)
    check_every: int = setting(250, "Updates between checks of the held-out loss.", at_least=1)

    def fitted(self, problem: Problem, returns: np.ndarray, seed: int) -> np.ndarray:
        """Its height at each step of the log."""
        rng = np.random.default_rng(seed)
        sample = Sample.of(problem, returns, self.validation, rng)
        training = np.flatnonzero(sample.points.weight).astype(np.int32)
        fit, sample = jax.device_put((self.start(sample, rng), sample))
        checks = math.ceil(self.updates / self.check_every)
        for check in range(checks):
            rows = rng.choice(training, (self.check_every, self.batch))
            fit, loss = _improve(self, fit, sample, rows, np.float32(check / checks))
            if not math.isfinite(loss):
                raise DivergedError("The envelope diverged. Lower envelope.learning_rate.")
        return np.asarray(_heights(sample, fit.best))


@functools.partial(jax.jit, static_argnums=0)
def _improve(
    envelope: Envelope, fit: Fit, sample: Sample, rows: Array, progress: Array
) -> tuple[Fit, Array]:
    fit, _, held_out_loss = envelope.improve(fit, sample, rows, progress)
    return fit, held_out_loss


_heights = jax.jit(Sample.heights)


class BAIL(BestActions[Clone], Filtering):
    """BAIL: find the steps of a log that earned the most from their state, and clone those."""

    envelope: StaticEnvelope = setting(StaticEnvelope(), "The upper envelope of the returns.")
    cap: float | Literal["auto"] | None = setting(
        None, "A ceiling on the envelope. `auto` lowers it to where the returns reach it."
    )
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
        cap = automatic_cap(returns, envelope) if self.cap == "auto" else self.cap
        ranked = scores(self.rule, returns, envelope if cap is None else envelope.clip(max=cap))
        spared = best_of_each_band(ranked, envelope, self.floor * self.share)
        least = threshold(np.where(spared, ranked.max(), ranked), self.share)
        return Selection(spared | (ranked >= least), least, returns, envelope, cap)
