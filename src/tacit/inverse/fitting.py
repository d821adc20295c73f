"""A run that fits named weights: its rounds, its held-out episodes, and its figures."""

import collections
import dataclasses
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import numpy as np

from tacit.core import seeds
from tacit.core.modules import Module
from tacit.inverse import likelihood, population
from tacit.inverse.likelihood import ChoiceModel, Point
from tacit.inverse.population import Population
from tacit.nn import Policy, Reward
from tacit.rl import Trainer

MOST_ROUNDS = 100
_HELD_OUT = 5
"""One episode in so many."""


class Groups(NamedTuple):
    """Each group's label and episodes, and which of them the run's policy is for, if any."""

    labels: Sequence[str]
    members: Sequence[np.ndarray]
    own: int | None


class Fit(Module):
    """A run's state. `figures` are what its result says, once the fit has ended."""

    policy: Policy
    reward: Reward
    figures: dict[str, Any] = eqx.field(static=True)


class LikelihoodTrainer(Trainer):
    """A round is a step of Newton's method: for all episodes together, and then for each group."""

    scheduled: ClassVar = False
    _model: ChoiceModel
    _steps: Any
    _pooled: Point
    _population: Population | None

    def start(self) -> None:
        self._model, self._groups = self.algorithm.choice_model(self.problem)
        self._begin(self._model.start(), None)

    def advance(self, rounds: int) -> list[dict[str, float]]:
        self.done, found = self.done + 1, next(self._steps, None)
        if isinstance(found, Point):
            self._pooled = found
        elif found is not None:
            self._population = found
        self._settle(ended=found is None or self.done >= self.rounds)
        latest = self._population.common if self._population else self._pooled
        return [{"mean_log_likelihood": latest.likelihood.value / self._model.episodes}]

    @property
    def finished(self) -> bool:
        return bool(self._state.figures)

    def snapshot(self) -> dict[str, np.ndarray]:
        own = [group.weights for group in self._population.groups] if self._population else []
        return {"weights": np.array([self._pooled.weights, *own]), "ended": np.array(self.finished)}

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        self.done, (pooled, *own) = done, snapshot["weights"]
        self._begin(pooled, np.array(own) if own else None)
        if snapshot["ended"]:
            self._population = next(self._steps) if own and self._pooled.converged else None
            self._settle(ended=True)

    def _begin(self, weights: np.ndarray, own: np.ndarray | None) -> None:
        members = self._groups and self._groups.members
        self._steps = _fit(self._model, np.arange(self._model.episodes), members, weights, own)
        self._pooled, self._population = next(self._steps), None
        self._settle(ended=False)

    def _settle(self, *, ended: bool) -> None:
        point, found, groups = self._pooled, self._population, self._groups
        if found and groups:
            point = found.common if groups.own is None else found.posterior(groups.own)
        figures, reward = self._figures(point) if ended else {}, self._model.reward(point.weights)
        reward = dataclasses.replace(reward, fit=json.dumps(figures) if ended else None)
        self._state = Fit(self._model.policy(point.weights), reward, figures)

    def _figures(self, point: Point) -> dict[str, Any]:
        names, found, groups = self._model.names, self._population, self._groups
        weights, doubts = likelihood.readings(names, point)
        pooled, about_all = likelihood.readings(names, self._pooled)
        latest, converged = found.common if found else point, (found or point).converged
        figures = {
            "weights": weights,
            "log_likelihood": latest.likelihood.value,
            "demonstrations": self._model.episodes,
            **self._held_out(),
            "converged": converged,
            "doubts": (about_all if found else doubts)
            + ["The fit has not converged."] * (not converged),
        }
        if not (found and groups):
            return figures

        def read(point: Point) -> dict[str, Any]:
            """A prior gives any weight an error, even one that no episode says anything of."""
            own = likelihood.readings(names, point)[0]
            unknown = [name for name in names if pooled[name]["standard_error"] is None]
            return own | {name: own[name] | {"standard_error": None} for name in unknown}

        return figures | {
            "weights": read(point),
            "common_weights": read(found.common),
            "spread": dict(zip(names, found.spread.tolist(), strict=True)),
            "groups": {label: read(found.posterior(i)) for i, label in enumerate(groups.labels)},
        }

    def _held_out(self) -> dict[str, Any]:
        """The mean log-likelihood of some episodes, under weights that are fitted to the others."""
        model, found = self._model, self._population
        order = seeds.generator(self.seed, "held out").permutation(model.episodes)
        held_out, kept = np.split(order, [model.episodes // _HELD_OUT])
        if not len(held_out):
            return {"held_out_log_likelihood": None, "held_out_demonstrations": 0}
        members = self._groups.members if found and self._groups else [order]
        training = [np.intersect1d(own, kept) for own in members] if found else None
        starts = np.array([group.weights for group in found.groups]) if found else None
        steps = _fit(model, kept, training, self._pooled.weights, starts)
        (last,) = collections.deque(itertools.islice(steps, MOST_ROUNDS), maxlen=1)
        points = [last] * len(members) if isinstance(last, Point) else last.groups
        parts = [
            model.likelihood(point.weights, np.intersect1d(own, held_out))
            for point, own in zip(points, members, strict=True)
        ]
        total = None if None in parts else sum(part.value for part in parts if part) / len(held_out)
        return {"held_out_log_likelihood": total, "held_out_demonstrations": len(held_out)}


def _fit(
    model: ChoiceModel,
    chosen: np.ndarray,
    members: Sequence[np.ndarray] | None,
    weights: np.ndarray,
    own: np.ndarray | None,
) -> Iterator[Point | Population]:
    for point in likelihood.ascend(model, chosen, weights):
        yield point
    if members:
        yield from population.fit(model, members, point, own)
