"""Policies for other programs: ONNX runtimes, and Stable-Baselines3's tools."""

from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import trees, values
from tacit.core.errors import FileError
from tacit.core.storage import PathLike
from tacit.data.formats import onnx
from tacit.envs.agents import as_policy
from tacit.nn import FrameStack, Policy
from tacit.nn.agent import reset_where


def export(policy: Policy | PathLike, path: PathLike) -> None:
    """Write a policy as an ONNX model, whose actions are those of `predict`.

    The input `observation` and the output `action` have a leading batch axis. A Dict or Tuple
    observation has an input for each part, such as `observation.angle`. With history, each input's
    second axis holds the window's frames, oldest first.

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
    ) -> tuple[Any, Any]:
        """The actions, and the state to pass back with the next observations."""
        policy, memory = self._policy, FrameStack(self._policy.encoder.frozen)
        space = self.observation_space
        obs, single = values.conform_one_or_many(space, observation, "observations")
        if state is None:
            state = memory.initial_state(len(trees.leaves(obs)[0]))
        elif episode_start is not None:
            state = reset_where(np.atleast_1d(episode_start).astype(bool), memory, state)
        state, window = memory.step(state, trees.tree_map(np.array, obs))
        rng = None if deterministic else np.random.default_rng()
        return policy.delivered(window, single, rng), state
