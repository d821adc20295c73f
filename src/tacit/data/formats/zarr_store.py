"""Diffusion Policy's zarr, as a folder or a zip: `data/*` by step, and `meta/episode_ends`."""

import contextlib
import functools
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core.cells import natural
from tacit.core.errors import DataError, require
from tacit.core.wording import shown
from tacit.data import frames, images, memory
from tacit.data.episodes import Episodes
from tacit.data.formats import named_arrays
from tacit.data.tables.roles import Hints

_ENDS = "meta/episode_ends"
_HEADERS = (".zgroup", ".zarray", "zarr.json")


def recognises(names: Iterable[str]) -> bool:
    """Whether a folder's entries, or a zip's members, are those of a zarr."""
    return any(name.rpartition("/")[2] in _HEADERS for name in names)


def read(path: Path, hints: Hints) -> Episodes:
    zarr, nodes = require("zarr", extra="robots"), _nodes(path)
    roots = [node.removesuffix(_ENDS) for node in nodes if f"/{node}".endswith(f"/{_ENDS}")]
    if len(roots) != 1:
        raise DataError(
            f"This holds {len(roots)} arrays called {_ENDS}, and Diffusion Policy's zarr has one, "
            "beside the steps in data/. Give the root of one such zarr."
        )
    below = f"{roots[0]}data/"
    groups = {node.rpartition("/")[0] for node in nodes}
    names = [n.removeprefix(below) for n in nodes if n.startswith(below) and n not in groups]
    kind = zarr.storage.LocalStore if path.is_dir() else zarr.storage.ZipStore
    with kind(path, read_only=True) as store:
        opened = functools.partial(_open, store)
        ends = _numbers(opened(roots[0] + _ENDS), _ENDS)

        def load(name: str) -> Any:
            return ends if name == "episode_ends" else _steps(opened(below + name), name, ends[-1])

        shapes: dict[str, Any] = dict.fromkeys([*names, "episode_ends"], ())
        for name in names:
            with contextlib.suppress(DataError):  # It matters only if the array is asked for.
                shapes[name] = opened(below + name).shape
        cameras = {name: shape[1:] for name, shape in shapes.items() if images.has_sides(shape[1:])}
        return named_arrays.read(
            named_arrays.OnDemand(shapes, load),
            hints,
            "Diffusion Policy (zarr)",
            flat=True,
            notes=[images.note_on_cameras(cameras)],
            stopped=True,
        )


def _nodes(path: Path) -> list[str]:
    """The paths of the groups and arrays. zarr's own list fails if it lacks one array's codec."""
    if path.is_dir():
        members = [file.relative_to(path).as_posix() for file in path.rglob("*")]
    else:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    return sorted({name.rpartition("/")[0] for name in members if recognises([name])}, key=natural)


def _open(store: Any, node: str) -> Any:
    try:
        array = require("zarr", extra="robots").open_array(store, path=node, mode="r")
        if "pickle" in repr((array.filters, array.compressors, array.serializer)).lower():
            raise ValueError("its codec is 'pickle'")
    except ValueError as error:
        if "'pickle'" in str(error):
            problem = "is pickled, and could run code. Save it as numbers"
            raise DataError(f"'{shown(node)}' {problem}.") from None
        if "codec" not in str(error).lower():
            raise
        raise DataError(
            f"zarr can't decode '{shown(node)}': {shown(error, 200)}. Register that codec before "
            "tacit.load, or choose other arrays."
        ) from None
    return array


def _steps(array: Any, name: str, count: int) -> Any:
    if (rows := array.shape[0] if array.ndim else 0) != count:
        raise DataError(
            f"'{shown(name)}' has {rows:,} rows, and the episodes have {count:,} steps by {_ENDS}. "
            "Give one row for each step."
        )
    if count and images.has_sides(array.shape[1:]):
        return images.stored(lambda: frames.pieces(array, array.chunks[0]), count)
    return _numbers(array, name)


def _numbers(array: Any, name: str) -> np.ndarray:
    memory.check(array.nbytes, f"'{shown(name)}'")
    if not array.size:
        raise DataError(f"'{shown(name)}' is empty. Record at least one episode.")
    return np.asarray(array[...])
