"""Equinox modules as JSON and arrays, which is how policies and rewards are stored.

Only the classes in `registry.STORED` are ever built from a file, and their constructors do nothing
but take their fields, whose names are part of the file format.
"""

import dataclasses
from typing import Any

import equinox as eqx
import numpy as np

from tacit.compat import migrations
from tacit.core import spaces, storage
from tacit.core.errors import FileError
from tacit.core.provenance import Provenance
from tacit.core.registry import STORED
from tacit.core.schema import Schema
from tacit.core.storage import PathLike


class Module(eqx.Module):
    """An Equinox module whose methods are plain ones.

    Equinox makes a pytree of a method at every lookup. Tacit has no use for that, and it would
    take nine tenths of the time of `Policy.predict`.
    """

    __getattribute__ = object.__getattribute__


def save(module: Module, path: PathLike, kind: str) -> None:
    arrays: dict[str, np.ndarray] = {}
    storage.write_archive(path, kind, {"content": _describe(module, kind, arrays)}, arrays)


def load(path: PathLike, kind: str) -> Any:
    header, arrays = storage.read_archive(path, kind)
    with storage.damaged(path):
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("it holds numbers that are not finite")
        return _build(migrations.module(header, arrays), arrays)


def _describe(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, eqx.Module):
        fields = {
            field.name: _describe(getattr(value, field.name), f"{path}.{field.name}", arrays)
            for field in dataclasses.fields(value)
            if field.metadata.get("stored", True)
        }
        if (name := STORED.name_of(type(value))) not in STORED:
            raise FileError(f"No file could open a {name} again. Add it to registry.STORED.")
        return {"module": name, "fields": fields}
    if isinstance(value, spaces.Frozen):
        return {"space": spaces.to_json(value.space)}
    if isinstance(value, Schema):
        return {"schema": value.to_json()}
    if isinstance(value, Provenance):
        named = ("episodes", "windows", "steps")
        parts = {name: _describe(getattr(value, name), f"{path}.{name}", arrays) for name in named}
        return {"provenance": parts, "recipe": value.recipe}
    if isinstance(value, tuple):
        return [_describe(item, f"{path}.{index}", arrays) for index, item in enumerate(value)]
    if eqx.is_array(value):
        arrays[path] = np.asarray(value)
        return {"array": path}
    return value


def _build(stored: Any, arrays: dict[str, np.ndarray]) -> Any:
    match stored:
        case {"module": name, "fields": fields}:
            parts = {key: _build(part, arrays) for key, part in fields.items()}
            return STORED.find(name)(**parts)
        case {"space": space}:
            return spaces.Frozen(spaces.from_json(space))
        case {"schema": schema}:
            return Schema.from_json(schema)
        case {"provenance": parts, "recipe": recipe}:
            return Provenance(**{k: _build(v, arrays) for k, v in parts.items()}, recipe=recipe)
        case {"array": name}:
            return arrays[name]
        case dict():
            raise ValueError(f"a part of it is described only by {', '.join(stored)}")
        case list():
            return tuple(_build(item, arrays) for item in stored)
    return stored
