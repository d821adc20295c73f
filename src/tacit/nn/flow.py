"""Flow matching (Lipman et al. 2023): a head that can draw from any distribution of Box actions.

A velocity field *v*(*x*, *t*) carries noise *z* at *t* = 0 to an action *y* at *t* = 1. It is
trained on straight paths: at *x* = *t y* + (1 − *t*) *z*, its target is *y* − *z*.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core import arrays, spaces
from tacit.core.arrays import Array, Randomness, namespace
from tacit.core.modules import Module
from tacit.nn import layers
from tacit.nn.heads import GaussianHead, Head, no_density
from tacit.nn.layers import Activation
from tacit.nn.torsos import MLP

NARROW_NOISE = 0.7
"""The size of the noise in a draw that stands in for the likeliest action."""

_EULER_STEPS = 8
_FREQUENCIES = (np.pi * np.arange(8)).astype(np.float32)
_LEAST_DRAWS = 256
"""A smaller batch has several noises for each row. That costs little beside reading an image."""
_RIDGE, _LEAST_SHARE = 1e-3, 0.01
_MOST_DIRECTIONS = 96


class Velocity(Module):
    """An MLP whose first layer adds the point and the time to what the torso made of the inputs.

    Attributes:
        gate: Passes the point straight on, by a factor that depends on the time. Most of the
            velocity is the noise itself, which need not fit through the hidden layers.
    """

    entry: Array
    layers: MLP
    gate: Array

    @classmethod
    def create(
        cls, size: int, hidden: Sequence[int], activation: Activation, rng: np.random.Generator
    ) -> Self:
        later = MLP.create([*hidden, size], rng, activation, output_gain=0.01)
        entry = layers.orthogonal((size + len(_FREQUENCIES), hidden[0]), rng)
        entry *= np.sqrt(max(1, hidden[0] / len(entry)))
        return cls(entry, later, np.zeros((len(_FREQUENCIES), size), np.float32))

    def __call__(self, context: Array, points: Array, times: Array) -> Array:
        xp = namespace(context, points)
        phases = namespace(times).cos(times * _FREQUENCIES)
        phases = xp.broadcast_to(phases, (len(points), len(_FREQUENCIES)))
        first = context + xp.concatenate([points, phases], axis=1) @ self.entry
        hidden = layers.activate(self.layers.activation, first)
        return self.layers(hidden) + (phases @ self.gate) * points


class Flow(NamedTuple):
    """Over codes: `trend + y @ basis`, where the field carries noise to *y*."""

    velocity: Velocity
    context: Array
    trend: Array
    basis: Array

    def mode(self, key: Randomness | None = None) -> Array:
        """A draw from narrower noise. From none at all, it would stall between two good actions."""
        key = np.random.default_rng(0) if key is None else key
        return self._integrate(np.float32(NARROW_NOISE) * self._noise(key))

    def sample(self, key: Randomness) -> Array:
        return self._integrate(self._noise(key))

    def log_prob(self, codes: Array) -> NoReturn:
        raise no_density("What you asked for", "flow")

    def _noise(self, key: Randomness) -> Array:
        return arrays.normal(key, (len(self.trend), len(self.basis)))

    def _integrate(self, points: Array) -> Array:
        for time in np.arange(_EULER_STEPS, dtype=np.float32) / _EULER_STEPS:
            points = points + self.velocity(self.context, points, time) / np.float32(_EULER_STEPS)
        return self.trend + points @ self.basis


class FlowHead(Head):
    """The field draws what a linear trend in the inputs leaves of an action.

    So a target position is learnt as an offset from the present one, whichever columns hold that.

    Attributes:
        slopes: Of the trend, in the encoder's last columns: all but the images.
        basis: Its rows are the directions in which the field moves an action, at their scale.
        projection: Its pseudo-inverse.
    """

    velocity: Velocity
    centre: Array
    radius: Array
    slopes: Array
    basis: Array
    projection: Array

    @classmethod
    def create(
        cls,
        space: Box,
        hidden: Sequence[int],
        activation: Activation,
        rng: np.random.Generator,
        examples: tuple[np.ndarray, np.ndarray] | None,
        input_noise: float,
    ) -> Self:
        """`examples` are rows of those columns, and their actions."""
        size = math.prod(space.shape)
        scaled = GaussianHead.create(space, examples and examples[1])
        centre, slopes, basis = scaled.centre, np.zeros((0, size)), np.eye(size) / 2
        if examples is not None:
            rows, codes = (each.astype(float) for each in (examples[0], scaled.encode(examples[1])))
            offset, slopes = _trend(rows, codes, input_noise**2 + _RIDGE)
            centre = centre + scaled.radius * offset
            basis = _basis(codes - offset - rows @ slopes, codes.std(axis=0))
        parts = (centre, scaled.radius, slopes, basis, np.linalg.pinv(basis))
        velocity = Velocity.create(len(basis), hidden, activation, rng)
        return cls(spaces.Frozen(space), velocity, *(np.array(part, np.float32) for part in parts))

    @property
    def inputs(self) -> int:
        return int(self.velocity.entry.shape[1])

    @property
    def noise_size(self) -> int:
        return len(self.basis)

    @property
    def settings(self) -> dict[str, Any]:
        later = self.velocity.layers.settings
        return later | {"hidden": (self.inputs, *later["hidden"]), "flow": True}

    def read(self, features: Array, outputs: Array) -> Any:
        if not len(self.slopes):
            return outputs, outputs[:, :1] * np.zeros(self.centre.size, np.float32)
        return outputs, features[:, -len(self.slopes) :] @ self.slopes

    def encode(self, actions: Array) -> Array:
        return (actions.reshape(len(actions), self.centre.size) - self.centre) / self.radius

    def decode(self, codes: Array) -> Array:
        return (self.centre + self.radius * codes).reshape(len(codes), *self.space.shape)

    def distribution(self, outputs: Any, mask: Array | None = None) -> Flow:
        context, trend = outputs
        return Flow(self.velocity, context, trend, self.basis)

    def likeliest(self, distribution: Flow, key: Randomness | None) -> Array:
        return distribution.mode(key)

    def loss(self, outputs: Any, mask: Array | None, actions: Array, key: Any = None) -> Array:
        """The field's squared error, at a random point of a path from noise to each action."""
        (context, trend), rows = outputs, len(actions)
        draws, (noise_key, time_key) = max(1, _LEAST_DRAWS // rows), jax.random.split(key)
        targets = jnp.tile((self.encode(actions) - trend) @ self.projection, (draws, 1))
        noise = jax.random.normal(noise_key, targets.shape, targets.dtype)
        times = jax.random.uniform(time_key, (len(targets), 1), targets.dtype)
        points = times * targets + (1 - times) * noise
        errors = self.velocity(jnp.tile(context, (draws, 1)), points, times) - (targets - noise)
        return jnp.square(errors).reshape(draws, rows, -1).mean(axis=(0, 2))

    @property
    def params(self) -> Velocity:
        return self.velocity

    def with_params(self, params: Velocity) -> Self:
        return dataclasses.replace(self, velocity=params)


def _trend(rows: np.ndarray, codes: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """The offset and the slopes, by ridge regression."""
    centred = rows - rows.mean(axis=0)
    gram = centred.T @ centred + (ridge * len(rows) + 1) * np.eye(rows.shape[1])
    slopes = np.linalg.solve(gram, centred.T @ codes)
    return codes.mean(axis=0) - rows.mean(axis=0) @ slopes, slopes


def _basis(residuals: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Each component at its own scale. Of many, only the principal ones: the rest is jitter."""
    spread = np.maximum(residuals.std(axis=0), _LEAST_SHARE * deviations + 1e-5)
    if len(spread) <= _MOST_DIRECTIONS:
        return np.diag(spread)
    standard = residuals / spread
    variances, directions = np.linalg.eigh(standard.T @ standard / len(standard))
    size = np.sqrt(max(variances[-_MOST_DIRECTIONS:].mean(), 1e-6))
    principal: np.ndarray = size * directions[:, -_MOST_DIRECTIONS:].T * spread
    return principal
