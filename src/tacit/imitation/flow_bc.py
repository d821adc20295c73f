"""Cloning with a flow over chunks of actions: Diffusion Policy (Chi et al. 2023), on an MLP."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core import spaces, trees
from tacit.core.arrays import Array
from tacit.core.settings import MOST, setting
from tacit.data.sampler import Sampler
from tacit.imitation.chunked_cloning import ChunkedCloning
from tacit.imitation.cloning import Clone
from tacit.nn import Activation, Encoder, Policy
from tacit.rl import Cadence, Inputs, Metrics, Problem

_HISTORY, _CHUNK, _LEAST_UPDATES = 2, 16, 5000
_LEAST_NOISE, _MOST_NOISE = 0.01, 0.2
_SPARSE = 0.15
"""Demonstrations that call for more noise than this are sparse."""
_MOST_COMPARED, _QUERIES = 50_000, 256
_WARM_UP = 0.02
"""The share of the run over which the step size rises."""


class FlowBC(ChunkedCloning[Clone]):
    """Flow-matching behaviour cloning: copy a person, who hesitates and has several ways.

    Held-out loss is a poor guide to such a policy's score, so it trains on all the data, to the
    end.
    """

    history: int | None = setting(
        None,
        f"How many of an episode's latest observations the policy sees. Default: {_HISTORY}, or 1 "
        "if the demonstrations are sparse.",
        at_least=1,
        at_most=64,
    )
    chunk: int | None = setting(
        None,
        f"How many actions the policy decides on at once. Default: {_CHUNK}, or the longest "
        "episode's length.",
        at_least=1,
        at_most=1024,
    )
    pace: int | None = setting(
        None,
        "Learn from steps this far apart. If actions are target positions, the clone is that much "
        "faster. Default: 1, or 2 if that brings most demonstrations within the time limit.",
        at_least=1,
        at_most=64,
    )
    batch: int | None = setting(  # type: ignore[assignment]
        None, "Steps in each update. Default: 256, or 32 with images.", at_least=1, at_most=MOST
    )
    weight_decay: float = setting(0.05, "Decoupled weight decay.", at_least=0)
    hidden: tuple[int, ...] = setting((256, 256, 256), "Widths of the hidden layers.", at_least=1)
    activation: Activation = setting("silu", "The hidden layers' activation.")
    input_noise: float | None = setting(  # type: ignore[assignment]
        None,
        "Noise on each input in training, in its own standard deviations. Default: "
        f"from {_LEAST_NOISE} to {_MOST_NOISE}, by how far apart the demonstrations lie.",
        at_least=0,
    )
    updates: int = setting(100, "Gradient updates in a round.", at_least=1, at_most=MOST)

    inputs: ClassVar = Inputs(data=True)
    action_spaces: ClassVar = (Box,)
    sections: ClassVar = ("learning",)
    metrics: ClassVar = {"loss": "The velocity field's squared error."}

    @property
    def has_flow(self) -> bool:
        return True

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        assert problem.data is not None
        chunk = max(min(_CHUNK, int(problem.data.lengths.max())), self.execute or 1)
        history = 1 if (noise := _noise_for(problem)) > _SPARSE else _HISTORY
        filled = self if problem.init else self.fill(history=history, chunk=chunk)
        filled = filled.fill(input_noise=noise, pace=_pace_for(problem))
        return ChunkedCloning.prepare(filled, problem)

    def notes(self, problem: Problem) -> tuple[str, ...]:
        notes = []
        if self.input_noise == _noise_for(problem) > _SPARSE:
            notes.append(
                "The demonstrations are sparse: they seldom pass near each other. So that they "
                f"aren't learnt by heart, --input-noise is {self.input_noise} and --history "
                f"{self.history}."
            )
        if self.pace == _pace_for(problem) > 1:
            notes.append(
                f"Most demonstrations outlast the time limit, so --pace is {self.pace}. If the "
                "actions are forces or speeds, and not target positions, give --pace 1."
            )
        return tuple(notes)

    def resolve(self, problem: Problem) -> Self:
        return self.fill(batch=32 if _has_images(problem) else 256)

    def cadence(self, problem: Problem) -> Cadence:
        assert problem.data is not None
        passes, most = (60, 100_000) if _has_images(problem) else (300, 50_000)
        updates = passes * problem.data.steps // (self.batch or 1)
        return Cadence(steps=min(max(updates, _LEAST_UPDATES), most), horizon=self.updates)

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Sampler:
        assert problem.data is not None
        return self.steps_of(problem.data, problem).strided(self.pace or 1).padded()

    def init(self, problem: Problem, rng: np.random.Generator) -> Clone:
        return self.first_clone(problem, problem.sampler, rng)

    def update(
        self, state: Clone, batch: Sampler, key: jax.Array, progress: Array
    ) -> tuple[Clone, Metrics]:
        assert self.batch is not None
        rows_key, noise_key = jax.random.split(key)
        rows = batch.draw(rows_key, self.updates, self.batch)
        decay = jnp.minimum(0.1 + progress / _WARM_UP, 1 - progress)
        state, loss = self.fit(state, batch, rows, 1 - decay, key=noise_key)
        return state, {"loss": loss}

    def policy(self, state: Clone) -> Policy:
        return state.policy


def _has_images(problem: Problem) -> bool:
    return bool(Encoder.create(problem.observation_space).images)


def _pace_for(problem: Problem) -> int:
    """A faithful copy of slow demonstrations would run out of time.

    If most are of one length, a clock ended them, and there may be nothing to finish.
    """
    if problem.data is None or problem.env is None or (limit := problem.env.time_limit) is None:
        return 1
    usual = np.median(problem.data.lengths)
    return 2 if limit < usual <= 2 * limit and usual < problem.data.lengths.max() else 1


def _noise_for(problem: Problem) -> float:
    """It grows with the median gap, for each column, from a step to the nearest other episode.

    Dense demonstrations need precision, and sparse ones need blurring. The cube that leads from one
    to the other is empirical.
    """
    if (data := problem.data) is None or _has_images(problem) or len(data) < 2:
        return _LEAST_NOISE
    chosen = np.arange(0, data.steps, -(-data.steps // _MOST_COMPARED))
    obs, episode = (
        trees.take(data.observations, chosen),
        np.searchsorted(data.starts, chosen, "right"),
    )
    rows = Encoder.create(spaces.frame_space(problem.observation_space)).updated(obs)(obs)
    # A column that only tells episodes apart, such as a setting, says nothing of their paths.
    rows = rows[:, (np.diff(rows, axis=0)[np.diff(episode) == 0] != 0).any(axis=0)]
    some, squares = np.s_[:: -(-len(rows) // _QUERIES)], np.square(rows).sum(axis=1)
    distances = squares[some, None] + squares - 2 * rows[some] @ rows.T
    distances[episode[some, None] == episode] = np.inf
    gap = np.sqrt(max(0, np.median(distances.min(axis=1))) / max(1, rows.shape[1]))
    return round(float(np.clip(10 * gap**3, _LEAST_NOISE, _MOST_NOISE)), 2)
