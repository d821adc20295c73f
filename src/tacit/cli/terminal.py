"""What the commands print, and where."""

import contextlib
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any


def quiet_stdout() -> contextlib.AbstractContextManager[Any]:
    """Send what others print, an environment for one, to standard error."""
    return contextlib.redirect_stdout(sys.stderr)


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
