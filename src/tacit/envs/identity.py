"""What decides an environment, as plain values that another process would give too."""

import dataclasses
import enum
import json
import math
import zlib
from collections.abc import Mapping, Set
from typing import Any

import jax
import numpy as np
from gymnasium.spaces import Space

from tacit.core import arrays, spaces
from tacit.envs import gymnax, jaxmarl
from tacit.envs.environment import Environment
from tacit.envs.host import layers

_LONGEST, _DEEPEST = 100, 8


def of_compiled(env: Environment) -> dict[str, Any]:
    """Each of its fields, static or not."""
    names = (field.name for field in dataclasses.fields(env) if field.name != "time_limit")
    return {key: text for name in names for key, text in _flat(f"env.{name}", getattr(env, name))}


def of_host(*envs: Any) -> dict[str, Any]:
    """The arguments and wrappers of an instance, or of a vector environment and one copy."""
    wrappers = [
        f"{type(layer).__name__}{plain(vars(layer).get('_saved_kwargs') or '')}"
        for env in envs
        for layer in layers.active_wrappers(env)
    ]
    return {"env.arguments": plain(layers.arguments(envs[-1])), "env.wrappers": wrappers}


def plain(value: Any, depth: int = _DEEPEST) -> Any:
    """As JSON. Large values get a checksum, and code and other objects are known by their names."""
    match value:
        case _ if not depth:
            return "..."
        case enum.Enum():
            return str(value)
        case np.ndarray() | np.generic() | jax.Array():
            array = np.asarray(arrays.numbers(value))
            if array.size <= _LONGEST or array.dtype == object:
                return plain(array.tolist(), depth - 1)
            return f"an array {array.shape} with the checksum {zlib.crc32(array.tobytes()):08x}"
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case spaces.Frozen():
            return plain(value.space)
        case Space():
            try:
                return f"{spaces.describe(value)}, checksum {_checksum(spaces.to_json(value))}"
            except ValueError:  # A wrapper's argument can be of a kind that Tacit doesn't take.
                return type(value).__name__
        case Mapping():
            return {str(key): plain(value[key], depth - 1) for key in sorted(value, key=str)}
        case Set() | list() | tuple() | range():
            items = [plain(item, depth - 1) for item in value]
            items = sorted(items, key=str) if isinstance(value, Set) else items
            short = len(str(items)) <= _LONGEST
            return items if short else f"{len(items)} values with the checksum {_checksum(items)}"
    if (fields := _fields(value)) is not None:
        return plain(fields, depth)
    return getattr(value, "__qualname__", type(value).__name__)


def _fields(value: Any) -> dict[str, Any] | None:
    if gymnax.is_env(value) or jaxmarl.is_env(value):
        return {"class": type(value).__name__, **vars(value)}
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return None
    found = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {"class": type(value).__name__, **found}


def _flat(name: str, value: Any) -> list[tuple[str, Any]]:
    """A key for each nested field, so that a message can name the one that differs."""
    if (fields := _fields(value)) is None:
        return [(name, plain(value))]
    return [pair for key, part in fields.items() for pair in _flat(f"{name}.{key}", part)]


def _checksum(value: Any) -> str:
    return f"{zlib.crc32(json.dumps(value).encode()):08x}"
