"""Which steps of a log to copy, and cloning those alone, as BAIL and %BC (Chen et al. 2021) do."""

import abc
import os
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar

import jax
import numpy as np

from tacit.core import storage, values
from tacit.core.arrays import Array, namespace
from tacit.core.errors import DataError
from tacit.core.settings import setting
from tacit.data.episodes import Episodes
from tacit.data.formats import text
from tacit.data.sampler import Sampler
from tacit.imitation.cloning import Clone
from tacit.nn import Policy
from tacit.offline.learner import (
    ESTIMATE,
    ROUND,
    OfflineAlgorithm,
    discount_setting,
    log_of,
    time_limit,
)
from tacit.offline.monte_carlo import augmented_returns, discounted_returns
from tacit.rl import Input, Inputs, Metrics, Problem

S = TypeVar("S")

Rule: TypeAlias = Literal["ratio", "margin"]

_CAP_WINDOW = 10_000
_BANDS = 20


class Selection(NamedTuple):
    """The verdict on each step of a log, with the figures behind it in the rewards' own units."""

    kept: Array
    threshold: Array
    returns: Array | None = None
    envelope: Array | None = None
    cap: Array | None = None

    def resized(self, steps: int) -> "Selection":
        """Padded or cut to this many."""
        each = {"kept": self.kept, "returns": self.returns, "envelope": self.envelope}
        return self._replace(**{k: np.resize(v, steps) for k, v in each.items() if v is not None})

    def summary(self) -> dict[str, float]:
        found = {"kept": int(self.kept.sum()), "threshold": float(self.threshold)}
        return found if self.cap is None else {**found, "cap": float(self.cap)}


class Selecting(abc.ABC, Generic[S]):
    """A method that clones some of a log's steps, and can say which."""

    @abc.abstractmethod
    def selection(self, state: S, sampler: Any) -> Selection: ...


def scores(rule: Rule, returns: Array, envelope: Array) -> Array:
    """How close each step came to the best return that the log shows from its state.

    The ratio measures both from the log's lowest return. Its order is then the same whatever the
    returns' sign and scale, and it never divides by zero or a negative number.
    """
    if rule == "margin":
        return returns - envelope
    xp, lowest = namespace(envelope), returns.min()
    span = returns.max() - lowest
    return (returns - lowest) / xp.maximum(envelope - lowest, xp.where(span > 0, span / 100, 1))


def threshold(values: Array, share: Array, count: Array | None = None) -> Array:
    """The least of the highest `share` of `values`, along the last axis. At least one passes it.

    If only `count` of them are no padding, the others must be the lowest.
    """
    xp, count = namespace(values), values.shape[-1] if count is None else count
    passing = xp.clip(xp.round(share * count), 1, count).astype(np.int32)
    return xp.sort(values, axis=-1)[..., values.shape[-1] - passing]


def best_of_each_band(ranked: np.ndarray, envelope: np.ndarray, share: float) -> np.ndarray:
    """A mask of the top `share` of steps among those at each height of the envelope.

    Where returns spread widely, few steps come near the envelope. One threshold for the whole log
    can then keep almost none of them, and leave the policy with no idea what to do there.
    """
    best = np.zeros(len(ranked), bool)
    if np.ptp(envelope) > 0:
        for band in np.array_split(np.argsort(envelope, kind="stable"), _BANDS):
            best[band[np.argsort(-ranked[band], kind="stable")[: int(share * len(band))]]] = True
    return best


def automatic_cap(returns: Array, envelope: Array, window: int = _CAP_WINDOW) -> Array:
    """The envelope at the top of the highest window of states in which a return exceeds it."""
    order = (-envelope).argsort()
    first = (returns[order] > envelope[order]).argmax()
    return envelope[order[first - first % window]]


def _open_returns(given: Any, problem: Problem) -> np.ndarray:
    if isinstance(given, str | os.PathLike):
        with storage.damaged(path := storage.existing(given)):
            is_array = path.suffix == ".npy"
            given = np.load(path) if is_array else np.loadtxt(text.read(path).splitlines(), ndmin=1)
    returns, steps = values.as_numbers(given, "returns"), log_of(problem).steps
    if returns.shape not in ((steps,), (steps, 1)):
        raise DataError(
            f"The returns have the shape {returns.shape}, and the data has {steps:,} steps. "
            "Give one return for each step, in the data's order."
        )
    values.check_finite(returns, "returns")
    return returns.astype(np.float64).ravel()


