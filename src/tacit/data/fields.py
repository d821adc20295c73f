"""The fields of `Episodes`, checked: from a reader's arrays, or from several datasets."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Space

from tacit.core import trees, values
from tacit.core.errors import DataError
from tacit.data import columns, finals

if TYPE_CHECKING:
    from tacit.data.episodes import Episodes

PER_STEP = ("observations", "actions", "rewards")
PER_EPISODE = ("lengths", "terminated", "final_observations", "has_final", "end_assumed")
SPACES = ("observation_space", "action_space")


def shaped(
    observations: Any, actions: Any, rewards: Any, final_observations: Any, lengths: Any
) -> dict[str, Any]:
    """As arrays with a row for each step or episode, or an error that says what is off."""
    observations = columns.nested_rows(observations, "observations")
    actions, lengths = columns.rows(actions, "actions"), np.asarray(lengths, np.int64)
    steps = len(actions)
    if lengths.min(initial=1) < 1 or lengths.sum() != steps:
        raise DataError(f"The episodes' lengths don't divide the {steps} steps among them.")
    if final_observations is not None:
        final_observations = columns.nested_rows(final_observations, "final observations")
    elif all(len(leaf) == steps + len(lengths) for leaf in trees.leaves(observations)):
        observations, final_observations = finals.separate(observations, lengths)
    columns.check_lengths(steps, observations, "observations")
    if rewards is not None:
        rewards = columns.rows(rewards, "rewards")
        rewards = rewards[:, 0] if rewards.shape[1:] == (1,) else rewards
        columns.check_lengths(steps, rewards, "rewards")
    return {
        "observations": observations,
        "actions": actions,
        "rewards": rewards,
        "final_observations": final_observations,
        "lengths": lengths,
    }


def check_finite(fields: dict[str, Any]) -> None:
    for name in (*PER_STEP, "final_observations"):
        values.check_finite(fields[name], name.replace("_", " "))


def joined(parts: Sequence["Episodes"]) -> dict[str, Any]:
    """Those of the parts laid end to end. Rewards and spaces stay only if all parts have them."""
    if not parts:
        raise DataError("There are no episodes to join. Give at least one dataset.")
    each = {name: [getattr(part, name) for part in parts] for name in PER_STEP + PER_EPISODE}
    for name in PER_STEP:
        recorded = [held for held in each[name] if held is not None]
        for other in recorded[1:]:
            columns.check_alike(recorded[0], other, f"another part's {name}")
    notes = [note for part in parts for note in part.notes]
    if len({part.rewards is None for part in parts}) > 1:
        each["rewards"] = [None]
        notes.append("Only some parts have rewards, so all rewards are left out.")
    has_finals = any(part.has_final.any() for part in parts)
    each["final_observations"] = [part.padded_finals() for part in parts] if has_finals else [None]
    return {
        **{name: trees.concatenate(held) if held[1:] else held[0] for name, held in each.items()},
        **{name: _agreed([getattr(part, name) for part in parts]) for name in SPACES},
        "format": ", ".join(dict.fromkeys(part.format for part in parts)),
        "notes": tuple(dict.fromkeys(notes)),
    }


def _agreed(stated: list[Space | None]) -> Space | None:
    return stated[0] if all(space == stated[0] for space in stated) else None
