"""A finished run, and all that is worked out about it at its end."""

import dataclasses
from pathlib import Path
from typing import Any

from tacit.core import arrays
from tacit.core.policy import Policy
from tacit.core.reward import Reward
from tacit.runs import fronts, logs, pairs, tabular
from tacit.runs.evaluation import Score
from tacit.runs.job import Job
from tacit.tradeoffs.front import Front


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A finished run.

    Attributes:
        policy: The final policy.
        reward: The inferred reward, if the method infers one.
        front: The Pareto front, if the run had several objectives.
        score: The final evaluation, if there was an environment.
        result: The content of `result.json`.
        metrics: The rows of `metrics.jsonl`.
        config: The content of `config.json`.
        folder: Where the run was written, if anywhere.
        state: The algorithm's final state. Its structure may change between releases.
    """

    policy: Policy
    reward: Reward | None
    front: Front | None
    score: Score | None
    result: dict[str, Any]
    metrics: list[dict[str, Any]]
    config: dict[str, Any]
    folder: Path | None
    state: Any
    _job: Job

    def __repr__(self) -> str:
        scored = "" if self.score is None else f", return {self.score}"
        return f"<Run: {self.config['algorithm']}, {self.result['steps']:,} steps{scored}>"


def conclusions(
    job: Job,
    state: Any,
    folder: Path | None,
    *,
    episodes: int | None,
    estimate: bool,
    progress: bool,
) -> tuple[dict[str, Any], Front | None]:
    """What each kind of run adds to its result, and its front. A folder gets the files for them."""
    algorithm, problem = job.algorithm, job.problem
    policy, reward = arrays.to_host((algorithm.policy(state), algorithm.reward(state)))
    front = fronts.final(job, state, folder, episodes)
    found = fronts.summary(front) | algorithm.summary(state)
    found |= tabular.exact_figures(problem, policy)
    found |= logs.verdict(
        algorithm, problem, state, folder, seed=job.seed, estimate=estimate, progress=progress
    )
    if folder is not None:
        found |= pairs.verdict(job, policy)
        tabular.draw(folder, job, state, policy, reward)
    return found, front
