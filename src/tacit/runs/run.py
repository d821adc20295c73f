"""A finished run, and all that is worked out about it at its end."""

import dataclasses
from pathlib import Path
from typing import Any

from tacit.nn.policy import Policy
from tacit.nn.reward import Reward
from tacit.runs.evaluation import Score
from tacit.runs.spec import RunSpec


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A finished run.

    Attributes:
        policy: The final policy.
        reward: The inferred reward, if the method infers one.
        score: The final evaluation, if there was an environment.
        result: The content of `result.json`.
        metrics: The rows of `metrics.jsonl`.
        config: The content of `config.json`.
        folder: Where the run was written, if anywhere.
        state: The algorithm's final state. Its structure may change between releases.
        artifacts: Whatever else the method made, by name.
    """

    policy: Policy
    reward: Reward | None
    score: Score | None
    result: dict[str, Any]
    metrics: list[dict[str, Any]]
    config: dict[str, Any]
    folder: Path | None
    state: Any
    artifacts: dict[str, Any]
    _spec: RunSpec

    @property
    def front(self) -> Any:
        """The Pareto front, if the run had several objectives."""
        return self.artifacts.get("front")

    def __repr__(self) -> str:
        scored = "" if self.score is None else f", return {self.score}"
        return f"<Run: {self.config['algorithm']}, {self.result['steps']:,} steps{scored}>"
