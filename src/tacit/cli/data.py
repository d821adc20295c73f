"""The flags that say how to read a data file. Every command that reads one takes them."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import gymnasium
import tyro
from gymnasium.spaces import Dict, Space

import tacit
from tacit.cli import terminal
from tacit.cli.parsing import Inline, Switch
from tacit.core import spaces
from tacit.core.errors import SettingError
from tacit.data.tables import roles
from tacit.envs.host import layers

Paths: TypeAlias = Annotated[
    tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="PATH", help_behavior_hint="")
]
Columns: TypeAlias = Annotated[str | None, tyro.conf.arg(metavar="COLUMNS", help_behavior_hint="")]
Column: TypeAlias = Annotated[str | None, tyro.conf.arg(metavar="COLUMN", help_behavior_hint="")]
SpaceName: TypeAlias = Annotated[str | None, tyro.conf.arg(metavar="SPACE", help_behavior_hint="")]
Name: TypeAlias = Annotated[str | None, tyro.conf.arg(metavar="NAME", help_behavior_hint="")]


@dataclasses.dataclass(frozen=True)
class DataFlags:
    """How to read the data. Columns are found by their names, unless these flags choose them."""

    obs: Columns = None
    """The observation: names or positions from 0 (x,y), a range (x..z), a pattern or a file. Keys
    make a Dict: pixels=img,agent_pos=state[:2]."""
    action: Columns = None
    """The action, or none for observations alone."""
    reward: Columns = None
    """The reward, or a weighted sum: output=1,fuel=-0.2,result:won=5. Like the flags below, it
    takes `none` for no column."""
    next_obs: Columns = None
    """The observation that the step led to."""
    terminated: Column = None
    """A flag on the last step of an episode that ended by itself."""
    truncated: Column = None
    """A flag on the last step of an episode that was cut short."""
    done: Column = None
    """A flag on an episode's last step that doesn't say why."""
    start: Column = None
    """A flag on an episode's first step."""
    episode: Columns = None
    """A label that the steps of an episode share."""
    step: Column = None
    """A counter that starts again in each episode, or a time."""
    propensity: Column = None
    """The probability, or the density, with which the logged action was chosen."""
    categorical: Columns = None
    """Columns whose numbers are codes. dose=none,low,high also gives the categories' order."""
    missing: Annotated[str | None, tyro.conf.arg(metavar="carry", help_behavior_hint="")] = None
    """Mark each gap in the observations, and fill it with the episode's latest value."""
    sheet: Name = None
    """The sheet of a workbook. Default: its largest."""
    split: Name = None
    """Only the episodes of a split that the file names, such as robomimic's train or valid."""
    layout: Name = None
    """For recorded games of Overcooked, the kitchen. Default: that of --env."""
    data_seat: Annotated[int | None, tyro.conf.arg(metavar="1|2", help_behavior_hint="")] = None
    """For the same, only the episodes of this cook. Default: both."""
    observation_space: SpaceName = None
    """Overrule the guess: discrete, discrete:N, continuous or continuous:LOW,HIGH."""
    action_space: SpaceName = None
    """The same for actions."""

    def load(self, paths: Sequence[str], env: str | None = None) -> tacit.Episodes:
        options = dataclasses.asdict(self)
        if env and env.startswith("tacit/") and self.layout is None:  # It may say how to read them.
            from tacit.envs.factory import resolve

            options |= resolve(env).reading
        return tacit.load(list(paths), seat=options.pop("data_seat"), **options)

    def check_unused(self, **alike: str) -> None:
        """For a command with no data. `alike` has the flag that each may be a slip for."""
        for name, value in dataclasses.asdict(self).items():
            if value is not None:
                remedy = f"Did you mean {alike[name]}?" if name in alike else "Leave it out."
                raise SettingError(
                    f"{roles.flag(name)} says how to read --data, and there is none. {remedy}"
                )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """The flags that `inspect` and `convert` share."""

    env: str | None = None
    """The Gymnasium id that the data came from. It gives the spaces and the time limit."""
    json: Switch = False
    """Print one JSON object."""
    reading: Inline[DataFlags] = DataFlags()

    def load(self, paths: Sequence[str]) -> tacit.Episodes:
        data = self.reading.load(paths, self.env)
        if self.env is None:
            return data
        with terminal.quiet_stdout():
            obs_space, action_space, time_limit = _facts(self.env)
        keys = set(data.observations) if isinstance(data.observations, dict) else set()
        if keys and isinstance(obs_space, Dict) and keys < set(obs_space):
            obs_space = Dict({key: obs_space[key] for key in sorted(keys)})
        data.fitted_to(obs_space, action_space, self.env)  # Only a check: it rounds the numbers.
        data = data.replace(observation_space=obs_space, action_space=action_space)
        return data.with_time_limit(time_limit)


def _facts(env_id: str) -> tuple[Space, Space, int | None]:
    """An environment's spaces and time limit. For a plain id, that takes no JAX."""
    try:
        env = gymnasium.make(env_id, disable_env_checker=True)
    except Exception:
        from tacit.envs.factory import resolve  # It takes arguments, and explains a failure.

        factory = resolve(env_id)
        return factory.observation_space, factory.action_space, factory.time_limit
    env.close()
    spaces.to_json(env.observation_space)
    return env.observation_space, env.action_space, layers.time_limit(env)
