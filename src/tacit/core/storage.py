"""Files that are whole or absent, and Tacit's own container: named arrays under a JSON header.

The container is a safetensors file. Its metadata has one entry, `tacit`: a JSON object with the
file's `kind`, its `format_version`, checksums of the arrays and itself, and whatever the kind adds.
"""

import glob
import importlib.resources
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

from tacit.core.errors import FileError, TacitError, TacitWarning

PathLike: TypeAlias = str | os.PathLike[str]

FORMAT_VERSION = 2
"""The version of every file that this release writes, and the newest that it reads."""

TEMPORARY_SUFFIX = ".partial"


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block has written it without error."""
    target = Path(path).expanduser()
    temporary = _temporary(target)
    try:
        if target.exists() and not target.is_file():  # Renaming would replace even /dev/null.
            kind = "a folder" if target.is_dir() else "a device or a pipe"
            raise FileError(f"Can't write {path}: it is {kind}. Give the name of a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
        try:
            mode = temporary.stat().st_mode
            yield temporary
            temporary.chmod(mode)  # Some writers replace the file with a private one.
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except (OSError, safetensors.SafetensorError) as error:
        raise write_error(target, error) from error


@contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """`atomic` for a folder. One that is already there is deleted once the new one stands.

    A kill between the two renames leaves it hidden, until the next write or `clear_leftovers`.
    """
    target = Path(path).expanduser()
    scratch = _temporary(target)
    try:
        for leftover in target.parent.glob(f".{glob.escape(target.name)}.*{TEMPORARY_SUFFIX}"):
            _roll_back(leftover)
        (scratch / "new").mkdir(parents=True)
        try:
            yield scratch / "new"
            if target.exists():
                target.rename(scratch / "old")
            (scratch / "new").rename(target)
        finally:
            _roll_back(scratch)
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise write_error(target, error) from error


def clear_leftovers(folder: Path) -> None:
    """Delete what a killed process was writing in `folder`. The caller must hold the folder."""
    for leftover in folder.glob(f".*{TEMPORARY_SUFFIX}"):
        if leftover.is_dir():
            _roll_back(leftover)
            shutil.rmtree(leftover)
        else:
            leftover.unlink()


def _roll_back(scratch: Path) -> None:
    """Put the old folder back, if `atomic_folder` stopped between its two renames."""
    target = scratch.with_name(scratch.name[1:].rsplit(".", 2)[0])
    if (scratch / "old").exists() and (scratch / "new").exists() and not target.exists():
        (scratch / "old").rename(target)


def resource(package: Any, name: str) -> str:
    """The text of a file that is shipped in this package."""
    return (importlib.resources.files(package) / name).read_text(encoding="utf-8")


def cache_folder() -> Path:
    """Where Tacit keeps what it can make again. It may not exist, or be writable."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    # With no home, "~" stays as it is, and would become a folder of that name.
    return Path(os.devnull if home.startswith("~") else home, "tacit")


def _temporary(target: Path) -> Path:
    return target.parent / f".{target.name}.{secrets.token_hex(4)}{TEMPORARY_SUFFIX}"


def write_error(path: PathLike, error: Exception) -> FileError:
    reason = getattr(error, "strerror", None) or error
    return FileError(f"Can't write {path}: {reason}. Check the path and the free space there.")


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: PathLike, content: Mapping[str, Any]) -> None:
    versioned = {"format_version": FORMAT_VERSION, **content}
    write_text(path, json.dumps(versioned, indent=2, allow_nan=False) + "\n")


def read_json(path: PathLike) -> dict[str, Any]:
    """What `write_json` was given."""
    with damaged(path):
        content: dict[str, Any] = json.loads(existing(path).read_text(encoding="utf-8"))
        check_version(path, content.pop("format_version"))
        return content


def existing(path: PathLike) -> Path:
    found = Path(path).expanduser()
    if not os.path.exists(found):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        commas = " Several are parted by spaces, not commas." * ("," in found.name)
        raise FileError(f"There is no file or folder {path}. Check the path.{commas}")
    return found


@contextmanager
def damaged(path: PathLike) -> Iterator[None]:
    """Turn whatever goes wrong in parsing `path` into an error that names the file."""
    try:
        yield
    except (TacitError, TacitWarning):  # A warning is raised if the user has made them errors.
        raise
    except MemoryError as error:
        raise FileError(
            f"{path} needs more memory than there is. If it is a small file, it is damaged."
        ) from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise FileError(f"Can't read {path}: {error.strerror}.") from error
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise FileError(f"{path} is damaged or cut short: {reason}. Use another copy.") from error


class Archive(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]


def write_archive(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    full = {"kind": kind, "format_version": FORMAT_VERSION, "crc32": checksum(contiguous), **header}
    full["header_crc32"] = _header_checksum(json.loads(json.dumps(full)), contiguous)
    with atomic(path) as temporary:
        safetensors.numpy.save_file(contiguous, temporary, {"tacit": json.dumps(full)})


def is_archive(path: PathLike) -> bool:
    """Whether the file starts as one of Tacit's does, even if the rest is lost."""
    if not Path(path).is_file():
        return False
    with damaged(path), Path(path).open("rb") as file:
        return file.read(64)[8:].startswith(b'{"__metadata__":{"tacit"')


def kind_of(path: PathLike) -> str | None:
    """What the file holds, if it is one of Tacit's."""
    if not is_archive(found := Path(path).expanduser()):
        return None
    with damaged(path), safetensors.safe_open(found, "numpy") as file:
        return str(json.loads(file.metadata()["tacit"])["kind"])


def read_archive(path: PathLike, kind: str) -> Archive:
    if not is_archive(found := existing(path)):
        raise FileError(f"{path} is not a Tacit {kind} file. Check the path.")
    with damaged(path), safetensors.safe_open(found, "numpy") as file:
        header = json.loads(file.metadata()["tacit"])
        if header["kind"] != kind:
            raise FileError(f"{path} is a Tacit {header['kind']} file, not a {kind} file.")
        check_version(path, header["format_version"])
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if checksum(arrays) != header["crc32"]:
            raise ValueError("its numbers don't match their checksum")
        stated = header.pop("header_crc32", None)  # The earliest files have none.
        if stated not in (None, _header_checksum(header, arrays)):
            raise ValueError("its header doesn't match its checksum")
    return Archive(header, arrays)


def checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, total)
    return total


def _header_checksum(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> int:
    layout = {name: (array.dtype.name, array.shape) for name, array in arrays.items()}
    return zlib.crc32(json.dumps([header, layout], sort_keys=True).encode())


def check_version(path: PathLike, version: int) -> None:
    if version > FORMAT_VERSION:
        raise FileError(
            f"{path} has format version {version}, and this Tacit reads up to {FORMAT_VERSION}. "
            "Upgrade Tacit."
        )
