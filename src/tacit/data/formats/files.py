"""Paths as one dataset: files in turn or side by side, each in the format that its bytes show."""

import bz2
import contextlib
import gzip
import json
import lzma
import math
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from tacit.core import cells, storage
from tacit.core.errors import DataError, FileError
from tacit.core.registry import READERS
from tacit.core.schema import any_encoded
from tacit.core.storage import PathLike
from tacit.core.wording import listed
from tacit.data import fields, memory
from tacit.data.episodes import Episodes
from tacit.data.formats import (
    arrow,
    containers,
    delimited,
    hdf5,
    jsonlines,
    lerobot,
    minari,
    named_arrays,
    npy,
    pickles,
    replay_buffers,
    splits,
    spreadsheet,
    text,
    trajectories,
    zarr_store,
)
from tacit.data.tables import roles, stacking
from tacit.data.tables.roles import Hints
from tacit.data.tables.steps import gather
from tacit.data.tables.table import Column, Table

_SUFFIXES = ".csv .tsv .jsonl .ndjson .parquet .arrow .feather .npz .npy .h5 .hdf5 .pkl .pickle"
_SUFFIXES += " .xlsx .xlsm .ods"
"""In a folder, such files must open. Any other that doesn't is taken for a README or the like."""

_FIXED = ("Tacit", "Minari", "d3rlpy", "imitation")

ZIP = b"PK\x03\x04"

_COMPRESSED: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZLIB = (b"x\x01", b"x^", b"x\x9c", b"x\xda")
"""How the files of `joblib.dump(compress=...)` start."""

_TABLE = re.compile(rb"(?!\s*[\[{#/])[\s -~]{64}")
"""How a table may start, and neither JSON nor a binary format does."""
_KITCHEN = re.compile(r"(?m)^(?=.*\blayout_name\b).*\bjoint_action\b")
"""The header of recorded games of Overcooked."""
_HEADER, _MOST_GROWTH = 4096, 500
_ANY_GROWTH = 2**30
"""Beyond this many bytes, a compressed file may grow only `_MOST_GROWTH` times."""


def locate(path: PathLike) -> Path:
    """The file or folder that a path or the id of a local Minari dataset stands for."""
    if not os.path.exists(Path(path).expanduser()):  # noqa: PTH110 (see `storage.existing`)
        with contextlib.suppress(OSError):
            if minari.find(dataset := minari.root() / path):
                return dataset
    return storage.existing(path)


def read(paths: Sequence[PathLike], hints: Hints, split: str | None = None) -> Episodes:
    found, hints = [locate(path) for path in paths], roles.SharedHints(hints)
    if split is None and (parts := _side_by_side(found, hints)):
        return _read_side_by_side(parts, hints)
    return _read_all(found, found, hints, split, paths[0])


def _read_path(path: Path, hints: Hints, split: str | None) -> Episodes:
    with naming(path):
        if lerobot.recognises(path):
            return lerobot.read(path, hints, split)
        if split is not None and path.is_file() and start(path).startswith(hdf5.MAGIC):
            return hdf5.read(path, hints, split)
        if split is not None and (not path.is_dir() or minari.find(path) or _is_zarr(path)):
            raise splits.unsplit(split)
        if (dataset := minari.find(path)) or not path.is_dir():
            data = minari.read(dataset) if dataset else _read_file(path, hints)
            idle = [role for role in hints if role != "action" or not roles.without_actions(hints)]
            idle = [role for role in idle if role != "layout"]  # A kitchen gives it for any file.
            if idle and data.format.startswith(_FIXED):
                unused = f"This format has no columns to choose: {listed(map(roles.flag, idle))}"
                data = data.replace(notes=(*data.notes, f"{unused} had no effect."))
            return data
        if _is_zarr(path):
            return zarr_store.read(path, hints)
        if storage.is_archive(path / "policy"):
            raise FileError(
                f"{path} is a run's folder, not a dataset. `tacit collect` records its episodes."
            )
        entries = _entries(path)
    certain = [entry for entry in entries if _must_open(entry)]
    if split is None and (parts := _side_by_side(certain, hints) or _side_by_side(entries, hints)):
        return _read_side_by_side(parts, hints)
    return _read_all(entries, certain, hints, split, path)


