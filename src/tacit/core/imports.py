"""Modules and functions that a user names, such as the one that makes their environment."""

import contextlib
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tacit.core.errors import SettingError


def names_function(text: str) -> bool:
    """Whether the text has the form `module:function`, and is no file's name."""
    module, _, function = text.partition(":")
    names = (*module.split("."), *function.split("."))
    return all(name.isidentifier() for name in names) and not Path(text).exists()


def find(name: str) -> Any:
    """What `module:function` names. Raises `ImportError` or `AttributeError` if there is none."""
    if ":" not in name:
        raise ImportError("write it as module:function")
    with from_working_folder():
        return pkgutil.resolve_name(name)


@contextlib.contextmanager
def from_working_folder() -> Iterator[None]:
    """Let imports find the working folder's modules too, which an installed command doesn't."""
    sys.path.append(folder := str(Path.cwd()))
    try:
        yield
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]


def function(setting: str, given: Any) -> Any:
    """What a setting names as `module:function`. Anything but text is the thing itself."""
    try:
        return find(given) if isinstance(given, str) else given
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingError(f"Can't find the {setting} {given}: {error}.") from error


def name_of(code: Any) -> str:
    """As `module:function`. A partial has its function's name, and an object its class's."""
    code = getattr(code, "func", code)
    named = code if hasattr(code, "__qualname__") else type(code)
    return f"{named.__module__}:{named.__qualname__}"
