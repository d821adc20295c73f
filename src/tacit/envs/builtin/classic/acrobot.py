"""Two links, driven at the elbow, whose tip must swing above a line (Sutton 1996)."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete

from tacit.core.arrays import Array
from tacit.envs.environment import Environment

GRAVITY, DT = 9.8, 0.2
MAX_SPINS = np.array([4 * np.pi, 9 * np.pi], np.float32)


class Acrobot(Environment):
    """The state is the two joints' angles, then their spins."""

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
        _, slopes = jax.lax.scan(stage, jnp.zeros_like(state), DT * jnp.array([0, 0.5, 0.5, 1]))
        state = state + DT / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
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
