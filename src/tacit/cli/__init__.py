"""The `tacit` command: parse, call, print.

Each command is a module with a `main(arguments)`, imported only when it is asked for, so that
`tacit --help` and `tacit inspect` never load JAX.
"""

import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from tacit.core.errors import DivergedError, SettingError, TacitError, TacitWarning, suggest
from tacit.core.version import __version__

COMMANDS = {
    "train": "Train a policy with one of the algorithms.",
    "improve": "Learn from a log a policy that can be shown to beat it.",
    "evaluate": "Score policies in an environment, or from a log.",
    "collect": "Record a policy's episodes to a file.",
    "front": "List a run's Pareto front, or pick a policy from it.",
    "play": "Take the partner's seat in a game.",
    "inspect": "Show what a file of episodes holds.",
    "convert": "Write episodes in another format.",
    "export": "Write a policy as an ONNX model.",
    "study": "Run a grid of methods, tasks and seeds.",
    "report": "Draw a folder's report.html again.",
    "list": "List the algorithms, the studies and the compiled environments.",
    "completion": "Set up a shell's Tab completion.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 2 for a user's mistake, and 1 if the work failed."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every encoding has λ or ±.
        sys.stdout.reconfigure(errors="backslashreplace")
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(__version__ if name == "--version" else _usage())
        return 0
    try:
        if name not in COMMANDS:
            raise SettingError(f"There is no command {name!r}. {suggest(name, COMMANDS)}")
        with warnings.catch_warnings():
            warnings.simplefilter("always", TacitWarning)
            warnings.showwarning = _show_warning
            status: int | None = importlib.import_module(f"tacit.cli.{name}").main(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        if _still_read():  # Then the pipe is one of the user's own.
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return 141
    except TacitError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, DivergedError) else 2
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        return 130
    return status or 0


def _still_read() -> bool:
    """Whether standard output has a reader. After `| head` it has none."""
    try:
        print(flush=True)
    except BrokenPipeError:
        return False
    return True


def _usage() -> str:
    commands = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: tacit COMMAND [OPTIONS]\n\n"
        "Reinforcement learning when nobody can write down the reward.\n\n"
        f"{commands}\n\n"
        "`tacit COMMAND --help` lists a command's options."
    )


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
