"""A finished run, and all that is worked out about it at its end."""

import dataclasses
from pathlib import Path
from typing import Any

from tacit.core import arrays
from tacit.inverse import heat_maps
from tacit.nn.policy import Policy
from tacit.nn.reward import Reward
from tacit.offline import report
from tacit.partners import cross_play
from tacit.runs.evaluation import Score
from tacit.runs.spec import RunSpec
from tacit.tradeoffs import measuring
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
    _job: RunSpec

    def __repr__(self) -> str:
        scored = "" if self.score is None else f", return {self.score}"
        return f"<Run: {self.config['algorithm']}, {self.result['steps']:,} steps{scored}>"


def conclusions(
    job: RunSpec,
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
    front = measuring.final(job, state, folder, episodes)
    found = measuring.summary(front) | algorithm.summary(state)
    found |= heat_maps.exact_figures(problem, policy)
    found |= report.verdict(
        algorithm, problem, state, folder, seed=job.seed, estimate=estimate, progress=progress
    )
    if folder is not None:
        found |= cross_play.verdict(job, policy)
        heat_maps.draw(folder, job, state, policy, reward)
    return found, front
