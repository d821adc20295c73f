"""The flags that say how a policy is played."""

import dataclasses

import tyro

from tacit.cli.parsing import Switch


@dataclasses.dataclass(frozen=True, kw_only=True)
class Playing:
    """The flags that `evaluate` and `collect` share."""

    policy: tyro.conf.Positional[str]
    """A policy file, a run folder, or module:function."""
    network: tuple[str, ...] = ()
    """As module:function, networks of your own that the policies were trained with."""
    partners: tuple[str, ...] = ()
    """For a game: policies, self-play runs, module:function, scripts, train, test or self."""
    seat: int = 1
    """The policy's seat at a game, 1 or 2."""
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
