"""An encoder for observations that are really states of a table, such as a place in a grid."""

import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core import spaces
from tacit.core.arrays import Array, namespace
from tacit.core.encoder import Encoder
from tacit.core.modules import storable
from tacit.core.trees import Tree

_MOST_COLUMNS = 512


@storable("whole-number-encoder")
class WholeNumberEncoder(Encoder):
    """Also gives each entry of a small Box of whole numbers one-hot.

    Neighbouring states may have unrelated values, which a network is slow to fit from one number.
    """

    @property
    def size(self) -> int:
        parts = (part for part, _ in spaces.parts(self.space))
        return super().size + sum(
            part.low.size * _options(part) for part in parts if _options(part)
        )

    def __call__(self, values: Tree) -> Array:
        columns = [super().__call__(values)]
        for part, value in spaces.parts(self.space, values):
            if count := _options(part):
                options = (part.low.reshape(-1, 1) + np.arange(count)).astype(np.float32)
                matches = value.reshape(len(value), -1, 1) == options
                columns.append(matches.reshape(len(value), -1).astype(np.float32))
        return namespace(columns[0]).concatenate(columns, axis=1)


def _options(space: Space) -> int:
    """How many values the widest entry of a small Box of whole numbers has, and otherwise 0."""
    if not (isinstance(space, Box) and space.dtype.kind in "iu" and space.low.size):
        return 0
    count = (space.high.astype(float) - space.low).max() + 1
    return int(count) if count * space.low.size <= _MOST_COLUMNS else 0
