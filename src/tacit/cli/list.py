"""`tacit list`."""

import dataclasses
from collections.abc import Sequence

from tacit.cli import terminal
from tacit.cli.terminal import Switch
from tacit.envs import registration
from tacit.runs import registry


@dataclasses.dataclass(frozen=True)
class List:
    """List the algorithms and the compiled environments."""

    json: Switch = False
    """Print one JSON object."""


def main(arguments: Sequence[str]) -> None:
    options = terminal.parse(List, "list", arguments)
    algorithms = {
        name: (registry.find(name).__doc__ or "").splitlines()[0] for name in registry.ALGORITHMS
    }
    environments = [*registration.TWINS, *registration.OWN]
    if options.json:
        terminal.print_json({"algorithms": algorithms, "environments": environments})
        return
    print("Algorithms")
    terminal.print_rows((f"  {name}", summary) for name, summary in algorithms.items())
    print("\nCompiled environments (any other Gymnasium id runs on the host)")
    print("\n".join(f"  {name}" for name in environments))
