"""`tacit collect`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import tacit
from tacit.cli import terminal
from tacit.cli.evaluate import Playing
from tacit.cli.terminal import Switch
from tacit.core.errors import FileError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Collect(Playing):
    """Record a policy's episodes to a file."""

    env: str
    """A Gymnasium id, or module:Id. Arguments follow commas, as in Pendulum-v1,g=5."""
    out: str
    """The file to write, in Tacit's own format."""
    noise: float = 0.0
    """The deviation of Gaussian action noise. For discrete actions, the chance of a random one."""
    overwrite: Switch = False
    """Replace the file if it exists."""


def main(arguments: Sequence[str]) -> None:
    options = terminal.parse(Collect, "collect", arguments)
    if Path(options.out).exists() and not options.overwrite:
        raise FileError(f"{options.out} exists. Choose another name, or add --overwrite.")
    with terminal.quiet_stdout():
        data = tacit.collect(
            options.policy,
            options.env,
            options.episodes,
            partners=options.partners or None,
            seat=options.seat,
            seed=options.seed,
            noise=options.noise,
            deterministic=not options.stochastic,
            max_steps=options.max_steps,
        )
    data.save(options.out)
    assert data.returns is not None
    score = tacit.Score(data.returns, data.lengths)
    if options.json:
        terminal.print_json({**score.to_dict(), "steps": data.steps, "file": options.out})
    else:
        recorded = f"{len(data):,} episodes, {data.steps:,} steps"
        terminal.print_rows([("recorded", recorded), ("return", score), ("file", options.out)])
