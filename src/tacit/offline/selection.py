"""Which steps of a log are worth copying."""

import abc
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tacit.core.arrays import Array, namespace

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

    def summary(self) -> dict[str, float]:
        found = {"kept": int(self.kept.sum()), "threshold": float(self.threshold)}
        return found if self.cap is None else {**found, "cap": float(self.cap)}


class Selecting(abc.ABC, Generic[S]):
    """A method that clones some of a log's steps, and can say which."""

    @abc.abstractmethod
    def selection(self, state: S) -> Selection: ...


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


def threshold(values: Array, share: Array) -> Array:
    """The least of the highest `share` of `values`, along the last axis. At least one passes it."""
    xp, count = namespace(values), values.shape[-1]
    passing = xp.clip(xp.round(share * count), 1, count).astype(np.int32)
    return xp.sort(values, axis=-1)[..., count - passing]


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


def automatic_cap(returns: np.ndarray, envelope: np.ndarray, window: int = _CAP_WINDOW) -> float:
    """The envelope at the top of the highest window of states in which a return exceeds it."""
    order = np.argsort(-envelope)
    first = np.argmax(returns[order] > envelope[order])
    return float(envelope[order[first - first % window]])
