"""What a job adds to a run's result and to its report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tacit.nn import Policy
from tacit.report.page import Page
from tacit.rl import Problem

Rows: TypeAlias = list[tuple[str, str]]


class Outcome(NamedTuple):
    """A run as it stands.

    Attributes:
        problem: With the sampler that the run drew on.
        steps: The run's length, as it was asked for.
        folder: Where a section may keep files of its own, if the run has one.
        episodes: How many the user asked for in an evaluation, if any.
        progress: Whether slow work may show a progress bar.
        artifacts: What a section puts here is in the finished `Run`'s.
    """

    algorithm: Any
    problem: Problem
    state: Any
    policy: Policy
    steps: int
    seed: int
    folder: Path | None
    episodes: int | None
    progress: bool
    artifacts: dict[str, Any]


class Section:
    """An algorithm or an environment names its sections, and `registry.SECTIONS` finds them."""

    def interim(self, outcome: Outcome) -> dict[str, float]:
        """Metrics to log with each evaluation."""
        return {}

    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        """Entries for `result.json`, at the end of the run."""
        return {}

    def verdict(self, result: Mapping[str, Any]) -> str | None:
        """What the user is to read before anything else."""
        return None

    def headline(self, result: Mapping[str, Any]) -> Rows:
        """Labelled figures for the top of the report."""
        return []

    def rows(self, result: Mapping[str, Any], config: Mapping[str, Any]) -> Rows:
        """The same for the terminal."""
        return self.headline(result)

    def draw(self, page: Page, folder: Path, result: Mapping[str, Any]) -> None:
        """Add to the report, from the folder alone. The result is empty until the run ends."""
