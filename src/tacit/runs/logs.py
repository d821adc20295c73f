"""What a run on a log has besides: the steps that it kept, and an estimate of its return."""

from pathlib import Path
from typing import Any

from tacit.envs.players import PolicyPlayer
from tacit.offline.fqe import FQE
from tacit.offline.learner import log_of
from tacit.offline.selection import Selecting
from tacit.report import logs
from tacit.rl.algorithm import Algorithm, Problem
from tacit.runs.estimation import judge
from tacit.runs.shelf import Shelf


def verdict(
    algorithm: Algorithm[Any],
    problem: Problem,
    state: Any,
    folder: Path | None,
    *,
    seed: int,
    estimate: bool,
    progress: bool,
) -> dict[str, Any]:
    """What a run on a log adds to `result.json`. A folder also gets the list of kept steps."""
    if not algorithm.inputs.log:
        return {}
    data, found = log_of(problem), dict[str, Any]()
    if isinstance(problem.recall, Shelf) and problem.recall.reused:
        found["reused"] = problem.recall.reused
    if isinstance(algorithm, Selecting):
        selection = algorithm.selection(state)
        found |= selection.summary()
        if folder is not None:
            logs.write_selection(folder, data, **selection._asdict())
    has_outcomes = (data.terminated | data.has_final | (data.lengths > 1)).any()
    if estimate and has_outcomes:
        player = PolicyPlayer(algorithm.policy(state))
        method = FQE(gamma=getattr(algorithm, "gamma", FQE.gamma))
        found["estimate"] = judge(player, data, method, seed, progress=progress).to_dict()
    return found
