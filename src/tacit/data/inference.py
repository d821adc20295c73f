"""The spaces of data whose file states none: guessed from the values, or given in short."""

import re

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from tacit.core import spaces, trees
from tacit.core.errors import SettingError, SpaceError
from tacit.core.trees import Tree
from tacit.data import fields, images

_MOST_ACTIONS = 1_000
_MOST_ACTIONS_AS_FLOATS = 32
_MOST_STATES = 10_000

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?inf"
_SHORTHAND = re.compile(rf"discrete(?::([1-9]\d*))?|continuous(?::({_NUMBER}),({_NUMBER}))?")


def observation_space(observations: Tree, finals: Tree) -> Space:
    """A single column of small integers is Discrete. Other Boxes than images are unbounded."""
    return _holding(trees.tree_map(_extremes, observations, finals))


def _extremes(observations: np.ndarray, finals: np.ndarray) -> np.ndarray:
    """Rows that have the type of the observations and, for a single column, its range."""
    if observations.ndim > 1:
        return observations
    return np.concatenate([[observations.min(), observations.max()], finals])


def _holding(array: Tree) -> Space:
    if isinstance(array, dict):
        return Dict({key: _holding(part) for key, part in array.items()})
    if isinstance(array, tuple):
        return Tuple([_holding(part) for part in array])
    if array.ndim == 1 and array.dtype.kind in "biu":
        start, stop = min(0, int(array.min())), int(array.max()) + 1
        if stop - start <= _MOST_STATES:
            return Discrete(stop - start, start=start)
    if array.dtype == np.uint8:
        return Box(0, 255, array.shape[1:], np.uint8)
    if white := images.white(array):
        return Box(0, white, array.shape[1:], np.float32)
    return Box(-np.inf, np.inf, array.shape[1:] or (1,), np.float32)


def action_space(array: np.ndarray) -> Space:
    """Whole numbers in a short range are choices. Anything else is a Box around the values."""
    low, high = array.min(axis=0), array.max(axis=0)
    start, stop = np.minimum(low, 0).astype(np.float64), np.asarray(high, np.float64) + 1
    if array.dtype.kind == "f":
        # Floats need more evidence: 0.0, 1.0, 2.0 are choices, but ±2.0 may be a saturated motor.
        few = np.all((start >= -1) & (stop - start <= _MOST_ACTIONS_AS_FLOATS))
        discrete = few and np.array_equal(array, np.rint(array))
    else:
        discrete = np.all(stop - start <= _MOST_ACTIONS)
    if not discrete:
        return _box_around(array)
    size = np.maximum(stop - start, 2).astype(np.int64)
    if size.size == 1:
        return Discrete(size.item(), start=int(start.item()))
    if np.all((start == 0) & (size == 2)):
        return MultiBinary(array.shape[1] if array.ndim == 2 else array.shape[1:])
    return MultiDiscrete(size, start=start.astype(np.int64))


def _box_around(array: np.ndarray) -> Box:
    """A single column has the shape (1,), as it has in nearly every environment."""
    sides = (array.min(axis=0), array.max(axis=0))
    low, high = (np.array(side, np.float32, ndmin=1) for side in sides)
    return Box(low, high)


def note_on_space(kind: str, space: Space) -> str:
    return (
        f"The {kind} space is inferred from the values: {spaces.describe(space)}. "
        f"To overrule that, give --env or --{kind}-space."
    )


def stated_space(given: Space | str, held: Tree, kind: str) -> Space:
    """The space that a user gives in place of any guess, once it is clear that the values fit."""
    space = _from_shorthand(given, held, kind) if isinstance(given, str) else given
    spaces.to_json(space)
    try:
        fields.conformed(space, held, f"{kind}s")
    except SpaceError as error:
        raise SpaceError(f"The data doesn't fit the {kind} space given. {error}") from None
    return space


def _from_shorthand(text: str, held: Tree, kind: str) -> Space:
    if not (found := _SHORTHAND.fullmatch(text.lower().replace(" ", ""))):
        raise SettingError(
            f"The {kind} space can't be {text!r}. Give discrete, discrete:N, continuous or "
            "continuous:LOW,HIGH."
        )
    if isinstance(held, dict | tuple):
        raise SettingError(f"The {kind}s have several parts. Give their space with --env.")
    size, low, high = found.groups()
    if found[0].startswith("discrete"):
        start = np.minimum(held.min(axis=0), 0).astype(np.int64)
        sizes = np.full_like(start, size) if size else held.max(axis=0).astype(np.int64) + 1 - start
        if start.size == 1:
            return Discrete(sizes.item(), start=start.item())
        return MultiDiscrete(sizes, start=start)
    if low is None and kind == "action":
        return _box_around(held)
    if float(low or "-inf") >= float(high or "inf"):
        raise SettingError(f"In the {kind} space {text!r}, the lower bound must come first.")
    return Box(float(low or "-inf"), float(high or "inf"), held.shape[1:] or (1,))
