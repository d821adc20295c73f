"""What a stage returned, as a folder, and the cache of those folders.

Each policy, reward and set of episodes is an ordinary file of its kind. The rest is the file
`result`: arrays under a JSON header, which tells where everything goes.
"""

import pkgutil
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tacit
from tacit.core import storage
from tacit.core.errors import DataError, FileError, TacitWarning, suggest
from tacit.report.charts import Chart

_INDEX = "result"
_KINDS = {
    "policy": ("tacit.nn.policy", "Policy"),
    "reward": ("tacit.nn.reward", "Reward"),
    "dataset": ("tacit.data.episodes", "Episodes"),
}

Keys = Sequence[str | int]


def write(folder: Path, value: Any) -> None:
    arrays: dict[str, np.ndarray] = {}

    def pack(value: Any, path: tuple[Any, ...]) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, Chart):
            return {"chart": [pack(part, path) for part in value]}
        if isinstance(value, Mapping):
            return {"dict": [[pack(k, path), pack(v, (*path, k))] for k, v in value.items()]}
        if isinstance(value, list | tuple):
            items = [pack(item, (*path, index)) for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if (kind := _kind(value)) is not None:
            name = re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(map(str, path)))[:80].lower() or kind
            while name == _INDEX or (folder / name).exists():
                name += "_"
            value.save(folder / name)
            return {"file": name, "kind": kind}
        if hasattr(value, "__array__") and np.asarray(value).dtype.kind in "biuf":
            arrays[str(len(arrays))] = np.asarray(value)
            return {"array": str(len(arrays) - 1)}
        raise DataError(
            f"The result{''.join(f'[{step!r}]' for step in path)} is a {type(value).__name__}, "
            "which can't be stored. Return numbers, text, arrays of numbers, policies, rewards, "
            "episodes and charts, in dicts and lists."
        )

    layout = pack(value, ())
    storage.write_archive(folder / _INDEX, "stage", {"layout": layout}, arrays)


def read(folder: Path, path: Keys = ()) -> Any:
    """The result, or the part of it that `path` leads to. Only that part's files are opened."""
    header, arrays = storage.read_archive(folder / _INDEX, "stage")

    def unpack(layout: Any) -> Any:
        match layout:
            case list():
                return [unpack(item) for item in layout]
            case {"tuple": items}:
                return tuple(unpack(items))
            case {"chart": parts}:
                return Chart(*unpack(parts))
            case {"dict": pairs}:
                return dict(unpack(pairs))
            case {"array": name}:
                return arrays[name]
            case {"file": name, "kind": kind}:
                if kind == "dataset":
                    return tacit.load(folder / Path(name).name)
                # A user's network gets its code from the run that goes on with it.
                return pkgutil.resolve_name("tacit.core.modules:load")(
                    folder / Path(name).name, kind
                )
        return layout

    layout, rest = _descend(header["layout"], path)
    value = unpack(layout)
    for step in rest:
        try:
            value = value[step]
        except (LookupError, TypeError):
            raise DataError(f"The result has no item {step!r}.") from None
    return value


def files(folder: Path, path: Keys = ()) -> list[Path]:
    """The files that `read` needs for this part."""
    layout, _ = _descend(_layout(folder), path)
    return [folder / _INDEX, *(folder / name for name, _ in _own_files(layout))]


def _layout(folder: Path) -> Any:
    return storage.read_archive(folder / _INDEX, "stage").header["layout"]


def _kind(value: Any) -> str | None:
    for kind, (module, name) in _KINDS.items():
        if module in sys.modules and isinstance(value, getattr(sys.modules[module], name)):
            return kind
    return None


def _descend(layout: Any, path: Keys) -> tuple[Any, Keys]:
    """Follow `path` through dicts and lists. Returns where that ends, and the steps left."""
    for done, step in enumerate(path):
        match layout:
            case {"dict": pairs}:
                parts = {key: part for key, part in pairs if not isinstance(key, dict)}
            case {"tuple": items} | [*items]:
                parts = dict(enumerate(items)) | dict(enumerate(items, -len(items)))
            case _:
                return layout, path[done:]
        if step not in parts:
            hint = suggest(step, map(str, parts)) if isinstance(step, str) and parts else ""
            raise DataError(f"The result has no item {step!r}. {hint}".strip())
        layout = parts[step]
    return layout, ()


def _own_files(layout: Any) -> Iterator[tuple[str, str]]:
    match layout:
        case {"file": name, "kind": kind}:
            yield Path(name).name, kind
        case {"dict": items} | {"tuple": items} | [*items]:
            for item in items:
                yield from _own_files(item)


class Cache:
    """A study's results, by their stages' keys. Each is there whole or not at all."""

    def __init__(self, study_folder: Path) -> None:
        self._root = study_folder / "stages"

    def __getitem__(self, key: str) -> Path:
        return self._root / key

    def __contains__(self, key: str) -> bool:
        """Whether the result is there, and all of it matches its checksums."""
        if not self[key].exists():
            return False
        try:
            for name, kind in _own_files(_layout(self[key])):
                storage.read_archive(self[key] / name, kind)
        except FileError as error:
            cause = str(error).rpartition(". ")[0]
            warnings.warn(f"{cause}. Its stage runs again.", TacitWarning, stacklevel=2)
            return False
        return True

    def put(self, key: str, files: Mapping[str, bytes]) -> None:
        with storage.atomic_folder(self[key]) as folder:
            for name, content in files.items():
                with storage.atomic(folder / Path(name).name) as temporary:
                    temporary.write_bytes(content)
