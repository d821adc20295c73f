"""The shape and the default size of a buffer of replayed steps."""

import numpy as np

from tacit.core import trees, values
from tacit.data.transitions import Transitions
from tacit.rl.algorithm import Problem

_MOST_STEPS, _MOST_BYTES = 200_000, 2**29


def blank_step(problem: Problem, *reward_shape: int) -> Transitions:
    """A batch of one step, with the shapes and types of the problem's."""
    obs, flag = values.zeros(problem.observation_space, 1), np.zeros(1, bool)
    action, reward = values.zeros(problem.action_space, 1), np.zeros((1, *reward_shape), "f4")
    return Transitions(obs, action, reward, obs, flag, flag)


def default_capacity(step: Transitions) -> int:
    return min(_MOST_STEPS, _MOST_BYTES // sum(leaf.nbytes for leaf in trees.leaves(step)))
