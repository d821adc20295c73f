"""Modules that a user names, such as the one that registers their environment."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def from_working_folder() -> Iterator[None]:
    """Let imports find the working folder's modules too, which an installed command doesn't."""
    sys.path.append(folder := str(Path.cwd()))
    try:
        yield
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]
