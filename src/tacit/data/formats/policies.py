"""Opening policies and rewards."""

from pathlib import Path

from tacit.core import modules, storage
from tacit.core.errors import FileError
from tacit.core.policy import Policy
from tacit.core.reward import Reward
from tacit.core.storage import PathLike


def load_policy(path: PathLike) -> Policy:
    """Open a policy file, or the policy in a run folder."""
    return modules.load(Policy, _file(path, "policy"))


def load_reward(path: PathLike) -> Reward:
    """Open a reward file, or the reward in a run folder."""
    return modules.load(Reward, _file(path, "reward"))


def _file(path: PathLike, name: str) -> Path:
    found = storage.existing(path)
    if not found.is_dir():
        return found
    if not (found / name).is_file():
        raise FileError(f"The folder {path} holds no {name}. Give a run that has saved one.")
    return found / name
