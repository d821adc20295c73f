"""Policies for other programs: ONNX runtimes, and Stable-Baselines3's tools."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import storage, trees, values
from tacit.core.errors import FileError
from tacit.core.storage import PathLike
from tacit.data.formats import onnx
from tacit.data.formats.policies import load_reward
from tacit.envs.agents import PolicyAgent, as_policy
from tacit.nn import Policy, Reward
from tacit.nn.agent import reset_where


def export(policy: Policy | Reward | PathLike, path: PathLike) -> None:
    """Write a policy or a learnt reward as an ONNX model, whose outputs are those of `predict`.

    The input `observation` and the output `action` have a leading batch axis. A Dict or Tuple
    observation has an input for each part, such as `observation.angle`. With history, each input's
    second axis holds the window's frames, oldest first. With chunks, the output's second axis holds
    the actions to play in turn. A flow has one more input, `noise`: standard normal numbers.

    A reward has the inputs `observation`, `terminated` (0 or 1, as a float) and, if it depends on
    that, `action`. Its output is `reward`.

    Args:
        policy: A policy, a reward, the file of either, or a run folder for its policy.
        path: The file to write, whose name ends in `.onnx`.
    """
    if (target := Path(path).expanduser()).suffix.lower() != ".onnx":
        raise FileError(f"Tacit exports to ONNX, so name the file {target.stem}.onnx.")
    if isinstance(policy, str | os.PathLike) and storage.kind_of(policy) == "reward":
        policy = load_reward(policy)
    if isinstance(policy, Reward):
        onnx.write_reward(policy, target)
    else:
        onnx.write_policy(as_policy(policy), target)


class AsSB3:
    """A policy with the `predict` of a Stable-Baselines3 model, as `evaluate_policy` expects.

    Args:
        policy: A policy, its file, or a run folder.
    """

    def __init__(self, policy: Policy | PathLike) -> None:
        self._policy = as_policy(policy)
        self._rngs = {True: np.random.default_rng(0), False: np.random.default_rng()}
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
        policy, space = self._policy, self.observation_space
        obs, single = values.conform_one_or_many(space, observation, "observations")
        agent = PolicyAgent(policy, deterministic)
        if state is None:
            state = agent.initial_state(len(trees.leaves(obs)[0]))
        elif episode_start is not None:
            state = reset_where(np.atleast_1d(episode_start).astype(bool), agent, state)
        obs = policy.with_mask(trees.tree_map(np.array, obs), None)
        state, chosen = agent.step(state, obs, self._rngs[bool(deterministic)])
        return policy.delivered(chosen, single), state
