"""Running means and spreads of columns."""

import dataclasses
from typing import Self

import equinox as eqx
import numpy as np

from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module, storable


@storable("normaliser")
class Normaliser(Module):
    """Maps each column to `(x - mean) / scale`, clipped to `±limit` if there is one."""

    mean: Array
    scale: Array
    variance: Array
    count: Array
    limit: float | None = eqx.field(static=True)

    @classmethod
    def create(cls, size: int, limit: float | None = 10.0) -> Self:
        """One that has seen nothing, and leaves columns as they are."""
        return cls.fixed(np.zeros(size), np.ones(size), limit)

    @classmethod
    def fixed(cls, mean: Array, scale: Array, limit: float | None = None) -> Self:
        mean, scale = np.asarray(mean, np.float32), np.asarray(scale, np.float32)
        return cls(mean, scale, scale**2, np.zeros((), np.float32), limit)

    def __call__(self, rows: Array) -> Array:
        standard = (rows - self.mean) / self.scale
        return standard if self.limit is None else standard.clip(-self.limit, self.limit)

    def updated(self, rows: Array) -> Self:
        """With a batch of rows merged into the statistics (Chan et al. 1979)."""
        xp = namespace(rows)
        count = self.count + len(rows)
        share = len(rows) / count
        # Measuring from the first row keeps a constant column's variance at exactly zero.
        offsets = rows - rows[0]
        shift = rows[0] + offsets.mean(axis=0) - self.mean
        mean = self.mean + share * shift
        variance = (1 - share) * (self.variance + share * shift**2) + share * offsets.var(axis=0)
        # A column that never moved has no scale of its own. Its size stands in, so that the
        # network sees a small change when it does move a little.
        spread, size = xp.sqrt(variance), xp.abs(mean)
        scale = xp.where(spread > 1e-6 * size + 1e-12, spread, xp.maximum(size, 1))
        return dataclasses.replace(self, mean=mean, scale=scale, variance=variance, count=count)
