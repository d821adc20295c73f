"""A pendulum that a weak motor must swing up and hold."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core.arrays import Array
from tacit.envs.environment import Environment

MAX_SPIN, MAX_TORQUE, DT = 8.0, 2.0, 0.05


class Pendulum(Environment):
    """The state is the angle from upright, and the spin. The rod's mass and length are 1."""

    g: float = 10.0

    @property
    def observation_space(self) -> Box:
        high = np.array([1, 1, MAX_SPIN], np.float32)
        return Box(-high, high)

    @property
    def action_space(self) -> Box:
        return Box(-MAX_TORQUE, MAX_TORQUE, (1,))

    def reset(self, key: jax.Array) -> Array:
        return jax.random.uniform(key, (2,), minval=-1.0) * jnp.array([jnp.pi, 1.0])

    def observe(self, state: Array) -> Array:
        angle, spin = state
        return jnp.stack([jnp.cos(angle), jnp.sin(angle), spin])

    def step(self, state: Array, action: Array, key: jax.Array) -> tuple[Array, Array, Array]:
        (angle, spin), (torque,) = state, action
        angle -= 2 * jnp.pi * jnp.round(angle / (2 * jnp.pi))
        cost = angle**2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = jnp.clip(
            spin + DT * (1.5 * self.g * jnp.sin(angle) + 3 * torque), -MAX_SPIN, MAX_SPIN
        )
        return jnp.stack([angle + DT * spin, spin]), -cost, False
