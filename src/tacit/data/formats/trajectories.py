"""The trajectories of the `imitation` library, as an `.npz` file or a Hugging Face dataset.

Their `terminal` is true at time limits too, so it says only that an episode is whole. Their
`infos` stay unread.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tacit.data.episodes import Episodes
from tacit.data.formats import arrow

_NAMES = {"obs", "acts", "terminal"}


def recognises_npz(names: Collection[str]) -> bool:
    return {*_NAMES, "indices"} <= set(names)


def recognises_table(table: Any) -> bool:
    """Whether an Arrow table has these names, and a row for each episode."""
    is_named = {*_NAMES, "infos"} <= set(table.column_names)
    return is_named and hasattr(table["infos"].type, "value_type")


def read_npz(arrays: Mapping[str, np.ndarray]) -> Episodes:
    actions = arrays["acts"]
    lengths = np.diff(arrays["indices"], prepend=0, append=len(actions))
    rewards = arrays.get("rews")
    return _episodes(arrays["obs"], actions, rewards, lengths, arrays["terminal"], ".npz")


def read_table(table: Any) -> Episodes:
    def steps(name: str) -> Any:
        return arrow.to_column(table[name].combine_chunks().flatten())

    lengths = np.diff(arrow.to_column(table["acts"].combine_chunks().offsets))
    rewards = steps("rews") if "rews" in table.column_names else None
    whole = arrow.to_column(table["terminal"])
    return _episodes(steps("obs"), steps("acts"), rewards, lengths, whole, "Hugging Face")


def _episodes(
    observations: Any, actions: Any, rewards: Any, lengths: Any, whole: Any, kind: str
) -> Episodes:
    return Episodes.from_lengths(
        observations,
        actions,
        rewards,
        lengths=lengths,
        terminated=whole,
        end_assumed=whole,
        format=f"imitation ({kind})",
    )
