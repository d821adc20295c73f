"""Opening policies and rewards."""

import zipfile
from pathlib import Path

from tacit.core import modules, storage
from tacit.core.errors import DataError, FileError
from tacit.core.storage import PathLike
from tacit.data.formats import files, npy, sb3, weights
from tacit.nn.policy import Policy
from tacit.nn.reward import Reward
from tacit.nn.user_networks import MakeNetwork, attached


def load_policy(path: PathLike, *, network: MakeNetwork | str | None = None) -> Policy:
    """Open a policy file, a run folder, a Stable-Baselines3 `.zip` or an `.npz` of weights.

    Args:
        network: If it was trained with a network of your own, the function that makes that.
    """
    found = _file(path, "policy")
    with storage.damaged(found):
        if not files.start(found).startswith(files.ZIP):
            policy: Policy = attached(modules.load(found, "policy"), network)
            return policy
        try:
            with zipfile.ZipFile(found) as archive:
                if "policy.pth" in archive.namelist():
                    return sb3.read(archive, found)
                return weights.read(npy.Archive(archive))
        except DataError as error:
            raise FileError(f"{found}: {error}") from None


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
