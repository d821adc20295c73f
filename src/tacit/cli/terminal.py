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


def print_rows(rows: Iterable[tuple[Any, ...]]) -> None:
    """Names and their values, in columns."""
    listed = list(rows)
    widths = [max(len(str(cell)) for cell in column) + 2 for column in zip(*listed, strict=True)]
    for *cells, last in listed:
        print(*map(str.ljust, map(str, cells), widths), last, sep="")


def note(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)
