"""Camera frames that stay on disk, and are read as they are needed, by compiled code too."""

import dataclasses
import functools
import itertools
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tacit.core import trees
from tacit.core.errors import DataError
from tacit.core.trees import Tree
from tacit.data import memory

MOST_IN_MEMORY = 2**26
"""A camera's frames go to disk if they have more bytes than this."""
_PIECE = 2**21
"""About how many numbers are held at a time in going through an array."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Source:
    """`read` takes a flat array of row numbers. `shape` is that of one frame."""

    read: Callable[[np.ndarray], np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype

    def __call__(self, rows: Any) -> np.ndarray:
        rows = np.asarray(rows)
        return self.read(rows.ravel()).reshape(*rows.shape, *self.shape)


class Frames(NDArrayOperatorsMixin):
    """A read-only array of which only the row numbers are in memory.

    An integer, or an array of them of any shape, reads those frames, and may be traced by JAX. A
    slice or `select` gives a view. What else an array can do works too, by reading all frames.
    """

    flags = SimpleNamespace(c_contiguous=False, writeable=False)

    def __init__(self, source: _Source, rows: Any) -> None:
        self._source, self._rows = source, rows

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self._rows.shape, *self._source.shape)

    @property
    def dtype(self) -> np.dtype:
        return self._source.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Frames on disk: {self.shape}, {self.dtype}>"

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.select(index)
        if isinstance(index, tuple) or index is None:
            return self._read()[index]
        is_on_host = isinstance(index, int | list | np.ndarray | np.generic)
        return (self if is_on_host else to_device(self)).select(index)._read()

    def __iter__(self) -> Iterator[np.ndarray]:
        return itertools.chain.from_iterable(pieces(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self._read(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Frames) for each in options.get("out", ())):
            raise ValueError("Frames on disk are read-only. np.array makes a copy to change.")
        arrays = (each._read() if isinstance(each, Frames) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self._read(), name)

    def __reduce__(self) -> Any:
        """The file is this process's own, so a pickle holds the numbers."""
        return np.asarray, (np.asarray(self),)

    def select(self, index: Any) -> "Frames":
        return Frames(self._source, self._rows[index])

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Frames":
        """A view that passes the frames through a function as they are read."""
        read, like = self._source, function(np.asarray(self[:1]))
        source = _Source(lambda rows: function(read(rows)), like.shape[1:], like.dtype)
        return Frames(source, self._rows)

    def min(self, *axes: Any, **options: Any) -> Any:
        return self._read().min(*axes, **options) if axes or options else self._extremes.min()

    def max(self, *axes: Any, **options: Any) -> Any:
        return self._read().max(*axes, **options) if axes or options else self._extremes.max()

    @functools.cached_property
    def _extremes(self) -> np.ndarray:
        return np.array([(piece.min(), piece.max()) for piece in pieces(self)])

    def _read(self) -> Any:
        if isinstance(self._rows, np.ndarray | np.generic):
            memory.check(self.nbytes, "Holding these frames at once", "Use fewer episodes.")
            return self._source(self._rows)
        import jax

        like = jax.ShapeDtypeStruct(self.shape, self.dtype)
        return jax.pure_callback(self._source, like, self._rows, vmap_method="expand_dims")


def stored(parts: Iterable[np.ndarray], count: int) -> Any:
    """`count` frames that come some at a time: as an array if they are few, or else as `Frames`.

    Their file has no name, so it goes with its last view, or however the process ends.
    """
    first = next(parts := iter(parts))
    shape, dtype, width = first.shape[1:], first.dtype, first[0].nbytes
    parts = (_of_shape(shape, part) for part in itertools.chain([first], parts))
    if count * width <= MOST_IN_MEMORY:
        return np.concatenate(list(parts))
    if count * width > (free := shutil.disk_usage(folder := tempfile.gettempdir()).free):
        raise DataError(
            f"The frames need {count * width / 1e9:,.1f} GB of disk, and {free / 1e9:,.1f} GB is "
            f"free in {folder}. Set TMPDIR to a folder with room, or choose fewer with --obs."
        )
    with tempfile.TemporaryFile() as file:
        for part in parts:
            file.write(np.ascontiguousarray(part, dtype).data)
        descriptor, written = os.dup(file.fileno()), file.tell() // width

    def read(rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), *shape), dtype)  # A memory map's pages would stay resident.
        for frame, row in zip(found, rows.tolist(), strict=True):
            os.preadv(descriptor, [frame.data], row * width)
        return found

    weakref.finalize(read, os.close, descriptor)
    return Frames(_Source(read, shape, dtype), np.arange(written))


def _of_shape(shape: tuple[int, ...], part: np.ndarray) -> np.ndarray:
    if part.shape[1:] != shape:
        raise DataError(f"A camera has frames of {shape} and of {part.shape[1:]}. Make them alike.")
    return part


def pieces(array: Any, grain: int = 1) -> Iterator[np.ndarray]:
    """The rows of anything that slices like an array, in small multiples of `grain`."""
    size = grain * max(1, _PIECE // max(1, grain * math.prod(array.shape[1:])))
    return (np.asarray(array[start : start + size]) for start in range(0, array.shape[0], size))


def take(tree: Tree, index: Any) -> Tree:
    """`trees.take` that leaves frames on disk."""
    return trees.tree_map(
        lambda leaf: leaf.select(index) if isinstance(leaf, Frames) else leaf[index], tree
    )


def concatenate(parts: Sequence[Tree]) -> Tree:
    """`trees.concatenate` that leaves frames on disk."""
    return trees.tree_map(_joined, *parts)


def _joined(*parts: Any) -> Any:
    sources = {part._source if isinstance(part, Frames) else None for part in parts}
    if sources == {None}:
        return np.concatenate(parts)
    if len(sources) == 1:
        return Frames(parts[0]._source, np.concatenate([part._rows for part in parts]))
    starts = np.cumsum([0, *map(len, parts)])
    shape, dtype = parts[0].shape[1:], np.result_type(*{part.dtype for part in parts})

    def read(rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), *shape), dtype)
        owners = np.searchsorted(starts, rows, "right") - 1
        for owner in np.unique(owners):
            found[owners == owner] = parts[owner][rows[owners == owner] - starts[owner]]
        return found

    return Frames(_Source(read, shape, dtype), np.arange(starts[-1]))


def to_device(leaf: Any) -> Any:
    """An array on the device. Of `Frames`, only the row numbers go there."""
    import jax.numpy as jnp

    register()
    if isinstance(leaf, Frames):
        return Frames(leaf._source, jnp.asarray(leaf._rows))
    return jnp.asarray(leaf)


@functools.cache
def register() -> None:
    """Make `Frames` a pytree, whose one leaf is the row numbers. This imports JAX."""
    import jax

    jax.tree_util.register_pytree_node(
        Frames, lambda it: ((it._rows,), it._source), lambda source, rows: Frames(source, *rows)
    )
