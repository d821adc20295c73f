"""The one place where a space's values become a network's inputs."""

import dataclasses
import math
from typing import Self

import equinox as eqx
import numpy as np
from gymnasium.spaces import Box, MultiBinary, Space

from tacit.core import spaces
from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module, storable
from tacit.core.normaliser import Normaliser
from tacit.core.trees import Tree


@storable("encoder")
class Encoder(Module):
    """Maps a batch of values to rows: the normalised Box parts, then the choices, one-hot."""

    frozen: spaces.Frozen = eqx.field(static=True)
    normaliser: Normaliser

    @classmethod
    def create(cls, space: Space) -> Self:
        boxes = [part for part, _ in spaces.parts(space) if isinstance(part, Box)]
        return cls(spaces.Frozen(space), Normaliser.create(sum(map(_width, boxes))))

    @property
    def space(self) -> Space:
        return self.frozen.space

    @property
    def size(self) -> int:
        return sum(_width(part) for part, _ in spaces.parts(self.space))

    def __call__(self, values: Tree) -> Array:
        continuous = self._continuous(values)
        columns = [] if continuous is None else [self.normaliser(continuous)]
        for part, value in spaces.parts(self.space, values):
            if not isinstance(part, Box):
                columns.append(_indicators(part, value))
        return _join(columns)

    def updated(self, values: Tree) -> Self:
        """With a batch of values merged into the normaliser."""
        if (continuous := self._continuous(values)) is None:
            return self
        return dataclasses.replace(self, normaliser=self.normaliser.updated(continuous))

    def _continuous(self, values: Tree) -> Array | None:
        columns = [
            value.reshape(len(value), _width(part)).astype(np.float32)
            for part, value in spaces.parts(self.space, values)
            if isinstance(part, Box)
        ]
        return _join(columns) if columns else None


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
