"""The protocol of an environment that compiles."""

import abc
from typing import Any

import equinox as eqx
import jax
from gymnasium.spaces import Box, Space

from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.core.trees import Tree


class Environment(Module):
    """One copy of an environment, as pure JAX functions of an explicit state.

    A subclass declares its parameters as fields, and its spaces as properties or as plain class
    attributes. Tacit batches the functions, clips actions, counts steps against `time_limit`, and
    resets at an episode's end.
    """

    time_limit: int | None = eqx.field(static=True, default=None, kw_only=True)

    @property
    @abc.abstractmethod
    def observation_space(self) -> Space: ...

    @property
    @abc.abstractmethod
    def action_space(self) -> Space: ...

    @property
    def reward_space(self) -> Box | None:
        """The space of a vector reward, as in MO-Gymnasium. None if the reward is one number."""
        return None

    @abc.abstractmethod
    def reset(self, key: jax.Array) -> Any:
        """The state at the start of an episode: any tree of arrays."""

    def observe(self, state: Any) -> Tree:
        """What the agent sees of a state. By default, all of it."""
        return state

    @abc.abstractmethod
    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Array, Array]:
        """The next state, the reward, and whether the episode has terminated."""
