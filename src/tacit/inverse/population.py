"""Each group's own weights, drawn from a normal distribution around common ones.

The groups' likelihoods are taken for normal around their present weights. That is a linear mixed
model, whose mean, spread and groups' weights are found by EM, and the step is repeated from there.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tacit.inverse.likelihood import ChoiceModel, Likelihood, Point, climb

_EM_ITERATIONS = 200
_SETTLED = 0.01
"""The fit ends when no group's weights would move by this many of their standard errors."""
_USUAL_SPREAD = 0.5
"""Of a weight, as a share of its size. This guess counts as much as one group does."""


class Population(NamedTuple):
    """`common` has the likelihood of the mean weights, and each of `groups` its episodes'."""

    common: Point
    spread: np.ndarray
    groups: list[Point]
    converged: bool

    def posterior(self, group: int) -> Point:
        weights, own = self.groups[group]
        return Point(weights, own.under(weights, self.common.weights, self.spread**-2.0))


def fit(
    model: ChoiceModel,
    members: Sequence[np.ndarray],
    pooled: Point,
    starts: np.ndarray | None = None,
) -> Iterator[Population]:
    """From the fit to all episodes together, or from each group's weights in `starts`."""
    errors = np.diag(pooled.likelihood.inverse()[0])
    guess = (_USUAL_SPREAD * pooled.weights) ** 2 + errors
    guess = np.maximum(
        guess, 1e-12 / np.where(pooled.likelihood.size > 0, pooled.likelihood.size, 1)
    )
    groups = []
    for index, chosen in enumerate(members):
        weights = pooled.weights if starts is None else starts[index]
        groups.append(Point(weights, model.likelihood(weights, chosen)))  # type: ignore[arg-type]
    while True:
        common, variance = _mixed_model(groups, pooled, guess)
        found, moved = Population(common, np.sqrt(variance), list(groups), False), False
        for index, chosen in enumerate(members):
            step = (posterior := found.posterior(index)).step
            if step @ posterior.likelihood.gradient > _SETTLED**2:
                better = climb(model, chosen, groups[index], step, common.weights, 1 / variance)
                groups[index], moved = better or groups[index], moved or better is not None
        yield found._replace(groups=list(groups), converged=not moved)
        if not moved:
            return


def _mixed_model(groups: list[Point], pooled: Point, guess: np.ndarray) -> tuple[Point, np.ndarray]:
    information = np.array([own.information for _, own in groups])
    gradient = np.array([own.gradient for _, own in groups])
    weights, value = np.array([own for own, _ in groups]), sum(own.value for _, own in groups)
    mean, variance = pooled.weights, guess
    for _ in range(_EM_ITERATIONS):
        covariance = np.linalg.inv(information + np.diag(1 / variance))
        slopes = gradient + np.einsum("gkl,gl->gk", information, weights - mean)
        offsets = np.einsum("gkl,gl->gk", covariance, slopes)
        about_mean = (covariance @ information).sum(axis=0) / variance[:, None]
        common = Likelihood(
            value, offsets.sum(axis=0) / variance, about_mean, pooled.likelihood.size
        )
        mean = mean + Point(mean, common).step
        squares = offsets**2 + np.diagonal(covariance, axis1=1, axis2=2)
        variance = (squares.sum(axis=0) + guess) / (len(groups) + 1)
    return Point(mean, common), variance
