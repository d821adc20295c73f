"""Distributions over action codes: one row for each observation, one column for each component."""

import math
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from tacit.core import arrays
from tacit.core.arrays import Array, Randomness

FORBIDDEN = -1e9
"""The logit of an option that can't be taken. It is finite, so that 0 · log 0 stays 0."""

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Categorical(NamedTuple):
    """Independent choices. `logits` has the shape (rows, choices, options)."""

    logits: Array

    def mode(self) -> Array:
        return self.logits.argmax(axis=-1)

    def sample(self, source: Randomness) -> Array:
        return (self.logits + arrays.gumbel(source, self.logits.shape)).argmax(axis=-1)

    def log_prob(self, codes: Array) -> Array:
        # Selecting by mask has no scatter in its gradient, and so repeats exactly on a GPU.
        chosen = codes[..., None] == jnp.arange(self.logits.shape[-1])
        return jnp.where(chosen, jax.nn.log_softmax(self.logits), 0).sum(axis=(-2, -1))

    def entropy(self) -> Array:
        log_probs = jax.nn.log_softmax(self.logits)
        return -(jnp.exp(log_probs) * log_probs).sum(axis=(-2, -1))


class Gaussian(NamedTuple):
    """Independent normal components. `log_std` broadcasts against `mean`."""

    mean: Array
    log_std: Array

    def mode(self) -> Array:
        return self.mean

    def sample(self, source: Randomness) -> Array:
        std = arrays.namespace(self.mean).exp(self.log_std)
        return self.mean + std * arrays.normal(source, self.mean.shape)

    def log_prob(self, codes: Array) -> Array:
        standard = (codes - self.mean) * jnp.exp(-self.log_std)
        return -(0.5 * standard**2 + self.log_std + _LOG_SQRT_2PI).sum(axis=-1)

    def censored_log_prob(self, codes: Array, at_low: Array, at_high: Array) -> Array:
        """Of clipped draws: a component on its bound has the mass of the whole tail beyond it."""
        standard = (codes - self.mean) * jnp.exp(-self.log_std)
        inside = -(0.5 * standard**2 + self.log_std + _LOG_SQRT_2PI)
        tail = jax.scipy.special.log_ndtr(jnp.where(at_low, standard, -standard))
        return jnp.where(at_low | at_high, tail, inside).sum(axis=-1)

    def entropy(self) -> Array:
        return jnp.broadcast_to(self.log_std + 0.5 + _LOG_SQRT_2PI, self.mean.shape).sum(axis=-1)


Distribution: TypeAlias = Categorical | Gaussian
