"""The source that a study runs, read once when it starts. Workers import from this copy."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.metadata
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from tacit.core import processes

_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "gymnasium", "numpy", "mujoco")


@dataclasses.dataclass(frozen=True)
class Code:
    """Tacit's modules and the user's own.

    Attributes:
        sources: Each module's path and text, by its name.
        libraries: The versions of the libraries that results depend on.
    """

    sources: dict[str, tuple[str, bytes]]
    libraries: dict[str, str]

    @classmethod
    def of_tacit(cls) -> Self:
        return cls(_sources(["tacit"]), libraries())

    def with_own_modules(self) -> Self:
        """With those of the user's modules that are loaded now."""
        names = [name for name in list(sys.modules) if name != "__main__" and is_own(name)]
        return dataclasses.replace(self, sources=self.sources | _sources(names))

    @functools.cached_property
    def version(self) -> str:
        """A hash of Tacit's source and the libraries' versions. Not of the user's code."""
        digest = hashlib.sha256(repr(self.libraries).encode())
        for name, (_, text) in self.sources.items():
            if name.split(".")[0] == "tacit":
                digest.update(f"{name} {len(text)}".encode() + text)
        return digest.hexdigest()

    def worker_variables(self) -> dict[str, str]:
        """`TACIT_CODE` names this copy, for `runs.cache` and for Ray, which pools workers by it."""
        copy = hashlib.sha256(pickle.dumps(self.sources)).hexdigest()
        return {**processes.WORKER_ENVIRONMENT, "TACIT_CODE": copy}


@functools.cache
def libraries() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def is_own(module: str | None) -> bool:
    """Whether a loaded module is the user's, and not part of Python, Tacit or a library."""
    if module is None or module.split(".")[0] == "tacit":
        return False
    # Asking some modules for an attribute makes them import others.
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return module == "__main__" or (isinstance(file, str) and is_own_file(file))


def is_own_file(file: str) -> bool:
    return file.endswith(".py") and not file.startswith(_installed()) and Path(file).is_file()


@functools.cache
def _installed() -> tuple[str, ...]:
    return (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def _sources(names: list[str]) -> dict[str, tuple[str, bytes]]:
    paths = dict(found for name in names for found in _modules(name))
    return {name: (str(path), path.read_bytes()) for name, path in sorted(paths.items())}


def _modules(name: str) -> Iterator[tuple[str, Path]]:
    """A loaded module, and all that lies under it if it is a package."""
    file = Path(sys.modules[name].__file__ or "")
    yield name, file
    if file.name == "__init__.py":
        for path in file.parent.rglob("[!.]*.py"):
            parts = path.relative_to(file.parent).with_suffix("").parts
            yield ".".join([name, *parts]).removesuffix(".__init__"), path
