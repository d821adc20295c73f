"""Minari's datasets, read and written without Minari. Loading one never makes its environment."""

import io
import json
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Space, Text, Tuple

from tacit.core import spaces, storage, trees
from tacit.core.errors import DataError, require
from tacit.core.trees import Tree
from tacit.core.wording import counted
from tacit.data import growable_array
from tacit.data.episodes import Episodes
from tacit.data.formats import arrow, hdf5
from tacit.data.tables.roles import TUPLE_PART

_METADATA, _MAIN = "metadata.json", "main_data.hdf5"
_LAYOUT_VERSION = "0.5.0"

Fetch = Callable[[tuple[str | int, ...]], Any]
"""Gives the array at a path of keys and tuple positions within one episode."""


def root() -> Path:
    """Where Minari keeps the datasets that it knows by id."""
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()


def id_of(path: Path) -> str:
    """The id by which Minari finds a dataset in this folder."""
    place, home = path.resolve(), root().resolve()
    return place.relative_to(home).as_posix() if place.is_relative_to(home) else place.name


def find(path: Path) -> Path | None:
    """The `data` folder of the dataset that `path` is, or is the main file of."""
    for folder in (path / "data", path.parent if path.name in (_MAIN, _METADATA) else path):
        if (folder / _METADATA).is_file() and (
            (folder / _MAIN).exists() or (folder / "0").is_dir()
        ):
            return folder
    return None


def read(folder: Path) -> Episodes:
    metadata = json.loads((folder / _METADATA).read_text(encoding="utf-8"))
    if not {"observation_space", "action_space"} <= metadata.keys():
        raise DataError("This Minari dataset states no spaces. Save it again with Minari 0.5.")
    obs_space, action_space = (
        _from_minari(metadata[f"{kind}_space"]) for kind in ("observation", "action")
    )
    if isinstance(action_space, Dict | Tuple):
        raise DataError(
            f"The actions are {spaces.describe(action_space)}. Tacit takes a single array."
        )
    if (numeric := _numeric(obs_space)) is None or isinstance(action_space, Text):
        raise DataError("The observations or the actions are all text. Encode them as numbers.")
    kind = metadata.get("data_format", "hdf5")
    each = _hdf5_episodes if kind == "hdf5" else _arrow_episodes
    episodes = each(folder, metadata["total_episodes"])
    joined = growable_array.join(
        _episode(i, fetch, obs_space, action_space) for i, fetch in enumerate(episodes)
    )
    if joined is None:
        raise DataError("This Minari dataset has no episodes.")
    unfinished = np.count_nonzero(~joined.pop("flagged"))
    notes = [f"{counted(unfinished, 'episode')} had no flag at the end: kept as truncated."]
    notes = notes * bool(unfinished) + [
        f"Left out, as it is text: {name}." for name in _texts(obs_space, "observations")
    ]
    return Episodes.from_lengths(
        **joined,
        observation_space=numeric,
        action_space=action_space,
        format=f"Minari ({'HDF5' if kind == 'hdf5' else kind.title()})",
        notes=tuple(notes),
    )


def write(data: Episodes, folder: Path, name: str) -> None:
    """An HDF5 dataset with the id `name`. Images are stored as they are, not as JPEG."""
    (folder / "data").mkdir()
    obs_space, action_space = data.spaces()
    with hdf5.open_file(folder / "data" / _MAIN, "w") as file:
        for index, episode in enumerate(data):
            group = file.create_group(f"episode_{index}")
            group.attrs.update(id=index, total_steps=episode.steps)
            observed = trees.concatenate([episode.observations, episode.final_observations])
            _store(group, "observations", obs_space, observed)
            _store(group, "actions", action_space, episode.actions)
            steps = episode.transitions(need_next=False)
            group.update(
                rewards=steps.reward, terminations=steps.terminated, truncations=steps.truncated
            )
            group.create_group("infos")
    metadata = {
        "dataset_id": name,
        "minari_version": _LAYOUT_VERSION,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": len(data),
        "total_steps": data.steps,
        "dataset_size": round((folder / "data" / _MAIN).stat().st_size / 1e6, 1),
        "observation_space": json.dumps(_to_minari(obs_space)),
        "action_space": json.dumps(_to_minari(action_space)),
    }
    storage.write_json(folder / "data" / _METADATA, metadata)


def _episode(index: int, fetch: Fetch, obs_space: Space, action_space: Space) -> dict[str, Tree]:
    observations, actions = (
        _values(obs_space, fetch, "observations"),
        _values(action_space, fetch, "actions"),
    )
    rewards, terminated = fetch(("rewards",)), fetch(("terminations",))[-1:].astype(bool)
    sizes = [len(leaf) for leaf in trees.leaves(observations)]
    if not len(actions) or {size - 1 for size in sizes} | {len(rewards)} != {len(actions)}:
        raise DataError(
            f"Episode {index} has {sizes[0]} observations, {len(actions)} actions and "
            f"{len(rewards)} rewards. The dataset is damaged: use another copy."
        )
    return {
        "observations": trees.take(observations, slice(-1)),
        "final_observations": trees.take(observations, slice(-1, None)),
        "actions": actions,
        "rewards": rewards,
        "lengths": np.array([len(actions)]),
        "terminated": terminated,
        "flagged": terminated if terminated[0] else fetch(("truncations",))[-1:].astype(bool),
    }


