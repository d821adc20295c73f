"""Gymnasium's Reacher, with a wall that the agent can't see (Gleave and Habryka 2018)."""

from typing import Any

import numpy as np
from gymnasium.envs.mujoco.reacher_v5 import ReacherEnv
from gymnasium.spaces import Box
from gymnasium.utils import EzPickle

from tacit.core import seeds
from tacit.core.settings import checked
from tacit.envs.builtin.reacher_goal import REACH

_WALL, _THICKNESS = (0.08, 0.21), 0.01
"""From where to where the wall runs, outwards. It and the arm are capsules of one radius."""
_GOAL_CLEARANCE, _ARM_CLEARANCE = 0.25, 0.05
_LINKS = np.array([0.1, 0.11])
_CRASH = 0.4


class ReacherWall(ReacherEnv):
    """The observation is the joints' cosines, sines, angles and speeds, and the fingertip's offset.

    Args:
        task: Decides the wall's angle. Task 0 has no wall.
        start: The joints start within ± this many times π.
        steps: The time limit for which a contact is priced: it costs 0.4 for each.
    """

    def __init__(self, task: int = 1, start: float = 0.1, steps: int = 50, **options: Any) -> None:
        super().__init__(**options)
        EzPickle.__init__(self, task, start, steps, **options)
        turn = seeds.generator(checked("task", task, int, at_least=0), "wall").random()
        self.wall = np.exp(2j * np.pi * turn) if task else None
        self._start = np.pi * checked("start", start, float, above=0, at_most=1)
        self._crash = _CRASH * checked("steps", steps, int, at_least=1)
        self.observation_space = Box(-np.inf, np.inf, (11,), np.float64)

    def step(self, action: np.ndarray) -> Any:
        before = self.data.qpos[:2].copy()
        obs, reward, _, truncated, info = super().step(action)
        # A fast arm could pass right through the wall within one step.
        touched = any(map(self._touches, np.linspace(before, self.data.qpos[:2], 8)))
        return obs, float(reward) - self._crash * touched, touched, truncated, info

    def reset_model(self) -> np.ndarray:
        super().reset_model()
        while self.wall is not None and abs(self._bearing(complex(*self.goal))) <= _GOAL_CLEARANCE:
            area, turn = self.np_random.random(2)
            place = REACH * np.sqrt(area) * np.exp(2j * np.pi * turn)
            self.goal = np.array([place.real, place.imag])
        while not self._is_clear(angles := self.np_random.uniform(-self._start, self._start, 2)):
            pass
        self.set_state(np.append(angles, self.goal), self.data.qvel.copy())
        return self._get_obs()

    def _get_obs(self) -> np.ndarray:
        angles, offset = (
            self.data.qpos[:2],
            self.get_body_com("fingertip") - self.get_body_com("target"),
        )
        return np.concatenate([np.cos(angles), np.sin(angles), angles, self.data.qvel[:2], offset])

    def _bearing(self, place: Any) -> Any:
        return np.angle(place / self.wall)

    def _is_clear(self, angles: np.ndarray) -> bool:
        if self.wall is None:
            return True
        bearings = self._bearing(_joints(angles)[1:])
        on_one_side = bearings.prod() > 0 and abs(bearings).min() > _ARM_CLEARANCE
        return bool(on_one_side and not self._touches(angles))

    def _touches(self, angles: np.ndarray) -> bool:
        if self.wall is None:
            return False
        joints = _joints(angles) / self.wall
        arm = np.linspace(joints[:-1], joints[1:], 32)
        return bool(abs(arm - arm.real.clip(*_WALL)).min() <= 2 * _THICKNESS)


def _joints(angles: np.ndarray) -> np.ndarray:
    """The shoulder, the elbow and the fingertip, as complex numbers."""
    return np.append(0, np.cumsum(_LINKS * np.exp(1j * np.cumsum(angles))))
