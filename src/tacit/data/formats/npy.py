"""NumPy's `.npy` and `.npz` files, with each header checked before it is believed."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from tacit.data import memory
from tacit.data.formats import pickles

MAGIC = npy_format.MAGIC_PREFIX


def read(file: IO[bytes], size: int) -> np.ndarray:
    """The array in a file of `size` bytes. Pickled objects go through the safe reader."""
    shape, _, dtype = _header(file)
    if dtype.hasobject:
        return np.asarray(pickles.load(file))
    claimed, held = math.prod(shape) * dtype.itemsize, size - file.tell()
    if claimed > held:
        raise ValueError(f"its header claims {claimed:,} bytes of numbers, and {held:,} follow")
    memory.check(claimed, f"An array of shape {shape}")
    file.seek(0)
    return npy_format.read_array(file)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if npy_format.read_magic(file) == (1, 0):
        return npy_format.read_array_header_1_0(file)
    return npy_format.read_array_header_2_0(file)


class Archive(Mapping[str, Any]):
    """The arrays of an `.npz` file. Each is read when it is asked for."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {
            member.filename.removesuffix(".npy"): member
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }

    def __getitem__(self, name: str) -> np.ndarray:
        with self._archive.open(member := self._members[name]) as file:
            return read(file, member.file_size)

    def shape(self, name: str) -> tuple[int, ...] | None:
        """None for pickled objects."""
        with self._archive.open(self._members[name]) as file:
            shape, _, dtype = _header(file)
        return None if dtype.hasobject else shape

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)
