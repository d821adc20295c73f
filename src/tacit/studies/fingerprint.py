"""Any value as JSON that changes when, and only when, the value's behaviour may have."""

import contextlib
import dis
import functools
import hashlib
import importlib
import importlib.util
import json
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

import gymnasium
import numpy as np

from tacit.core.imports import from_working_folder
from tacit.core.settings import Settings
from tacit.studies import code
from tacit.studies.stage import File, Pending, changed

_BOOKKEEPING = {
    *("__dict__", "__doc__", "__module__", "__weakref__", "__firstlineno__", "__slotnames__"),
    *("__annotations__", "__dataclass_fields__", "__dataclass_params__", "_abc_impl"),
}


def digest(fingerprint: Any) -> str:
    return hashlib.sha256(json.dumps(fingerprint).encode()).hexdigest()


class Fingerprinter:
    """Fingerprints values, and with `with_code` also all of the user's code that they can reach.

    A function of the user's is its bytecode and the globals that it names. So editing it or its
    helpers changes the fingerprint, and editing comments or the rest of its file doesn't.

    Args:
        refer: Fingerprints a stage's result or a file.
    """

    def __init__(self, refer: Callable[[Pending | File], Any], *, with_code: bool) -> None:
        self._refer, self._with_code = refer, with_code
        self._memo: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str) and self._with_code:
            return [value, *map(self, _code_named_by(value))]
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, Pending | File):
            return self._refer(value)
        if id(value) not in self._memo:
            self._memo[id(value)] = value, "itself"  # Holding the value keeps its id unique.
            self._memo[id(value)] = value, digest(self._parts(value))
        return self._memo[id(value)][1]

    def _parts(self, value: Any) -> Any:
        match value:
            case bytes():
                return ["bytes", hashlib.sha256(value).hexdigest()]
            case PurePath():
                return ["path", str(value)]
            case type() | types.FunctionType() | types.ModuleType():
                return self._definition(value)
            case types.CodeType():
                steps = dis.get_instructions(value)
                names = value.co_varnames, value.co_exceptiontable
                return [self(names), *([step.opname, self(step.argval)] for step in steps)]
            case property():
                return self([value.fget, value.fset])
            case functools.cached_property():
                return self(value.func)
            case Settings() if not self._with_code:  # A new setting or default keeps the seeds.
                return [self(type(value)), self(changed(value))]
            case list() | tuple():
                return [self(type(value)), *map(self, value)]
            case set() | frozenset():
                return ["set", *sorted(json.dumps(self(item)) for item in value)]
            case Mapping():
                return ["dict", *([self(key), self(part)] for key, part in value.items())]
            case _ if hasattr(value, "__array__") and getattr(value, "dtype", object) != object:  # noqa: E721
                array = np.asarray(value)
                return [str(array.dtype), array.shape, self(array.tobytes())]
            case _ if hasattr(value, "__wrapped__"):  # jax.jit, functools.cache, staticmethod
                return [self(type(value)), self(value.__wrapped__)]
        try:
            state = value.__reduce_ex__(4)
        except Exception:  # A lock or an open file has no state that a result could rest on.
            return self(type(value))
        return [self(list(part) if isinstance(part, Iterator) else part) for part in state]

    def _definition(self, value: Any) -> Any:
        is_module = isinstance(value, types.ModuleType)
        home, name = (value.__name__,) * 2 if is_module else (value.__module__, value.__qualname__)
        if not self._with_code:
            return name
        if isinstance(value, types.FunctionType):
            # A closure holds values of the user's even if a library made it.
            held = self([_content(cell) for cell in value.__closure__ or ()])
            if not code.is_own(value.__globals__.get("__name__")):
                return [_versioned(home), name, held]
            used = self(dict(_globals(value.__code__, value.__globals__)))
            body = self([value.__code__, value.__defaults__, value.__kwdefaults__])
            return [name, body, held, used]
        if not code.is_own(home):
            return [_versioned(home), name]
        if is_module:
            return self({k: v for k, v in vars(value).items() if not k.startswith("__")})
        members = {k: v for k, v in vars(value).items() if k not in _BOOKKEEPING}
        return [name, self(value.__bases__), self(members)]


def _versioned(module: str | None) -> str:
    package = sys.modules.get(str(module).split(".")[0])
    return f"{module} {getattr(package, '__dict__', {}).get('__version__', '')}"


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _globals(body: types.CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The globals that a function reads, and the user's modules that it imports."""
    for step in dis.get_instructions(body):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in namespace:
            yield step.argval, namespace[step.argval]
        elif step.opname == "IMPORT_NAME":
            yield from ((step.argval, module) for module in _own_module(step.argval))
        elif isinstance(step.argval, types.CodeType):
            yield from _globals(step.argval, namespace)


def _code_named_by(text: str) -> Iterator[Any]:
    """The user's code behind `module:name`, or behind an id that they registered."""
    name = text.partition(",")[0]
    if ":" in name:
        yield from _own_module(name.partition(":")[0])
    elif (spec := gymnasium.registry.get(name)) is not None:
        yield spec.entry_point, spec.kwargs, spec.max_episode_steps


def _own_module(name: str) -> list[types.ModuleType]:
    if not (top := name.partition(".")[0]).isidentifier() or top == "tacit":
        return []
    # If it can't be imported it was only text after all, or else the stage will say what is wrong.
    with contextlib.suppress(ImportError, ValueError), from_working_folder():
        spec = importlib.util.find_spec(top)
        if spec is not None and code.is_own_file(spec.origin or ""):
            return [importlib.import_module(name)]
    return []
