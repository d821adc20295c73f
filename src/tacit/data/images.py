"""Which arrays hold images, and their scale: bytes, or floats from 0 to 1 or to 255."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from tacit.core.wording import listed, warn
from tacit.data import frames

_LEAST_SIDE = 16
_MOST_COLOURS = 4
_DIMMEST = 16
"""Floats that go above 1 and never above this are no brightness, but counts or metres."""


class _NotBytesError(Exception):
    pass


def has_sides(shape: tuple[int, ...]) -> bool:
    """Whether a row of this shape has two neighbouring axes that could be height and width."""
    return any(min(sides) >= _LEAST_SIDE for sides in itertools.pairwise(shape))


def is_camera(shape: tuple[int, ...]) -> bool:
    """Whether a row of this shape has colours too, and so is no episode's table of steps."""
    return len(shape) == 3 and has_sides(shape) and min(shape[0], shape[2]) <= _MOST_COLOURS


def is_image(array: Any) -> bool:
    is_plain = array.dtype == np.uint8 or isinstance(array, frames.Frames)
    return has_sides(array.shape[1:]) and (is_plain or bool(white(array)))


def white(array: Any) -> int | None:
    """1 or 255, if the rows are images whose values run from 0 to that."""
    is_possible = array.dtype.kind == "f" or array.dtype == np.uint8
    if not (is_possible and array.size and has_sides(array.shape[1:]) and array.min() >= 0):
        return None
    return 1 if (most := array.max()) <= 1 else 255 if _DIMMEST < most <= 255 else None


def stored(parts: Callable[[], Iterable[np.ndarray]], count: int) -> Any:
    """`frames.stored`, as bytes if the frames are floats that are whole numbers up to 255."""
    floats = []

    def as_bytes(part: np.ndarray) -> np.ndarray:
        if part.dtype.kind != "f":
            return part
        with np.errstate(invalid="ignore"):
            if not np.array_equal(narrow := part.astype(np.uint8), part):
                raise _NotBytesError
        floats.append(narrow.max())
        return narrow

    with contextlib.suppress(_NotBytesError):
        found = frames.stored(map(as_bytes, parts()), count)
        if not floats or max(floats) > _DIMMEST:
            return found
    return frames.stored(parts(), count)


def rescaling(array: Any, space: Box) -> Callable[[np.ndarray], np.ndarray] | None:
    """What brings images like these to the space's scale, if they are on another."""
    if not (has_sides(space.shape) and space.low.max() == 0 and space.high.min() in (1, 255)):
        return None
    wanted, is_bytes = int(space.high.min()), space.dtype == np.uint8
    if (array.dtype == np.uint8 and wanted == 255) or not (own := white(array)):
        return None
    if array.dtype == np.uint8:
        return (lambda part: part / np.float32(255)) if own > wanted else None
    if not is_bytes:  # No check holds a simulator's floats to its bounds, so those may be wrong.
        if own != wanted:
            warn(
                f"The data's images run up to {own}, and the space's up to {wanted}. They are left "
                "as they are. Rescale the data, or mend the space."
            )
        return None
    if own > wanted or _is_whole(array):
        return None
    return lambda part: np.rint(part * np.float32(wanted / own)).astype(np.uint8)


def note_on_cameras(shapes: Mapping[str, Any]) -> str:
    cameras = [f"{name} ({'×'.join(map(str, shape))})" for name, shape in shapes.items()]
    return f"Cameras found: {listed(cameras) or 'none'}."


def _is_whole(array: Any) -> bool:
    return all(np.array_equal(piece, np.rint(piece)) for piece in frames.pieces(array))
