"""Which episodes of a log are those of another, of which only checksums are kept."""

import zlib

import numpy as np

from tacit.core import spaces, trees
from tacit.data.episodes import Episodes

_OPENING = 32
"""The actions in a checksum. So an episode is still known after it has been shortened."""


def checksums(data: Episodes) -> np.ndarray:
    """Of each episode's first observation and opening actions. Its rewards may be reweighted."""
    firsts = trees.leaves(trees.take(data.observations, data.starts))
    actions = spaces.clip(data.action_space, data.actions).astype("<f4") + 0  # No -0 stays.
    ends = data.starts + np.minimum(data.lengths, _OPENING)
    found = [zlib.crc32(actions[a:b].tobytes()) for a, b in zip(data.starts, ends, strict=True)]
    for leaf in firsts:
        rows = zip(leaf, found, strict=True)
        found = [zlib.crc32((np.asarray(row, "<f4") + 0).tobytes(), crc) for row, crc in rows]
    return np.array(found, np.uint32)


def shared(given: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A mask of the `given` checksums that are `known`, unless chance explains the matches.

    Short episodes of a small task recur in unrelated logs. Leaving those out would bias what is
    left, so the known log's own repeats say how many to expect (Good 1953).
    """
    if not len(known):
        return np.zeros(len(given), bool)
    values, counts = np.unique(known, return_counts=True)
    places = np.searchsorted(values, given).clip(max=len(values) - 1)
    copies = np.where(values[places] == given, counts[places], 0)
    order = np.argsort(given, kind="stable")
    earlier = np.empty(len(given), int)
    earlier[order] = np.arange(len(given)) - np.searchsorted(given[order], given[order])
    found: np.ndarray = earlier < copies
    by_chance = 2 * (counts == 2).sum() * len(given) / len(known)
    is_within = found.sum() == min(len(given), len(known))
    return found & (is_within or (found & (copies == 1)).sum() > by_chance + 4 * by_chance**0.5)
