"""Telling one file's format from its content."""

import bz2
import contextlib
import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from tacit.core import storage
from tacit.core.errors import DataError
from tacit.data import memory, native
from tacit.data.episodes import Episodes
from tacit.data.formats import (
    arrow,
    containers,
    delimited,
    hdf5,
    jsonlines,
    named_arrays,
    npy,
    pickles,
    text,
    trajectories,
)
from tacit.data.tables.assembly import assemble
from tacit.data.tables.roles import Hints
from tacit.data.tables.steps import gather

ZIP = b"PK\x03\x04"

_COMPRESSED: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZLIB = (b"x\x01", b"x^", b"x\x9c", b"x\xda")
"""How the files of `joblib.dump(compress=...)` start."""


def read(path: Path, hints: Hints) -> Episodes:
    with _unpacked(path) as path:
        head = start(path)
        if storage.is_archive(path):
            memory.check(path.stat().st_size, "The file")
            fields = native.read(path)
            data = Episodes.from_lengths(**fields, format="Tacit")
            return data.replace(terminated=fields["terminated"])
        if head.startswith(hdf5.MAGIC):
            return hdf5.read(path, hints)
        if head.startswith(ZIP):
            return _read_npz(path, hints)
        if head.startswith(npy.MAGIC):
            return containers.read(_read_npy(path), hints, "NumPy (.npy)")
        if head.startswith(arrow.PARQUET):
            return arrow.read_parquet(path, hints)
        if head.startswith((arrow.FILE, arrow.STREAM)):
            if trajectories.recognises_table(table := arrow.open_table(path)):
                return trajectories.read_table(table)
            return arrow.read_table(table, hints, "Arrow")
        if pickles.recognises(head):
            with path.open("rb") as file:
                return containers.read(pickles.load(file), hints, "pickle")
        _check_text(path)
        if jsonlines.recognises(path):
            return jsonlines.read(path, hints)
        return assemble(delimited.open_table(path), hints)


def read_bare(path: Path) -> np.ndarray:
    """All the numbers of a file that holds one role, such as the actions."""
    with _unpacked(path) as path:
        if start(path).startswith(npy.MAGIC):
            return _read_npy(path)
        _check_text(path)
        table = delimited.open_table(path)
        names = [name for name in table.names if not name.lower().startswith("unnamed")]
        array: np.ndarray = gather(table, {"obs": names, "step": names[:1], "action": names})["obs"]
        return array


def start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def _read_npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        return npy.read(file, path.stat().st_size)


def _read_npz(path: Path, hints: Hints) -> Episodes:
    with zipfile.ZipFile(path) as archive:
        if not (found := npy.Archive(archive)):
            raise DataError(_other_zip(archive.namelist()))
        if trajectories.recognises_npz(found):
            return trajectories.read_npz(found)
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
        return "This is a spreadsheet or a document. Save the sheet as CSV."
    if any(name.endswith("data.pkl") for name in names):
        return "This is a PyTorch file. Save its tensors with np.savez."
    return "This zip file holds no NumPy arrays. Unpack it, and give the files in it."


def _check_text(path: Path) -> None:
    if text.encoding(path) is None:
        raise DataError(
            "This is in no format that Tacit knows. It reads its own files, Minari, HDF5, NumPy, "
            "Parquet, Arrow, CSV, JSON and pickles. Give any other data to tacit.load as arrays."
        )
    if not any(line.strip() for line in text.lines(path)):
        raise DataError("The file is empty. Give one row for each step.")


@contextlib.contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """The file itself, or a temporary copy of its content if it is compressed or a pipe."""
    head = start(path) if path.is_file() else b""
    opener = next((each for magic, each in _COMPRESSED.items() if head.startswith(magic)), None)
    is_zlib = head.startswith(_ZLIB) and text.encoding(path) is None
    if path.is_file() and not opener and not is_zlib:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder, (opener or open)(path, "rb") as source:
        with (copy := Path(folder, path.name)).open("wb") as target:
            for block in _inflated(source) if is_zlib else iter(lambda: source.read(2**24), b""):
                target.write(block)
                memory.check(target.tell() // 2, "The unpacked file")
        yield copy


def _inflated(source: IO[bytes]) -> Iterator[bytes]:
    decompressor = zlib.decompressobj()
    while block := source.read(2**16):
        yield decompressor.decompress(block)
