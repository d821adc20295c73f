"""Where episodes end in a flat run of steps."""

from typing import Any

import numpy as np

from tacit.core import trees
from tacit.core.errors import DataError
from tacit.core.trees import Tree
from tacit.data import columns


def split(
    steps: int, terminations: Any, truncations: Any, observations: Tree, next_observations: Tree
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """The row after each episode's last, whether each one terminated, and what to tell the user."""
    terminated = flags(terminations, steps, "terminations")
    ended = terminated | flags(truncations, steps, "truncations")
    notes = []
    if next_observations is not None:
        unflagged = breaks(observations, next_observations) & ~ended
        if count := int(unflagged.sum()):
            notes.append(
                f"{count} episodes end with no flag, where a next observation isn't the following "
                "row's. They count as truncated."
            )
        ended |= unflagged
    ends = np.flatnonzero(ended) + 1
    if not ended[-1]:
        left = steps - (ends[-1] if len(ends) else 0)
        notes.append(f"The last {left} steps reach no end. They are kept as a truncated episode.")
        ends = np.append(ends, steps)
    return ends, terminated[ends - 1], tuple(notes)


def flags(given: Any, steps: int, name: str) -> np.ndarray:
    if given is None:
        return np.zeros(steps, bool)
    array = columns.rows(given, name)
    columns.check_lengths(steps, array, name)
    if array.size != steps:
        raise DataError(f"Each step needs one flag in {name}, which has shape {array.shape}.")
    array = array.reshape(steps)
    if (bad := (array != 0) & (array != 1)).any():
        row = bad.argmax()
        raise DataError(f"In {name}, row {row} (counted from 0) holds {array[row]}, not 0 or 1.")
    return array.astype(bool)


def breaks(observations: Tree, next_observations: Tree) -> np.ndarray:
    """For each step, whether its next observation differs from the following row's."""
    pairs = list(zip(trees.leaves(observations), trees.leaves(next_observations), strict=True))
    found = np.zeros(len(pairs[0][0]), bool)
    for seen, reached in pairs:
        if seen.dtype != reached.dtype:  # One may be the other, rounded to single precision.
            seen, reached = seen.astype(np.float32), reached.astype(np.float32)
        found[:-1] |= (seen[1:] != reached[:-1]).any(axis=tuple(range(1, seen.ndim)))
    return found


def separate_finals(observations: Tree, lengths: np.ndarray) -> tuple[Tree, Tree]:
    """Part the *T* + 1 observations of each episode into its first *T* and its last."""
    finals = np.cumsum(lengths + 1) - 1
    others = trees.tree_map(lambda leaf: np.delete(leaf, finals, axis=0), observations)
    return others, trees.take(observations, finals)
