"""The protocol of an environment that compiles."""

import abc
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
from gymnasium.spaces import Box, Space

from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.core.objectives import Objective
from tacit.core.settings import checked
from tacit.core.trees import Tree


class Gauge(Module):
    """A number that the report of a front draws through an episode, as a line of a `chart`.

    One that is true or false has no chart of its own, and shades the steps in which it is true.
    """

    chart: str = eqx.field(static=True)
    name: str = eqx.field(static=True)
    value: Array


class Environment(Module):
    """One copy of an environment, as pure JAX functions of an explicit state.

    A subclass declares its parameters as fields, and its spaces as properties or as plain class
    attributes. Tacit batches the functions, clips actions, counts steps against `time_limit`, and
    resets at an episode's end.
    """

    time_limit: int | None = eqx.field(static=True, default=None, kw_only=True)

    def __check_init__(self) -> None:
        checked("time_limit", self.time_limit, int | None, at_least=1)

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

    @property
    def objectives(self) -> Sequence[Objective] | None:
        """What each number of a vector reward means. By default they are only numbered."""
        return None

    @property
    def finite_horizon(self) -> bool:
        """Whether episodes terminate by a time that the agent sees, so values need no discount."""
        return False

    @property
    def caveat(self) -> str:
        """What a reader of results from this environment must know. Fronts carry it."""
        return ""

    @property
    def step_name(self) -> str:
        """What charts call a step, such as "week"."""
        return "step"

    @abc.abstractmethod
    def reset(self, key: jax.Array) -> Any:
        """The state at the start of an episode: any tree of arrays."""

    def observe(self, state: Any) -> Tree:
        """What the agent sees of a state. By default, all of it."""
        return state

    @abc.abstractmethod
    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Array, Array]:
        """The next state, the reward, and whether the episode has terminated."""

    def timed_out(self, state: Any, steps: Array) -> Array:
        """Whether an episode that has reached this state in so many steps is truncated."""
        return steps == (self.time_limit or -1)

    def gauges(self, state: Any) -> Sequence[Gauge]:
        """What the report of a front draws of a state, besides the objectives."""
        return ()
