"""The fields of `Episodes`: checked as a reader gives them, joined, and in Tacit's own file."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space

from tacit.core import spaces, storage, trees, values
from tacit.core.errors import DataError
from tacit.core.schema import Schema
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.data import frames, images
from tacit.data.frames import Frames

if TYPE_CHECKING:
    from tacit.data.episodes import Episodes

PER_STEP = ("observations", "actions", "rewards", "propensities")
PER_EPISODE = ("lengths", "terminated", "final_observations", "has_final", "end_assumed")
SPACES = ("observation_space", "action_space")


def shaped(
    observations: Any, actions: Any, rewards: Any, final_observations: Any, lengths: Any
) -> dict[str, Any]:
    """As arrays with a row for each step or episode, or an error that says what is off."""
    observations = nested_rows(observations, "observations")
    actions = None if actions is None else rows(actions, "actions")
    lengths = np.asarray(lengths, np.int64)
    steps = int(lengths.sum()) if actions is None else len(actions)
    if lengths.min(initial=1) < 1 or lengths.sum() != steps:
        raise DataError(f"The episodes' lengths don't divide the {steps} steps among them.")
    if final_observations is not None:
        final_observations = nested_rows(final_observations, "final observations")
    elif all(len(leaf) == steps + len(lengths) for leaf in trees.leaves(observations)):
        last = np.cumsum(lengths + 1) - 1
        final_observations = trees.take(observations, last)
        observations = frames.take(observations, np.delete(np.arange(last[-1] + 1), last))
    check_lengths(steps, observations, "observations")
    if rewards is not None:
        rewards = rows(rewards, "rewards")
        rewards = rewards[:, 0] if rewards.shape[1:] == (1,) else rewards
        check_lengths(steps, rewards, "rewards")
    return {
        "observations": observations,
        "actions": actions,
        "rewards": rewards,
        "final_observations": final_observations,
        "lengths": lengths,
    }


def count(observations: Tree, **per_step: Any) -> int:
    """The steps. Observations count last, as they may hold each episode's final one too."""
    for name, given in per_step.items():
        if given is not None:
            return len(rows(given, name))
    return len(trees.leaves(observations)[0])


def joined(parts: Sequence["Episodes"]) -> dict[str, Any]:
    """Those of the parts laid end to end. What may be absent stays only if all parts have it."""
    if not parts:
        raise DataError("There are no episodes to join. Give at least one dataset.")
    each = {name: [getattr(part, name) for part in parts] for name in PER_STEP + PER_EPISODE}
    for name in PER_STEP:
        recorded = [held for held in each[name] if held is not None]
        for other in recorded[1:]:
            check_alike(recorded[0], other, f"another part's {name}")
    notes = [note for part in parts for note in part.notes]
    for name in PER_STEP[1:]:
        if len({held is None for held in each[name]}) > 1:
            each[name] = [None]
            notes.append(f"Only some parts have {name}, so all {name} are left out.")
    stated = {name: [getattr(part, name) for part in parts] for name in SPACES}
    has_finals = any(part.has_final.any() for part in parts)
    each["final_observations"] = [part.padded_finals() for part in parts] if has_finals else [None]
    return {
        **{name: frames.concatenate(own) if own[1:] else own[0] for name, own in each.items()},
        **{name: held[0] for name, held in stated.items() if held.count(held[0]) == len(held)},
        "format": ", ".join(dict.fromkeys(part.format for part in parts)),
        "notes": tuple(dict.fromkeys(notes)),
        "unrecorded": frozenset.intersection(*(part.unrecorded for part in parts)),
    }


def conformed(space: Space, tree: Tree, name: str, model: Tree = None) -> Tree:
    """`values.conform` that leaves frames on disk, and brings images to the space's scale.

    `model` has the observations that show the images' own scale, if `tree` has only a few.
    """
    model = tree if model is None else model
    if isinstance(space, Dict) and isinstance(tree, dict) and set(space) <= set(tree):
        keys = spaces.keys(space)
        return {k: conformed(space[k], tree[k], f"{name}[{k!r}]", model[k]) for k in keys}
    if not (isinstance(space, Box) and isinstance(tree, np.ndarray | Frames)):
        return values.conform(space, tree, name)
    rescale = images.rescaling(model, space)

    def conform(part: np.ndarray) -> Any:
        return values.conform(space, rescale(part) if rescale else part, name)

    if not isinstance(tree, Frames):
        return conform(tree)
    if (tree.shape[1:], tree.dtype, rescale) == (space.shape, values.working_dtype(space), None):
        return tree
    if space.dtype == np.uint8 and not rescale:  # Any frame may hold a number that is no byte.
        for piece in frames.pieces(tree):
            conform(piece)
    return tree.mapped(conform)


def rows(given: Any, name: str) -> Any:
    array = given if isinstance(given, Frames) else values.as_numbers(given, name)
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


def padded_finals(observations: Tree, lengths: np.ndarray, finals: Tree, known: np.ndarray) -> Tree:
    """The final observations, with each episode's last state standing in for one not `known`."""
    last = frames.take(observations, np.cumsum(lengths) - 1)
    if finals is None:
        return last
    return frames.take(
        frames.concatenate([last, finals]), np.arange(len(known)) + len(known) * known
    )


def next_observations(observations: Tree, lengths: np.ndarray, finals: Tree) -> Tree:
    """Each step's next observation."""
    last = np.cumsum(lengths) - 1

    def shifted(observed: Any, final: Any) -> Any:
        if isinstance(observed, Frames):
            rows = np.arange(1, len(observed) + 1)
            rows[last] = len(observed) + np.arange(len(last))
            return frames.concatenate([observed, final]).select(rows)
        reached = np.concatenate([observed[1:], final[-1:]])
        reached[last] = final
        return reached

    return trees.tree_map(shifted, observations, finals)


def write(path: PathLike, fields: dict[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    header = {
        "layout": {name: _pack(fields[name], name, arrays) for name in PER_STEP + PER_EPISODE},
        "notes": fields["notes"],
        "schema": fields["schema"] and fields["schema"].to_json(),
        **{name: None if fields[name] is None else spaces.to_json(fields[name]) for name in SPACES},
    }
    storage.write_archive(path, "dataset", header, arrays)


def read(path: PathLike) -> dict[str, Any]:
    header, arrays = storage.read_archive(path, "dataset")
    with storage.damaged(path):
        layout = {"propensities": None, **header["layout"]}
        return {
            "notes": tuple(header["notes"]),
            "schema": header.get("schema") and Schema.from_json(header["schema"]),
            **{name: _unpack(layout[name], arrays) for name in PER_STEP + PER_EPISODE},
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
