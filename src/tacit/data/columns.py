"""Per-step arrays as users give them, checked for their form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tacit.core import trees, values
from tacit.core.errors import DataError
from tacit.core.trees import Tree


def rows(given: Any, name: str) -> np.ndarray:
    array = values.as_numbers(given, name)
    if array.ndim == 0 or array.size == 0:
        raise DataError(f"There are no steps in {name}. Give one row for each step.")
    return array


def nested_rows(given: Any, name: str) -> Tree:
    if isinstance(given, list) and given and isinstance(given[0], Mapping):
        try:
            given = {key: [step[key] for step in given] for key in given[0]}
        except KeyError as error:
            raise DataError(f"Some of the {name} lack the key {error}.") from None
    if isinstance(given, Mapping):
        return {key: nested_rows(given[key], f"{name}[{key!r}]") for key in sorted(given)}
    if isinstance(given, tuple):
        return tuple(nested_rows(part, f"{name}[{i}]") for i, part in enumerate(given))
    return rows(given, name)


def check_lengths(steps: int, tree: Tree, name: str) -> None:
    for path, leaf in trees.named_leaves(tree, name):
        if len(leaf) != steps:
            raise DataError(
                f"There are {len(leaf)} rows in {path} and {steps} in actions. "
                "Give one row of each for every step."
            )


def check_alike(model: Tree, other: Tree, name: str) -> None:
    def shapes(tree: Tree) -> Tree:
        return trees.tree_map(lambda leaf: list(leaf.shape[1:]), tree)

    if shapes(model) != shapes(other):
        raise DataError(f"A row of {name} has shape {shapes(other)}, not {shapes(model)}.")
