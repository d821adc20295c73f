"""A pole balanced on a cart (Barto, Sutton and Anderson 1983)."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete

from tacit.core.arrays import Array
from tacit.envs.environment import Environment

GRAVITY, FORCE, DT = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)


class CartPole(Environment):
    """The state is the cart's position and speed, then the pole's angle and spin."""

    @property
    def observation_space(self) -> Box:
        high = np.array([2 * MAX_POSITION, np.inf, 2 * MAX_ANGLE, np.inf], np.float32)
        return Box(-high, high)

    @property
    def action_space(self) -> Discrete:
        return Discrete(2)

    def reset(self, key: jax.Array) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)

    def step(self, state: Array, action: Array, key: jax.Array) -> tuple[Array, Array, Array]:
        state = _moved(state, action)
        return state, 1.0, _fallen(state)


class FixedCartPole(CartPole):
    """Never terminates, and pays only while the pole is up, like `seals/CartPole-v0`."""

    @property
    def observation_space(self) -> Box:
        high = np.array([np.inf, np.inf, np.pi, np.inf], np.float32)
        return Box(-high, high)

    def step(self, state: Array, action: Array, key: jax.Array) -> tuple[Array, Array, Array]:
        position, speed, angle, spin = _moved(state, action)
        angle -= 2 * jnp.pi * jnp.round(angle / (2 * jnp.pi))
        state = jnp.stack([position, speed, angle, spin])
        return state, ~_fallen(state), False


def _moved(state: Array, action: Array) -> Array:
    _, speed, angle, spin = state
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    moment = POLE_MASS * HALF_LENGTH
    push = (jnp.where(action == 1, FORCE, -FORCE) + moment * spin**2 * sin) / TOTAL_MASS
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / TOTAL_MASS)
    spin_change = (GRAVITY * sin - cos * push) / inertia
    speed_change = push - moment * spin_change * cos / TOTAL_MASS
    return state + DT * jnp.stack([speed, speed_change, spin, spin_change])


def _fallen(state: Array) -> Array:
    return (jnp.abs(state[0]) > MAX_POSITION) | (jnp.abs(state[2]) > MAX_ANGLE)
