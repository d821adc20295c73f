"""Where episodes end in a flat run of steps, and why."""

import math
from typing import Any

import numpy as np

from tacit.core import trees
from tacit.core.errors import DataError
from tacit.core.trees import Tree
from tacit.data import fields
from tacit.data.wording import counted

_BLOCK = 2**17
"""How many numbers are compared at once. So few stay in the processor's cache."""
_SHORTEST_LIMIT = 10


def close(ended: np.ndarray, broken: Any) -> tuple[np.ndarray, list[str]]:
    """The ends of episodes, from a mask of the known ones and the rows where the states break."""
    known, notes = np.flatnonzero(ended), []
    ends = np.union1d(known, broken).astype(np.int64) + 1
    if count := len(ends) - len(known):
        notes.append(
            f"{counted(count, 'episode')} had no flag at the end, which shows only where a next "
            "observation isn't the following row's. Such episodes count as truncated."
        )
    if left := len(ended) - ends.max(initial=0):
        notes.append(
            f"The last {counted(left, 'step')} reached no end: kept as a truncated episode."
        )
        ends = np.append(ends, len(ended))
    return ends, notes


def flags(given: Any, steps: int, name: str) -> np.ndarray:
    if given is None:
        return np.zeros(steps, bool)
    array = fields.rows(given, name)
    fields.check_lengths(steps, array, name)
    if array.size != steps:
        raise DataError(f"Each step needs one flag in {name}, which has shape {array.shape}.")
    array = array.reshape(steps)
    if (bad := (array != 0) & (array != 1)).any():
        row = bad.argmax()
        raise DataError(f"In {name}, row {row} (counted from 0) holds {array[row]}, not 0 or 1.")
    return array.astype(bool)


def breaks(observations: Tree, next_observations: Tree) -> np.ndarray:
    """The rows whose next observation differs from the following row's observation."""
    return differing(
        trees.take(observations, slice(1, None)), trees.take(next_observations, slice(-1))
    )


def differing(first: Tree, second: Tree) -> np.ndarray:
    """The rows in which two batches of observations differ."""
    found = np.zeros(len(trees.leaves(first)[0]), bool)
    for one, other in zip(trees.leaves(first), trees.leaves(second), strict=True):
        width = math.prod(one.shape[1:])
        size = max(1, _BLOCK // width)
        for start in range(0, len(one), size):
            a, b = one[start : start + size], other[start : start + size]
            if a.dtype != b.dtype:  # One may be the other, rounded to single precision.
                a, b = a.astype(np.float32), b.astype(np.float32)
            found[start + np.flatnonzero(a != b) // width] = True
    return np.flatnonzero(found)


def time_limit(lengths: np.ndarray, stated: int | None = None) -> int | None:
    """The limit that cut episodes of these lengths, given the one that an environment states.

    The longest length counts as a limit if it is a multiple of 50, or if most episodes have it
    and it is at least 10. A stated limit overrules that guess, unless the data was plainly made
    under another: an episode outlasts it, or several stop at one round length below it.
    """
    longest = int(lengths.max())
    shared = int(np.count_nonzero(lengths == longest))
    is_round = longest % 50 == 0
    if stated is not None and longest <= stated:
        return longest if is_round and shared > 1 else stated
    is_usual = shared > max(1, len(lengths) / 2) and longest >= _SHORTEST_LIMIT
    return longest if is_round or is_usual else None


def note_on_ends(lengths: np.ndarray, terminated: np.ndarray) -> str:
    """What to tell the user of the episodes whose ends were assumed."""
    cut = lengths[~terminated]
    verdict = f"{len(lengths) - len(cut)} terminated"
    verdict += f", and {len(cut)} reached a time limit of {cut[0]}" if len(cut) else ""
    return f"The data doesn't say why {counted(len(lengths), 'episode')} ended. Assumed: {verdict}."
