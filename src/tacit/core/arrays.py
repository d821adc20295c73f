"""What lets one piece of network code run under NumPy and under JAX.

Training traces it with JAX. `predict` runs it with NumPy, which needs no compilation and no
device, and is quicker for one observation.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")

Array: TypeAlias = Any
"""A NumPy or JAX array."""


class Drawn(NamedTuple):
    """Standard normal numbers that come from outside, as an exported model's do."""

    normal: Array


Randomness: TypeAlias = jax.Array | np.random.Generator
"""A key in compiled code, and a generator on the host."""


def namespace(*arrays: Array) -> Any:
    """NumPy if all are its arrays, and otherwise JAX's version of it."""
    for array in arrays:
        if not isinstance(array, np.ndarray | np.generic):
            return jnp
    return np


def as_key(raw: Array) -> jax.Array:
    """The key for two random words. Philox compiles and runs twice as fast as JAX's default."""
    return jax.random.wrap_key_data(raw, impl="philox4x32")


def typed_like(old: T, new: T) -> T:
    """`new` in the types of `old`. With `jax_enable_x64`, arithmetic would widen a loop's state."""
    typed: T = jax.tree.map(lambda a, b: jnp.asarray(b, jnp.result_type(a)), old, new)
    return typed


def in_blocks(function: Callable[[Any], Any], rows: Any, size: int = 512) -> Any:
    """`function(rows)` for one that treats each row alone, in blocks that fit a CPU's cache."""
    count = len(jax.tree.leaves(rows)[0])
    if count <= size or count % size:
        return function(rows)
    blocks = jax.tree.map(lambda leaf: leaf.reshape(-1, size, *leaf.shape[1:]), rows)
    return jax.tree.map(
        lambda leaf: leaf.reshape(count, *leaf.shape[2:]), jax.lax.map(function, blocks)
    )


def normal(source: Randomness | Drawn, shape: tuple[int, ...]) -> Array:
    if isinstance(source, Drawn):
        return source.normal.reshape(shape)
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


def is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def numbers(leaf: Array) -> Array:
    """A random key's words. Any other array is that itself."""
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


def to_host(tree: Any) -> Any:
    """A NumPy copy, which stays valid after compiled code has reused the original's memory.

    NumPy has no type for a random key, so that is copied where it is.
    """
    return jax.tree.map(lambda leaf: leaf.copy() if is_key(leaf) else np.array(leaf), tree)


def to_device(tree: Any) -> Any:
    """A copy on the device in which no two leaves share memory, so that it can be donated."""
    return jax.device_put(to_host(tree), may_alias=False)
