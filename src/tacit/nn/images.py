"""Which observations are images, and the convolutions that read them."""

import math
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Dict, Space, Tuple

from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module
from tacit.nn import layers

_LEAST_SIDE = 16
_LAST_SIDE = 12
"""Layers are added until the longer side is down to this."""
KEYPOINT_SIDE = 64
"""Images are shrunk by a whole factor until the longer side is at most this."""


def height_axis(space: Space, floats: bool = True) -> int | None:
    """Where an image's height is, with its width next. None for any other space.

    An image holds bytes, or `floats` from 0 to 1 or to 255, and has two neighbouring axes of 16 or
    more. Its other axes are colours or stacked frames, and can stand on either side.
    """
    if not (isinstance(space, Box) and len(space.shape) >= 2):
        return None
    if space.dtype != np.uint8 and not (floats and _has_brightness(space)):
        return None
    sides = np.minimum(space.shape[:-1], space.shape[1:])
    is_table = space.dtype != np.uint8 and len(space.shape) == 2  # It may be sensors over time.
    return int(sides.argmax()) if sides.max() >= _LEAST_SIDE * (1 + is_table) else None


def without_floats(space: Any) -> Any:
    """With no bounds on its images of floats, so that they count as plain numbers."""
    if isinstance(space, Dict):
        return Dict({key: without_floats(part) for key, part in space.items()})
    if isinstance(space, Tuple):
        return Tuple(map(without_floats, space))
    is_image = height_axis(space) is not None and space.dtype != np.uint8
    return Box(-np.inf, np.inf, space.shape, space.dtype.type) if is_image else space


def _has_brightness(space: Box) -> bool:
    """A glance at the corners, as this is asked at every step."""
    low, high = ({side.flat[0], side.flat[-1]} for side in (space.low, space.high))
    return space.dtype.kind == "f" and low == {0} and high in ({1}, {255})


def factor(space: Box, side: int | None) -> int:
    """By how much an image is shrunk so that its longer side is at most `side`."""
    sides = space.shape[height_axis(space) :][:2]
    return max(1, min(math.ceil(max(sides) / side), min(sides) // _LEAST_SIDE)) if side else 1


def shape_of(space: Box, side: int | None = None) -> tuple[int, int, int]:
    """An image's height, width and channels, once it is shrunk."""
    (height, width), times = space.shape[height_axis(space) :][:2], factor(space, side)
    return height // times, width // times, math.prod(space.shape) // (height * width)


def shrunk(space: Box, frames: Array, side: int | None) -> Array:
    """The means of square tiles, in the same type. Frames that are shrunk already stay so."""
    if (times := factor(space, side)) == 1 or frames.shape[1:] != space.shape:
        return frames
    axis, (height, width, _) = 1 + (height_axis(space) or 0), shape_of(space, side)
    total = frames
    for along, size in ((axis, height), (axis + 1, width)):
        cuts = [(*[slice(None)] * along, slice(n, size * times, times)) for n in range(times)]
        total = sum(total[cut].astype(np.float32) for cut in cuts)
    means = total / np.float32(times**2)
    return (means.round() if frames.dtype == np.uint8 else means).astype(frames.dtype)


def as_rows(space: Box, frames: Sequence[Array], side: int | None = None) -> Array:
    """Each image as one row of numbers within ±1, with its frames and its channels last."""
    (height, width, _), count = shape_of(space, side), len(frames[0])
    before = math.prod(space.shape[: height_axis(space)])
    parts = [
        shrunk(space, each, side).reshape(count, before, height * width, -1) for each in frames
    ]
    pixels = namespace(*parts).concatenate(parts, axis=1).transpose(0, 2, 1, 3)
    grey = np.float32(127.5 if space.dtype == np.uint8 else space.high.flat[0] / 2)
    return pixels.reshape(count, -1).astype(np.float32) / grey - 1


def shifted(rows: Array, shape: tuple[int, int, int], key: jax.Array, share: float) -> Array:
    """Each image moved at random by up to a share of its side, with its edges drawn out."""
    if not (most := int(share * max(shape[:2]) + 0.5)):
        return rows
    widths = [(0, 0), (most, most), (most, most), (0, 0)]
    padded = jnp.pad(rows.reshape(len(rows), *shape), widths, mode="edge")
    corners = jax.random.randint(key, (len(rows), 3), 0, np.array([2 * most + 1] * 2 + [1]))
    cropped = jax.vmap(lambda image, at: jax.lax.dynamic_slice(image, at, shape))(padded, corners)
    return cropped.reshape(len(rows), -1)


class Convolutions(Module):
    """Layers whose windows are twice their stride, as in the small network of Mnih et al. 2013.

    Each is one matrix product, which NumPy can run too, and whose gradient is quick on a CPU.
    """

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    shape: tuple[int, int, int] = eqx.field(static=True)
    strides: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def create(cls, shape: tuple[int, int, int], rng: np.random.Generator) -> Self:
        sides, channels, weights, strides = np.array(shape[:2]), shape[2], [], list[int]()
        while sides.max() > _LAST_SIDE and sides.min() > 2:
            stride, filters = (4 if sides.min() >= 48 and not strides else 2), 32 if strides else 16
            weights.append(2**0.5 * layers.orthogonal((4 * stride**2 * channels, filters), rng))
            strides.append(stride)
            sides, channels = -(-sides // stride) - 1, filters
        biases = tuple(np.zeros(weight.shape[1], np.float32) for weight in weights)
        return cls(tuple(weights), biases, shape, tuple(strides))

    @property
    def inputs(self) -> int:
        return math.prod(self.shape)

    @property
    def outputs(self) -> int:
        return int(self(np.zeros((1, self.inputs), np.float32)).shape[1])

    def __call__(self, rows: Array) -> Array:
        maps = rows.reshape(len(rows), *self.shape)
        for weight, bias, stride in zip(self.weights, self.biases, self.strides, strict=True):
            windows = _windows(maps, stride)
            product = windows.reshape(-1, len(weight)) @ weight + bias
            maps = layers.activate("relu", product).reshape(*windows.shape[:3], -1)
        return maps.reshape(len(rows), -1)


def _windows(maps: Array, stride: int) -> Array:
    """Cut into tiles of the stride's size, and put each 2×2 of tiles along the last axis."""
    xp: Any = namespace(maps)
    count, height, width, channels = maps.shape
    if height % stride or width % stride:
        maps = xp.pad(maps, [(0, 0), (0, -height % stride), (0, -width % stride), (0, 0)])
    down, across = maps.shape[1] // stride, maps.shape[2] // stride
    tiles = maps.reshape(count, down, stride, across, stride * channels).transpose(0, 1, 3, 2, 4)
    tiles = tiles.reshape(count, down, across, -1)
    corners = [tiles[:, y : down - 1 + y, x : across - 1 + x] for y in (0, 1) for x in (0, 1)]
    return xp.concatenate(corners, axis=3)
