"""Whether two methods differ by more than their seeds do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Difference(NamedTuple):
    """Of two means, with its 95% interval and the two-sided p-value of Welch's test."""

    mean: float
    low: float
    high: float
    p: float


def welch(first: Sequence[float], second: Sequence[float]) -> Difference | None:
    """The first's mean less the second's. None if either has one seed, or neither varies."""
    from scipy import special  # It is slow to import.

    if min(len(first), len(second)) < 2:
        return None
    errors = np.array([np.var(each, ddof=1) / len(each) for each in (first, second)])
    if not errors.any():
        return None
    freedom = errors.sum() ** 2 / (errors**2 / [len(first) - 1, len(second) - 1]).sum()
    mean, error = float(np.mean(first) - np.mean(second)), float(errors.sum() ** 0.5)
    margin = error * float(special.stdtrit(freedom, 0.975))
    p = 2 * float(special.stdtr(freedom, -abs(mean) / error))
    return Difference(mean, mean - margin, mean + margin, p)