def _read_all(
    paths: Sequence[Path],
    certain: Sequence[Path],
    hints: Hints,
    split: str | None,
    folder: PathLike,
) -> Episodes:
    """Each file by itself, unless it takes them all to tell what a column holds.

    Those that aren't `certain` are passed over if they don't open.
    """
    read, skipped = [], []
    for path in paths:
        try:
            read.append((path, _read_path(path, hints, split)))
        except (DataError, FileError):
            if path not in certain:
                skipped.append(path.name)
            elif split is None and (tables := _alike_tables(certain)):
                return _joined_in_order(stacking.read(tables, hints), certain)
            else:
                raise
    if not read:
        raise FileError(f"The folder {folder} holds no file of episodes. Check the path.")
    has_words = any(part.schema and any_encoded(part.schema.columns) for _, part in read)
    is_uneven = len({part.rewards is None for _, part in read}) > 1
    data = None
    if (has_words or is_uneven) and (tables := _alike_tables(opened := [p for p, _ in read])):
        with contextlib.suppress(DataError):
            data = _joined_in_order(stacking.read(tables, hints), opened)
    data = data or _join(read)
    notes = [f"Passed over, as holding no episodes: {listed(skipped)}."] * bool(skipped)
    return data.replace(notes=(*data.notes, *notes))


def _alike_tables(paths: Sequence[Path]) -> dict[str, Table]:
    """Their tables, if they are several text files with one header."""
    if len(set(paths)) == len(paths) > 1 and all(
        p.suffix.lower() in (".csv", ".tsv") for p in paths
    ):
        with contextlib.suppress(DataError, FileError):
            tables = {str(path): delimited.open_table(path) for path in paths}
            header, *others = {",".join(table.names) for table in tables.values()}
            if not others and not _KITCHEN.search(header):
                return tables
    return {}


def _joined_in_order(data: Episodes, paths: Iterable[Path]) -> Episodes:
    joined = f"Joined, in this order: {listed(path.name for path in paths)}."
    return data.replace(notes=(joined, *data.notes)).with_time_limit(None)


