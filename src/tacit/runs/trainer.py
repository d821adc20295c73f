"""What runs an algorithm's rounds. It is `Loop`, unless a round is no stretch of steps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tacit.imitation.aggregation import Aggregation
from tacit.imitation.dagger import DAgger
from tacit.rl.loop import Loop
from tacit.runs.recording import Recording
from tacit.runs.spec import RunSpec
from tacit.tradeoffs.generations import Generations
from tacit.tradeoffs.nsga2 import NSGA2


class Trainer(Protocol):
    round_steps: int
    rounds: int
    done: int

    @property
    def path(self) -> str: ...

    @property
    def state(self) -> Any: ...

    @property
    def finished(self) -> bool: ...

    def advance(self, rounds: int) -> list[dict[str, float]]: ...

    def snapshot(self) -> dict[str, np.ndarray]: ...

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None: ...

    def close(self) -> None: ...


def trainer_for(job: RunSpec, folder: Path | None, recording: Recording | None) -> Trainer:
    if isinstance(job.algorithm, DAgger):
        return Aggregation(job, folder)
    if isinstance(job.algorithm, NSGA2):
        return Generations(job, job.algorithm)
    given = (job.algorithm, job.problem, job.steps, job.seed, job.demonstrator, job.problem.reward)
    return Loop(*given, None if recording is None else recording.add)
