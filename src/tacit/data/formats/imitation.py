"""The `.npz` trajectories of the `imitation` library."""

import zipfile
from pathlib import Path

import numpy as np

from tacit.core import storage
from tacit.data.episodes import Episodes


def recognises(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with storage.damaged(path), zipfile.ZipFile(path) as archive:
        return {"obs.npy", "acts.npy", "indices.npy", "terminal.npy"} <= set(archive.namelist())


def read(path: Path) -> Episodes:
    """`terminal` is true at time limits too, so it says only that an episode is whole.

    `infos` is pickled, and stays unread.
    """
    with storage.damaged(path), np.load(path, allow_pickle=False) as file:
        observations, actions, whole = file["obs"], file["acts"], file["terminal"]
        rewards = file.get("rews")
        lengths = np.diff(file["indices"], prepend=0, append=len(actions))
    return Episodes.from_lengths(
        observations,
        actions,
        rewards,
        lengths=lengths,
        terminated=whole,
        end_assumed=whole,
        format="imitation (.npz)",
    )
