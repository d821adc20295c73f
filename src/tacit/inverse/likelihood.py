"""Weights by maximum likelihood, with their standard errors, for any model of choices."""

import abc
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from tacit.nn import Policy, Reward

_FLAT = 1e-11
"""A curvature this far below the features' own size is rounding."""
_TOLERANCE = 1e-7
"""The fit ends when a step promises to add less than this to the log-likelihood."""
_MOST_HALVINGS = 40


class Likelihood(NamedTuple):
    """A log-likelihood at some weights.

    Attributes:
        information: Minus its Hessian, or the expectation of that.
        size: For each weight, the sum of squares from which its information was left over.
    """

    value: float
    gradient: np.ndarray
    information: np.ndarray
    size: np.ndarray

    def plus(self, other: "Likelihood") -> "Likelihood":
        return Likelihood(*map(operator.add, self, other))

    def under(self, weights: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> "Likelihood":
        """With an independent normal prior on each weight."""
        pull = precision * (mean - weights)
        prior = -0.5 * pull @ (mean - weights), pull, np.diag(precision), 0 * pull
        return self.plus(Likelihood(*prior))

    def inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights' covariance, and the projection on the directions that change nothing."""
        unit = 1 / np.sqrt(np.where(self.size > 0, self.size, 1))
        curvatures, axes = np.linalg.eigh(self.information * np.outer(unit, unit))
        flat, kept = axes[:, curvatures <= _FLAT], axes[:, curvatures > _FLAT] * unit[:, None]
        return kept / curvatures[curvatures > _FLAT] @ kept.T, flat @ flat.T


class ChoiceModel(abc.ABC):
    """Episodes, whose choices are likelier the more they earn of a reward Σ weight·feature."""

    names: Sequence[str]
    episodes: int

    @abc.abstractmethod
    def likelihood(self, weights: np.ndarray, chosen: np.ndarray) -> Likelihood | None:
        """Of the episodes with these numbers. None if the weights give no probabilities."""

    def start(self) -> np.ndarray:
        """Weights that do give some."""
        return np.zeros(len(self.names))

    @abc.abstractmethod
    def policy(self, weights: np.ndarray) -> Policy: ...

    @abc.abstractmethod
    def reward(self, weights: np.ndarray) -> Reward: ...


class Point(NamedTuple):
    weights: np.ndarray
    likelihood: Likelihood

    @property
    def step(self) -> np.ndarray:
        return np.asarray(self.likelihood.inverse()[0] @ self.likelihood.gradient)

    @property
    def converged(self) -> bool:
        return bool(self.step @ self.likelihood.gradient < 2 * _TOLERANCE)


def ascend(model: ChoiceModel, chosen: np.ndarray, weights: np.ndarray) -> Iterator[Point]:
    """Newton's method: the start, and then each better point. It steps back from bad weights."""
    found = model.likelihood(weights, chosen)
    while found is not None:
        yield (point := Point(weights, found))
        if point.converged:
            return
        weights, found = climb(model, chosen, point, point.step) or (weights, None)


def climb(
    model: ChoiceModel, chosen: np.ndarray, point: Point, step: np.ndarray, *prior: np.ndarray
) -> Point | None:
    """As far along the step as raises the likelihood, under any prior, if any part of it does."""

    def height(at: Point) -> float:
        return (at.likelihood.under(at.weights, *prior) if prior else at.likelihood).value

    # Where nearly all probability lies on one choice, Newton's step has no sensible length.
    size = point.likelihood.size / max(len(chosen), 1)
    longest = 10 + 2 * math.sqrt(point.weights**2 @ size)
    step = step * min(1, longest / (math.sqrt(step**2 @ size) or 1))
    for halvings in range(_MOST_HALVINGS):
        found = model.likelihood(weights := point.weights + step / 2**halvings, chosen)
        if found is not None and height(Point(weights, found)) > height(point):
            return Point(weights, found)
    return None


def readings(names: Sequence[str], point: Point) -> tuple[dict[str, Any], list[str]]:
    """Each weight's `value` and `standard_error`, and in words why any has none."""
    covariance, flat = point.likelihood.inverse()
    errors, doubts = np.sqrt(np.diag(covariance)), []
    unknown, (_, groups) = np.diag(flat) > 1e-6, csgraph.connected_components(abs(flat) > 1e-6)
    for group in dict.fromkeys(groups[unknown]):
        first, *others = map(repr, itertools.compress(names, groups == group))
        doubts.append(
            f"The data can't tell apart the weights of {', '.join([first, *others])}: these "
            "features rise and fall together over all alternatives. Leave one out."
            if others
            else f"The weight of {first} can't be known: its sum is the same on all alternatives."
        )
    # At a true optimum the last step is a tiny part of a standard error, which is itself modest.
    endless = ~unknown & point.converged & (errors * np.sqrt(point.likelihood.size) > 1e3)
    endless &= abs(point.step) > 1e-2 * abs(point.weights)
    if endless.any():
        doubts.append(
            f"No finite weight fits {', '.join(map(repr, itertools.compress(names, endless)))}: "
            "no choice ever went against it, so the data shows its sign and not its size."
        )
    return {
        name: {"value": float(value), "standard_error": None if is_open else float(error)}
        for name, value, error, is_open in zip(
            names, point.weights, errors, unknown | endless, strict=True
        )
    }, doubts
