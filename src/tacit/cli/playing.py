"""The flags that say how a policy is played, and its score as the commands show it."""

import dataclasses
from typing import Any

import tyro

from tacit.cli.parsing import Switch
from tacit.core.objectives import signs
from tacit.envs.factory import EnvFactory, objectives_of
from tacit.report.run_page import success_figures
from tacit.runs.score import Score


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
    """The policy's seat at a game, from 1."""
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

    def keywords(self) -> dict[str, Any]:
        """For `tacit.evaluate` and `tacit.collect`."""
        length = {"episodes": self.episodes, "max_steps": self.max_steps}
        return {**length, "seed": self.seed, "deterministic": not self.stochastic}


def score_rows(score: Score, env: EnvFactory | None, suffix: str = "") -> list[tuple[str, str]]:
    """The return, or each objective under its name, with costs as positive amounts.

    Where the environment reports success, its rate follows.
    """
    success = success_figures(score.to_dict())
    if env is None or score.returns[0].size == 1:
        return [("return", f"{score}{suffix}"), *success]
    objectives = objectives_of(env)
    amounts = (score.returns * signs(objectives)).T + 0.0  # Adding 0 leaves no -0.
    return [
        (objective.label, f"{Score(own, score.lengths)}{suffix}")
        for objective, own in zip(objectives, amounts, strict=True)
    ] + success
