"""What a simulator returns, checked against its spaces and copied into Tacit's types."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space, Tuple

from tacit.core import spaces, trees, values
from tacit.core.errors import EnvError, TacitWarning
from tacit.core.trees import Tree
from tacit.data import precision

_BOOLS = (bool, np.bool_, type(None))
_WATCHED = 1000
"""The first batches of observations, whose range is held against single precision."""


def check_shape(given: tuple[int, ...], shape: tuple[int, ...]) -> None:
    """Raise unless reshaping keeps each number's meaning: axes of 1 may differ, or it flattens."""
    own, wanted = ([size for size in each if size != 1] for each in (given, shape))
    if own != wanted and wanted != [math.prod(given)]:
        raise ValueError(f"the shape {given} is not {shape}")


def whole_range(space: Any) -> tuple[Any, Any] | None:
    """The least and greatest value of each entry, if the space is of choices or of bytes."""
    if isinstance(space, Box):
        return (0, 255) if space.dtype == np.uint8 else None
    start, size = (each.reshape(space.shape) for each in spaces.choices(space))
    return start, start + size - 1


def misfit(name: str, space: Space, cause: object) -> EnvError:
    return EnvError(
        f"{name} gave an observation that doesn't fit its own space, {spaces.describe(space)}: "
        f"{cause}. Mend the environment, or its observation_space."
    )


def not_whole(value: Any) -> str:
    return f"{value:g} is not one of the whole numbers that it holds"


