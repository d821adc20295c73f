"""Gymnasium's Reacher, with a goal that the agent can't see (Gleave and Habryka 2018)."""

from typing import Any

import numpy as np
from gymnasium.envs.mujoco.reacher_v5 import ReacherEnv
from gymnasium.spaces import Box
from gymnasium.utils import EzPickle

from tacit.core import seeds
from tacit.core.settings import checked

REACH = 0.2
_ARM = [0, 1, 2, 3, 6, 7]
"""Reacher's other observations are the goal, and the fingertip's offset from it."""


class ReacherGoal(ReacherEnv):
    """The observation is the cosines, the sines and the speeds of the two joints.

    Args:
        task: Decides the goal, which is uniform over the same disc as Reacher's.
        start: The joints start within ± this many times π. Default: Reacher's own 0.1 radians.
    """

    def __init__(self, task: int = 0, start: float | None = None, **options: Any) -> None:
        super().__init__(**options)
        EzPickle.__init__(self, task, start, **options)
        self._start = checked("start", start, float | None, above=0, at_most=1)
        area, turn = seeds.generator(checked("task", task, int, at_least=0), "goal").random(2)
        angle = 2 * np.pi * turn
        self._fixed_goal = REACH * np.sqrt(area) * np.array([np.cos(angle), np.sin(angle)])
        self.observation_space = Box(-np.inf, np.inf, (len(_ARM),), np.float64)

    def reset_model(self) -> np.ndarray:
        super().reset_model()
        self.goal = self._fixed_goal.copy()
        angles = self.data.qpos[:2]
        if self._start is not None:
            angles = np.pi * self.np_random.uniform(-self._start, self._start, 2)
        self.set_state(np.append(angles, self.goal), self.data.qvel.copy())
        return self._get_obs()

    def _get_obs(self) -> np.ndarray:
        obs: np.ndarray = super()._get_obs()[_ARM]
        return obs
