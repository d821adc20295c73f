"""A study's folder, with the cache of its stages. A stage is in it whole or not at all."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from tacit.core import locks, storage
from tacit.core.errors import FileError, RunError, TacitWarning
from tacit.core.storage import PathLike
from tacit.report.study_page import MANIFEST
from tacit.studies import artifacts


@contextlib.contextmanager
def held(out: PathLike, name: str) -> Iterator[Path]:
    """The folder of the study called `name`, which no other process gets until the block ends."""
    path = Path(out).expanduser()
    with locks.exclusive(path, lambda: _check_free(path, name)):
        storage.clear_leftovers(path)
        storage.clear_leftovers(path / "stages")
        yield path


def _check_free(path: Path, name: str) -> None:
    if (path / MANIFEST).exists():
        if (other := storage.read_json(path / MANIFEST).get("name")) != name:
            raise RunError(f"{path} holds the study {other}, not {name}. Choose another --out.")
    elif path.exists() and any(p.name != "stages" for p in path.glob("[!.]*")):
        raise RunError(f"{path} holds other files, and no study. Choose an empty folder.")


class Cache:
    def __init__(self, study_folder: Path) -> None:
        self._root = study_folder / "stages"

    def __getitem__(self, key: str) -> Path:
        return self._root / key

    def __contains__(self, key: str) -> bool:
        """Whether the result is there and sound."""
        if not self[key].exists():
            return False
        try:
            artifacts.check(self[key])
        except FileError as error:
            cause = str(error).rpartition(". ")[0]
            warnings.warn(f"{cause}. Its stage runs again.", TacitWarning, stacklevel=2)
            return False
        return True

    def put(self, key: str, files: Mapping[str, bytes]) -> None:
        with storage.atomic_folder(self[key]) as folder:
            for name, content in files.items():
                with storage.atomic(folder / Path(name).name) as temporary:
                    temporary.write_bytes(content)