def _entries(folder: Path) -> list[Path]:
    if (state := folder / "state.json").is_file() and (folder / "dataset_info.json").is_file():
        shards = json.loads(state.read_text(encoding="utf-8"))["_data_files"]  # Hugging Face's.
        return [folder / Path(shard["filename"]).name for shard in shards]
    visible = (entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$")))
    return sorted(visible, key=lambda entry: cells.natural(entry.name))


def _is_zarr(folder: Path) -> bool:
    return zarr_store.recognises(entry.name for entry in folder.iterdir())


def _must_open(path: Path) -> bool:
    if path.is_dir():
        return bool(minari.find(path)) or _is_zarr(path) or any(map(_must_open, _entries(path)))
    return storage.is_archive(path) or any(s.lower() in _SUFFIXES.split() for s in path.suffixes)


def _join(parts: Sequence[tuple[Path, Episodes]]) -> Episodes:
    first, *others = (part for _, part in parts)
    if not others:
        return first
    for path, part in parts:
        with naming(path):
            Episodes.concatenate([first[:1], part[:1]])
    return _joined_in_order(Episodes.concatenate([first, *others]), (path for path, _ in parts))


def _side_by_side(paths: Sequence[Path], hints: Hints) -> dict[str, Path]:
    """The file of each role, if the flags or the files' names say that each holds just one."""
    parts = {}
    for role, hint in roles.selectors(hints):
        if isinstance(hint, str | os.PathLike):
            named = [path for path in paths if path.name == str(hint)]
            if named or ("." in Path(hint).name and os.path.isfile(hint)):  # noqa: PTH113
                parts[role] = named[0] if named else Path(hint)
    left = [path for path in paths if not any(map(path.samefile, parts.values()))]
    for path in list(left):
        words = roles.plain(path.name.partition(".")[0]).split("_")
        endings = (roles.meaning("_".join(words[start:])) for start in range(len(words)))
        role = next((e.role for e in endings if e.role and not e.part and len(e.stem) > 1), "")
        if role in roles.ROLES and role not in parts and role not in hints and path.is_file():
            parts[role] = left.pop(left.index(path))
    if len(left) == 1 and "obs" not in parts and "action" in hints and parts:
        parts["obs"] = left.pop()
    is_whole = "action" in parts or (roles.without_actions(hints) and len(parts) > 1)
    return parts if not left and "obs" in parts and is_whole else {}


def _read_side_by_side(parts: dict[str, Path], given: Hints) -> Episodes:
    names = {role: path.name for role, path in parts.items()}
    if len(set(names.values())) < len(names):
        names = {role: f"{path.name} ({role})" for role, path in parts.items()}
    columns = {}
    for role, path in parts.items():
        with naming(path):
            columns[names[role]] = _read_bare(path, role)
    hints = {role: [names[role]] if role in names else "none" for role in roles.ROLES}
    return named_arrays.read(columns, hints | roles.options(given), "one file for each role")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Whatever goes wrong in the block, the message says in which file."""
    try:
        with storage.damaged(path):
            yield
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _read_file(path: Path, hints: Hints) -> Episodes:
    folder = path.parent
    with _unpacked(path) as path:
        head = start(path)
        if storage.is_archive(path):
            memory.check(path.stat().st_size, "The file")
            stored = fields.read(path)
            data = Episodes.from_lengths(**stored, format="Tacit")
            return data.replace(terminated=stored["terminated"])
        if head.startswith(hdf5.MAGIC):
            return hdf5.read(path, hints)
        if head.startswith(ZIP):
            return _read_zip(path, hints)
        if head.startswith(npy.MAGIC):
            return containers.read(_read_bare(path), hints, "NumPy (.npy)")
        if head.startswith(arrow.PARQUET):
            if lerobot.recognises_table(arrow.library("parquet").read_schema(path)):
                return lerobot.read_table(arrow.open_table(path), hints, folder)
            return arrow.read_parquet(path, hints)
        if head.startswith((arrow.FILE, arrow.STREAM)):
            if trajectories.recognises_table(table := arrow.open_table(path)):
                return trajectories.read_table(table)
            if lerobot.recognises_table(table.schema):
                return lerobot.read_table(table, hints, folder)
            return arrow.read_table(table, hints, "Arrow")
        if pickles.recognises(head):
            with path.open("rb") as file:
                return containers.read(pickles.load(file), hints, "pickle")
        if jsonlines.recognises(opening := _head_of_text(path)):
            return jsonlines.read(path, hints)
        by_column = len(roles.selectors(hints)) > roles.without_actions(hints)
        if _KITCHEN.search(opening, endpos=_HEADER) and not by_column:
            chosen = hints.get("layout"), hints.get("seat")
            games: Episodes = READERS.find("overcooked")(delimited.open_table(path), *chosen)
            return games
        return delimited.read(path, hints)


def _read_bare(path: Path, role: str = "obs") -> Column:
    """All that a file with one role holds, such as the actions. Labels and times stay text."""
    with _unpacked(path) as path:
        if start(path).startswith(npy.MAGIC):
            with path.open("rb") as file:
                return npy.read(file, path.stat().st_size)
        _head_of_text(path)
        table = delimited.open_table(path)
        names = [name for name in table.names if not name.lower().startswith("unnamed")]
        if role in ("episode", "step") and len(names) == 1:
            table.labels[:] = names
            return [cell for chunk in table.read(names) for cell in chunk[names[0]]]
        chosen = {"obs": names, "step": names[:1], "action": names}
        steps, columns = gather(table, chosen, {})
        if columns.are_coded:  # Words get their numbers along with the other files' columns.
            if names[1:]:
                raise DataError("A file for one role can hold words only as its single column.")
            return [cell for chunk in table.read(names) for cell in chunk[names[0]]]
        array: np.ndarray = steps["obs"]
        return array


def start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def _read_zip(path: Path, hints: Hints) -> Episodes:
    with zipfile.ZipFile(path) as archive:
        if zarr_store.recognises(archive.namelist()):
            return zarr_store.read(path, hints)
        if spreadsheet.recognises(archive.namelist()):
            with _scratch() as copy:
                note = spreadsheet.write_text(path, hints.get("sheet"), copy)
                data = delimited.read(copy, hints)
            return data.replace(format="spreadsheet", notes=(note, *data.notes))
        if not (found := npy.Archive(archive)):
            raise DataError(_other_zip(archive.namelist()))
        if trajectories.recognises_npz(found):
            return trajectories.read_npz(found)
        if replay_buffers.recognises(found):
            return replay_buffers.read(found, hints)
        if {"W0", "b0"} <= set(found):
            raise DataError("This holds a policy's weights. Record episodes with `tacit collect`.")
        if len(found) == 1:
            return containers.read(next(iter(found.values())), hints, "NumPy (.npz)")
        is_baselines = {"episode_starts", "episode_returns"} <= set(found)
        return named_arrays.read(
            found, hints, f"{'stable-baselines' if is_baselines else 'NumPy'} (.npz)"
        )


def _other_zip(names: list[str]) -> str:
    if "policy.pth" in names:
        return "This is a Stable-Baselines3 policy. Record episodes with `tacit collect`."
    if "[Content_Types].xml" in names or "mimetype" in names:
        return "This is a document, and no spreadsheet. Save its table as CSV."
    if any(name.endswith("data.pkl") for name in names):
        return "This is a PyTorch file. Save its tensors with np.savez."
    return "This zip file holds no NumPy arrays. Unpack it, and give the files in it."


def _head_of_text(path: Path) -> str:
    try:
        with text.stream(path) as file:
            head = file.read(2**20)
    except FileError:
        raise DataError(
            "This is in no format that Tacit knows. It reads its own files, Minari, HDF5, NumPy, "
            "Parquet, Arrow, CSV, .xlsx, JSON, pickles, zarr and LeRobot's folders. Give any other "
            "data to tacit.load as arrays."
        ) from None
    if not head.strip():
        raise DataError("The file is empty. Give one row for each step.")
    return head


@contextlib.contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """The file itself, or a temporary copy of its content if it is compressed or a pipe."""
    head = start(path) if path.is_file() else b""
    opener = next((each for magic, each in _COMPRESSED.items() if head.startswith(magic)), None)
    is_zlib = head.startswith(_ZLIB) and not head.isascii()
    if path.is_file() and not opener and not is_zlib:
        yield path
        return
    with path.open("rb") as packed, _scratch() as copy:
        stream = opener(packed) if opener else packed
        blocks = _inflated(packed) if is_zlib else iter(lambda: stream.read(2**22), b"")
        with copy.open("wb") as target:
            target.writelines(_limited(blocks, packed.tell if head else lambda: math.inf))
        yield copy


def _limited(blocks: Iterable[bytes], packed_size: Callable[[], float]) -> Iterator[bytes]:
    """The blocks, until they outgrow the memory, the packed bytes so far, or a table's line."""
    size, line, is_table = 0, 0, False
    for block in blocks:
        if not size:
            is_table = bool(_TABLE.match(block)) and not pickles.recognises(block)
        size += len(block)
        line = 0 if b"\n" in block or b"\r" in block else line + len(block)
        delimited.check_line(line * is_table)
        memory.check(size // 2, "The unpacked file")
        if size > max(_ANY_GROWTH, _MOST_GROWTH * packed_size()):
            raise DataError(
                f"This unpacks to over {_MOST_GROWTH} times its size, which recorded data hardly "
                "does. If it is sound, unpack it yourself and give that file."
            )
        yield block


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    """A temporary file. On Linux it has no name, so that it goes however the process ends."""
    if Path("/proc/self/fd").is_dir():
        with tempfile.TemporaryFile() as file:
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "unpacked")


def _inflated(packed: IO[bytes]) -> Iterator[bytes]:
    decompressor = zlib.decompressobj()
    while block := packed.read(2**14):
        yield decompressor.decompress(block)
