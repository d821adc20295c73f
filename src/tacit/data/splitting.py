"""Where episodes end in a flat run of steps, and why."""

import math
from typing import Any

import numpy as np

from tacit.core import trees
from tacit.core.errors import DataError
from tacit.core.trees import Tree
from tacit.core.wording import counted
from tacit.data import fields

_BLOCK = 2**17
"""How many numbers are compared at once. So few stay in the processor's cache."""
_SHORTEST_LIMIT = 10
_STEPS_COMPARED = 50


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


def is_open_end(note: str) -> bool:
    """Whether a note tells of steps that reached no end."""
    return "reached no end" in note or note.startswith("No column shows where")


def stuck(flagged: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The flags that stay on, step after step, up to one on a row that is known to be `last`.

    Flags that are on from an episode's first step never came on: they may be a bandit's.
    """
    goes_on = flagged & ~last & np.append(flagged[1:], False)
    if not goes_on.any():
        return goes_on
    rows, stops = np.flatnonzero(goes_on), np.flatnonzero(~goes_on)
    following = np.searchsorted(stops, rows)
    came_on = (following > 0) & ~last[stops[following - 1]]
    goes_on[rows] = last[stops[following]] & came_on
    return goes_on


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

    A length looks like a limit if several episodes stop there and hardly any goes on. It counts
    if it is a multiple of 50, or if most episodes have it and it is at least 10. A stated limit
    overrules that guess, unless the data was plainly made under another.
    """
    sizes, counts = np.unique(lengths, return_counts=True)
    longer, is_round = len(lengths) - np.cumsum(counts), sizes % 50 == 0
    is_wall = longer <= np.maximum(1, counts // 10)
    if stated is not None and (sizes[-1] < stated or is_wall[sizes == stated].any()):
        is_wall &= is_round & (sizes[-1] < stated)
    else:
        is_wall &= is_round | ((counts > len(lengths) / 2) & (sizes >= _SHORTEST_LIMIT))
        stated = int(sizes[-1]) if is_round[-1] else None
    is_wall &= counts >= np.where((longer == 0) | (sizes % 100 == 0), 2, 4)
    return int(sizes[is_wall][-1]) if is_wall.any() else stated


def share_of_jumps(observations: Tree, rows: np.ndarray) -> float:
    """How often the observation moves further into these rows than just before, as at a reset."""
    window = (rows[:: 1 + len(rows) // 200, None] - np.arange(_STEPS_COMPARED)).clip(0)
    moves = np.zeros((len(window), _STEPS_COMPARED - 1))
    for leaf in trees.leaves(observations):
        stride = -(-math.prod(leaf.shape[1:]) // 256)
        near = np.array([leaf[each].reshape(len(each), -1)[:, ::stride] * 1.0 for each in window])
        change = np.abs(np.diff(near, axis=1))
        moves += (change / (change.mean(axis=(0, 1)) + 1e-30)).sum(axis=2)
    return float(np.mean(moves[:, 0] > 1.5 * np.quantile(moves[:, 1:], 0.9)))


def note_on_ends(lengths: np.ndarray, terminated: np.ndarray) -> str:
    """What to tell the user of the episodes whose ends were assumed."""
    cut = lengths[~terminated]
    verdict = f"{len(lengths) - len(cut)} terminated"
    verdict += f", and {len(cut)} reached a time limit of {cut.min()}" if len(cut) else ""
    return f"The data doesn't say why {counted(len(lengths), 'episode')} ended. Assumed: {verdict}."


def note_on_inner_flags(inner: np.ndarray) -> str:
    return (
        f"A flag is on at {counted(inner.sum(), 'step')} after which the episode goes on. "
        "The episodes' own boundaries are kept."
    )


def note_on_single_steps(lengths: np.ndarray) -> str | None:
    """Episodes of one step among long ones are the mark of a flag that stays on."""
    count = np.count_nonzero(single := lengths == 1)
    if not 2 <= count < len(lengths) or np.median(lengths[~single]) < _SHORTEST_LIMIT:
        return None
    if count < len(lengths) / 4 and not (single[2:] & single[1:-1] & single[:-2]).any():
        return None
    return (
        f"{count:,} of {len(lengths):,} episodes have a single step, among much longer ones. If a "
        "flag stays on after an episode's goal is reached, show the true ends with --episode or "
        "--truncated, or leave the flag out with --done none or --terminated none."
    )


def note_on_overruns(lengths: np.ndarray, limit: int | None) -> str | None:
    if limit is None or not (count := np.count_nonzero(lengths > limit)):
        return None
    return (
        f"{counted(count, 'episode')} ran past the environment's time limit of {limit:,} steps, to "
        f"{lengths.max():,}. If ends are missing, show them with --episode or --truncated. If the "
        "data was recorded under another limit, its returns don't compare with the environment's."
    )


def note_on_terminations(lengths: np.ndarray, stated: np.ndarray, limit: int | None) -> str | None:
    """`stated` are the episodes that the source calls terminated."""
    at_limit = lengths == time_limit(lengths, limit)
    if at_limit.sum() < 2 or lengths.max() == 1 or not stated[at_limit].all():
        return None
    return (
        f"All {at_limit.sum():,} episodes of {lengths[at_limit][0]:,} steps are marked as "
        "terminated, which is believed. If a time limit ended them, give that flag as --done, "
        "with --truncated none, or from Python as truncations."
    )
