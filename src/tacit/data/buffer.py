"""A replay buffer that lives inside compiled code."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import trees
from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.core.trees import Tree
from tacit.data import memory

_MOST_ROWS, _MOST_BYTES = 200_000, 2**29


def default_capacity(row: Tree) -> int:
    return min(_MOST_ROWS, _MOST_BYTES // sum(leaf.nbytes for leaf in trees.leaves(row)))


class Buffer(Module):
    """The newest `capacity` rows that were added. Rows are trees, such as `Transitions`."""

    rows: Tree
    size: Array
    cursor: Array

    @classmethod
    def empty(cls, like: Tree, capacity: int) -> Self:
        """Room for rows with the shapes and types of those in the batch `like`."""
        size = capacity * sum(leaf[0].nbytes for leaf in trees.leaves(like))
        memory.check(size, f"A replay of {capacity:,} steps", "Lower --replay.")
        rows = trees.tree_map(lambda leaf: np.zeros((capacity, *leaf.shape[1:]), leaf.dtype), like)
        return cls(rows, np.int32(0), np.int32(0))

    @property
    def capacity(self) -> int:
        return len(trees.leaves(self.rows)[0])

    def add(self, batch: Tree) -> Self:
        batch = trees.take(batch, slice(-self.capacity, None))
        count = len(trees.leaves(batch)[0])
        slots = (self.cursor + jnp.arange(count)) % self.capacity

        def write(old: Array, new: Array) -> Array:
            return jnp.asarray(old).at[slots].set(new.astype(old.dtype), unique_indices=True)

        size = jnp.minimum(self.size + count, self.capacity)
        cursor = (slots[-1] + 1) % self.capacity
        return type(self)(trees.tree_map(write, self.rows, batch), size, cursor)

    def draw(self, key: jax.Array, *shape: int) -> Array:
        """The numbers of rows drawn with replacement, in an array of this shape."""
        return jax.random.randint(key, shape, 0, self.size)

    def __getitem__(self, slots: Array) -> Tree:
        return trees.tree_map(lambda leaf: jnp.asarray(leaf)[slots], self.rows)


class Reservoir(Module):
    """A sample of fixed size in which every batch that was ever added has an equal share."""

    buffer: Buffer
    batches: Array

    @classmethod
    def empty(cls, like: Tree) -> Self:
        """With as many rows as the batch `like`, and of their kind."""
        return cls(Buffer(like, np.int32(len(trees.leaves(like)[0])), np.int32(0)), np.int32(0))

    def add(self, batch: Tree, key: jax.Array) -> Self:
        # The n-th batch takes each slot with the chance 1/n, so one draw decides both whether
        # a slot is taken and by which row.
        count, batches = len(trees.leaves(batch)[0]), self.batches + 1
        rows = jax.random.uniform(key, (self.buffer.capacity,)) * batches * count
        taken = jnp.minimum(rows, count - 1).astype(jnp.int32)

        def mix(old: Array, new: Array) -> Array:
            chosen = (rows < count).reshape(-1, *[1] * (old.ndim - 1))
            return jnp.where(chosen, jnp.asarray(new)[taken].astype(old.dtype), old)

        mixed = trees.tree_map(mix, self.buffer.rows, batch)
        return type(self)(Buffer(mixed, self.buffer.size, self.buffer.cursor), batches)
