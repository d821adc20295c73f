"""Data frames. Neither pandas nor Polars is imported: whoever has a frame has its library."""

from typing import Any

import numpy as np

from tacit.data.episodes import Episodes
from tacit.data.formats import arrow
from tacit.data.tables.assembly import assemble
from tacit.data.tables.roles import Hints
from tacit.data.tables.table import Column, Table, flatten

_LIBRARIES = {"pandas": "pandas frame", "polars": "Polars frame", "pyarrow": "Arrow table"}


def recognises(source: Any) -> bool:
    return _library(source) is not None


def read(frame: Any, hints: Hints) -> Episodes:
    library = _library(frame)
    if library == "pyarrow":
        return arrow.read_table(frame, hints, _LIBRARIES[library])
    if library == "polars":
        frame = frame.collect() if hasattr(frame, "collect") else frame
        series = [(part.name, part) for part in frame.get_columns()]
    else:
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        series = [(_name(name), part) for name, part in frame.items()]
    columns = [leaf for name, part in series for leaf in flatten({name: _column(part)})]
    names = [name for name, _ in columns]
    return assemble(Table(_LIBRARIES[library or ""], names, lambda _: [dict(columns)]), hints)


def _library(source: Any) -> str | None:
    if not hasattr(type(source), "columns"):
        return None
    packages = (cls.__module__.partition(".")[0] for cls in type(source).__mro__)
    return next((package for package in packages if package in _LIBRARIES), None)


def _name(label: Any) -> str:
    """A label of several levels, such as ("obs", 0), reads as `obs_0`."""
    return "_".join(map(str, label)).strip("_") if isinstance(label, tuple) else str(label)


def _column(series: Any) -> Column:
    if str(series.dtype).startswith("Struct"):
        return list(series.to_list())
    array = series.to_numpy()
    if array.dtype.kind in "biuf":
        return np.array(array)  # A later change to the frame must not reach the episodes.
    missing = series.isna() if hasattr(series, "isna") else series.is_null()
    return [None if gone else cell for cell, gone in zip(array, missing, strict=True)]
