"""Warnings, and the counts and lists in messages."""

import warnings
from collections.abc import Iterable
from typing import Any

from tacit.core.errors import TacitWarning


def warn(doubt: str | None) -> None:
    if doubt:
        warnings.warn(doubt, TacitWarning, stacklevel=3)


def counted(count: Any, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[Any], most: int = 12) -> str:
    """The names with commas between them. The middle of a long list is left out."""
    texts = [shown(name) for name in names]
    if len(texts) > most:
        texts[most - 2 : -1] = [f"({len(texts) - most + 1} more)"]
    return ", ".join(texts)


def shown(value: Any, most: int = 60) -> str:
    """A file's own text, cut to a length and with nothing in it that a terminal would obey."""
    text = str(value)
    text = text if text.isprintable() else repr(text)[1:-1]
    return text if len(text) <= most else f"{text[: most - 1]}…"
