"""Modules and states of one structure: stacking them, and choosing among them."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array

T = TypeVar("T")


def stacked(members: Sequence[T]) -> T:
    """As one, each of whose arrays has a leading axis for them."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *members)


def alike(members: Sequence[T]) -> list[tuple[list[int], T]]:
    """The places of those that share a structure and shapes, with their stack, by first place."""
    groups: dict[Any, list[int]] = {}
    for place, each in enumerate(members):
        leaves, structure = jax.tree.flatten(each)
        groups.setdefault((structure, *map(np.shape, leaves)), []).append(place)
    return [(places, stacked([members[place] for place in places])) for places in groups.values()]


def member(stack: T, index: Any) -> T:
    """`leaf[index]` of each array: one member of a stack, or some of them."""
    return jax.tree.map(lambda leaf: leaf[index], stack)


def either(condition: Array, yes: T, no: T) -> T:
    """`jnp.where` for two trees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)
