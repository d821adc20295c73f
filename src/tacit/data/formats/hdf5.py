"""HDF5 files: named arrays as in D4RL, d3rlpy's episodes, or robomimic's group for each."""

import io
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import trees
from tacit.core.cells import natural
from tacit.core.errors import DataError, require
from tacit.core.wording import counted, listed, shown
from tacit.data import frames, images, memory
from tacit.data.episodes import Episodes
from tacit.data.formats import exchange, named_arrays, splits
from tacit.data.tables import roles
from tacit.data.tables.roles import Hints

MAGIC = b"\x89HDF\r\n\x1a\n"

_LEAST_MAPPED = 2**20
_MOST_UNWRITTEN = 2**26
"""HDF5 reads what was never written as zeros. This many bytes of them are a damaged file's."""


def open_file(path: Path, mode: str = "r") -> Any:
    is_nameless = mode == "r" and not path.resolve().exists()  # HDF5 would look for its name.
    source = io.BytesIO(path.read_bytes()) if is_nameless else path
    return require("h5py", extra="formats").File(source, mode, locking=False)


class Datasets(Mapping[str, Any]):
    """The datasets below a group, by their paths. Each is read when it is asked for."""

    def __init__(self, group: Any) -> None:
        self._h5py, self._id = require("h5py", extra="formats"), group.id
        self._path = group.file.filename if group.file.driver != "fileobj" else None

    def __getitem__(self, name: str) -> np.ndarray:
        h5py = self._h5py  # Its low-level calls take a third of the time for a small dataset.
        dataset = self._filled(name)
        shape, dtype = dataset.shape, dataset.dtype
        memory.check(size := math.prod(shape) * dtype.itemsize, f"'{name}'")
        if self._path and size > _LEAST_MAPPED and roles.meaning(name).role == "next_obs":
            # These are only compared with the observations, so they need no copy in memory.
            offset, is_plain = dataset.get_offset(), dataset.get_type() == h5py.h5t.py_create(dtype)
            if offset is not None and is_plain and dtype.kind in "iuf":
                return np.asarray(np.memmap(self._path, dtype, "r", offset, shape))
        array = np.empty(shape, dtype)
        if size:
            dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
        return array

    def __contains__(self, name: object) -> bool:
        return str(name).encode() in self._id

    def shape(self, name: str) -> Any:
        return self._h5py.h5d.open(self._id, name.encode()).shape

    def pieces(self, name: str) -> Iterator[np.ndarray]:
        dataset = self._h5py.Dataset(self._filled(name))
        return frames.pieces(dataset, dataset.chunks[0] if dataset.chunks else 1)

    def _filled(self, name: str) -> Any:
        dataset = self._h5py.h5d.open(self._id, name.encode())
        is_large = math.prod(dataset.shape) * dataset.dtype.itemsize > _MOST_UNWRITTEN
        if is_large and dataset.get_space_status() != self._h5py.h5d.SPACE_STATUS_ALLOCATED:
            raise ValueError(f"'{name}' claims the shape {dataset.shape}, but was never filled")
        return dataset

    def __iter__(self) -> Iterator[str]:
        names = []

        def visit(name: bytes, info: Any) -> None:
            if info.type == self._h5py.h5o.TYPE_DATASET:
                names.append(name.decode())

        self._h5py.h5o.visit(self._id, visit, info=True)
        return iter(sorted(names, key=natural))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def read(path: Path, hints: Hints, split: str | None = None) -> Episodes:
    with open_file(path) as file:
        if "num_episodes" in file and "actions_0" in file and split is None:
            return _read_d3rlpy(Datasets(file))
        root = file["data"] if "data" in file and hasattr(file["data"], "keys") else file
        if groups := _episode_groups(root):
            notes: list[str] = []
            is_robomimic = "mask" in file or (root != file and "demo_0" in root)
            chosen = _in_split(groups, file.get("mask"), split, notes)
            return _read_groups(
                chosen, hints, "robomimic (HDF5)" if is_robomimic else "HDF5", notes
            )
        if split is not None:
            raise splits.unsplit(split)
        is_d4rl = all(name in root for name in ("observations", "actions", "rewards", "terminals"))
        format, header = "D4RL (HDF5)" if is_d4rl else "HDF5", file.attrs.get(exchange.HEADER)
        datasets = Datasets(root)
        shapes = {name: datasets.shape(name) or () for name in datasets}
        cameras = _cameras(shapes)
        arrays = named_arrays.OnDemand(
            shapes, lambda name: _film([datasets], name) if name in cameras else datasets[name]
        )
        notes = [_note_on(cameras)] * bool(cameras)
        data = named_arrays.read(arrays, hints, format, flat=header is not None, notes=notes)
        return exchange.with_header(data, header, path, hints)


