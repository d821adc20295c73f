"""A sparse matrix whose product with a vector is quick in compiled code."""

import functools
import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.modules import Module


def fold(operation: Any, rows: Array) -> Array:
    """`operation.reduce(rows)`, for a few rows that may be very long.

    On a CPU, XLA hands a large reduction to a library that is several times slower at this shape.
    """
    if len(rows) <= 16 and rows.size > 2048:
        return functools.reduce(operation, list(rows))
    return operation.reduce(rows)


class Sparse(Module):
    """The first few entries of every row in a padded block, and any others in a list.

    The block needs only a gather, which is far quicker than the list's scatter. The list keeps one
    long row from padding all the others, so size and time follow the number of entries. This is
    the hybrid format of Bell and Garland (2009).
    """

    columns: Array
    weights: Array
    spilt_rows: Array
    spilt_columns: Array
    spilt_weights: Array

    @classmethod
    def create(cls, rows: Array, columns: Array, weights: Array, height: int) -> Self:
        order = np.argsort(rows, kind="stable")
        rows, columns, weights = rows[order], columns[order].astype("u4"), weights[order]
        place = np.arange(len(rows)) - np.searchsorted(rows, rows)
        width = min(place.max() + 1, math.ceil(2 * len(rows) / height))
        held, spilt = place < width, place >= width
        block = np.zeros((width, height), "u4"), np.zeros((width, height))
        for part, entries in zip(block, (columns, weights), strict=True):
            part[place[held], rows[held]] = entries[held]
        return cls(*block, rows[spilt].astype("u4"), columns[spilt], weights[spilt])

    def __matmul__(self, vector: Array) -> Array:
        held, spilt = self._entries(vector)
        return self._row_sums(self.weights * held, self.spilt_weights * spilt)

    def log_product(self, logs: Array) -> Array:
        """log(M @ exp(`logs`)), without overflow. No row may be empty."""
        held, spilt = self._entries(logs)
        held = jnp.where(self.weights > 0, held, -jnp.inf)
        peak = fold(jnp.maximum, held).at[self.spilt_rows].max(spilt)
        sums = self._row_sums(
            self.weights * jnp.exp(held - peak),
            self.spilt_weights * jnp.exp(spilt - peak[self.spilt_rows]),
        )
        return peak + jnp.log(sums)

    def _entries(self, vector: Array) -> tuple[Array, Array]:
        vector = jnp.asarray(vector)
        return vector.at[self.columns].get(mode="promise_in_bounds"), vector[self.spilt_columns]

    def _row_sums(self, held: Array, spilt: Array) -> Array:
        return fold(jnp.add, held).at[self.spilt_rows].add(spilt, indices_are_sorted=True)
