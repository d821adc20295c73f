"""`tacit evaluate`."""

import dataclasses
from collections.abc import Sequence

import tyro

import tacit
from tacit.cli import terminal
from tacit.cli.terminal import Switch


@dataclasses.dataclass(frozen=True, kw_only=True)
class Playing:
    """The flags that `evaluate` and `collect` share."""

    policy: tyro.conf.Positional[str]
    """A policy file, a run folder, or module:function."""
    env: str
    """A Gymnasium id, or module:Id. Arguments follow commas, as in Pendulum-v1,g=5."""
    episodes: int = 100
    """How many episodes to play to their end."""
    seed: int = 0
    """Decides the episodes."""
    stochastic: Switch = False
    """Draw each action, instead of taking the most likely one."""
    max_steps: int | None = None
    """Cut episodes here. Default: the time limit, or else 10,000."""
    json: Switch = False
    """Print one JSON object."""


def main(arguments: Sequence[str]) -> None:
    options = terminal.parse(Playing, "evaluate", arguments, description="Score a policy.")
    with terminal.quiet_stdout():
        score = tacit.evaluate(
            options.policy,
            options.env,
            options.episodes,
            seed=options.seed,
            deterministic=not options.stochastic,
            max_steps=options.max_steps,
        )
    if options.json:
        terminal.print_json(score.to_dict())
    else:
        length = f"{score.lengths.mean():.1f} steps"
        terminal.print_rows([("return", score), ("length", length), ("episodes", options.episodes)])
