"""What lets one piece of network code run under NumPy and under JAX.

Training traces it with JAX. `predict` runs it with NumPy, which needs no compilation and no
device, and is quicker for one observation.
"""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Array: TypeAlias = Any
"""A NumPy or JAX array."""

Randomness: TypeAlias = jax.Array | np.random.Generator
"""A key in compiled code, and a generator on the host."""


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray | np.generic) else jnp


def normal(source: Randomness, shape: tuple[int, ...]) -> Array:
    if isinstance(source, np.random.Generator):
        return source.standard_normal(shape, np.float32)
    return jax.random.normal(source, shape)


def uniform(source: Randomness, shape: tuple[int, ...]) -> Array:
    if isinstance(source, np.random.Generator):
        return source.random(shape, np.float32)
    return jax.random.uniform(source, shape)


def gumbel(source: Randomness, shape: tuple[int, ...]) -> Array:
    if isinstance(source, np.random.Generator):
        return source.gumbel(size=shape).astype(np.float32)
    return jax.random.gumbel(source, shape)


def to_host(tree: Any) -> Any:
    """A NumPy copy, which stays valid after compiled code has reused the original's memory."""
    return jax.tree.map(np.array, tree)


def to_device(tree: Any) -> Any:
    """A copy on the device in which no two leaves share memory, so that it can be donated."""
    return jax.device_put(to_host(tree), may_alias=False)
