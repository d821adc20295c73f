"""HDF5 files: named arrays as in D4RL, d3rlpy's episodes, or a group for each episode."""

import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import trees
from tacit.core.errors import require
from tacit.data import memory
from tacit.data.episodes import Episodes
from tacit.data.formats import exchange, named_arrays
from tacit.data.tables import roles
from tacit.data.tables.roles import Hints
from tacit.data.tables.steps import natural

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
        dataset = h5py.h5d.open(self._id, name.encode())
        shape, dtype = dataset.shape, dataset.dtype
        if (size := math.prod(shape) * dtype.itemsize) > _MOST_UNWRITTEN:
            if dataset.get_space_status() != h5py.h5d.SPACE_STATUS_ALLOCATED:
                raise ValueError(f"'{name}' claims the shape {shape}, but was never filled")
            memory.check(size, f"'{name}'")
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

    def __iter__(self) -> Iterator[str]:
        names = []

        def visit(name: bytes, info: Any) -> None:
            if info.type == self._h5py.h5o.TYPE_DATASET:
                names.append(name.decode())

        self._h5py.h5o.visit(self._id, visit, info=True)
        return iter(sorted(names, key=natural))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def read(path: Path, hints: Hints) -> Episodes:
    with open_file(path) as file:
        if "num_episodes" in file and "actions_0" in file:
            return _read_d3rlpy(Datasets(file))
        root = file["data"] if "data" in file and hasattr(file["data"], "keys") else file
        if groups := _episode_groups(root):
            return named_arrays.read_episodes(groups, hints, "HDF5")
        is_d4rl = all(name in root for name in ("observations", "actions", "rewards", "terminals"))
        format, header = "D4RL (HDF5)" if is_d4rl else "HDF5", file.attrs.get(exchange.HEADER)
        data = named_arrays.read(Datasets(root), hints, format, flat=header is not None)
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


def _episode_groups(root: Any) -> list[Datasets]:
    """Groups such as `demo_0` and `demo_1`, unless the steps lie beside them."""
    if any(roles.meaning(name).role in ("obs", "action") for name in root):
        return []
    numbered = (root[name] for name in sorted(root, key=natural) if re.search(r"\d$", name))
    return [Datasets(group) for group in numbered if hasattr(group, "keys")]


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
