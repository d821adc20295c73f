"""The one protocol of whatever acts, and the memory that a policy with history keeps."""

from collections.abc import Callable
from typing import Any, Protocol

import equinox as eqx
import numpy as np

from tacit.core import spaces, trees, values
from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module
from tacit.core.trees import Tree


class Agent(Protocol):
    """Picks the actions of several copies of an environment at once.

    One that is a `Module` can be compiled, and is then given a JAX key. On the host the key is a
    NumPy generator.
    """

    def initial_state(self, copies: int) -> Tree:
        """The state at an episode's start: arrays with a row a copy, or None for no memory."""

    def step(self, state: Tree, obs: Tree, key: Any) -> tuple[Tree, Any]:
        """The next state, and an action for each copy."""


def reset_where(ended: Array, agent: Agent, state: Tree) -> Tree:
    """The state with the rows of those copies whose episode has ended put back to the start."""
    return where(ended, agent.initial_state(len(ended)), state)


class Memoryless(Module):
    """A function from observations and a key to actions, as an agent."""

    act: Callable[[Tree, Any], Array]

    def initial_state(self, copies: int) -> None:
        return None

    def step(self, state: None, obs: Tree, key: Any) -> tuple[None, Array]:
        return None, self.act(obs, key)


class FrameStack(Module):
    """Turns each observation into a value of `space`: for a `History`, the window that it ends.

    An episode's first observation stands in for those before it. The windows come out where an
    agent's actions would, so that all which resets or wraps an agent serves here too.
    """

    frozen: spaces.Frozen = eqx.field(static=True)

    def initial_state(self, copies: int) -> Tree:
        if not isinstance(space := self.frozen.space, spaces.History):
            return None
        return np.zeros(copies, bool), values.zeros(space, copies)[1:]

    def step(self, state: Tree, obs: Tree, key: Any = None) -> tuple[Tree, Tree]:
        if state is None:
            return None, obs
        if isinstance(obs, spaces.Masked):
            state, window = self.step(state, obs.observation)
            return state, obs._replace(observation=window)
        started, earlier = state
        window = (*(where(started, frame, obs) for frame in earlier), obs)
        return (started | True, window[1:]), window


class TakingTurns(Module):
    """One agent in all seats of a game that they move in order, with a memory for each seat."""

    agent: Agent
    seats: int = eqx.field(static=True, default=2)

    def initial_state(self, copies: int) -> Tree:
        return (self.agent.initial_state(copies),) * self.seats

    def step(self, state: Tree, obs: Tree, key: Any) -> tuple[Tree, Any]:
        mover, action = self.agent.step(state[0], obs, key)
        return (*state[1:], mover), action


def where(rows: Array, yes: Tree, no: Tree) -> Tree:
    """For each row, that of one tree or of the other."""

    def pick(a: Array, b: Array) -> Array:
        return namespace(rows, a, b).where(rows.reshape(-1, *[1] * (b.ndim - 1)), a, b)

    return trees.tree_map(pick, yes, no)
