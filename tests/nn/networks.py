"""Networks as users write them."""

import equinox as eqx
import jax


def normed(inputs, outputs, key, activation=jax.nn.silu):
    first, last = jax.random.split(key)
    middle = [eqx.nn.LayerNorm(16), eqx.nn.Lambda(activation), eqx.nn.Dropout(0.5)]
    layers = [eqx.nn.Linear(inputs, 16, key=first), *middle, eqx.nn.Linear(16, outputs, key=last)]
    return eqx.nn.Sequential(layers)


def sorting(inputs, outputs, key):
    return normed(inputs, outputs, key, jax.numpy.sort)
