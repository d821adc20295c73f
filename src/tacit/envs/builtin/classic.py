"""Compiled twins of Gymnasium's classic-control environments, with the same equations."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from tacit.core.arrays import Array
from tacit.envs.environment import Environment

GRAVITY, FORCE, CART_DT = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)
LEFT, RIGHT, MAX_SPEED, SLOPE_PULL = -1.2, 0.6, 0.07, 0.0025
MAX_SPIN, MAX_TORQUE, PENDULUM_DT = 8.0, 2.0, 0.05
ACROBOT_DT = 0.2
MAX_SPINS = np.array([4 * np.pi, 9 * np.pi], np.float32)


class CartPole(Environment):
    """Barto, Sutton and Anderson (1983). The state is the position, speed, angle and spin."""

    twin_of: ClassVar[str] = "cartpole:CartPoleEnv"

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
    """Never terminates, and rewards only while the pole is up, like `seals/CartPole-v0`."""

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
    return state + CART_DT * jnp.stack([speed, speed_change, spin, spin_change])


def _fallen(state: Array) -> Array:
    return (jnp.abs(state[0]) > MAX_POSITION) | (jnp.abs(state[2]) > MAX_ANGLE)


class MountainCar(Environment):
    """Moore (1990). The state is the position and the speed."""

    twin_of: ClassVar[str] = "mountain_car:MountainCarEnv"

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
        speed = jnp.clip(speed + push - SLOPE_PULL * jnp.cos(3 * position), -MAX_SPEED, MAX_SPEED)
        position = jnp.clip(position + speed, LEFT, RIGHT)
        speed = jnp.where(position == LEFT, jnp.maximum(speed, 0), speed)
        return jnp.stack([position, speed]), (position >= goal) & (speed >= self.goal_velocity)


class MountainCarContinuous(MountainCar):
    twin_of: ClassVar[str] = "continuous_mountain_car:Continuous_MountainCarEnv"

    @property
    def action_space(self) -> Space:
        return Box(-1, 1, (1,))

    def step(self, state: Array, action: Array, key: jax.Array) -> tuple[Array, Array, Array]:
        state, arrived = self._driven(state, 0.0015 * action[0], goal=0.45)
        return state, 100.0 * arrived - 0.1 * action[0] ** 2, arrived


class Pendulum(Environment):
    """The state is the angle from upright, and the spin. The rod's mass and length are 1."""

    twin_of: ClassVar[str] = "pendulum:PendulumEnv"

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
            spin + PENDULUM_DT * (1.5 * self.g * jnp.sin(angle) + 3 * torque), -MAX_SPIN, MAX_SPIN
        )
        return jnp.stack([angle + PENDULUM_DT * spin, spin]), -cost, False


class Acrobot(Environment):
    """Sutton (1996). The state is the two joints' angles, then their spins."""

    twin_of: ClassVar[str] = "acrobot:AcrobotEnv"

    @property
    def observation_space(self) -> Box:
        high = np.concatenate([np.ones(4, np.float32), MAX_SPINS])
        return Box(-high, high)

    @property
    def action_space(self) -> Discrete:
        return Discrete(3)

    def reset(self, key: jax.Array) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.1, maxval=0.1)

    def observe(self, state: Array) -> Array:
        shoulder, elbow, *spins = state
        return jnp.stack(
            [jnp.cos(shoulder), jnp.sin(shoulder), jnp.cos(elbow), jnp.sin(elbow), *spins]
        )

    def step(self, state: Array, action: Array, key: jax.Array) -> tuple[Array, Array, Array]:
        def stage(slope: Array, reach: Array) -> tuple[Array, Array]:
            slope = _slope(state + reach * slope, action - 1.0)
            return slope, slope

        # Runge-Kutta 4. Unrolled, the compiler would recompute each stage inside the next.
        _, slopes = jax.lax.scan(
            stage, jnp.zeros_like(state), ACROBOT_DT * jnp.array([0, 0.5, 0.5, 1])
        )
        state = state + ACROBOT_DT / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
        angles = state[:2] - 2 * jnp.pi * jnp.round(state[:2] / (2 * jnp.pi))
        above = -jnp.cos(angles[0]) - jnp.cos(angles[0] + angles[1]) > 1
        return jnp.concatenate([angles, state[2:].clip(-MAX_SPINS, MAX_SPINS)]), above - 1.0, above


def _slope(state: Array, torque: Array) -> Array:
    """The equations of motion, for links of unit mass, length and moment of inertia."""
    shoulder, elbow, shoulder_spin, elbow_spin = state
    sin, cos = jnp.sin(elbow), jnp.cos(elbow)
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    outer = 0.5 * GRAVITY * jnp.sin(shoulder + elbow)
    coriolis = sin * elbow_spin * (0.5 * elbow_spin + shoulder_spin)
    inner = 1.5 * GRAVITY * jnp.sin(shoulder) + outer - coriolis
    drive = torque + coupling / inertia * inner - 0.5 * sin * shoulder_spin**2 - outer
    elbow_change = drive / (1.25 - coupling**2 / inertia)
    shoulder_change = -(coupling * elbow_change + inner) / inertia
    return jnp.stack([shoulder_spin, elbow_spin, shoulder_change, elbow_change])
