"""An environment that shows only some keys of its Dict observations.

Whatever reads an observation takes just the keys of its space, so only the space has to change.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
from gymnasium.spaces import Box, Space

from tacit.core import spaces
from tacit.core.arrays import Array
from tacit.core.objectives import Objective
from tacit.core.trees import Tree
from tacit.envs.environment import Environment, Gauge
from tacit.envs.factory import EnvFactory
from tacit.envs.host.making import observing


def narrowed(env: EnvFactory, like: Space | Tree) -> EnvFactory:
    """With only the observations' keys that `like` has, and any action mask."""
    space = spaces.narrowed(env.observation_space, like)
    if not spaces.keys_beyond(env.observation_space, space):
        return env
    inner = env.compiled
    compiled = inner and _Narrowed(inner, spaces.Frozen(space), time_limit=inner.time_limit)
    make = env.make if env.vector is not None else functools.partial(observing, space, env.make)
    return dataclasses.replace(env, observation_space=space, make=make, compiled=compiled)


class _Narrowed(Environment):
    inner: Environment
    frozen: spaces.Frozen = eqx.field(static=True)

    @property
    def observation_space(self) -> Space:
        return self.frozen.space

    @property
    def action_space(self) -> Space:
        return self.inner.action_space

    @property
    def reward_space(self) -> Box | None:
        return self.inner.reward_space

    @property
    def objectives(self) -> Sequence[Objective] | None:
        return self.inner.objectives

    @property
    def finite_horizon(self) -> bool:
        return self.inner.finite_horizon

    @property
    def caveat(self) -> str:
        return self.inner.caveat

    @property
    def step_name(self) -> str:
        return self.inner.step_name

    def reset(self, key: jax.Array) -> Any:
        return self.inner.reset(key)

    def observe(self, state: Any) -> Tree:
        return self.inner.observe(state)

    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Array, Array]:
        return self.inner.step(state, action, key)

    def timed_out(self, state: Any, steps: Array) -> Array:
        return self.inner.timed_out(state, steps)

    def gauges(self, state: Any) -> Sequence[Gauge]:
        return self.inner.gauges(state)
