"""Distributions over action codes: one row for each observation, one column for each component."""

import math
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr

from tacit.core import arrays
from tacit.core.arrays import Array, Randomness, namespace

FORBIDDEN = -1e9
"""The logit of an option that can't be taken. It is finite, so that 0 · log 0 stays 0."""

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_SATURATED = 5.0
"""Beyond this, tanh is too near ±1 for an action in single precision to tell what went in."""


class Categorical(NamedTuple):
    """Independent choices. `logits` has the shape (rows, choices, options)."""

    logits: Array

    def mode(self) -> Array:
        return self.logits.argmax(axis=-1)

    def sample(self, key: Randomness) -> Array:
        return (self.logits + arrays.gumbel(key, self.logits.shape)).argmax(axis=-1)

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

    def sample(self, key: Randomness) -> Array:
        std = namespace(self.mean).exp(self.log_std)
        return self.mean + std * arrays.normal(key, self.mean.shape)

    def rsample(self, noise: Array) -> tuple[Array, Array]:
        """The draw that standard normal `noise` decides, and its log-density."""
        codes = self.mean + jnp.exp(self.log_std) * noise
        return codes, self.log_prob(codes)

    def log_prob(self, codes: Array) -> Array:
        standard = (codes - self.mean) * jnp.exp(-self.log_std)
        return -(0.5 * standard**2 + self.log_std + _LOG_SQRT_2PI).sum(axis=-1)

    def censored_log_prob(self, codes: Array, at_low: Array, at_high: Array) -> Array:
        """Of clipped draws: a component on its bound has the mass of the whole tail beyond it."""
        standard = (codes - self.mean) * jnp.exp(-self.log_std)
        inside = -(0.5 * standard**2 + self.log_std + _LOG_SQRT_2PI)
        tail = log_ndtr(jnp.where(at_low, standard, -standard))
        return jnp.where(at_low | at_high, tail, inside).sum(axis=-1)

    def entropy(self) -> Array:
        return jnp.broadcast_to(self.log_std + 0.5 + _LOG_SQRT_2PI, self.mean.shape).sum(axis=-1)


class SquashedGaussian(NamedTuple):
    """tanh *u*, for a Gaussian *u* with this `mean` and `log_std` (Haarnoja et al. 2018).

    log *p*(*a*) = log *N*(*u*) − log(1 − tanh² *u*).
    """

    mean: Array
    log_std: Array

    def mode(self) -> Array:
        """Really the median, which is what the field takes for this policy's likeliest action."""
        return namespace(self.mean).tanh(self.mean)

    def sample(self, key: Randomness) -> Array:
        return namespace(self.mean).tanh(Gaussian(*self).sample(key))

    def rsample(self, noise: Array) -> tuple[Array, Array]:
        inner, log_prob = Gaussian(*self).rsample(noise)
        return jnp.tanh(inner), log_prob - log_tanh_slope(inner).sum(axis=-1)

    def log_prob(self, codes: Array) -> Array:
        """A component that tanh has saturated has the mass of the whole tail."""
        edge = math.tanh(_SATURATED)
        inner, low, high = jnp.arctanh(codes.clip(-edge, edge)), codes <= -edge, codes >= edge
        slopes = jnp.where(low | high, 0, log_tanh_slope(inner)).sum(axis=-1)
        return Gaussian(*self).censored_log_prob(inner, low, high) - slopes

    def entropy(self) -> Array:
        """By Gauss–Hermite quadrature, as it has no closed form."""
        nodes, weights = np.array(np.polynomial.hermite_e.hermegauss(15), np.float32)
        inner = self.mean[..., None] + jnp.exp(self.log_std)[..., None] * nodes
        slopes = log_tanh_slope(inner) @ (weights / weights.sum())
        return Gaussian(*self).entropy() + slopes.sum(axis=-1)


Distribution: TypeAlias = Categorical | Gaussian | SquashedGaussian


def log_tanh_slope(inner: Array) -> Array:
    """log(1 − tanh² *u*), in a form that stays finite where tanh rounds to ±1."""
    return 2 * (math.log(2) - inner - jax.nn.softplus(-2 * inner))
