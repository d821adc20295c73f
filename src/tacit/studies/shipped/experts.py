"""The MuJoCo tasks of the shipped studies, whose experts the user supplies."""

from pathlib import Path

from tacit.core import storage
from tacit.core.errors import FileError, require

MUJOCO = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5")


def expert_file(folder: str, env: str) -> Path:
    name = f"{env.partition('-')[0].lower()}.npz"
    if not (path := storage.existing(folder) / name).is_file():
        raise FileError(f"{folder} holds no {name}. Add it, or leave out --experts.")
    require("mujoco", extra="mujoco")
    return path
