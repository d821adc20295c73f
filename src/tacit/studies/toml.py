"""Reading a study's TOML file. Each mistake is named with its table."""

import re
import tomllib
import types
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from tacit.core import registry, storage
from tacit.core.errors import FileError, SettingError, suggest
from tacit.core.settings import checked
from tacit.data.formats import text
from tacit.studies.stages import tracked
from tacit.studies.sweep import Grid, Method, Task, within

_SETTINGS = ("seeds", "episodes", "evaluations")
_QUICK = {"seeds": 1, "steps": 2048, "episodes": 5}

Table = dict[str, Any]


def read(path: Path) -> Grid:
    content = _parse(path)
    with within(str(path)):
        _check_keys(content, ("title", *_SETTINGS, "steps", "tasks", "methods", "sweep", "quick"))
        steps = checked("steps", content.get("steps"), int | None, at_least=1)
        with within("[quick]"):
            _check_keys(small := _table(content.get("quick", {})), (*_SETTINGS, "steps"))
            quick = {**_QUICK, **small}
            Grid(**quick)
        members = {
            "__doc__": checked("title", content.get("title", path.stem), str),
            "__module__": __name__,
            "origin": path,
            "quick": quick,
            "tasks": dict(_tasks(content, path.parent, steps)),
            "methods": _methods(content, steps),
        }
        cls = types.new_class("Grid", (Grid,), exec_body=lambda body: body.update(members))
        cls.__name__ = path.stem
        study: Grid = cls(**{name: content[name] for name in _SETTINGS if name in content})
        return study


def _parse(path: Path) -> Table:
    with storage.damaged(path):
        if text.encoding(path) is None:
            raise FileError(f"{path} is not a text file. Give a study in TOML.")
        source = "".join(text.lines(path))
    try:
        return tomllib.loads(source)
    except (ValueError, RecursionError) as error:
        number = re.search(r"line (\d+)", str(error))
        line = source.split("\n")[int(number[1]) - 1].strip() if number else ""
        hint = " Put a path with backslashes in 'single quotes'." if "\\" in line else ""
        shown = f" The line is: {line:.80}" if line else ""
        raise FileError(f"{path} is not valid TOML: {error}.{hint}{shown}") from error


def _tasks(content: Table, folder: Path, steps: int | None) -> Iterator[tuple[str, Task]]:
    def path(key: str, name: Any) -> Path:
        return storage.existing(folder / Path(checked(key, name, str)).expanduser())

    for name, given in _entries(content, "tasks"):
        with within(f"[tasks.{name}]"):
            _check_keys(_table(given), Task._fields)
            task = {**given, "env": tracked(checked("env", given.get("env", name), str), folder)}
            task |= {key: path(key, given[key]) for key in ("init", "reward") if key in given}
            if "data" in given:
                listed = given["data"] if isinstance(given["data"], list) else [given["data"]]
                task["data"] = [path("data", item) for item in listed] or None
            if isinstance(expert := given.get("expert"), dict):
                task["expert"] = _method({"algorithm": "ppo", **expert}, steps)
            elif expert is not None:
                task["expert"] = path("expert", expert)
            if "demonstrations" in given:
                if "data" in given or expert is None:
                    raise SettingError("demonstrations goes with an expert, and without data.")
                task["demonstrations"] = checked(
                    "demonstrations", given["demonstrations"], int, at_least=1
                )
        yield name, Task(**task)


def _methods(content: Table, steps: int | None) -> dict[str, Method]:
    with within("[sweep]"):
        shared = _sweep(content.get("sweep", {}))
    methods = {}
    for name, given in _entries(content, "methods"):
        with within(f"[methods.{name}]"):
            settings = {"algorithm": name, **_table(given)}
            own = _sweep(settings.pop("sweep", {}))
            method = _method(settings, steps)
            _check_keys(own, known := method.sweepable())
            if twice := [key for key in _flat(settings) if key in own]:
                raise SettingError(f"{twice[0]} is both set and swept. Remove one of them.")
            inherited = {k: v for k, v in shared.items() if k in known and k not in _flat(settings)}
            methods[name] = method._replace(sweep=inherited | own)
    with within("[sweep]"):
        _check_keys(shared, {key: None for each in methods.values() for key in each.sweepable()})
    return methods


def _method(given: Table, steps: int | None) -> Method:
    settings = dict(given)
    algorithm = registry.find(checked("algorithm", settings.pop("algorithm"), str))
    return Method(algorithm(), steps).replace(settings)


def _sweep(given: Any) -> dict[str, list[Any]]:
    sweep = _flat(_table(given))
    for name, values in sweep.items():
        if not isinstance(values, list) or not values:
            raise SettingError(f"The sweep of {name} must be a list of values, not {values!r}.")
        if twice := [value for index, value in enumerate(values) if value in values[:index]]:
            raise SettingError(f"The sweep of {name} has {twice[0]!r} twice. Remove one.")
    return sweep


def _flat(table: Table, prefix: str = "") -> Table:
    """Nested tables by their dotted names, spelt as the settings are."""
    flat: Table = {}
    for key, value in table.items():
        name = prefix + key.replace("-", "_")
        flat |= _flat(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _entries(content: Table, key: str) -> list[tuple[str, Any]]:
    """A list of names is short for an empty table under each."""
    entries = content.get(key)
    if isinstance(entries, list) and all(isinstance(name, str) for name in entries):
        entries = {name: {} for name in entries}
    if not entries or not isinstance(entries, dict):
        raise SettingError(f"A study needs {key}: a table [{key}.NAME] for each, or their names.")
    return list(entries.items())


def _table(value: Any) -> Table:
    if not isinstance(value, dict):
        raise SettingError(f"This must be a table, not {value!r}.")
    return value


def _check_keys(table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise SettingError(f"There is no setting {key!r} here. {suggest(key, known)}")
