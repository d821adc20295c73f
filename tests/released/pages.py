"""The code blocks of the released manual, which `manual/` holds. They are never edited."""

import functools
import re
import sys
import types
from pathlib import Path
from typing import NamedTuple

MANUAL = Path(__file__).parent / "manual"
PAGES = sorted(path.relative_to(MANUAL).as_posix() for path in MANUAL.rglob("*.md"))
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    title: str
    code: str


def blocks(page):
    return [Block(*found) for found in BLOCK.findall((MANUAL / page).read_text("utf-8"))]


@functools.cache
def reinforce():
    """The class that the architecture page shows as a user's own algorithm."""
    (block,) = (block for block in blocks("architecture.md") if block.title == "reinforce.py")
    module = sys.modules["released_reinforce"] = types.ModuleType("released_reinforce")
    exec(compile(block.code, block.title, "exec"), vars(module))
    return module.Reinforce
