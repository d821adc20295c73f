"""Modules and functions that a user names, such as the one that makes their environment."""

import contextlib
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def names_function(text: str) -> bool:
    """Whether the text has the form `module:function`, and is no file's name."""
    module, _, function = text.partition(":")
    names = (*module.split("."), *function.split("."))
    return all(name.isidentifier() for name in names) and not Path(text).exists()


def find(name: str) -> Any:
    """What `module:function` names. Raises `ImportError` or `AttributeError` if there is none."""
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
