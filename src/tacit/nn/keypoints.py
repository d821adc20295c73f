"""Images as the positions of learnt features: a spatial softmax (Levine et al. 2016).

A position that is found so holds for the whole image, where a flattened map has to be learnt cell
by cell. Maps have the axes (down, across, batch, channel), which makes every sum over an image one
matrix product. On a CPU that is twice as fast.
"""

import math
from typing import Any, Self

import equinox as eqx
import numpy as np

from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module
from tacit.nn import layers

_CHANNELS, _WINDOWED_LAYERS, _CELLS = 32, 2, 12
_LARGEST_LOGIT, _LEAST_VARIANCE = 40, np.float32(1e-3)


class Keypoints(Module):
    """A layer on square patches, and then layers on 2×2 windows of those, down to the logits.

    What positions can't tell is told by the image's mean colours, and by each feature's strength.
    """

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    shape: tuple[int, int, int] = eqx.field(static=True)
    patch: int = eqx.field(static=True)

    @classmethod
    def create(cls, shape: tuple[int, int, int], rng: np.random.Generator) -> Self:
        patch = min(math.ceil(max(shape[:2]) / _CELLS), min(shape[:2]) // 4, 4)
        widths = [patch**2 * shape[2], *[4 * _CHANNELS] * _WINDOWED_LAYERS]
        weights = tuple(2**0.5 * layers.orthogonal((width, _CHANNELS), rng) for width in widths)
        return cls(weights, tuple(np.zeros(_CHANNELS, np.float32) for _ in widths), shape, patch)

    @property
    def inputs(self) -> int:
        return math.prod(self.shape)

    @property
    def outputs(self) -> int:
        return 3 * _CHANNELS + self.shape[2]

    def __call__(self, rows: Array) -> Array:
        xp, count = namespace(rows), len(rows)
        maps, colours = self._standardised(self._patches(rows))
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            maps = _windows(layers.activate("relu", maps)) if layer else maps
            maps = (maps.reshape(-1, len(weight)) @ weight + bias).reshape(*maps.shape[:3], -1)
        down, across = np.meshgrid(*(np.linspace(-2, 2, n) for n in maps.shape[:2]), indexing="ij")
        moments = np.reshape([down, across, np.ones_like(down)], (3, -1)) / down.size
        strengths = xp.exp(maps.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)).reshape(down.size, -1)
        sums = (moments.astype(np.float32) @ strengths).reshape(3, count, _CHANNELS)
        y, x, total = sums[0], sums[1], sums[2]
        return xp.concatenate([y / total, x / total, xp.log(total) / 10, colours], axis=1)

    def _patches(self, rows: Array) -> Array:
        (height, width, channels), patch, count = self.shape, self.patch, len(rows)
        down, across = height // patch, width // patch
        pixels = rows.reshape(count, height, -1)[:, : down * patch, : across * patch * channels]
        tiles = pixels.reshape(count, down, patch, across, -1).transpose(1, 3, 0, 2, 4)
        return tiles.reshape(down, across, count, -1)

    def _standardised(self, patches: Array) -> tuple[Array, Array]:
        """So that what stands out from a plain background has unit size. Also the mean colours."""
        xp, (down, across, count, _) = namespace(patches), patches.shape
        share = np.full((1, down * across), 1 / (down * across), np.float32)

        def means(maps: Array) -> Array:
            cells = share @ maps.reshape(down * across, -1)
            return cells.reshape(count, self.patch**2, -1).mean(axis=1)

        colours = means(patches)
        centred = patches - xp.concatenate([colours] * self.patch**2, axis=1)
        variance = means(centred * centred).mean(axis=1, keepdims=True)
        return centred / xp.sqrt(variance + _LEAST_VARIANCE), colours


def _windows(maps: Array) -> Array:
    xp: Any = namespace(maps)
    down, across = maps.shape[0] - 1, maps.shape[1] - 1
    return xp.concatenate([maps[y : down + y, x : across + x] for y in (0, 1) for x in (0, 1)], 3)
