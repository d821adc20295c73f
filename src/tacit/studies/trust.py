"""What code a study in TOML may name. Such a file is data, and may come from someone else."""

import contextlib
import functools
import importlib.util
import operator
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Literal

import gymnasium

from tacit.core import imports
from tacit.core.errors import SettingError
from tacit.envs import factory
from tacit.envs.environment import Environment

_ENVIRONMENTS = (gymnasium.Env, gymnasium.vector.VectorEnv, Environment)


def admit(value: Any, folder: Path, *, allow_code: bool) -> None:
    """Check all text in `value`, and let the modules that it names be found in `folder`."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            admit(part, folder, allow_code=allow_code)
    elif isinstance(value, str):
        name, arguments = factory.split_id(value)
        top = name.partition(":")[0].partition(".")[0]
        if ":" in name and PathFinder.find_spec(top, [str(folder)]) and str(folder) not in sys.path:
            sys.path.append(str(folder))
        if not allow_code and (objection := _objection(name, arguments, folder)):
            raise SettingError(
                f"{value!r} {objection}, which a study in TOML may not do. If you trust the file, "
                "add --allow-code (allow_code=True)."
            )


def _objection(name: str, arguments: dict[str, Any], folder: Path) -> str | None:
    arguments.pop("max_episode_steps", None)  # Tacit's own, which no function is given.
    # Tacit's ids have their class as the argument `environment`.
    if ("tacit/" in name and "environment" in arguments) or any(
        isinstance(text, str) and imports.names_function(text) for text in arguments.values()
    ):
        return "passes code as an argument"
    module, colon, attribute = name.partition(":")
    if not colon:
        return None
    if any(part.startswith("__") for part in f"{module}.{attribute}".split(".")):
        return "names a script, or Python's own attributes"
    if _home(module, folder) == "python":
        return "names Python's standard library"
    if (found := _find(module, attribute)) is None:
        # It is an id, unless it leads through a submodule that may yet be imported.
        unseen = "." in attribute and attribute.replace(".", "").isidentifier()
        return "names something that its module doesn't have" if unseen else None
    while isinstance(found, functools.partial):
        found = found.func
    if isinstance(found, type) and issubclass(found, _ENVIRONMENTS):
        return None
    # What counts is where it was defined, since any module's imports can be named through it.
    match _home(getattr(found, "__module__", None) or "builtins", folder):
        case "study":
            return None
        case "installed":
            return "gives arguments to an installed package's function" if arguments else None
        case "python":
            return "names Python's standard library"
    return "names a function that is neither installed nor in the file's folder"


def _find(module: str, attribute: str) -> Any:
    if not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")):
        return None
    try:
        imported = imports.find(f"{module}:")
    except Exception as error:
        raise SettingError(f"Can't import {module}: {error}. Check its name.") from error
    with contextlib.suppress(AttributeError):
        return operator.attrgetter(attribute)(imported)


def _home(module: str, folder: Path) -> Literal["python", "study", "working", "installed"] | None:
    """Where a module would be imported from, found without importing it."""
    if (top := module.partition(".")[0]) in sys.stdlib_module_names or top == "__main__":
        return "python"
    with imports.from_working_folder():
        if not top.isidentifier() or (spec := importlib.util.find_spec(top)) is None:
            return None
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    root = (place.parent.parent if place.stem == "__init__" else place.parent).resolve()
    stdlib = Path(sysconfig.get_path("stdlib")).resolve()
    if root in (stdlib, stdlib / "lib-dynload"):  # Its list of names leaves out its tests.
        return "python"
    return "study" if root == folder else "working" if root == Path.cwd() else "installed"
