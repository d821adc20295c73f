"""Opening policies and rewards."""

import os
import zipfile
from pathlib import Path

from tacit.core import modules, storage
from tacit.core.errors import DataError, FileError, SettingError
from tacit.core.storage import PathLike
from tacit.data.formats import files, npy, sb3, weights
from tacit.nn.policy import Policy
from tacit.nn.reward import Reward
from tacit.nn.user_networks import MakeNetwork, attached


def load_policy(
    path: PathLike,
    *,
    network: MakeNetwork | str | None = None,
    statistics: PathLike | None = None,
) -> Policy:
    """Open a policy file, a run folder, a Stable-Baselines3 `.zip` or an `.npz` of weights.

    Args:
        network: If it was trained with a network of your own, the function that makes that.
        statistics: For Stable-Baselines3, the file that `VecNormalize` saved, or `"none"`. By
            default it is looked for. The path can carry it too: `model.zip,statistics=FILE`.
    """
    path, suffix = split_statistics(path)
    statistics = suffix if statistics is None else statistics
    if statistics == "" or not isinstance(statistics, str | os.PathLike | None):
        raise SettingError(f'statistics must be a file or "none", not {statistics!r}.')
    found = _file(path, "policy")
    with storage.damaged(found):
        if not files.start(found).startswith(files.ZIP):
            policy: Policy = attached(modules.load(found, "policy"), network)
        else:
            try:
                with zipfile.ZipFile(found) as archive:
                    if sb3.recognises(archive):
                        return sb3.read(archive, found, statistics)
                    policy = weights.read(npy.Archive(archive))
            except DataError as error:
                raise FileError(f"{found}: {error}") from None
    if statistics is not None:
        raise SettingError(f"{path} holds its own statistics. Leave out statistics={statistics}.")
    return policy


def split_statistics(path: PathLike) -> tuple[PathLike, str | None]:
    """The two files in `model.zip,statistics=FILE`, unless that is itself a file's name."""
    file, marker, statistics = str(path).partition(",statistics=")
    return (file, statistics) if marker and not os.path.exists(path) else (path, None)  # noqa: PTH110


def load_reward(path: PathLike, *, network: MakeNetwork | str | None = None) -> Reward:
    """Open a reward file, or the reward in a run folder. `network` is as for `load_policy`."""
    reward: Reward = attached(modules.load(_file(path, "reward"), "reward"), network)
    return reward


def _file(path: PathLike, name: str) -> Path:
    found = storage.existing(path)
    if not found.is_dir():
        return found
    if not (found / name).is_file():
        raise FileError(f"The folder {path} holds no {name}. Give a run that has saved one.")
    return found / name
