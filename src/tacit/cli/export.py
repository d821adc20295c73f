"""`tacit export`."""

import dataclasses
from collections.abc import Sequence

import tyro

import tacit
from tacit.cli import outputs, terminal
from tacit.cli.parsing import Switch, parse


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
    options = parse(Export, "export", arguments)
    outputs.check_free(options.out, overwrite=options.overwrite)
    tacit.export(options.policy, options.out)
    if options.json:
        terminal.print_json({"file": options.out})
    else:
        terminal.print_rows([("file", options.out)])
