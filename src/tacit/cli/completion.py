"""`tacit completion`."""

import contextlib
import importlib
import os
from collections.abc import Iterable, Sequence

from tacit.cli import COMMANDS, parsing
from tacit.core.errors import SettingError, TacitError, suggest

_BASH = "complete -o default -C 'tacit completion --words' tacit"
_SCRIPTS = {
    "bash": _BASH,
    "zsh": f"autoload -U +X compinit bashcompinit && compinit && bashcompinit && {_BASH}",
    "fish": "complete -c tacit -a '(env COMP_LINE=(commandline -cp) tacit completion --words)'",
}

_USAGE = f"""usage: tacit completion {{{",".join(_SCRIPTS)}}}

Print the line that makes Tab complete commands, algorithms, environments and flags. To use it:

  eval "$(tacit completion bash)"    # in ~/.bashrc, or with zsh in ~/.zshrc
  tacit completion fish | source     # in ~/.config/fish/config.fish"""


def main(arguments: Sequence[str]) -> None:
    shell = arguments[0] if arguments else "--help"
    if shell in ("-h", "--help"):
        print(_USAGE)
    elif shell == "--words":
        line = os.environ.get("COMP_LINE", "")
        line = line[: int(os.environ.get("COMP_POINT", len(line)))]
        *before, begun = line.lstrip().split(" ")
        found = _candidates([word for word in before[1:] if word], begun)
        print(*(word for word in found if word.startswith(begun)), sep="\n", end="")
    elif shell in _SCRIPTS:
        print(_SCRIPTS[shell])
    else:
        raise SettingError(f"There is no completion for {shell!r}. {suggest(shell, _SCRIPTS)}")


def flags(command: str, *subject: str) -> list[str]:
    """A command's flags, as its help lists them."""
    main = importlib.import_module(f"tacit.cli.{command}").main
    return parsing.listed_flags(lambda words: main([*subject, *words]))


def _candidates(before: list[str], begun: str) -> Iterable[str]:
    """With none, the shell offers the names of files."""
    if not before:
        return [*COMMANDS, "--help", "--version"]
    command, *rest = before
    subjects = _subjects(command)
    if subjects and not rest:
        return subjects
    if before[-1] in ("--env", "--expert-env"):
        return list(importlib.import_module("gymnasium").registry)
    # A study's own file is code, which a press of Tab must not run.
    if command in COMMANDS and begun.startswith("-") and (not subjects or rest[0] in subjects):
        with contextlib.suppress(TacitError):
            return flags(command, *rest[: bool(subjects)])
    return ()


def _subjects(command: str) -> Iterable[str]:
    """What the word after this command can be."""
    match command:
        case "train":
            return list(importlib.import_module("tacit.core.registry").ALGORITHMS)
        case "study":
            return list(importlib.import_module("tacit.studies.catalogue").STUDIES)
    return _SCRIPTS if command == "completion" else ()
