"""What the writers of others' formats share: steps as named arrays, and a header for the rest."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import spaces, storage, trees
from tacit.core.trees import Tree
from tacit.data import fields
from tacit.data.episodes import Episodes
from tacit.data.tables.roles import TUPLE_PART, Hints
from tacit.data.tables.table import escape

HEADER = "tacit"
"""The attribute or metadata entry that holds `header` as JSON. Other readers pass over it."""

_SPACES = {"obs": "observation_space", "action": "action_space"}


def header(data: Episodes) -> dict[str, Any]:
    stated = {name: getattr(data, name) for name in _SPACES.values()}
    described = {name: spaces.to_json(space) for name, space in stated.items() if space is not None}
    return {"format_version": storage.FORMAT_VERSION, **described}


def with_header(data: Episodes, text: str | bytes | None, path: Path, hints: Hints) -> Episodes:
    """With the spaces that a file's header states, unless the user chose other columns."""
    if text is None:
        return data
    stored = json.loads(text)
    storage.check_version(path, stored["format_version"])
    kept = [name for role, name in _SPACES.items() if name in stored and role not in hints]
    return data.replace(**{name: spaces.from_json(stored[name]) for name in kept})


def step_arrays(data: Episodes) -> dict[str, Tree]:
    """Every step's parts by name. A next observation that wasn't recorded is NaN."""
    unknown = (data.starts + data.lengths - 1)[~data.has_final]

    def blanked(reached: np.ndarray) -> np.ndarray:
        if len(unknown):
            reached = reached.astype(np.result_type(reached, np.float16), copy=False)
            reached[unknown] = np.nan
        return reached

    steps = data.transitions(need_next=False)._asdict()
    if data.has_final.any():
        following = fields.next_observations(
            data.observations, data.lengths, data.final_observations
        )
        steps["next_observation"] = trees.tree_map(blanked, following)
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
