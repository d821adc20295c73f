"""`tacit export`."""

import dataclasses
from collections.abc import Sequence

import tyro

import tacit
from tacit.cli import outputs, terminal
from tacit.cli.parsing import Switch, parse
from tacit.nn import user_networks


@dataclasses.dataclass(frozen=True)
class Export:
    """Write a policy or a reward as an ONNX model, with its normaliser and its action bounds."""

    policy: tyro.conf.Positional[str]
    """A policy file, a run folder, or a reward file such as RUN/reward."""
    out: tyro.conf.Positional[str]
    """The file to write, whose name ends in .onnx."""
    network: tuple[str, ...] = ()
    """As module:function, a network of your own that it was trained with."""
    overwrite: Switch = False
    """Replace OUT if it exists."""
    json: Switch = False
    """Print one JSON object."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Export, "export", arguments)
    outputs.check_free(options.out, overwrite=options.overwrite)
    with user_networks.offered(*options.network):
        tacit.export(options.policy, options.out)
    if options.json:
        terminal.print_json({"file": options.out})
    else:
        terminal.print_rows([("file", options.out)])
