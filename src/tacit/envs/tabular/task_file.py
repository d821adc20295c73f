"""A task's file, given where an environment's id is asked for."""

import os
import zipfile
from typing import Any

import numpy as np

from tacit.core import storage
from tacit.core.errors import EnvError, SettingError, suggest
from tacit.data.formats import text
from tacit.envs.tabular.task import TabularTask

_SUFFIXES = (".txt", ".map", ".csv", ".npz")
_REQUIRED = ("transitions", "start", "horizon")
_OPTIONAL = ("rewards", "successors", "terminal", "features")


def names_file(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) or os.path.isfile(name)  # noqa: PTH113


def read(name: str, options: dict[str, Any]) -> TabularTask:
    """A text map, or an `.npz` of `from_arrays`'s arguments. `options` overrule the file's."""
    path = storage.existing(name)
    options = {("horizon" if k == "max_episode_steps" else k): v for k, v in options.items()}
    with storage.damaged(path):
        is_map = path.suffix != ".npz" and not zipfile.is_zipfile(path)
        _check_names(options, ("horizon", "slip", "terminal") if is_map else ("horizon",))
        if not is_map:
            with np.load(path, allow_pickle=False) as archive:
                content = {**archive, **options}
        else:
            content = {"text": text.read(path), **options}
    try:
        return TabularTask.from_map(**content) if is_map else _from_archive(content)
    except (EnvError, SettingError) as error:
        raise EnvError(f"{name} is not a valid task. {error}") from None


def _from_archive(arrays: dict[str, Any]) -> TabularTask:
    _check_names(arrays, _REQUIRED + _OPTIONAL)
    if missing := [name for name in _REQUIRED if name not in arrays]:
        raise EnvError(f"It lacks the array {missing[0]!r}. Save {', '.join(_REQUIRED)} in it.")
    horizon = np.squeeze(arrays["horizon"]).tolist()
    return TabularTask.from_arrays(**{**arrays, "horizon": horizon})


def _check_names(given: dict[str, Any], known: tuple[str, ...]) -> None:
    for name in given:
        if name not in known:
            raise SettingError(f"A task has no {name!r}. {suggest(name, known)}")
