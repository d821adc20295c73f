"""Policies for other programs: ONNX runtimes, and Stable-Baselines3's tools."""

from pathlib import Path
from typing import Any

from tacit.core.errors import FileError
from tacit.core.storage import PathLike
from tacit.data.formats import onnx
from tacit.envs.agents import as_policy
from tacit.nn.policy import Policy


def export(policy: Policy | PathLike, path: PathLike) -> None:
    """Write a policy as an ONNX model, whose actions are those of `predict`.

    The input `observation` and the output `action` have a leading batch axis. A Dict or Tuple
    observation has an input for each part, such as `observation.angle`.

    Args:
        policy: A policy, its file, or a run folder.
        path: The file to write, whose name ends in `.onnx`.
    """
    if (target := Path(path).expanduser()).suffix.lower() != ".onnx":
        raise FileError(f"Policies are exported as ONNX, so name the file {target.stem}.onnx.")
    onnx.write(as_policy(policy), target)


class AsSB3:
    """A policy with the `predict` of a Stable-Baselines3 model, as `evaluate_policy` expects.

    Args:
        policy: A policy, its file, or a run folder.
    """

    def __init__(self, policy: Policy | PathLike) -> None:
        self._policy = as_policy(policy)
        self.observation_space = self._policy.observation_space
        self.action_space = self._policy.action_space

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, None]:
        """The actions, and no recurrent state."""
        return self._policy.predict(observation, deterministic=deterministic), None
