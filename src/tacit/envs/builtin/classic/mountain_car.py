"""A car too weak to climb a hill without rocking (Moore 1990)."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from tacit.core.arrays import Array
from tacit.envs.environment import Environment

LEFT, RIGHT, MAX_SPEED, GRAVITY = -1.2, 0.6, 0.07, 0.0025


class MountainCar(Environment):
    """The state is the position and the speed."""

    goal_velocity: float = 0.0

    @property
    def observation_space(self) -> Box:
        return Box(np.array([LEFT, -MAX_SPEED], "f4"), np.array([RIGHT, MAX_SPEED], "f4"))

    @property
    def action_space(self) -> Space:
        return Discrete(3)

    def reset(self, key: jax.Array) -> Array:
        return jnp.stack([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0.0])

    def step(self, state: Array, action: Array, key: jax.Array) -> tuple[Array, Array, Array]:
        state, arrived = self._driven(state, 0.001 * (action - 1), goal=0.5)
        return state, -1.0, arrived

    def _driven(self, state: Array, push: Array, goal: float) -> tuple[Array, Array]:
        position, speed = state
        speed = jnp.clip(speed + push - GRAVITY * jnp.cos(3 * position), -MAX_SPEED, MAX_SPEED)
        position = jnp.clip(position + speed, LEFT, RIGHT)
        speed = jnp.where(position == LEFT, jnp.maximum(speed, 0), speed)
        return jnp.stack([position, speed]), (position >= goal) & (speed >= self.goal_velocity)


class MountainCarContinuous(MountainCar):
    @property
    def action_space(self) -> Space:
        return Box(-1, 1, (1,))

    def step(self, state: Array, action: Array, key: jax.Array) -> tuple[Array, Array, Array]:
        state, arrived = self._driven(state, 0.0015 * action[0], goal=0.45)
        return state, 100.0 * arrived - 0.1 * action[0] ** 2, arrived
