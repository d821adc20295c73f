"""Which episodes of a log were in a policy's training data, of which only checksums are kept.

They cover observations and actions. Rewards may have been weighted otherwise since, and still have
the same luck. The checksums are part of the file format.
"""

import functools

import numpy as np

from tacit.core import spaces, trees
from tacit.core.provenance import Provenance
from tacit.data.episodes import Episodes

_WINDOW, _MOST_WINDOWS = 24, 4096
_MOST_COLUMNS = 64
_MOST_REPEATS = 0.1
"""With a larger share of episodes that have a twin, a checksum doesn't say which one it is of."""


def provenance(*logs: Episodes, earlier: Provenance | None = None) -> Provenance:
    """Of training on these logs, after any `earlier` training."""
    none = np.zeros(0, np.uint32)
    parts = zip((none, none), *map(_checksums, logs), strict=True)
    episodes, windows = map(np.concatenate, parts)
    if earlier is not None:
        if earlier.episodes is None or earlier.windows is None:
            return Provenance()
        episodes = np.append(episodes, np.setdiff1d(earlier.episodes, episodes))
        windows = np.append(windows, np.setdiff1d(earlier.windows, windows))
    # The smallest checksums are the same sample of the windows in any log that has them.
    steps = sum(data.steps for data in logs)
    return Provenance(np.sort(episodes), np.sort(windows)[:_MOST_WINDOWS], steps)


def seen(data: Episodes, known: Provenance) -> np.ndarray:
    """A mask of the episodes that were trained on. If it can't tell which were, all count."""
    assert known.episodes is not None
    assert known.windows is not None
    episodes, windows = _checksums(data)
    found, everything = _matches(episodes, known.episodes), np.ones(len(data), bool)
    share = len(data) / max(len(known.episodes), 1)
    by_episodes = _is_within(episodes, known.episodes) or _recur(episodes, known.episodes, share)
    by_windows = _recur(windows, known.windows, data.steps / max(known.steps, 1))
    if not (by_episodes or by_windows):
        return ~everything
    twins = np.unique_counts(known.episodes).counts
    touched = np.repeat(np.arange(len(data)), data.lengths)[
        np.isin(windows, known.windows).nonzero()
    ]
    is_cut_otherwise = by_windows and (~found[touched]).mean() > _MOST_REPEATS
    is_vague = twins[twins > 1].sum() > _MOST_REPEATS * twins.sum()
    return everything if is_vague or is_cut_otherwise else found


def _matches(given: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A mask of those that are among the sorted `known`, each of which counts once."""
    copies = np.searchsorted(known, given, "right") - np.searchsorted(known, given)
    order, earlier = np.argsort(given, kind="stable"), np.empty(len(given), int)
    earlier[order] = np.arange(len(given)) - np.searchsorted(given[order], given[order])
    return np.asarray(earlier < copies)


def _recur(given: np.ndarray, known: np.ndarray, ratio: float) -> bool:
    """Whether more of the one-offs in `known` recur than its own repeats foretell (Good 1953).

    Short episodes of a small task recur in unrelated logs. `ratio` is that of the logs' sizes.
    """
    values, counts = np.unique_counts(known)
    by_chance = 2 * ratio * ((counts == 2).sum() + (counts > 2).any())
    # Two checksums can also be the same by accident.
    by_chance += max(0, len(given) * len(known) / 2**32 - 0.01)
    recurring = np.isin(values[counts == 1], given).sum()
    return bool(recurring > by_chance + 4 * by_chance**0.5)


def _is_within(given: np.ndarray, known: np.ndarray) -> bool:
    """Whether one log holds the other, as two unrelated ones would less than once in 100 times."""
    smaller, larger = sorted([given, known], key=len)
    if not len(smaller) or not _matches(smaller, np.sort(larger)).all():
        return False
    from scipy import special  # Every run imports this module, and few get this far.

    counts = np.unique_counts(np.concatenate([smaller, larger])).counts
    chances = special.bdtr(counts // 2, counts, len(smaller) / counts.sum())
    return len(smaller) == len(larger) or bool(np.log(chances).sum() < np.log(0.01))


def _checksums(data: Episodes) -> tuple[np.ndarray, np.ndarray]:
    """Of each episode, and of the window that starts at each step. Images are left out."""
    actions = spaces.clip(data.action_space, data.actions)
    leaves = [actions, *(leaf for leaf in trees.leaves(data.observations) if leaf.ndim <= 2)]
    columns = [c for leaf in leaves for c in leaf.reshape(data.steps, -1).T[:_MOST_COLUMNS]]
    bits = ((column.astype(np.float32) + 0).view(np.uint32) for column in columns)  # No -0 stays.
    rows = functools.reduce(_mixed, bits, np.zeros(data.steps, np.uint64))
    times = np.arange(data.steps) - np.repeat(data.starts, data.lengths)
    episodes, count = np.add.reduceat(_mixed(rows, times), data.starts), data.steps - _WINDOW + 1
    windows = functools.reduce(_mixed, (rows[lag:][: max(count, 0)] for lag in range(_WINDOW)))
    return (episodes >> 32).astype(np.uint32), (windows >> 32).astype(np.uint32)


def _mixed(state: np.ndarray, words: np.ndarray) -> np.ndarray:
    """A step of a 64-bit hash, which multiplies by the golden ratio's digits and folds them."""
    for word in (words.astype(np.uint64), np.uint64(1)):
        state = (state * np.uint64(3) + word) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> 32
    return state
