"""A user's vector environment, in any of Gymnasium's autoreset modes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from gymnasium.vector import AutoresetMode

from tacit.core import spaces, trees, values
from tacit.core.errors import EnvError
from tacit.core.trees import Tree
from tacit.envs.factory import EnvFactory
from tacit.envs.host.guard import guarded
from tacit.envs.host.simulators import Outcome, copier


class Vector:
    """All copies move together, so one that a call doesn't name repeats its last action.

    Attributes:
        seen: What each copy shows now. After an episode's end that is the next one's start.
        restarting: The copies whose next step is no step, but a reset.
    """

    def __init__(self, source: EnvFactory) -> None:
        assert source.vector is not None
        self._source, self._env = source, source.vector
        width = self._env.num_envs
        # The metadata can be a class's, which the last vector environment to be made wrote in.
        stated = self._env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(self._env.unwrapped, "autoreset_mode", stated))
        self._own_all = copier(source.name, source.observation_space, width)
        self._own = copier(source.name, source.observation_space)
        self._actions = _idle(source.action_space, width)
        self.seen: Tree = None
        self.restarting = np.zeros(width, bool)

    def reset(self, seeds: Mapping[int, int]) -> dict[int, Tree]:
        with guarded(self._source.name, self._source.timeout):
            self.seen = self._own_all(self._env.reset(seed=next(iter(seeds.values())))[0])
        self.restarting = np.zeros_like(self.restarting)
        return {copy: trees.take(self.seen, copy) for copy in seeds}

    def step(self, actions: Mapping[int, np.ndarray]) -> dict[int, Outcome]:
        self._actions[list(actions)] = list(actions.values())
        with guarded(self._source.name, self._source.timeout):
            seen, rewards, terminated, truncated, info = self._env.step(self._actions.copy())
            reached, rewards = self._own_all(seen), np.array(rewards)
            terminated = np.array(terminated, bool)
            ended = terminated | np.array(truncated, bool)
            self.seen = reached
            if self._mode == AutoresetMode.NEXT_STEP:
                self.restarting = ended
            elif self._mode == AutoresetMode.DISABLED and ended.any():
                self.seen = self._own_all(self._env.reset(options={"reset_mask": ended.copy()})[0])
        return {
            copy: (
                rewards[copy],
                self._final(info, copy)
                if ended[copy] and self._mode == AutoresetMode.SAME_STEP
                else trees.take(reached, copy),
                bool(terminated[copy]),
                bool(ended[copy] and not terminated[copy]),
            )
            for copy in actions
        }

    def close(self) -> None:
        """It is the user's, and stays open."""

    def _final(self, info: dict[str, Any], copy: int) -> Tree:
        if "final_obs" not in info:
            raise EnvError(
                f"{self._source.name} says that it resets in the same step, and gives no "
                "info['final_obs']. Add that, or mend metadata['autoreset_mode']."
            )
        return self._own(info["final_obs"][copy])


def _idle(space: Space, width: int) -> np.ndarray:
    return spaces.deliver(space, values.zeros(space, width) + getattr(space, "start", 0))
