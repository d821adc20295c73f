"""All that a planner knows of a task, and nothing of its rewards."""

from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.envs.tabular.sparse import Sparse


class Outcomes(NamedTuple):
    """A task's possible transitions, one an entry."""

    state: Array
    action: Array
    successor: Array
    probability: Array
    reward: Array


class Dynamics(Module):
    """Tables over actions and states have the shape (actions, states), which compiles best.

    An episode that reaches a terminal state rests there, unpaid, until the horizon. So a soft
    planner earns as much entropy after an end as before it, and has no wish to survive of its own.
    """

    forward: Sparse
    backward: Sparse
    start: Array
    terminal: Array
    horizon: int = eqx.field(static=True)

    @classmethod
    def create(cls, outcomes: Outcomes, start: Array, terminal: Array, horizon: int) -> Self:
        states, actions = len(start), outcomes.action.max() + 1
        pair = outcomes.action * states + outcomes.state
        forward = Sparse.create(outcomes.successor, pair, outcomes.probability, states)
        backward = Sparse.create(pair, outcomes.successor, outcomes.probability, actions * states)
        return cls(forward, backward, start, terminal, horizon)

    @property
    def shape(self) -> tuple[int, int]:
        return self.backward.weights.shape[1] // len(self.start), len(self.start)

    def expect(self, values: Array) -> Array:
        """E[*V*(*s*′)], for each action and state."""
        return (self.backward @ values).reshape(self.shape)

    def log_expect_exp(self, values: Array) -> Array:
        """log E[exp *V*(*s*′)], for each action and state."""
        return self.backward.log_product(values).reshape(self.shape)

    def advance(self, flow: Array) -> Array:
        """Where the mass on each action and state is one step later."""
        return self.forward @ flow.ravel()

    def pay(self, rewards: Array) -> Array:
        """Each action's expected reward in each state, from one reward a state.

        A step pays for the state that it starts in, and for a terminal state that it reaches.
        """
        return jnp.where(self.terminal, 0, rewards + self.expect(self.terminal * rewards))

    def visits(self, flow: Array) -> Array:
        """How often `pay` counts each state's reward, given the mass on each action and state."""
        flow = jnp.where(self.terminal, 0, flow)
        return flow.sum(axis=0) + self.terminal * self.advance(flow)


def resting(outcomes: Outcomes, terminal: np.ndarray, actions: int) -> Outcomes:
    """With every action in a terminal state leading back to it, unpaid."""
    state = np.repeat(np.flatnonzero(terminal), actions)
    action, size = np.arange(len(state)) % actions, len(state)
    loops = (state, action, state, np.ones(size), np.zeros(size))
    kept = ~terminal[outcomes.state]
    return Outcomes(*(np.append(a[kept], b) for a, b in zip(outcomes, loops, strict=True)))


def merged(outcomes: Outcomes, states: int, actions: int) -> Outcomes:
    """In order, with no entry that can't happen, and those that are alike made one."""
    outcomes = Outcomes(*(column[outcomes.probability > 0] for column in outcomes))
    code = np.ravel_multi_index(outcomes[:3], (states, actions, states))
    order = np.lexsort((outcomes.reward, code))
    differs = (np.diff(code[order]) != 0) | (np.diff(outcomes.reward[order]) != 0)
    first = np.flatnonzero(np.append(True, differs))
    probability = np.add.reduceat(outcomes.probability[order], first)
    return Outcomes(*(column[order[first]] for column in outcomes))._replace(
        probability=probability
    )
