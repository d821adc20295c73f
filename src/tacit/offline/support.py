"""Whether a log has tried what a policy would do, and how far the policy reaches beyond it."""

import warnings
from typing import NamedTuple, Self

import numpy as np
from gymnasium.spaces import Box

from tacit.core import seeds, trees
from tacit.envs.agents import PolicyAgent
from tacit.nn import Encoder, GaussianHead
from tacit.offline.evidence import EvaluationSet, actions_along, refitting
from tacit.offline.fqe import FQE
from tacit.offline.selection import TopShare

_SAMPLE, _PROBES = 32_768, 512
_NEIGHBOURS, _MOST_NEIGHBOURS = 16, 128
_NEAR_ENOUGH = 0.1
"""A miss this small, where ±1 spans the actions' bounds, is taken for the same action."""
_SPARSE = 0.25
"""Neighbours this many deviations apart in a typical column say little about the states between."""


class Support(NamedTuple):
    """How a policy's actions compare with the logged ones.

    Attributes:
        distance: The root mean square of their difference, where ±1 spans the bounds. For
            discrete actions, the share that differ.
        untried: The share of states around which the log has nothing like the policy's action.
        extrapolation: How hard continuous actions push towards states that the log lacks. Each
            may have been tried, and yet no episode kept to the same side for long.
    """

    distance: float
    untried: float
    extrapolation: float = 0.0

    @classmethod
    def of(cls, evidence: EvaluationSet, method: FQE, seed: int) -> Self:
        """Distance alone proves little, as a noisy log lies far from every policy and covers many.

        What counts is whether the logged actions in similar states lie around the policy's, or to
        one side of them.
        """
        data = evidence.data
        rows = seeds.generator(seed, "support").permutation(data.steps)[:_SAMPLE]
        (obs_space, action_space), obs = data.spaces(), trees.take(data.observations, rows)
        features = Encoder.create(obs_space).updated(obs)(obs)
        misses = (data.actions[rows] - evidence.actions[rows]).reshape(len(rows), -1)
        if not isinstance(action_space, Box):
            differs = misses.any(axis=1)
            # Among many options, each is rare.
            enough = min(4 / max(1 - differs.mean(), 1e-9), _MOST_NEIGHBOURS, len(rows) / 20)
            near = _neighbours(features, max(_NEIGHBOURS, int(enough)))
            return cls(float(differs.mean()), float(differs[near].all(axis=1).mean()))
        radius = GaussianHead.create(action_space, data.actions).radius
        misses, near = misses / radius, _neighbours(features, _NEIGHBOURS)
        offset, spread = _size(misses[near].mean(axis=1)), _size(misses[near].std(axis=1))
        untried = (offset > spread) & (_size(misses[near]).min(axis=1) > _NEAR_ENOUGH)
        gaps = np.median([_size(features[own] - features[at]) for at, own in enumerate(near)])
        pushed = min(gaps / _SPARSE, 1) * _divergence(evidence, radius, method, seed)
        return cls(float(_size(misses.ravel())), float(untried.mean()), float(pushed))


def _divergence(evidence: EvaluationSet, radius: np.ndarray, method: FQE, seed: int) -> float:
    """About Σ (δ/σ)², for actions that lie δ from the middle of logged ones that scatter by σ.

    It is as much of the misses as a clone of them can foretell, in episodes that it never saw.
    """
    data, rng = evidence.data, seeds.generator(seed, "misses")
    misses = (data.actions - evidence.actions[: data.steps]).reshape(data.steps, -1)
    data = data.replace(actions=misses, action_space=Box(-np.inf, np.inf, misses.shape[1:]))
    held_out = rng.permutation(len(data)) % 4 == 0
    clone = TopShare(share=1.0, hidden=method.hidden, history=evidence.history)
    with warnings.catch_warnings(action="ignore"):
        training = data if held_out.all() else data[~held_out]
        policy = refitting(clone, min(500 + data.steps // 10, 5000))(training, seed)
    misses = (data := data[held_out]).actions
    foretold = actions_along(PolicyAgent(policy), data, rng)[: data.steps]
    squares = np.square([foretold, misses], dtype=np.float64).mean(axis=1)
    explained = (foretold * misses).mean(axis=0) ** 2 / (squares[0] + 1e-30)
    least = (_NEAR_ENOUGH * radius) ** 2
    return float((explained / (squares[1] - explained + least)).sum())


def _neighbours(features: np.ndarray, count: int) -> np.ndarray:
    """For each of the first rows, the numbers of the rows that are nearest to it."""
    count, lengths = min(count, len(features)), np.square(features).sum(axis=1)
    nearest = [
        np.argpartition(lengths - features @ (2 * probe), count - 1)[:count].copy()
        for probe in features[:_PROBES]
    ]
    return np.array(nearest)


def _size(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).mean(axis=-1))
