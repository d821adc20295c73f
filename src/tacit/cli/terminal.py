"""What the commands share: parsing flags, and printing."""

import contextlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import tyro

T = TypeVar("T")

Inline: TypeAlias = Annotated[T, tyro.conf.arg(name="")]
"""A group of flags that appear without a prefix."""

Switch: TypeAlias = Annotated[bool, tyro.conf.FlagCreatePairsOff]
"""A flag with no value and no `--no-` form."""


def parse(options: type[T], command: str, arguments: Sequence[str], **extra: Any) -> T:
    """The dataclass `options`, filled from the command line."""
    parsed: T = tyro.cli(options, prog=f"tacit {command}", args=arguments, **extra)
    return parsed


@contextlib.contextmanager
def quiet_stdout() -> Iterator[None]:
    """Send what others print, an environment for one, to standard error."""
    with contextlib.redirect_stdout(sys.stderr):
        yield


def print_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, allow_nan=False))


def print_rows(rows: Iterable[tuple[str, Any]]) -> None:
    """Names and values in two columns."""
    listed = list(rows)
    width = max(len(name) for name, _ in listed) + 2
    for name, value in listed:
        print(f"{name:<{width}}{value}")


def note(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)