RETURNS = Input("returns", "Each step's return: an .npy file, or one number a line.", _open_returns)


class BestActions(OfflineAlgorithm[S], Selecting[S]):
    gamma: float = discount_setting()
    augment: bool = setting(True, "Carry on the returns of episodes that were cut short.")
    standardise: bool = setting(
        True, "In carrying on, compare states in units of each column's spread. The paper doesn't."
    )
    horizon: int | None = setting(
        None,
        "The fewest terms in an augmented return. Default: the environment's time limit, or else "
        "the longest episode.",
        at_least=1,
    )
    rule: Rule = setting("ratio", "Rank steps by return over envelope, or return less envelope.")
    share: float = setting(0.25, "The share of steps that are kept.", above=0, at_most=1)
    cap: float | Literal["auto"] | None = setting(
        None, "A ceiling on the envelope. `auto` lowers it to where the returns reach it."
    )

    inputs: ClassVar = Inputs(data=True, reward=True, own=(ESTIMATE, RETURNS))

    def resolve(self, problem: Problem) -> Self:
        return super().resolve(problem).fill(horizon=time_limit(problem))

    def ranked(
        self, returns: Array, envelope: Array, real: Array = True
    ) -> tuple[Array, Array | None]:
        """Each step's score, and the cap under which it was found. Padding isn't `real`."""

        def last_if_spare(figures: Array) -> Array:
            return namespace(figures).where(real, figures, -np.inf)

        cap: Any = self.cap
        if cap == "auto":
            cap = automatic_cap(last_if_spare(returns), last_if_spare(envelope))
        capped = envelope if cap is None else envelope.clip(max=cap)
        return last_if_spare(scores(self.rule, returns, capped)), cap

    def returns(self, problem: Problem) -> np.ndarray:
        """Each step's return: the user's, or else the log's own."""
        if "returns" in problem.inputs:
            return np.asarray(problem.inputs["returns"])
        data, horizon = log_of(problem), self.horizon or time_limit(problem)

        def compute() -> np.ndarray:
            if self.augment:
                return augmented_returns(data, self.gamma, horizon, self.standardise)
            return discounted_returns(data, self.gamma)

        return problem.recall(
            "returns", [self.gamma, self.augment and horizon, self.standardise], compute
        )


class Kept(NamedTuple):
    steps: Sampler
    selection: Selection


class Filtering(OfflineAlgorithm[Clone], Selecting[Clone]):
    metrics: ClassVar = {"loss": "The cloning loss of the kept actions."}

    @abc.abstractmethod
    def select(self, problem: Problem, rng: np.random.Generator) -> Selection: ...

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Kept:
        selection = self.select(problem, rng)
        steps = problem.steps().only(np.flatnonzero(selection.kept)).padded()
        return Kept(steps, selection.resized(steps.rows.size))

    def init(self, problem: Problem, rng: np.random.Generator) -> Clone:
        return self.new_clone(problem, problem.steps().all(), rng)

    def update(
        self, state: Clone, batch: Kept, key: jax.Array, progress: Array
    ) -> tuple[Clone, Metrics]:
        rows = batch.steps.draw(key, ROUND, self.batch)
        state, loss = self.fit(state, batch.steps, rows, progress)
        return state, {"loss": loss}

    def learnt(self, state: Clone) -> Policy:
        return state.policy

    def selection(self, state: Clone, sampler: Kept) -> Selection:
        return sampler.selection.resized(int(sampler.steps.filled or 0))


def merits(data: Episodes, limit: int) -> np.ndarray:
    """Each episode's return. One that was cut before the limit gains nothing by its brevity."""
    assert data.returns is not None
    at_full_length = data.returns * np.maximum(limit / data.lengths, 1)
    return np.where(data.truncated, np.minimum(data.returns, at_full_length), data.returns)


class TopShare(Filtering):
    """Top-share cloning: copy the episodes of a log that have the highest returns."""

    share: float = setting(0.1, "The share of episodes that are kept.", above=0, at_most=1)

    def select(self, problem: Problem, rng: np.random.Generator) -> Selection:
        data = log_of(problem)
        ranked = merits(data, time_limit(problem))
        least = threshold(ranked, self.share)
        return Selection(np.repeat(ranked >= least, data.lengths), least)
