"""Guesses at what a file doesn't record: its spaces, and why its episodes ended."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from tacit.core import spaces, trees
from tacit.core.trees import Tree
from tacit.data.wording import counted

_MOST_ACTIONS = 1_000
_MOST_ACTIONS_AS_FLOATS = 32
_MOST_STATES = 10_000
_SHORTEST_LIMIT = 10


def observation_space(observations: Tree, finals: Tree) -> Space:
    """A single column of small integers is Discrete. Anything else is an unbounded Box."""
    return _holding(trees.tree_map(_extremes, observations, finals))


def _extremes(observations: np.ndarray, finals: np.ndarray) -> np.ndarray:
    """Few rows that have the type and the range of all the observations."""
    if observations.ndim > 1:
        return observations[:1]
    return np.concatenate([[observations.min(), observations.max()], finals])


def _holding(values: Tree) -> Space:
    if isinstance(values, dict):
        return Dict({key: _holding(part) for key, part in values.items()})
    if isinstance(values, tuple):
        return Tuple([_holding(part) for part in values])
    if values.ndim == 1 and values.dtype.kind in "biu":
        start, stop = min(0, int(values.min())), int(values.max()) + 1
        if stop - start <= _MOST_STATES:
            return Discrete(stop - start, start=start)
    if values.dtype == np.uint8:
        return Box(0, 255, values.shape[1:], np.uint8)
    return Box(-np.inf, np.inf, values.shape[1:] or (1,), np.float32)


def action_space(values: np.ndarray) -> Space:
    """Whole numbers in a short range are choices. Anything else is a Box around the values."""
    low, high = values.min(axis=0), values.max(axis=0)
    start, stop = np.minimum(low, 0).astype(np.float64), np.asarray(high, np.float64) + 1
    if values.dtype.kind == "f":
        # Floats need more evidence: 0.0, 1.0, 2.0 are choices, but ±2.0 may be a saturated motor.
        few = np.all((start >= -1) & (stop - start <= _MOST_ACTIONS_AS_FLOATS))
        discrete = few and np.array_equal(values, np.rint(values))
    else:
        discrete = np.all(stop - start <= _MOST_ACTIONS)
    if not discrete:
        return box_around(values)
    size = np.maximum(stop - start, 2).astype(np.int64)
    if size.size == 1:
        return Discrete(size.item(), start=int(start.item()))
    if np.all((start == 0) & (size == 2)):
        return MultiBinary(values.shape[1] if values.ndim == 2 else values.shape[1:])
    return MultiDiscrete(size, start=start.astype(np.int64))


def box_around(values: np.ndarray) -> Box:
    """A single column has the shape (1,), as it has in nearly every environment."""
    sides = (values.min(axis=0), values.max(axis=0))
    low, high = (np.array(side, np.float32, ndmin=1) for side in sides)
    return Box(low, high)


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


def terminated(lengths: np.ndarray, stated_limit: int | None) -> np.ndarray:
    """An episode is taken to have ended by itself unless it reached the time limit."""
    limit = time_limit(lengths, stated_limit)
    return np.ones(len(lengths), bool) if limit is None else lengths < limit


def note_on_ends(lengths: np.ndarray, terminated: np.ndarray) -> str:
    """What to tell the user of the episodes whose ends were assumed."""
    cut = lengths[~terminated]
    verdict = f"{len(lengths) - len(cut)} terminated"
    verdict += f", and {len(cut)} reached a time limit of {cut[0]}" if len(cut) else ""
    return f"The data doesn't say why {counted(len(lengths), 'episode')} ended. Assumed: {verdict}."


def note_on_space(kind: str, space: Space) -> str:
    return (
        f"The {kind} space is inferred from the values: {spaces.describe(space)}. "
        f"To overrule that, give --env or --{kind}-space."
    )
