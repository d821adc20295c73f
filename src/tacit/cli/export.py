"""`tacit export`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import tyro

import tacit
from tacit.cli import terminal
from tacit.cli.terminal import Switch
from tacit.core.errors import FileError


@dataclasses.dataclass(frozen=True)
class Export:
    """Write a policy as an ONNX model, with its normaliser and its action bounds."""

    policy: tyro.conf.Positional[str]
    """A policy file or a run folder."""
    out: tyro.conf.Positional[str]
    """The file to write, whose name ends in .onnx."""
    overwrite: Switch = False
    """Replace OUT if it exists."""
    json: Switch = False
    """Print one JSON object."""


def main(arguments: Sequence[str]) -> None:
    options = terminal.parse(Export, "export", arguments)
    if Path(options.out).expanduser().exists() and not options.overwrite:
        raise FileError(f"{options.out} exists. Choose another name, or add --overwrite.")
    tacit.export(options.policy, options.out)
    if options.json:
        terminal.print_json({"file": options.out})
    else:
        terminal.print_rows([("file", options.out)])
