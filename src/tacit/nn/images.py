"""Which observations are images, and the convolutions that read them."""

import math
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module
from tacit.nn import layers

_LEAST_SIDE = 16
_LAST_SIDE = 12
"""Layers are added until the longer side is down to this."""


def height_axis(space: Space) -> int | None:
    """Where an image's height is, with its width next. None for any other space.

    An image holds bytes, and has two neighbouring axes of 16 or more. Its other axes are colours
    or stacked frames, and can stand on either side.
    """
    if not (isinstance(space, Box) and space.dtype == np.uint8 and len(space.shape) >= 2):
        return None
    sides = np.minimum(space.shape[:-1], space.shape[1:])
    return int(sides.argmax()) if sides.max() >= _LEAST_SIDE else None


def shape_of(space: Box) -> tuple[int, int, int]:
    """An image's height, width and channels."""
    height, width = space.shape[height_axis(space) :][:2]
    return height, width, math.prod(space.shape) // (height * width)


def as_rows(space: Box, frames: Sequence[Array]) -> Array:
    """Each image as one row of numbers within ±1, with its frames and its channels last."""
    (height, width, _), count = shape_of(space), len(frames[0])
    before = math.prod(space.shape[: height_axis(space)])
    parts = [frame.reshape(count, before, height * width, -1) for frame in frames]
    pixels = namespace(*parts).concatenate(parts, axis=1).transpose(0, 2, 1, 3)
    return pixels.reshape(count, -1).astype(np.float32) / np.float32(127.5) - 1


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
