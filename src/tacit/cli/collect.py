"""`tacit collect`."""

import dataclasses
from collections.abc import Sequence

from tacit.cli import outputs, terminal
from tacit.cli.parsing import Switch, parse
from tacit.cli.playing import Playing, score_rows
from tacit.core.wording import counted
from tacit.envs import factory
from tacit.nn import user_networks
from tacit.runs.evaluation import collect_scored


@dataclasses.dataclass(frozen=True, kw_only=True)
class Collect(Playing):
    """Record a policy's episodes to a file."""

    env: str
    """A Gymnasium id, module:Class or a task's file. Arguments follow commas: Pendulum-v1,g=5."""
    out: str
    """The file to write, in Tacit's own format. `tacit convert` makes others of it."""
    noise: float = 0.0
    """The deviation of Gaussian action noise. For discrete actions, the chance of a random one."""
    overwrite: Switch = False
    """Replace the file if it exists."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Collect, "collect", arguments)
    outputs.check_free(options.out, overwrite=options.overwrite)
    with terminal.quiet_stdout(), user_networks.offered(*options.network):
        env = factory.resolve(options.env, options.partners or None, options.seat)
        data, score = collect_scored(options.policy, env, noise=options.noise, **options.keywords())
    data.save(options.out)
    if options.json:
        terminal.print_json({**score.to_dict(), "steps": data.steps, "file": options.out})
    else:
        recorded = f"{counted(len(data), 'episode')}, {counted(data.steps, 'step')}"
        rows = [("recorded", recorded), *score_rows(score, env), ("file", options.out)]
        terminal.print_rows(rows)
