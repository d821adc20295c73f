"""Tacit's own file of episodes: the fields of `Episodes`, as arrays under a JSON header."""

from typing import Any

import numpy as np

from tacit.core import spaces, storage
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.data.fields import PER_EPISODE, PER_STEP, SPACES

_ARRAYS = PER_STEP + PER_EPISODE


def write(path: PathLike, fields: dict[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    header = {
        "layout": {name: _pack(fields[name], name, arrays) for name in _ARRAYS},
        "notes": fields["notes"],
        **{name: None if fields[name] is None else spaces.to_json(fields[name]) for name in SPACES},
    }
    storage.write_archive(path, "dataset", header, arrays)


def read(path: PathLike) -> dict[str, Any]:
    header, arrays = storage.read_archive(path, "dataset")
    with storage.damaged(path):
        return {
            "notes": tuple(header["notes"]),
            **{name: _unpack(header["layout"][name], arrays) for name in _ARRAYS},
            **{name: header[name] and spaces.from_json(header[name]) for name in SPACES},
        }


def _pack(tree: Tree, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """The tree with each array replaced by its name. Keys are numbered, as any text can be one."""
    if isinstance(tree, dict):
        return {key: _pack(tree[key], f"{name}.{i}", arrays) for i, key in enumerate(sorted(tree))}
    if isinstance(tree, tuple):
        return [_pack(part, f"{name}.{i}", arrays) for i, part in enumerate(tree)]
    if tree is None:
        return None
    arrays[name] = tree
    return name


def _unpack(layout: Any, arrays: dict[str, np.ndarray]) -> Tree:
    if isinstance(layout, dict):
        return {key: _unpack(part, arrays) for key, part in layout.items()}
    if isinstance(layout, list):
        return tuple(_unpack(part, arrays) for part in layout)
    return None if layout is None else arrays[layout]
