"""Heads: from a torso's outputs to a distribution of actions, and the loss that clones actions.

Distributions are over codes. A continuous action's code is scaled so that its bounds are ±1, and a
discrete action's is a row of indices counted from zero. So no algorithm handles bounds or offsets.
"""

import abc
import dataclasses
import math
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core import spaces
from tacit.core.arrays import Array, Randomness, namespace
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.nn.distributions import FORBIDDEN, Categorical, Gaussian, SquashedGaussian

LEAST_CLONED_STD = math.exp(-4)
"""Against an expert who never varies, the likelihood would otherwise grow without bound."""

_LOG_STD_RANGE = (-5.0, 2.0)
_LEAST_USED = 1e-3
"""Bounds of which the examples use less than this share only stand in for having none."""


class Head(Module):
    """`outputs` are the torso's, one row an observation, and `mask` has the legal actions."""

    frozen: spaces.Frozen = eqx.field(static=True)

    @property
    def space(self) -> Any:
        return self.frozen.space

    @property
    @abc.abstractmethod
    def inputs(self) -> int:
        """How many outputs the torso must have."""

    @abc.abstractmethod
    def encode(self, actions: Array) -> Array: ...

    @abc.abstractmethod
    def decode(self, codes: Array) -> Array:
        """Actions, not yet clipped: a learner needs the density of what it really drew."""

    @abc.abstractmethod
    def distribution(self, outputs: Array, mask: Array | None) -> Any: ...

    @property
    def noise_size(self) -> int:
        """How many normal numbers even its likeliest action needs. With any, it has no density."""
        return 0

    @property
    def settings(self) -> dict[str, Any]:
        """Those of an algorithm's settings that would build it, if it has a network of its own."""
        return {}

    def read(self, features: Array, outputs: Array) -> Any:
        """What the other methods take as `outputs`, from the torso's inputs and outputs."""
        return outputs

    def likeliest(self, distribution: Any, key: Randomness | None) -> Array:
        return distribution.mode()

    def log_prob(self, outputs: Array, mask: Array | None, actions: Array) -> Array:
        """Of an environment's getting these actions, once they are clipped."""
        return self.distribution(outputs, mask).log_prob(self.encode(actions))

    def loss(self, outputs: Array, mask: Array | None, actions: Array, key: Any = None) -> Array:
        """What cloning minimises, for each row: the actions' negative log-likelihood."""
        return -self.log_prob(outputs, mask, actions)

    def error(self, outputs: Array, mask: Array | None, actions: Array) -> Array:
        """A cloning loss that leaves the spread of continuous actions to another to choose."""
        return self.loss(outputs, mask, actions)

    def absolute_error(self, outputs: Array, mask: Array | None, actions: Array) -> Array:
        """Like `error`, but least at the median of continuous actions, and not at their mean."""
        return self.loss(outputs, mask, actions)

    @property
    def params(self) -> Any:
        """The head's own trained arrays, if it has any."""
        return None

    def with_params(self, params: Any) -> Self:
        return self

    def expecting_masks(self) -> Self:
        """Knowing that it was trained with the legal actions given beside each observation."""
        return self

    def with_std(self, least: float | None = None, most: float | None = None) -> Self:
        """With the spread of continuous codes brought within these bounds."""
        return self

    def with_state_dependent_std(self) -> Self:
        """Reading a second output for each continuous component, which moves its spread."""
        return self


class CategoricalHead(Head):
    """Discrete, MultiDiscrete and MultiBinary actions.

    The torso gives every choice as many logits as the widest has. The spare ones are forbidden.
    """

    masked: bool = eqx.field(static=True, default=False)

    def expecting_masks(self) -> Self:
        return dataclasses.replace(self, masked=True)

    @property
    def inputs(self) -> int:
        _, size = spaces.choices(self.space)
        return len(size) * int(size.max())

    def encode(self, actions: Array) -> Array:
        start, _ = spaces.choices(self.space)
        return actions.reshape(len(actions), len(start)) - start

    def decode(self, codes: Array) -> Array:
        start, _ = spaces.choices(self.space)
        return (codes + start).astype(np.int32).reshape(len(codes), *self.space.shape)

    def distribution(self, outputs: Array, mask: Array | None) -> Categorical:
        xp, (_, size) = namespace(outputs), spaces.choices(self.space)
        logits = outputs.reshape(len(outputs), len(size), size.max())
        if size.min() < size.max():
            logits = xp.where(np.arange(size.max()) < size[:, None], logits, FORBIDDEN)
        if mask is not None:  # Lower still: a table may forbid every legal action.
            logits = xp.where(spaces.allowed(mask, self.space), logits, 2 * FORBIDDEN)
        return Categorical(logits)


