"""Tiny environments with several objectives, whose fronts are known."""

import gymnasium
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete

import tacit
from tacit.tradeoffs.front import Point

PRICES = [[0, 1000], [3, 300], [10, 0], [6, 600], [2, 900]]
"""With the scales 1 and 100, the fourth is dominated, and no weighting picks the fifth."""

COSTS = (
    tacit.Objective("money", "euros", cost=True, reference=20),
    tacit.Objective("time", scale=100, cost=True, reference=2000),
)


class Menu(gymnasium.Env):
    """One choice among `PRICES`."""

    observation_space = Box(-1, 1, (1,))
    action_space = Discrete(len(PRICES))
    reward_space = Box(-1000, 0, (2,))

    def __init__(self, objectives=COSTS):
        self.objectives = objectives

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, "f4"), {}

    def step(self, action):
        return np.zeros(1, "f4"), -np.float32(PRICES[action]), True, False, {}


MENU = "tests/Menu-v0"
if MENU not in gymnasium.registry:
    gymnasium.register(MENU, Menu, max_episode_steps=1, disable_env_checker=True)


class Shop(tacit.Environment):
    """In each of four steps, action 1 buys one thing for two coins."""

    observation_space = Box(0, 4, (2,), np.int32)
    action_space = Discrete(2)
    reward_space = Box(np.float32([0, -2]), np.float32([1, 0]))
    objectives = (tacit.Objective("things"), tacit.Objective("coins", cost=True))
    finite_horizon = True

    def reset(self, key):
        return jnp.zeros(2, jnp.int32)

    def step(self, state, action, key):
        state = state + jnp.stack([1, action])
        return state, action * jnp.array([1.0, -2.0]), state[0] == 4


def choosing(action):
    """A policy for `Menu`."""
    policy = tacit.Policy.create(
        Menu.observation_space, Menu.action_space, (), np.random.default_rng(0)
    )
    policy.torso.biases[-1][action] = 1
    return policy


def front_of(means, objectives=COSTS):
    points = (Point(choosing(0), np.float32([mean])) for mean in means)
    return tacit.Front(objectives, tuple(points), "Probe-v0", "")


class Valve(tacit.Environment):
    """In each of four steps an opening without a limit serves a demand of `size`, and wastes water.

    It observes the step, and the water so far in units of `size`.
    """

    size: float = 50.0

    observation_space = Box(0, np.inf, (2,))
    action_space = Box(0, np.inf, (1,))
    reward_space = Box(-np.inf, 0, (2,))
    objectives = (tacit.Objective("unmet", cost=True), tacit.Objective("water", cost=True))

    def reset(self, key):
        return jnp.zeros(2)

    def step(self, state, action, key):
        flow = jnp.minimum(action[0] / self.size, 1)
        state = state + jnp.stack([1, flow])
        return state, -jnp.stack([(1 - flow) ** 2, flow]), state[0] == 4
