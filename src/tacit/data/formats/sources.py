"""Paths as one dataset: files one after another, files side by side, folders and Minari ids."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tacit.core import storage
from tacit.core.errors import DataError, FileError
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.data.formats import files, minari, named_arrays
from tacit.data.tables import roles, spellings
from tacit.data.tables.roles import Hints
from tacit.data.tables.steps import natural
from tacit.data.wording import listed

_SUFFIXES = ".csv .tsv .jsonl .ndjson .parquet .arrow .feather .npz .npy .h5 .hdf5 .pkl .pickle"
"""In a folder, such files must open. Any other that doesn't is taken for a README or the like."""

_FIXED = ("Tacit", "Minari", "d3rlpy", "imitation")


def locate(path: PathLike) -> Path:
    """The file or folder that a path or the id of a local Minari dataset stands for."""
    if not os.path.exists(Path(path).expanduser()):  # noqa: PTH110 (see `storage.existing`)
        with contextlib.suppress(OSError):
            if minari.find(dataset := minari.root() / path):
                return dataset
    return storage.existing(path)


def read(paths: Sequence[PathLike], hints: Hints) -> Episodes:
    found, hints = [locate(path) for path in paths], roles.SharedHints(hints)
    if parts := _side_by_side(found, hints):
        return _read_side_by_side(parts)
    return _join([(path, _read_path(path, hints)) for path in found])


def _read_path(path: Path, hints: Hints) -> Episodes:
    with _naming(path):
        if (dataset := minari.find(path)) or not path.is_dir():
            data = minari.read(dataset) if dataset else files.read(path, hints)
            if hints and data.format.startswith(_FIXED):
                unused = f"This format has no columns to choose: {listed(map(roles.flag, hints))}"
                data = data.replace(notes=(*data.notes, f"{unused} had no effect."))
            return data
        if storage.is_archive(path / "policy"):
            raise FileError(
                f"{path} is a run's folder, not a dataset. `tacit collect` records its episodes."
            )
        entries = _entries(path)
    certain = [entry for entry in entries if _must_open(entry)]
    if parts := _side_by_side(certain, hints) or _side_by_side(entries, hints):
        return _read_side_by_side(parts)
    read, skipped = [], []
    for entry in entries:
        try:
            read.append((entry, _read_path(entry, hints)))
        except (DataError, FileError):
            if entry in certain:
                raise
            skipped.append(entry.name)
    if not read:
        raise FileError(f"The folder {path} holds no file of episodes. Check the path.")
    data = _join(read)
    notes = [f"Passed over, as holding no episodes: {listed(skipped)}."] * bool(skipped)
    return data.replace(notes=(*data.notes, *notes))


def _entries(folder: Path) -> list[Path]:
    if (state := folder / "state.json").is_file() and (folder / "dataset_info.json").is_file():
        shards = json.loads(state.read_text(encoding="utf-8"))["_data_files"]  # Hugging Face's.
        return [folder / Path(shard["filename"]).name for shard in shards]
    visible = (entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$")))
    return sorted(visible, key=lambda entry: natural(entry.name))


def _must_open(path: Path) -> bool:
    if path.is_dir():
        return bool(minari.find(path)) or any(map(_must_open, _entries(path)))
    return bool(set(_SUFFIXES.split()) & {s.lower() for s in path.suffixes}) or storage.is_archive(
        path
    )


def _join(parts: Sequence[tuple[Path, Episodes]]) -> Episodes:
    first, *others = (part for _, part in parts)
    if not others:
        return first
    for path, part in parts:
        with _naming(path):
            Episodes.concatenate([first[:0], part[:0]])
    data = Episodes.concatenate([first, *others])
    joined = f"Joined, in this order: {listed(path.name for path, _ in parts)}."
    return data.replace(notes=(joined, *data.notes)).with_time_limit(None)


def _side_by_side(paths: Sequence[Path], hints: Hints) -> dict[str, Path]:
    """The file of each role, if the flags or the files' names say that each holds just one."""
    parts = {}
    for role, hint in hints.items():
        if isinstance(hint, str | os.PathLike):
            named = [path for path in paths if path.name == str(hint)]
            if named or ("." in Path(hint).name and os.path.isfile(hint)):  # noqa: PTH113
                parts[role] = named[0] if named else Path(hint)
    left = [path for path in paths if not any(map(path.samefile, parts.values()))]
    for path in list(left):
        words = spellings.plain(path.name.partition(".")[0]).split("_")
        endings = (spellings.meaning("_".join(words[start:])) for start in range(len(words)))
        role = next((e.role for e in endings if e.role and not e.part and len(e.stem) > 1), "")
        if role in roles.ROLES and role not in parts and role not in hints and path.is_file():
            parts[role] = left.pop(left.index(path))
    if len(left) == 1 and "obs" not in parts and "action" in hints:
        parts["obs"] = left.pop()
    return parts if not left and {"obs", "action"} <= parts.keys() else {}


def _read_side_by_side(parts: dict[str, Path]) -> Episodes:
    names = {role: path.name for role, path in parts.items()}
    if len(set(names.values())) < len(names):
        names = {role: f"{path.name} ({role})" for role, path in parts.items()}
    columns = {}
    for role, path in parts.items():
        with _naming(path):
            columns[names[role]] = files.read_bare(path)
    hints = {role: [names[role]] if role in names else [] for role in roles.ROLES}
    return named_arrays.read(columns, hints, "one file for each role")


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Whatever goes wrong in the block, the message says in which file."""
    try:
        with storage.damaged(path):
            yield
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
