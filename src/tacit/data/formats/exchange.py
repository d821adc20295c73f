"""What the writers of others' formats share: steps as named arrays, and a header for the rest."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import spaces, storage, trees
from tacit.core.trees import Tree
from tacit.data.episodes import Episodes
from tacit.data.tables.roles import TUPLE_PART
from tacit.data.tables.table import escape

HEADER = "tacit"
"""The attribute or metadata entry that holds `header` as JSON. Other readers pass over it."""

_SPACES = ("observation_space", "action_space")


def header(data: Episodes) -> dict[str, Any]:
    stated = {name: space for name in _SPACES if (space := getattr(data, name)) is not None}
    described = {name: spaces.to_json(space) for name, space in stated.items()}
    return {"format_version": storage.FORMAT_VERSION, **described}


def with_header(data: Episodes, text: str | bytes | None, path: Path) -> Episodes:
    """With the spaces that a file's header states, if it has one."""
    if text is None:
        return data
    stored = json.loads(text)
    storage.check_version(path, stored["format_version"])
    return data.replace(**{n: spaces.from_json(stored[n]) for n in _SPACES if n in stored})


def step_arrays(data: Episodes) -> dict[str, Tree]:
    """Every step's parts by name. A next observation that wasn't recorded is NaN."""
    last = data.starts + data.lengths - 1

    def following(observations: np.ndarray, finals: np.ndarray) -> np.ndarray:
        shifted = np.concatenate([observations[1:], finals[-1:]])
        shifted[last] = finals
        if not data.has_final.all():
            shifted = shifted.astype(np.result_type(shifted, np.float16), copy=False)
            shifted[last[~data.has_final]] = np.nan
        return shifted

    steps = data.transitions(need_next=False)._asdict()
    if data.has_final.any():
        finals = data.final_observations
        steps["next_observation"] = trees.tree_map(following, data.observations, finals)
    return steps


def paths(tree: Tree, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each array of a tree under the path that `roles.arrange` reads back."""
    if isinstance(tree, tuple):
        tree = {f"{TUPLE_PART}{index}": part for index, part in enumerate(tree)}
    if isinstance(tree, dict):
        for key, part in tree.items():
            yield from paths(part, f"{name}/{escape(key)}")
    elif tree is not None:
        yield name, tree
