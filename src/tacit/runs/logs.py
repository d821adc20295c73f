"""What a run on a log has besides: returns that the user supplies, and a verdict at its end."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import storage, values
from tacit.core.errors import DataError
from tacit.data.episodes import Episodes
from tacit.envs.players import PolicyPlayer
from tacit.offline.fqe import FQE
from tacit.offline.learner import log_of
from tacit.offline.selection import Selecting
from tacit.report import logs
from tacit.rl.algorithm import Algorithm, Problem
from tacit.runs.estimation import judge
from tacit.runs.shelf import Shelf


def supplied_returns(given: Any, data: Episodes) -> np.ndarray:
    """One return for each step, from an array, an `.npy` file, or a text file with one a line."""
    if isinstance(given, str | os.PathLike):
        with storage.damaged(path := storage.existing(given)):
            given = np.load(path) if path.suffix == ".npy" else np.loadtxt(path, ndmin=1)
    returns = values.as_numbers(given, "returns")
    if returns.shape not in ((data.steps,), (data.steps, 1)):
        raise DataError(
            f"The returns have the shape {returns.shape}, and the data has {data.steps:,} steps. "
            "Give one return for each step, in the data's order."
        )
    values.check_finite(returns, "returns")
    return returns.astype(np.float64).ravel()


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
