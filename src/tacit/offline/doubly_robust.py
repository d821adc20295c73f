"""Correcting a Q function by its errors on steps that it wasn't fitted to.

    value = mean Q(s₀, π) + Σ w(s, a)·(r + γ·Q(s′, π) − Q(s, a))

is right if either Q is, or the weights *w*, which say how much more often the policy would take a
step than the log did. Products of importance ratios along an episode (Jiang and Li 2016) die out
within a few steps. So *w* is marginal (Kallus and Uehara 2020): one step's ratio, times a linear
function of the critic's features that balances what flows into and out of each (Uehara et al.
2020).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

_RIDGE = 0.1
"""Whatever would take ten horizons to settle is left uncorrected."""
_STEPS_PER_FEATURE, _MOST_FEATURES = 200, 128
"""With more features, some stand for a handful of steps, whose weights then run away."""
_MOST_RATIO = 100.0


class Basis(NamedTuple):
    """A constant, and the leading principal components of some features at unit variance."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, steps: float) -> "Basis":
        """With as many components as so many `steps` can bear."""
        mean = features.mean(axis=0, dtype=np.float64)
        variances, axes = np.linalg.eigh((features - mean).T @ (features - mean) / len(features))
        real = np.flatnonzero(variances > 1e-6 * variances[-1] + 1e-10 * (mean**2).mean())
        count = max(steps / _STEPS_PER_FEATURE, min(steps / 40, 4))
        kept = real[::-1][: min(int(count), _MOST_FEATURES)]
        return cls(mean.astype("f4"), (axes[:, kept] / np.sqrt(variances[kept])).astype("f4"))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.insert((features - self.mean) @ self.axes, 0, 1, axis=1)


class Correction(NamedTuple):
    """The features' coefficients in what Q lacks, and each step's share in the value's error."""

    coefficients: np.ndarray
    influence: np.ndarray


def correction(
    features: np.ndarray,
    next_features: np.ndarray,
    errors: np.ndarray,
    ratios: np.ndarray,
    query: np.ndarray,
) -> Correction:
    """Least-squares temporal differences (Bradtke and Barto 1996) on Q's own errors.

    `next_features` are already discounted, and `query` has the mean features of the steps whose
    value is asked for.
    """
    weighted, change = features * (ratios / ratios.sum())[:, None], features - next_features
    flow = weighted.T @ change
    ridge = (_RIDGE * flow[0, 0]) ** 2 + 1e-12
    inverse = np.linalg.solve(flow.T @ flow + ridge * np.eye(len(flow)), flow.T)
    coefficients = inverse @ (weighted.T @ errors)
    weights = weighted @ (inverse.T @ query)
    return Correction(coefficients, weights * (errors - change @ coefficients))


def importance_ratios(closeness: np.ndarray, propensities: np.ndarray) -> np.ndarray:
    """π(a|s)/β(a|s) up to a constant, with the rare huge ones cut off."""
    ratios = closeness / propensities
    return np.minimum(ratios, _MOST_RATIO * ratios.mean())


def fitted_propensities(features: np.ndarray, agrees: np.ndarray) -> np.ndarray:
    """The chance that the log does as the policy would, by penalised logistic regression."""
    coefficients, penalty = np.zeros(features.shape[1]), 10 * np.eye(features.shape[1])
    penalty[0, 0] = 1e-3
    for _ in range(8):
        chances = special.expit(features @ coefficients)
        curvature = (features * (chances * (1 - chances))[:, None]).T @ features + penalty
        slope = features.T @ (agrees - chances) - penalty @ coefficients
        coefficients += np.linalg.solve(curvature, slope)
    found: np.ndarray = special.expit(features @ coefficients).clip(1e-3)
    return found
