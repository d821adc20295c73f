"""The flags that a run was started with, so that `--resume` needs none of them."""

import argparse
import itertools
from pathlib import Path
from typing import TypeVar

from tacit.core import storage
from tacit.core.errors import RunError
from tacit.core.settings import Settings

S = TypeVar("S", bound=Settings)

_MAY_NAME_CODE = ("--env", "--expert", "--expert-env", "--partners")
_NAME_CODE = ("network", "optimiser")


def stored_flags(name: str, flags: list[str]) -> list[str]:
    """The flags that started the run which is to be resumed. Those given now overrule them."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--out", nargs="?")
    out = parser.parse_known_args(flags)[0].out
    if "--resume" not in flags or out is None:
        return []
    if not (path := Path(out).expanduser() / "config.json").is_file():
        return []
    config = storage.read_json(path)
    if config["algorithm"] != name:
        raise RunError(f"{out} holds a run of {config['algorithm']}, not of {name}.")
    stored: list[str] = config["command"] or []
    if "--seeds" in _words(stored):  # This folder is one of them.
        pairs = itertools.pairwise(["", *_words(stored), "--seed", str(config["seed"])])
        stored = [word for before, word in pairs if "--seeds" not in (before, word)]
    # A folder may come from someone else, so what it says is not enough to import a module.
    flag = ""
    for word in _words(stored):
        if word.startswith("--"):
            flag = word
        elif flag not in _words(flags) and (
            flag.endswith(_NAME_CODE) or (flag in _MAY_NAME_CODE and ":" in word)
        ):
            raise RunError(f"This run imports code. To allow that, repeat its {flag} {word}.")
    return stored


def as_given(parsed: S, flags: list[str]) -> S:
    """With only those settings set that a flag names. A resumed run has its own for the others."""
    named = {word.replace("no-", "") for word in _words(flags)}
    given = {
        path: value
        for path, value, _ in parsed.documented()
        if f"--{path.replace('_', '-')}" in named
    }
    return type(parsed)().replace(**given)


def _words(flags: list[str]) -> list[str]:
    """With each `--some_flag=value` as `--some-flag` and `value`."""
    words = []
    for flag in flags:
        name, *value = flag.split("=", 1) if flag.startswith("--") else [flag]
        words += [name.replace("_", "-") if name.startswith("--") else name, *value]
    return words