def write(data: Episodes, path: Path) -> None:
    """D4RL's layout. Like D4RL's first files, it may do without next observations."""
    named = exchange.step_arrays(data)
    names = {
        "observation": "observations",
        "action": "actions",
        "reward": "rewards",
        "next_observation": "next_observations",
        "terminated": "terminals",
        "truncated": "timeouts",
    }
    with open_file(path, "w") as file:
        file.attrs[exchange.HEADER] = json.dumps(exchange.header(data))
        for own, name in names.items():
            for place, array in exchange.paths(named[own], name):
                file[place] = array


def _episode_groups(root: Any) -> dict[str, Datasets]:
    """Groups such as `demo_0` and `demo_1`, unless the steps lie beside them."""
    if any(roles.meaning(name).role in ("obs", "action") for name in root):
        return {}
    numbered = {name: root[name] for name in sorted(root, key=natural) if re.search(r"\d$", name)}
    return {name: Datasets(group) for name, group in numbered.items() if hasattr(group, "keys")}


def _in_split(
    groups: dict[str, Datasets], masks: Any, split: str | None, notes: list[str]
) -> dict[str, Datasets]:
    """Each dataset of robomimic's group `mask` lists the names of one split's episodes."""
    lists = masks.items() if hasattr(masks, "items") else ()
    named = {
        name: {member.decode() for member in mask[...].tolist()}
        for name, mask in lists
        if getattr(mask, "ndim", 0) == 1 and mask.dtype.kind in "SO"
    }
    members = splits.chosen(named, split, groups.keys(), notes)
    if unknown := sorted(members - groups.keys()):
        raise DataError(f"mask/{split} lists episodes that the file lacks: {listed(unknown)}.")
    return {name: group for name, group in groups.items() if name in members}


def _read_groups(
    groups: dict[str, Datasets], hints: Hints, format: str, notes: list[str]
) -> Episodes:
    """A camera is read only if it is chosen, and then for all episodes at once."""
    each = list(groups.values())
    held = [list(group) for group in each]
    cameras = _cameras({name: each[0].shape(name) or () for name in held[0]})
    episodes: list[dict[str, Any]] = [
        {name: None if name in cameras else group[name] for name in names}
        for group, names in zip(each, held, strict=True)
    ]
    chosen = roles.assign(held[0], hints).values() if cameras else ()
    for name in sorted(cameras.keys() & set(itertools.chain(*chosen))):
        if lacking := [own for own, group in groups.items() if name not in group]:
            raise DataError(
                f"The camera '{shown(name)}' is missing from {counted(len(lacking), 'episode')}: "
                f"{listed(lacking)}. Choose the other arrays with --obs."
            )
        film, start = _film(each, name), 0
        for episode, group in zip(episodes, each, strict=True):
            episode[name] = film[start : (start := start + group.shape(name)[0])]
    notes = [_note_on(cameras)] * bool(cameras or format != "HDF5") + notes
    return named_arrays.read_episodes(episodes, hints, format, notes)


def _cameras(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    return {name: shape[1:] for name, shape in shapes.items() if images.is_camera(shape[1:])}


def _note_on(cameras: Mapping[str, tuple[int, ...]]) -> str:
    own = {name: shape for name, shape in cameras.items() if roles.meaning(name).role != "next_obs"}
    return images.note_on_cameras(own)


def _film(groups: Sequence[Datasets], camera: str) -> Any:
    """A camera's frames in these groups, end to end."""
    if not (count := sum(group.shape(camera)[0] for group in groups)):
        raise DataError(f"The camera '{shown(camera)}' has no frames. Choose others with --obs.")
    return images.stored(lambda: (part for own in groups for part in own.pieces(camera)), count)


def _read_d3rlpy(datasets: Datasets) -> Episodes:
    names = set(datasets)

    def observations(index: int) -> Any:
        if (name := f"observations_{index}") in names:
            return datasets[name]
        parts = sum(other.startswith(f"{name}_") for other in names)
        return tuple(datasets[f"{name}_{part}"] for part in range(max(parts, 1)))

    episodes = range(min(int(datasets["num_episodes"]), len(names)))
    actions = [datasets[f"actions_{index}"] for index in episodes]
    return Episodes.from_lengths(
        trees.concatenate([observations(index) for index in episodes]),
        np.concatenate(actions),
        np.concatenate([datasets[f"rewards_{index}"] for index in episodes]),
        lengths=[len(part) for part in actions],
        terminated=[datasets[f"terminated_{index}"] for index in episodes],
        format="d3rlpy",
    )