class Observations:
    """A Box's bounds are not checked, as many simulators leave theirs."""

    def __init__(self, name: str, space: Space) -> None:
        self._name, self._space, self._parts = name, space, _parts(name, space)

    def copy(self, obs: Any, *batch: int) -> Tree:
        """In the space's shapes. It is a copy: some simulators write each over the last."""
        try:
            if type(self._parts) is _Part:
                return self._parts.copy(obs, batch)
            return trees.tree_map(lambda part, own: part.copy(own, batch), self._parts, obs)
        except (LookupError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise misfit(self._name, self._space, cause) from error

    def cast(self, *copies: Tree, join: Callable[[Any], np.ndarray] = np.array) -> Tree:
        """What `copy` gave, as one batch in its working types."""
        try:
            if type(self._parts) is _Part:
                return self._parts.cast(join(copies))
            return trees.tree_map(lambda part, *own: part.cast(join(own)), self._parts, *copies)
        except ValueError as error:
            raise misfit(self._name, self._space, str(error).rstrip(".")) from error

    def read(self, obs: Any, *batch: int) -> Tree:
        """One observation, or with `batch` that many, copied and cast."""
        return self.cast(self.copy(obs, *batch), join=lambda only: only[0])


class _Part:
    def __init__(self, name: str, space: Any) -> None:
        self._name, self._extremes = name, (np.inf, -np.inf)
        self._unwatched = _WATCHED if isinstance(space, Box) and space.dtype.itemsize > 4 else 0
        self._shape, self._dtype = space.shape, np.dtype(values.working_dtype(space))
        self._range = whole_range(space)
        self._options = range(space.start, space.start + space.n) if type(space) is Discrete else ()

    def copy(self, value: Any, batch: tuple[int, ...]) -> np.ndarray:
        array, shape = np.array(value), batch + self._shape
        if array.shape == shape:
            return array
        check_shape(array.shape[len(batch) :], self._shape)
        return array.reshape(shape)

    def cast(self, array: np.ndarray) -> np.ndarray:
        if array.dtype.kind not in "biuf":
            array = values.as_numbers(array, "it")
        if self._range is not None and not self._plainly_fits(array):
            bad = (array < self._range[0]) | (array > self._range[1])
            if array.dtype.kind == "f":
                bad |= array != np.rint(array)
            if np.count_nonzero(bad):
                raise ValueError(not_whole(array[bad][0]))
        if self._unwatched and array.size:
            self._watch(array.reshape(-1, math.prod(self._shape)))
        return array.astype(self._dtype, copy=False)

    def _watch(self, rows: np.ndarray) -> None:
        least, most = self._extremes
        self._extremes = least, most = np.minimum(least, rows.min(0)), np.maximum(most, rows.max(0))
        self._unwatched -= 1
        if not self._unwatched:  # A cosine or a quaternion at rest is close to 1 for good reason.
            most = np.where(np.isclose(abs(most), 1), least, most)
            precision.warn_if_coarse(f"observations of {self._name}", least, most)

    def _plainly_fits(self, array: np.ndarray) -> bool:
        if self._options and array.dtype.kind == "i":  # For a few numbers, NumPy is the slower.
            return all(map(self._options.__contains__, array.ravel().tolist()))
        return array.dtype == self._dtype == np.uint8


def _parts(name: str, space: Space) -> Tree:
    if isinstance(space, Dict):
        return {key: _parts(name, part) for key, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(_parts(name, part) for part in space)
    return _Part(name, space)


def flag(name: str, given: Any, what: str) -> bool:
    """A truth value, which may be a 0, a 1 or None, and may stand in an array."""
    if type(given) in _BOOLS:
        return bool(given)
    return bool(flags(name, given, what, 1)[0])


def flags(name: str, given: Any, what: str, count: int) -> np.ndarray:
    array = np.array(given)
    if array.size != count or (array.dtype != bool and not np.isin(array, (0, 1)).all()):
        raise not_a_flag(name, given, what)
    return array.astype(bool, copy=False).reshape(count)


def not_a_flag(name: str, given: Any, what: str) -> EnvError:
    return EnvError(
        f"{name} gave {given!r:.60} as {what}, which must be true or false for each copy. Check "
        "the order of what its step returns."
    )


def blamed(name: str, check: Callable[[Any, str], Any], given: Any, what: str) -> Any:
    """`check(given, what)`, whose failure is the environment's fault."""
    try:
        return check(given, what)
    except ValueError as error:
        cause = str(error).split(". ")[0].rstrip(".")
        raise EnvError(f"{name} gave a bad step. {cause}. Mend the environment.") from error


class Masks:
    """The legal actions that a simulator gives beside its observations.

    Attributes:
        heeded: Whether it does. The first reset settles that, as buffers must have room for them.
    """

    def __init__(self, name: str, obs_space: Space, action_space: Any) -> None:
        self._name, self._space = name, action_space
        own = obs_space.spaces.get("action_mask") if isinstance(obs_space, Dict) else None
        self._settled = own is not None and spaces.is_mask(own.shape, action_space)
        self.heeded = False

    def notice(self, mask: Any, *, at_reset: bool) -> None:
        """Take note of what came with a step or a reset, while masks are not heeded."""
        if self._settled or mask is None:
            return
        self._settled, reason = True, "The first reset gave none. Give one from every reset too."
        if at_reset:
            try:
                self._all = np.ones_like(values.conform_mask(self._space, mask, 1)[0])
            except ValueError as error:
                reason = str(error)
            else:
                self.heeded = True
                return
        warnings.warn(f"{self._name}'s action mask is ignored. {reason}", TacitWarning, 2)

    def read(self, masks: Sequence[Any], ended: Any) -> np.ndarray:
        """A batch. All actions are legal where there is no mask, or an episode's end has none."""
        try:
            rows = [
                self._all if m is None else np.hstack(m) if type(m) is tuple else m for m in masks
            ]
            found = values.conform_mask(self._space, rows, len(rows))
        except ValueError as error:
            raise EnvError(f"{self._name} gave a bad mask. {error}") from error
        if np.count_nonzero(empty := ~found.any(axis=1)):
            if (empty & ~np.asarray(ended)).any():
                raise EnvError(
                    f"{self._name}'s action mask allows no action, though its episode goes on. "
                    "End the episode there, or allow an action that does nothing."
                )
            found[empty] = True
        return found


def first_legal(obs: Tree, space: Any) -> np.ndarray | None:
    """The lowest legal action for each of a batch of observations, if they have masks."""
    if (mask := spaces.action_mask(obs, space)) is None:
        return None
    chosen = spaces.choices(space)[0] + spaces.allowed(mask, space).argmax(axis=-1)
    return spaces.deliver(space, chosen.reshape(len(mask), *space.shape))
