"""A training state as named arrays. Its structure and its constants are rebuilt, never stored."""

from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from tacit.core import arrays
from tacit.core.errors import RunError
from tacit.rl.algorithm import Constant

T = TypeVar("T")


def capture(state: Any) -> dict[str, np.ndarray]:
    found, _ = jax.tree.flatten_with_path(state, is_leaf=_is_constant)
    return {_name(path): np.array(leaf) for path, leaf in found if not _is_constant(leaf)}


def restore(fresh: T, snapshot: Mapping[str, np.ndarray]) -> T:
    """The state that was captured, given one with the same structure and constants."""

    def stored(path: Any, leaf: Any) -> Any:
        if _is_constant(leaf):
            return leaf
        array = snapshot.get(_name(path))
        if array is None or (array.shape, array.dtype) != (leaf.shape, leaf.dtype):
            raise RunError(
                f"The checkpoint's {_name(path)} doesn't fit this run. "
                "Resume with the same environment and data, or start anew with --init."
            )
        return arrays.to_device(array)

    restored: T = jax.tree.map_with_path(stored, fresh, is_leaf=_is_constant)
    return restored


def _is_constant(node: Any) -> bool:
    return isinstance(node, Constant)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
