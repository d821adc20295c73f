"""What a log can't tell, said before any work is done on it."""

import warnings

import numpy as np

from tacit.core.errors import DataError, TacitWarning
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions


def check_log(data: Episodes, reader: str) -> None:
    """Raise if `reader` can't use the log, and warn if it has little to go on."""
    if data.rewards is None:
        raise DataError(
            f"{reader} needs rewards, and the data has none. If a column holds them, name it with "
            "--reward (reward= of tacit.load)."
        )
    if data.rewards.ndim > 1:
        raise DataError(
            f"{reader} needs one reward a step, and the data has {data.rewards[0].size}. "
            "Weight them, or name one column with --reward."
        )
    for doubt in filter(None, (_about_episodes(data), _about_rewards(data, data.rewards))):
        warnings.warn(doubt, TacitWarning, stacklevel=2)


def bootstrappable(data: Episodes, reader: str) -> Transitions:
    """The steps whose outcome is known."""
    steps = data.transitions()
    if not steps.size:
        raise DataError(
            f"{reader} needs next observations, and no step of the data has one. "
            "Record them, or use BAIL."
        )
    return steps._replace(reward=steps.reward.astype(np.float32), truncated=None)


def _about_episodes(data: Episodes) -> str | None:
    if len(data) > 1:
        return None
    if data.terminated[0]:
        return (
            "The log has one episode only. There is no better or worse one to compare it with, so "
            "expect little more than a copy of it, and values that hold for its start alone."
        )
    return (
        f"The log has no episode ends, so its {data.steps:,} steps count as one episode that was "
        "cut short. If the system was ever reset, mark where with --episode, --terminated or "
        "--truncated: otherwise an action gets credit for the rewards after a reset."
    )


def _about_rewards(data: Episodes, rewards: np.ndarray) -> str | None:
    if rewards.min() < rewards.max():
        return None
    if rewards[0] and data.terminated.any():
        better = "longer" if rewards[0] > 0 else "shorter"
        meaning = f"so all that it can teach is that {better} episodes are better."
    else:
        meaning = "so it shows no action to be better than another. BC will do as well."
    return f"The log's rewards are constant, at {float(rewards[0]):g} a step, {meaning}"
