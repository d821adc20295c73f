"""Arrays that grow in place. Joining a large file's parts at the end would hold it twice."""

import math
from collections.abc import Iterable

import numpy as np

from tacit.core import trees
from tacit.core.trees import Tree
from tacit.data import fields, memory

_CHECKED_EVERY = 2**26


class _GrowableArray:
    """Batches of rows, end to end, in a type that holds them all."""

    def __init__(self, first: np.ndarray) -> None:
        self._bytes, self._like = bytearray(first.tobytes()), first[:0].copy()

    def add(self, more: np.ndarray) -> None:
        if more.shape[1:] != self._like.shape[1:]:
            if not np.isnan(more).all():  # Empty cells have no shape of their own.
                fields.check_alike(self._like, more, "the data's later part")
            more = np.full((len(more), *self._like.shape[1:]), np.nan)
        if (dtype := np.result_type(self._like, more)) != self._like.dtype:
            self._bytes = bytearray(self.array().astype(dtype).tobytes())
            self._like = self._like.astype(dtype)
        before = len(self._bytes)
        self._bytes += np.ascontiguousarray(more, dtype).reshape(-1).view(np.uint8).data
        if before // _CHECKED_EVERY != len(self._bytes) // _CHECKED_EVERY:
            memory.check(4 * _CHECKED_EVERY, "Reading on")

    def array(self) -> np.ndarray:
        shape = self._like.shape[1:]
        flat = np.frombuffer(self._bytes, self._like.dtype)
        return flat.reshape(len(flat) // math.prod(shape), *shape)


def join(parts: Iterable[Tree]) -> Tree:
    """`trees.concatenate` for parts that come one by one. None if there is none."""
    parts = iter(parts)
    joined, arrays = next(parts, None), None
    for part in parts:
        arrays, joined = arrays or trees.tree_map(_GrowableArray, joined), None
        trees.tree_map(_GrowableArray.add, arrays, part)
    return trees.tree_map(_GrowableArray.array, arrays) if arrays else joined
