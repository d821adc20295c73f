"""`tacit list`."""

import dataclasses
from collections.abc import Sequence

from tacit.cli import terminal
from tacit.cli.parsing import Switch, parse
from tacit.core import registry
from tacit.envs import registration
from tacit.studies import catalogue as shipped


@dataclasses.dataclass(frozen=True)
class List:
    """List the algorithms, the studies and the compiled environments."""

    json: Switch = False
    """Print one JSON object."""


def main(arguments: Sequence[str]) -> None:
    options = parse(List, "list", arguments)
    algorithms = {name: _summary(registry.find(name)) for name in registry.ALGORITHMS}
    studies = {name: _summary(shipped.find(name)) for name in shipped.STUDIES}
    environments = [*registration.TWINS, *registration.OWN]
    two_seats = ("Arms", "Blocks", "Hanabi", "Overcooked")
    games = [name for name, (path, _) in registration.OWN.items() if path.endswith(two_seats)]
    if options.json:
        listed = {"algorithms": algorithms, "studies": studies, "environments": environments}
        terminal.print_json({**listed, "games": games, "host_environments": [*registration.HOSTED]})
        return
    print("Algorithms")
    terminal.print_rows((f"  {name}", summary) for name, summary in algorithms.items())
    print("\nStudies")
    terminal.print_rows((f"  {name}", summary) for name, summary in studies.items())
    print("\nCompiled environments (any other Gymnasium id runs on the host)")
    print("\n".join(f"  {name}" for name in environments if name not in games))
    print("\nCompiled games")
    print("\n".join(f"  {name}" for name in games))
    print("\nTacit's environments that run on the host")
    print("\n".join(f"  {name}" for name in registration.HOSTED))


def _summary(cls: type) -> str:
    return (cls.__doc__ or "").splitlines()[0]
