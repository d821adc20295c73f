"""Whether a log has tried what a policy would do. No estimate from it can be trusted otherwise."""

from typing import NamedTuple, Self

import numpy as np
from gymnasium.spaces import Box

from tacit.core import trees
from tacit.data.episodes import Episodes
from tacit.nn.encoder import Encoder
from tacit.nn.heads import GaussianHead

_PROBES, _NEIGHBOURS = 512, 16
_NEAR_ENOUGH = 0.1
"""A miss this small, where ±1 spans the actions' bounds, is taken for the same action."""


class Support(NamedTuple):
    """How a policy's actions compare with the logged ones.

    Attributes:
        distance: The root mean square of their difference, where ±1 spans the bounds. For
            discrete actions, the share that differ.
        untried: The share of states around which the log has nothing like the policy's action.
    """

    distance: float
    untried: float

    @classmethod
    def of(cls, data: Episodes, rows: np.ndarray, chosen: np.ndarray) -> Self:
        """From the actions that the policy has `chosen` in some `rows`, which are shuffled.

        Distance alone proves little, as a noisy log lies far from every policy and covers many.
        What counts is whether the logged actions in similar states lie around the policy's, or
        to one side of them.
        """
        obs_space, action_space = data.spaces()
        observations = trees.take(data.observations, rows)
        near = _neighbours(Encoder.create(obs_space).updated(observations)(observations))
        misses = (data.actions[rows] - chosen).reshape(len(rows), -1)
        if not isinstance(action_space, Box):
            differs = misses.any(axis=1)
            return cls(float(differs.mean()), float(differs[near].all(axis=1).mean()))
        misses = misses / GaussianHead.create(action_space, data.actions).radius
        offset, spread = _size(misses[near].mean(axis=1)), _size(misses[near].std(axis=1))
        untried = offset > np.maximum(spread, _NEAR_ENOUGH)
        return cls(float(_size(misses.ravel())), float(untried.mean()))


def _neighbours(features: np.ndarray) -> np.ndarray:
    """For each of the first rows, the numbers of the rows that are nearest to it."""
    count = min(_NEIGHBOURS, len(features))
    lengths = np.square(features).sum(axis=1)
    nearest = [
        np.argpartition(lengths - features @ (2 * probe), count - 1)[:count].copy()
        for probe in features[:_PROBES]
    ]
    return np.array(nearest)


def _size(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).mean(axis=-1))
