"""The input `related`: other tasks, each as its demonstrations or as the reward behind them."""

import contextlib
import os
from pathlib import Path
from typing import Any

from tacit.core import storage
from tacit.core.errors import FileError
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.data.formats.policies import load_reward
from tacit.nn import Reward
from tacit.rl import Input, Problem
from tacit.runs import inputs


def holds_reward(given: PathLike) -> bool:
    """Whether a path is a reward file or a run's folder, and not episodes."""
    if not storage.is_archive(path := Path(given).expanduser()):
        return (path / "config.json").is_file() and (path / "policy").is_file()
    with contextlib.suppress(FileError):
        return bool(storage.read_archive(path, "reward"))
    return False


def _open(given: Any, problem: Problem) -> Episodes | Reward:
    env: Any = problem.env
    if isinstance(given, str | os.PathLike) and holds_reward(given):
        given = load_reward(given)
    if isinstance(given, Reward):
        given.check_fits(env.observation_space, env.action_space, env.name)
        return given
    (data := inputs.episodes(given, env)).check_actions("A related task")
    data = data.fitted_to(env.observation_space, env.action_space, env.name)
    return inputs.clipped(data).replace(rewards=None)


RELATED = Input(
    "related", "Each related task's episodes or reward.", _open, required=True, many=True
)
