"""The discounted return from each step of a log, in NumPy and in double precision."""

import dataclasses

import numpy as np

from tacit.core import trees
from tacit.data.episodes import Episodes
from tacit.nn import Encoder

_BLOCK_NUMBERS = 2**20
"""So many numbers are encoded at a time. A log of images would not fit in memory as floats."""


def discounted_returns(data: Episodes, gamma: float) -> np.ndarray:
    """From each step to its episode's end. Every pass doubles the terms that a sum holds."""
    returns, left = np.array(data.rewards, np.float64), _steps_left(data)
    for span in 2 ** np.arange(int(data.lengths.max() - 1).bit_length()):
        returns[:-span] += gamma**span * np.where(left[:-span] > span, returns[span:], 0)
    return returns


def augmented_returns(
    data: Episodes, gamma: float, horizon: int, standardise: bool = True
) -> np.ndarray:
    """With each cut episode carried on from the earlier state that is most like its last.

    That state is chosen among those which leave at least `horizon` terms in the sum (Chen et al.
    2020). Where an episode is too short to have one, it starts over as often as that takes.
    """
    returns, left = discounted_returns(data, gamma), _steps_left(data)
    rows = np.flatnonzero(np.repeat(data.truncated, data.lengths) & (left < horizon))
    episode = np.repeat(np.arange(len(data)), data.lengths)[rows]
    length, lacking = data.lengths[episode], horizon - left[rows]
    latest = data.starts[episode] + np.maximum(length - lacking, 0)
    joined = _nearest_so_far(data, standardise)[latest]
    laps = (1 - gamma ** (length * np.ceil(lacking / length))) / (1 - gamma**length)
    returns[rows] += gamma ** left[rows] * laps * returns[joined]
    return returns


def continued_returns(data: Episodes, gamma: float) -> np.ndarray:
    """As if each cut episode went on for ever, earning what it did in its second half.

    A value that is learnt by bootstrapping looks past a time limit too, so these are its like.
    """
    assert data.rewards is not None
    if data.terminated.all():
        return discounted_returns(data, gamma)
    left = _steps_left(data)
    half = (data.lengths + 1) // 2
    late = np.where(left <= np.repeat(half, data.lengths), data.rewards, 0)
    rate = np.add.reduceat(late, data.starts, dtype=np.float64) / half
    beyond = np.repeat(data.truncated * rate / (1 - gamma), data.lengths)
    return discounted_returns(data, gamma) + gamma**left * beyond


def _steps_left(data: Episodes) -> np.ndarray:
    """The steps from each one to its episode's end, itself included."""
    return np.repeat(data.starts + data.lengths, data.lengths) - np.arange(data.steps)


def _nearest_so_far(data: Episodes, standardise: bool) -> np.ndarray:
    """For each row, the row of its episode, up to itself, that is nearest to where that ended."""
    encoder = Encoder.create(data.spaces()[0])
    encoder = encoder.updated(data.observations) if standardise else encoder
    raw = dataclasses.replace(encoder.normaliser, limit=None)
    encoder = dataclasses.replace(encoder, normaliser=raw)
    last = encoder(trees.take(data.observations, data.starts + data.lengths - 1))
    if data.has_final.any():
        last[data.has_final] = encoder(trees.take(data.final_observations, data.has_final))
    episodes, distances = np.repeat(np.arange(len(data)), data.lengths), np.empty(data.steps, "f4")
    for first in range(0, data.steps, size := max(1, _BLOCK_NUMBERS // encoder.size)):
        rows = slice(first, first + size)
        offsets = encoder(trees.take(data.observations, rows)) - last[episodes[rows]]
        distances[rows] = np.einsum("ij,ij->i", offsets, offsets)
    # Positive floats sort as their bits do. With each episode's bits put below all of the one
    # before, a single running minimum starts afresh in every episode.
    keys = distances.view(np.int32) - (episodes << 32)
    records = np.where(keys == np.minimum.accumulate(keys), np.arange(data.steps), 0)
    return np.maximum.accumulate(records)