def _hdf5_episodes(folder: Path, count: int) -> Iterator[Fetch]:
    with hdf5.open_file(folder / _MAIN) as file:
        datasets = hdf5.Datasets(file)
        for index in range(count):

            def fetch(path: tuple[str | int, ...], index: int = index) -> Any:
                keys = (key if isinstance(key, str) else f"{TUPLE_PART}{key}" for key in path)
                return datasets["/".join([f"episode_{index}", *keys])]

            yield fetch


def _arrow_episodes(folder: Path, count: int) -> Iterator[Fetch]:
    for index in range(count):
        files = sorted((folder / str(index)).glob("part-*"))
        if not files:
            raise ValueError(f"episode {index} of {count} is missing")
        table = arrow.library().concat_tables(map(arrow.open_table, files))

        def fetch(path: tuple[str | int, ...], table: Any = table) -> Any:
            array = table[path[0]].combine_chunks()
            for key in path[1:]:
                array = array.field(str(key))
            column = arrow.to_column(array)  # The last row pads all but the observations.
            return column if path[0] == "observations" else column[:-1]

        yield fetch


def _numeric(space: Space) -> Space | None:
    """The space without its parts that are text, or None if nothing is left."""
    if not isinstance(space, Dict | Tuple):
        return None if isinstance(space, Text) else space
    if not (kept := {key: _numeric(part) for key, part in _parts(space)}):
        return None
    parts: Any = kept if isinstance(space, Dict) else kept.values()
    return type(space)(parts)


def _parts(space: Dict | Tuple) -> list[tuple[Any, Space]]:
    """The parts that hold numbers, each with its key or position."""
    parts = space.items() if isinstance(space, Dict) else enumerate(space)
    return [(key, part) for key, part in parts if _numeric(part) is not None]


def _texts(space: Space, name: str) -> list[str]:
    if not isinstance(space, Dict | Tuple):
        return [name] * isinstance(space, Text)
    parts = space.items() if isinstance(space, Dict) else enumerate(space)
    return [found for key, part in parts for found in _texts(part, f"{name}/{key}")]


def _values(space: Space, fetch: Fetch, *path: str | int) -> Tree:
    if isinstance(space, Dict | Tuple):
        parts = {key: _values(part, fetch, *path, key) for key, part in _parts(space)}
        return parts if isinstance(space, Dict) else tuple(parts.values())
    stored, shape = fetch(path), space.shape or ()
    if len(stored) and _is_jpeg(stored[0], shape):
        image = require("PIL.Image", extra="formats")
        stored = [image.open(io.BytesIO(bytes(frame)), formats=["JPEG"]) for frame in stored]
    return np.asarray(stored).reshape(len(stored), *shape)


def _is_jpeg(frame: Any, shape: tuple[int, ...]) -> bool:
    """Minari stores images as JPEG files unless it is told not to."""
    is_flat = len(shape) > 1 and np.ndim(frame) == 1 and len(frame) != math.prod(shape)
    return isinstance(frame, bytes) or is_flat


def _store(group: Any, name: str, space: Any, values: Tree) -> None:
    if isinstance(space, Dict):
        for key in space:
            _store(group.require_group(name), key, space[key], values[key])
    elif isinstance(space, Tuple):
        for index, part in enumerate(space):
            own = values[index] if isinstance(values, tuple) else values[:, index]
            _store(group.require_group(name), f"{TUPLE_PART}{index}", part, own)
    elif "/" in name:
        raise DataError(f"Minari can't store the key {name!r}, which has a slash. Rename it.")
    else:
        array = values.reshape(len(values), *space.shape)
        group[name] = array if isinstance(space, Box) else array.astype(space.dtype)


def _from_minari(stored: Any) -> Space:
    match json.loads(stored) if isinstance(stored, str) else stored:
        case {"type": "Box", "low": low, "high": high, "shape": shape, "dtype": dtype}:
            return Box(np.array(low, dtype), np.array(high, dtype), shape, dtype)
        case {"type": "Dict", "subspaces": parts}:
            return Dict({key: _from_minari(part) for key, part in parts.items()})
        case {"type": "Tuple", "subspaces": parts}:
            return Tuple([_from_minari(part) for part in parts])
        case {"type": "Discrete" | "MultiDiscrete" | "MultiBinary"} as same:
            return spaces.from_json({"start": None, **same})
        case {"type": "Text"}:
            return Text(1)
        case other:
            raise DataError(f"The dataset has a {other['type']} space, which Tacit can't use.")


def _to_minari(space: Space) -> dict[str, Any]:
    match space:
        case Box():
            bounds = {"low": space.low.tolist(), "high": space.high.tolist()}
            return {**spaces.to_json(space), **bounds}
        case Dict():
            return {"type": "Dict", "subspaces": {key: _to_minari(space[key]) for key in space}}
        case Tuple():
            return {"type": "Tuple", "subspaces": [_to_minari(part) for part in space]}
    return {"dtype": str(space.dtype), **spaces.to_json(space)}
