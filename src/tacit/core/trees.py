"""Arrays nested in dicts and tuples, as Dict and Tuple spaces hold them.

`jax.tree` does the same, but reading and inspecting data must not import JAX. Like JAX, these
functions visit a dict's keys in sorted order.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

Tree: TypeAlias = Any
"""An array or None, or a dict, tuple or named tuple of trees."""


def tree_map(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the matching leaves of trees of one structure."""
    if isinstance(tree, dict):
        return {k: tree_map(function, tree[k], *(o[k] for o in others)) for k in sorted(tree)}
    if isinstance(tree, tuple):
        parts = [tree_map(function, *group) for group in zip(tree, *others, strict=True)]
        return tree._make(parts) if hasattr(tree, "_make") else tuple(parts)
    return None if tree is None else function(tree, *others)


def named_leaves(tree: Tree, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with its path from `name`, such as `observations['angle']`."""
    if isinstance(tree, dict):
        for key in sorted(tree):
            yield from named_leaves(tree[key], f"{name}[{key!r}]")
    elif isinstance(tree, tuple):
        for index, part in enumerate(tree):
            yield from named_leaves(part, f"{name}[{index}]")
    elif tree is not None:
        yield name, tree


def leaves(tree: Tree) -> list[Any]:
    return [leaf for _, leaf in named_leaves(tree)]


def take(tree: Tree, index: Any) -> Tree:
    """`leaf[index]` of every leaf."""
    return tree_map(lambda leaf: leaf[index], tree)


def stack(trees: Sequence[Tree]) -> Tree:
    return tree_map(lambda *parts: np.array(parts), *trees)


def concatenate(trees: Sequence[Tree]) -> Tree:
    return tree_map(lambda *parts: np.concatenate(parts), *trees)
