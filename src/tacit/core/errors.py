"""Everything that Tacit raises or warns of on purpose."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class TacitError(Exception):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class SettingError(TacitError, ValueError):
    """A setting or argument is unknown, missing or out of range."""


class SpaceError(TacitError, ValueError):
    """Values don't fit a space, or two spaces don't fit each other."""


class DataError(TacitError, ValueError):
    """Episodes are malformed, or lack something that a method needs."""


class FileError(TacitError):
    """A file is missing, damaged, of another kind, or can't be written."""


class EnvError(TacitError):
    """An environment can't be made, or breaks Gymnasium's contract."""


class RunError(TacitError):
    """A run folder is taken, or holds a different run from the one asked for."""


class MissingExtraError(TacitError, ImportError):
    """An optional dependency is not installed."""


class DivergedError(TacitError, ArithmeticError):
    """Training produced a number that is not finite."""


class TacitWarning(UserWarning):
    """The work goes on, but not quite as the user may expect."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them all."""
    names = list(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}."


def install_line(extra: str) -> str:
    return f"Install it with: pip install 'tacit-rl[{extra}]'"


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(f"This needs {module}. {install_line(extra)}") from error
