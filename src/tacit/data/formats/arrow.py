"""Parquet and Arrow tables."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core.errors import require
from tacit.data import memory
from tacit.data.episodes import Episodes
from tacit.data.formats import exchange, named_arrays
from tacit.data.tables import probing, roles
from tacit.data.tables.assembly import assemble
from tacit.data.tables.roles import Hints
from tacit.data.tables.table import Chunk, Column, Table, escape

PARQUET, FILE, STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"

_BATCH = 2**16
_FLOATS = {"halffloat": "float16", "float": "float32", "double": "float64"}


def library(module: str = "") -> Any:
    return require(f"pyarrow.{module}".rstrip("."), extra="formats")


def open_table(path: Path) -> Any:
    """A whole Arrow file, Arrow stream or Parquet file."""
    with library().OSFile(str(path)) as file:
        head = file.read(len(FILE))
        file.seek(0)
        if head.startswith(PARQUET):
            return library("parquet").ParquetFile(file).read(use_threads=False)
        memory.check(file.size(), "The table")
        ipc = library("ipc")
        table = (ipc.open_file if head == FILE else ipc.open_stream)(file).read_all()
    table.validate(full=True)
    return table


def read_parquet(path: Path, hints: Hints) -> Episodes:
    with library("parquet").ParquetFile(
        path, pre_buffer=False, page_checksum_verification=True
    ) as file:
        memory.check(file.metadata.num_rows * file.metadata.num_columns, "The table")
        schema = file.schema_arrow

        def batches(names: Sequence[str], size: int) -> Iterator[Any]:
            for group in range(file.num_row_groups):  # Arrow keeps all that one call has read.
                yield from file.iter_batches(size, [group], names)

        data = _read(schema, batches, hints, "Parquet")
    header = (schema.metadata or {}).get(exchange.HEADER.encode())
    return exchange.with_header(data, header, path, hints)


def read_table(table: Any, hints: Hints, format: str) -> Episodes:
    return _read(
        table.schema,
        lambda _, size: table.to_batches(size) if size == _BATCH else table[:size].to_batches(),
        hints,
        format,
    )


def _read(schema: Any, batches: Any, hints: Hints, format: str) -> Episodes:
    empty = [(library().nulls(0, field.type), field.name) for field in schema]
    owners = {name: field for array, field in empty for name, _ in _leaves(array, field)}

    def chunks(names: Sequence[str], size: int = _BATCH) -> Iterator[Chunk]:
        fields, wanted = list(dict.fromkeys(owners[name] for name in names)), set(names)
        for batch in batches(fields, size):
            leaves = (leaf for field in fields for leaf in _leaves(batch[field], field))
            yield {name: to_column(array) for name, array in leaves if name in wanted}

    def sample(names: Sequence[str]) -> Chunk:
        return next(chunks([name for name in names if name not in twice], probing.ROWS), {})

    twice = [name for name, count in Counter(schema.names).items() if count > 1 and name in owners]
    chosen = roles.assign([*owners, *twice], hints)
    telling = chosen.get("reward") or chosen.get("action") or chosen["obs"]
    kind = schema.field(owners[telling[0]]).type
    if _is_list(kind) and not library().types.is_fixed_size_list(kind):
        used = [name for group in chosen.values() for name in group]
        if named_arrays.holds_episodes(next(chunks(used), {name: [] for name in used}), chosen):
            rows = (zip(*chunk.values(), strict=True) for chunk in chunks(used))
            keys = list(next(chunks(used)))
            episodes = [dict(zip(keys, row, strict=True)) for part in rows for row in part]
            return named_arrays.read_episodes(episodes, hints, format)
    return assemble(Table(format, [*owners, *twice], chunks, sample=sample), hints)


def to_column(array: Any) -> Column:
    """NumPy's view of an Arrow array. Lists of one length become an axis."""
    types = library().types
    if hasattr(array, "combine_chunks"):
        array = array.combine_chunks()
    kind = array.type
    if types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind):
        return _numbers(array)
    if _is_list(kind) and len(array) and not array.null_count:
        inner = to_column(array.flatten())
        if isinstance(inner, np.ndarray):
            if types.is_fixed_size_list(kind):
                return inner.reshape(len(array), kind.list_size, *inner.shape[1:])
            sizes = np.diff(_numbers(array.offsets))
            if (sizes == sizes[0]).all():
                return inner.reshape(len(array), sizes[0], *inner.shape[1:])
            return np.split(inner, np.cumsum(sizes)[:-1])
    return list(array.to_pylist())


def to_text(column: Any) -> np.ndarray:
    """A dictionary-encoded column as an array of strings."""
    array = column.unify_dictionaries().combine_chunks()
    return np.array(array.dictionary.to_pylist())[_numbers(array.indices)]


def _numbers(array: Any) -> np.ndarray:
    """Read from the buffers, with NaN for null. `to_numpy` would first import pandas."""
    if not len(array):
        return np.zeros(0)
    valid, content = array.buffers()
    own = slice(array.offset, array.offset + len(array))

    def bits(buffer: Any) -> np.ndarray:
        return np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")[own].view(bool)

    if (name := str(array.type)) == "bool":
        found = bits(content)
    else:
        found = np.frombuffer(content, _FLOATS.get(name, name), own.stop)[own]
    return np.where(bits(valid), found, np.nan) if array.null_count else found


def reader(content: bytes) -> Any:
    """A file in Arrow's own memory.

    Arrow's threads may let go of their input late. If that is Python's, and the program is ending
    by then, the process aborts.
    """
    copy = library().allocate_buffer(len(content))
    memoryview(copy).cast("B")[:] = content
    return library().BufferReader(copy)


def write_parquet(data: Episodes, path: Path) -> None:
    """One row a step, with each vector in one cell."""
    arrow = library()
    columns = {name: _from_numpy(array) for name, array in step_columns(data)}
    table = arrow.table(columns, metadata={exchange.HEADER: json.dumps(exchange.header(data))})
    library("parquet").write_table(table, path, row_group_size=_BATCH, write_page_checksum=True)


def step_columns(data: Episodes) -> Iterator[tuple[str, np.ndarray]]:
    """The columns of a table that Tacit writes."""
    yield "episode", np.repeat(np.arange(len(data)), data.lengths)
    for name, tree in exchange.step_arrays(data).items():
        for place, array in exchange.paths(tree, name):
            yield place, np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def _from_numpy(array: np.ndarray) -> Any:
    arrow = library()
    column = arrow.array(array.reshape(-1))
    for size in reversed(array.shape[1:]):
        column = arrow.FixedSizeListArray.from_arrays(column, size)
    return column


def _leaves(array: Any, name: str) -> Iterator[tuple[str, Any]]:
    if library().types.is_struct(array.type):
        for field, part in zip(array.type, array.flatten(), strict=True):
            yield from _leaves(part, f"{name}/{escape(field.name)}")
    else:
        yield name, array


def _is_list(kind: Any) -> bool:
    types = library().types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))