class GaussianHead(Head):
    """Box actions: `centre + radius * code`.

    Attributes:
        log_std_range: If the spread depends on the state, the bounds that it is kept within.
    """

    log_std: Array
    centre: Array
    radius: Array
    log_std_range: tuple[float, float] | None = eqx.field(static=True, default=None)

    @classmethod
    def create(cls, space: Box, examples: np.ndarray | None = None, log_std: Any = 0.0) -> Self:
        """Scaled to the bounds. Where there are none, to the range of `examples` if given."""
        low, high = (side.ravel().astype(np.float64) for side in (space.low, space.high))
        if examples is None:
            inside = np.clip(0.0, low, high)
            least, most = inside - 1, inside + 1
        else:
            rows = examples.reshape(len(examples), -1)
            least, most = rows.min(axis=0), rows.max(axis=0)
        low, high = np.where(is_bounded(space, examples), [low, high], [least, most])
        centre, radius = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
        parts = (np.full(len(low), part, np.float32) for part in (log_std, centre, radius))
        return cls(spaces.Frozen(space), *parts)  # type: ignore[arg-type]

    @property
    def inputs(self) -> int:
        return math.prod(self.space.shape) * (1 if self.log_std_range is None else 2)

    def encode(self, actions: Array) -> Array:
        return (actions.reshape(len(actions), self.centre.size) - self.centre) / self.radius

    def decode(self, codes: Array) -> Array:
        return (self.centre + self.radius * codes).reshape(len(codes), *self.space.shape)

    def distribution(self, outputs: Array, mask: Array | None = None) -> Any:
        if self.log_std_range is None:
            return Gaussian(outputs, self.log_std)
        mean, shift = outputs[:, : self.centre.size], outputs[:, self.centre.size :]
        return Gaussian(mean, _clip_passing_gradient(self.log_std + shift, *self.log_std_range))

    def log_prob(self, outputs: Array, mask: Array | None, actions: Array) -> Array:
        low, high = (side.ravel().astype("f4") for side in (self.space.low, self.space.high))
        rows, gaussian = actions.reshape(len(actions), -1), self.distribution(outputs)
        return gaussian.censored_log_prob(self.encode(actions), rows <= low, rows >= high)

    def loss(self, outputs: Array, mask: Array | None, actions: Array, key: Any = None) -> Array:
        mean, log_std = self._moments(outputs)
        floored = _clip_passing_gradient(log_std, math.log(LEAST_CLONED_STD), None)
        return -Gaussian(mean, floored).log_prob(self.encode(actions))

    def error(self, outputs: Array, mask: Array | None, actions: Array) -> Array:
        return jnp.square(self.distribution(outputs).mode() - self.encode(actions)).sum(axis=1)

    def absolute_error(self, outputs: Array, mask: Array | None, actions: Array) -> Array:
        return jnp.abs(self.distribution(outputs).mode() - self.encode(actions)).sum(axis=1)

    @property
    def params(self) -> Array:
        return self.log_std

    def with_params(self, params: Array) -> Self:
        return dataclasses.replace(self, log_std=params)

    def with_std(self, least: float | None = None, most: float | None = None) -> Self:
        low = _LOG_STD_RANGE[0] if least is None else math.log(least)
        high = _LOG_STD_RANGE[1] if most is None else math.log(most)
        if self.log_std_range is None:
            return self.with_params(self.log_std.clip(np.float32(low), np.float32(high)))
        return dataclasses.replace(self, log_std_range=(low, high))

    def with_state_dependent_std(self) -> Self:
        return dataclasses.replace(self, log_std_range=_LOG_STD_RANGE)

    def _moments(self, outputs: Array) -> Gaussian:
        """The Gaussian with about the codes' mean and spread."""
        return self.distribution(outputs)


class SquashedGaussianHead(GaussianHead):
    """Its codes pass through tanh, and so stay within the bounds."""

    def distribution(self, outputs: Array, mask: Array | None = None) -> SquashedGaussian:
        return SquashedGaussian(*super().distribution(outputs))

    def log_prob(self, outputs: Array, mask: Array | None, actions: Array) -> Array:
        return Head.log_prob(self, outputs, mask, actions)

    def _moments(self, outputs: Array) -> Gaussian:
        """Cloning fits these, as before tanh an action on a bound is infinitely far.

        The slope of tanh carries the spread across, so draws scatter as much as the data does.
        """
        squashed = self.distribution(outputs)
        slopes = 1 - jax.lax.stop_gradient(squashed.mode()) ** 2
        log_slope = 0.5 * jnp.log(jnp.square(slopes).mean(axis=0) + 1e-6)
        return Gaussian(squashed.mode(), squashed.log_std + log_slope)


def head_for(
    space: Space, examples: np.ndarray | None = None, log_std: float = 0.0, *, squash: bool = False
) -> Head:
    """Only continuous actions that all have bounds can be squashed."""
    if not isinstance(space, Box):
        return CategoricalHead(spaces.Frozen(space))
    cls = SquashedGaussianHead if squash and is_bounded(space, examples).all() else GaussianHead
    return cls.create(space, examples, log_std)


def no_density(who: str, kind: str) -> SettingError:
    return SettingError(
        f"{who} needs the density of one action, which a {kind} policy doesn't have. Copy it into "
        "a plain policy first: tacit train dagger --expert POLICY --env ENV."
    )


def is_bounded(space: Box, examples: np.ndarray | None) -> np.ndarray:
    """Which components have bounds that can set their scale. A type's own extremes don't count."""
    low, high = (side.ravel().astype(np.float64) for side in (space.low, space.high))
    wide_integers = space.dtype.kind in "iu" and space.dtype.itemsize >= 4
    extreme = np.iinfo(np.int32).max if wide_integers else np.finfo(np.float32).max
    bounded: np.ndarray = np.maximum(abs(low), abs(high)) < extreme / 2
    if examples is not None:
        used = np.ptp(examples.reshape(len(examples), -1).astype(np.float64), axis=0)
        bounded &= (used == 0) | (used / _LEAST_USED >= high - low)
    return bounded


def _clip_passing_gradient(values: Array, low: float, high: float | None) -> Array:
    """So that a spread which has reached a bound can leave it again."""
    clipped = values.clip(low, high)
    return clipped if namespace(values) is np else values + jax.lax.stop_gradient(clipped - values)
