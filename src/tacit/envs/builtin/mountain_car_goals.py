"""Mountain cars that differ in where they want to go (Gleave and Habryka 2018)."""

from typing import Literal, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core.arrays import Array
from tacit.core.settings import checked
from tacit.envs.environment import Environment

POWER, GRAVITY, MAX_SPEED, MARGIN, PRIZE = 0.0017, 0.0028, 0.08, 0.01, 100.0

Task: TypeAlias = Literal["left", "right", "random", "left-target", "right-target", "red", "blue"]


_FLAGS = {
    "left": ([PRIZE], False),
    "right": ([PRIZE], True),
    "random": ([PRIZE], None),
    "left-target": ([PRIZE, -PRIZE], False),
    "right-target": ([-PRIZE, PRIZE], False),
    "red": ([PRIZE, -PRIZE], None),
    "blue": ([-PRIZE, PRIZE], None),
}
"""The `prizes` and `mirrored` of each task."""


def mountain_car_goals(
    task: Task = "left-target",
    peaks: int = 2,
    noise: float = 0.05,
    penalty: float = 0.0,
    time_limit: int | None = None,
) -> "Car":
    """The observation is the position and the speed, then the flags' positions if they move.

    Args:
        task: Where the flags stand, and their prizes. Red's position precedes blue's.
        peaks: The hilltops stand at 0, 1, … `peaks` − 1.
        noise: How far from the bottom of a trough the car may start.
        penalty: The share of the prize that is lost by crossing a flag at top speed.
    """
    prizes, mirrored = _FLAGS[checked("task", task, Task)]
    return Car(
        np.array(prizes, np.float32),
        mirrored,
        checked("peaks", peaks, int, at_least=2, at_most=4),
        checked("noise", noise, float, at_least=0, below=0.5 - MARGIN),
        checked("penalty", penalty, float, at_least=0),
        time_limit=time_limit,
    )


class State(NamedTuple):
    position: Array
    speed: Array
    flags: Array


class Car(Environment):
    """The first flag is on the left, unless `mirrored`. If that is None, each episode draws it."""

    prizes: Array
    mirrored: bool | None = eqx.field(static=True)
    peaks: int = eqx.field(static=True)
    noise: float
    penalty: float

    @property
    def observation_space(self) -> Box:
        flags, end = len(self.prizes) if self.mirrored is None else 0, self.peaks - 1
        low, high = [0, -MAX_SPEED, *[0] * flags], [end, MAX_SPEED, *[end] * flags]
        return Box(np.array(low, "f4"), np.array(high, "f4"))

    @property
    def action_space(self) -> Box:
        return Box(-1, 1, (1,))

    def reset(self, key: jax.Array) -> State:
        trough, offset, side = jax.random.uniform(key, (3,))
        position = jnp.floor(trough * (self.peaks - 1)) + 0.5 + self.noise * (2 * offset - 1)
        posts = jnp.array([MARGIN, self.peaks - 1 - MARGIN])
        posts = jnp.where(
            side < 0.5 if self.mirrored is None else self.mirrored, posts[::-1], posts
        )
        return State(position, jnp.zeros(()), posts[: len(self.prizes)])

    def observe(self, state: State) -> Array:
        obs = jnp.stack([state.position, state.speed, *state.flags])
        return obs[: self.observation_space.shape[0]]

    def step(self, state: State, action: Array, key: jax.Array) -> tuple[State, Array, Array]:
        push = POWER * action[0] + GRAVITY * jnp.sin(2 * jnp.pi * state.position)
        speed = jnp.clip(state.speed + push, -MAX_SPEED, MAX_SPEED)
        position = jnp.clip(free := state.position + speed, 0, self.peaks - 1)
        crossed = jnp.where(state.flags < 0.5, position <= state.flags, position >= state.flags)
        prizes = self.prizes - PRIZE * self.penalty * abs(speed) / MAX_SPEED
        state = State(position, jnp.where(position == free, speed, 0), state.flags)
        return state, (crossed * prizes).sum() - 0.1 * action[0] ** 2, crossed.any()
