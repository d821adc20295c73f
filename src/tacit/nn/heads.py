"""Between an environment's actions and the codes that networks work with.

A continuous action's code is scaled so that its bounds are ±1. A discrete action's code is a row
of indices counted from zero. Algorithms see only codes, so none of them handles bounds or offsets.
"""

import dataclasses
import math
from typing import Any, Self, TypeAlias

import equinox as eqx
import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core import spaces
from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module, storable
from tacit.core.trees import Tree
from tacit.nn.distributions import FORBIDDEN, Categorical, Distribution, Gaussian

_WIDEST = 1e6
"""Bounds further apart than this are taken to mean "unbounded", and set no scale."""
_SATURATED = 6.0
"""Beyond this code, tanh is too near ±1 for an action to tell what the code was."""


def bounded(space: Box) -> np.ndarray:
    """Which components have bounds that can set their scale."""
    return space.high.ravel().astype(np.float64) - space.low.ravel() < _WIDEST


@storable("continuous")
class Continuous(Module):
    """Box actions: `centre + radius * code`, with the code passed through tanh if `squash`."""

    frozen: spaces.Frozen = eqx.field(static=True)
    centre: Array
    radius: Array
    squash: bool = eqx.field(static=True, default=False)

    @classmethod
    def create(cls, space: Box, examples: np.ndarray | None = None, squash: bool = False) -> Self:
        """Scaled to the bounds. Where there are none, to the range of `examples` if given."""
        low, high = (side.ravel().astype(np.float64) for side in (space.low, space.high))
        if examples is None:
            inside = np.clip(0.0, low, high)
            least, most = inside - 1, inside + 1
        else:
            rows = examples.reshape(len(examples), -1)
            least, most = rows.min(axis=0), rows.max(axis=0)
        low, high = np.where(bounded(space), [low, high], [least, most])
        centre, radius = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
        return cls(spaces.Frozen(space), centre.astype("f4"), radius.astype("f4"), squash)

    @property
    def space(self) -> Any:
        return self.frozen.space

    @property
    def outputs(self) -> int:
        return math.prod(self.space.shape)

    def distribution(self, outputs: Array, log_std: Array, mask: None = None) -> Gaussian:
        return Gaussian(outputs, log_std)

    def encode(self, actions: Array) -> Array:
        codes = (actions.reshape(len(actions), self.outputs) - self.centre) / self.radius
        return namespace(codes).arctanh(codes.clip(-1 + 1e-6, 1 - 1e-6)) if self.squash else codes

    def decode(self, codes: Array) -> Array:
        """Actions, not yet clipped: a learner needs the density of what it really drew."""
        codes = namespace(codes).tanh(codes) if self.squash else codes
        return (self.centre + self.radius * codes).reshape(len(codes), *self.space.shape)


@storable("choices")
class Choices(Module):
    """Discrete, MultiDiscrete and MultiBinary actions.

    The network gives every choice as many logits as the widest has. The spare ones are forbidden.
    """

    frozen: spaces.Frozen = eqx.field(static=True)

    @property
    def space(self) -> Any:
        return self.frozen.space

    @property
    def outputs(self) -> int:
        _, size = spaces.choices(self.space)
        return len(size) * int(size.max())

    def distribution(self, outputs: Array, log_std: None, mask: Array | None = None) -> Categorical:
        xp, (_, size) = namespace(outputs), spaces.choices(self.space)
        logits = outputs.reshape(len(outputs), len(size), size.max())
        if size.min() < size.max():
            logits = xp.where(np.arange(size.max()) < size[:, None], logits, FORBIDDEN)
        if mask is not None:
            logits = xp.where(mask[:, None] != 0, logits, FORBIDDEN)
        return Categorical(logits)

    def encode(self, actions: Array) -> Array:
        start, _ = spaces.choices(self.space)
        return actions.reshape(len(actions), len(start)) - start

    def decode(self, codes: Array) -> Array:
        start, _ = spaces.choices(self.space)
        return (codes + start).astype(np.int32).reshape(len(codes), *self.space.shape)


Codec: TypeAlias = Continuous | Choices


def codec_for(space: Space, examples: np.ndarray | None = None) -> Codec:
    if isinstance(space, Box):
        return Continuous.create(space, examples)
    return Choices(spaces.Frozen(space))


def squashed(codec: Codec) -> Codec:
    """The same, through tanh, if it is of continuous actions that all have bounds."""
    if isinstance(codec, Continuous) and bounded(codec.space).all():
        return dataclasses.replace(codec, squash=True)
    return codec


def likeliest_codes(codec: Codec, actions: Array, distribution: Distribution) -> Array:
    """`codec.encode(actions)`, with the mean standing in for a code that tanh has lost."""
    codes = codec.encode(actions)
    if not (isinstance(codec, Continuous) and isinstance(distribution, Gaussian) and codec.squash):
        return codes
    xp, mean = namespace(distribution.mean), distribution.mean
    lost = xp.minimum(abs(codes), xp.sign(codes) * mean) > _SATURATED
    return xp.where(lost, mean, codes)


def action_mask(observations: Tree, space: Space) -> Array | None:
    """As in PettingZoo, a Dict observation's `action_mask` says which actions are legal."""
    mask = observations.get("action_mask") if isinstance(observations, dict) else None
    return mask if spaces.is_mask(getattr(mask, "shape", ())[1:], space) else None
