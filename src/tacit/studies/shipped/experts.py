"""Experts and their data, as `imitation` and `bail` use them. The user supplies MuJoCo's."""

from pathlib import Path

import tacit
from tacit.core import storage
from tacit.core.errors import FileError, require

MUJOCO = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5")


def expert_file(folder: str, env: str) -> Path:
    name = f"{env.partition('-')[0].lower()}.npz"
    if not (path := storage.existing(folder) / name).is_file():
        raise FileError(f"{folder} holds no {name}. Add it, or leave out --experts.")
    require("mujoco", extra="mujoco")
    return path


def summarise(data: Path | tacit.Episodes) -> dict[str, float | None]:
    episodes = tacit.load(data) if isinstance(data, Path) else data
    mean = None if episodes.returns is None else episodes.returns.mean()
    return {"return_mean": mean, "length_mean": episodes.lengths.mean()}
