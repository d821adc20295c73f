"""Where a command may write."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from tacit.core import storage
from tacit.core.errors import FileError


def check_free(out: str | Path, *, overwrite: bool) -> None:
    if Path(out).expanduser().exists() and not overwrite:
        raise FileError(f"{out} exists. Choose another name, or add --overwrite.")


def unused(pattern: str) -> Iterator[Path]:
    """The paths that don't exist, of those with 1, 2 and so on in place of `{}`."""
    paths = (Path(pattern.format(number)) for number in itertools.count(1))
    return (path for path in paths if not os.path.lexists(path))


@contextlib.contextmanager
def new_folder(pattern: str) -> Iterator[str]:
    """A numbered folder that no other process gets. It goes again if it stays empty."""
    for path in unused(pattern):
        try:
            path.mkdir(parents=True)
            break
        except OSError as error:
            if not os.path.lexists(path):  # Otherwise another process was quicker.
                raise storage.write_error(path, error) from error
    try:
        yield str(path)
    finally:
        with contextlib.suppress(OSError):
            os.removedirs(path)
