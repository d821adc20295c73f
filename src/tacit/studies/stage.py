"""Calls that have yet to be made, and references to what they will return."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from tacit.core import storage
from tacit.core.errors import SettingError, suggest
from tacit.core.settings import Settings, checked


class Pending:
    """A stage's result, or the part of it that `path` leads to. Index it as you would the value."""

    def __init__(self, stage: "Stage", path: tuple[str | int, ...]) -> None:
        self.stage, self.path = stage, path

    def __getitem__(self, name: str | int) -> "Pending":
        return Pending(self.stage, (*self.path, checked("A result's key", name, str | int)))

    def __iter__(self) -> Iterator[Any]:
        raise SettingError(f"{self} is not known while planning. Pass it to another stage.")

    def __repr__(self) -> str:
        return self.stage.name + "".join(f"[{name!r}]" for name in self.path)


class Stage(Pending):
    """`function(**arguments)`, to be called in a worker, once for all stages that are equal.

    An argument that is another stage, or a part such as `stage["policy"]`, arrives as its value.
    A `Path` counts by its content, and arrives as the path of a copy. `seed` arrives as a seed of
    the stage's own, derived from the one given, the function's name and the other arguments.

    The function may return numbers, text, arrays, policies, rewards, episodes and charts, in any
    nest of dicts, lists and tuples.
    """

    def __init__(self, function: Callable[..., Any], /, **arguments: Any) -> None:
        super().__init__(self, ())
        if not callable(function):
            raise SettingError(f"A stage's first argument must be a function, not {function!r}.")
        self.function, self.derives_seed = function, arguments.get("seed") is not None
        self.arguments: dict[str, Any] = _with_files(arguments)
        if self.derives_seed:
            self.arguments["seed"] = checked("seed", arguments["seed"], int, at_least=0)
        self._check_call()

    @classmethod
    def verbatim(cls, function: Callable[..., Any], /, **arguments: Any) -> Self:
        """A stage whose `seed` arrives as it is given."""
        stage = cls(function, **arguments)
        stage.derives_seed = False
        return stage

    @property
    def verb(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def name(self) -> str:
        """The call, shortened, as messages show it."""
        shown = (f"{k}={_brief(v)}" for k, v in self.arguments.items() if v is not None)
        return f"{self.verb}({', '.join(shown)})"

    def _check_call(self) -> None:
        signature = inspect.signature(self.function)
        known = signature.parameters
        takes_any = any(each.kind == each.VAR_KEYWORD for each in known.values())
        if not takes_any and (unknown := [name for name in self.arguments if name not in known]):
            hint = suggest(unknown[0], known) if known else "It takes none."
            raise SettingError(f"{self.verb} has no argument {unknown[0]!r}. {hint}")
        try:
            signature.bind(**self.arguments)
        except TypeError as error:
            raise SettingError(f"The stage {self.name} is {error}.") from None


@dataclasses.dataclass(frozen=True)
class File:
    """A file or folder that a stage reads."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def members(self) -> dict[str, Path]:
        """Each file by its name under `path`, leaving out hidden ones. A lone file is `.`."""
        if not self.path.is_dir():
            return {".": self.path}
        found: dict[str, Path] = {}
        zarrs = (".zarray", ".zattrs", ".zgroup")  # Version 2 keeps its metadata in these.
        for child in sorted(self.path.iterdir()):
            if child.name.startswith(".") and child.name not in zarrs:
                continue
            for name, path in File(child).members().items():
                found[Path(child.name, name).as_posix()] = path
        return found


@dataclasses.dataclass(frozen=True)
class TaskFile:
    """An environment such as `maze.txt,horizon=50`. In a worker, `file` is the path of a copy."""

    file: os.PathLike[str]
    arguments: str

    def __fspath__(self) -> str:
        return os.fspath(self.file) + self.arguments


def changed(settings: Settings) -> dict[str, Any]:
    """The settings that differ from their defaults."""
    try:
        defaults = type(settings)().to_dict()
    except TypeError:  # Some have none.
        defaults = {}
    return {k: v for k, v in settings.to_dict().items() if k not in defaults or v != defaults[k]}


def _with_files(value: Any) -> Any:
    if isinstance(value, Path):
        return File(storage.existing(value).absolute())
    if type(value) is dict:
        return {key: _with_files(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_with_files, value))
    return value


def _brief(value: Any, depth: int = 0) -> str:
    match value:
        case Pending(stage=stage):
            given = {k: v for k, v in stage.arguments.items() if v is not None}
            seed = [f"seed={given.pop('seed')}"] if "seed" in given else []
            shown = ["…"] if depth > 1 else [_brief(part, depth + 1) for part in given.values()]
            return f"{stage.verb}({', '.join(shown + seed)})"
        case File(path=path):
            return path.name
        case TaskFile(file, arguments):
            return _brief(file) + arguments
        case Settings():
            inner = ", ".join(f"{name}={part}" for name, part in changed(value).items())
            return f"{type(value).__name__}({inner})"
        case None | str() | int() | float():
            return str(value)
        case list() | tuple():
            shown = [_brief(part, depth + 1) for part in value[:3]]
            return f"[{', '.join(shown + ['…'] * (len(value) > 3))}]"
        case Mapping():
            return "{…}"
    return getattr(value, "__name__", f"<{type(value).__name__}>")
