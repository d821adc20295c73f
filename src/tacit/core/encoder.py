"""The one place where a space's values become a network's inputs."""

import dataclasses
import math
from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, Space

from tacit.core import images, spaces
from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module, storable
from tacit.core.normaliser import Normaliser
from tacit.core.trees import Tree


@storable("encoder")
class Encoder(Module):
    """Maps a batch of values to rows: images, normalised Box parts, and then choices, one-hot.

    An `action_mask` is left out, as it limits the choice and is no input to it.

    Attributes:
        flat: Images and masks are parts like any other, as networks from elsewhere expect.
    """

    frozen: spaces.Frozen = eqx.field(static=True)
    normaliser: Normaliser
    flat: bool = eqx.field(static=True, default=True)

    @classmethod
    def create(cls, space: Space) -> Self:
        blank = cls(spaces.Frozen(space), Normaliser.create(0), flat=False)
        width = sum(_width(part) for part, _ in blank._parts().boxes)
        return dataclasses.replace(blank, normaliser=Normaliser.create(width))

    @property
    def space(self) -> Space:
        return self.frozen.space

    @property
    def size(self) -> int:
        return sum(_width(part) for kind in self._parts() for part, _ in kind)

    @property
    def images(self) -> list[tuple[int, int, int]]:
        """The shapes of the images that the rows start with, for `MLP.create`."""
        return [images.shape_of(part) for part, _ in self._parts().images]

    def __call__(self, values: Tree) -> Array:
        parts = self._parts(values)
        columns = [images.as_rows(*image) for image in parts.images]
        if parts.boxes:
            columns.append(self.normaliser(_numbers(parts.boxes)))
        return _join(columns + [_indicators(*choice) for choice in parts.choices])

    def updated(self, values: Tree) -> Self:
        """With a batch of values merged into the normaliser."""
        if not (boxes := self._parts(values).boxes):
            return self
        return dataclasses.replace(self, normaliser=self.normaliser.updated(_numbers(boxes)))

    def _parts(self, values: Tree = None) -> "_Parts":
        found, space = _Parts([], [], []), self.space
        masked = not self.flat and isinstance(space, Dict) and len(space) > 1
        for part, value in spaces.parts(space, values, but="action_mask" if masked else None):
            if not isinstance(part, Box):
                found.choices.append((part, value))
            elif self.flat or images.height_axis(part) is None:
                found.boxes.append((part, value))
            else:
                found.images.append((part, value))
        return found


class _Parts(NamedTuple):
    """Spaces, each with its values."""

    images: list[tuple[Box, Array]]
    boxes: list[tuple[Box, Array]]
    choices: list[tuple[Space, Array]]


def _numbers(boxes: list[tuple[Box, Array]]) -> Array:
    return _join([rows.reshape(len(rows), _width(box)).astype(np.float32) for box, rows in boxes])


def _width(space: Space) -> int:
    if isinstance(space, Box | MultiBinary):
        return math.prod(space.shape)
    return int(spaces.choices(space)[1].sum())  # type: ignore[arg-type]


def _indicators(space: Space, values: Array) -> Array:
    start, size = spaces.choices(space)  # type: ignore[arg-type]
    rows = values.reshape(len(values), len(size))
    if not isinstance(space, MultiBinary):
        options = [
            first + np.arange(n, dtype=np.int32) for first, n in zip(start, size, strict=True)
        ]
        rows = _join([rows[:, i, None] == option for i, option in enumerate(options)])
    return rows.astype(np.float32)


def _join(columns: list[Array]) -> Array:
    return columns[0] if len(columns) == 1 else namespace(columns[0]).concatenate(columns, axis=1)
