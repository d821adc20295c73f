"""Tiny games whose right answers are known."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pettingzoo
from gymnasium.spaces import Box, Discrete

from tacit.core.modules import Module
from tacit.envs.games.game import Game, with_mask


class Always(Module):
    action: np.ndarray

    def __call__(self, views, key):
        return (
            np.ones((len(jax.tree.leaves(views)[0]), *[1] * self.action.ndim), "i4") * self.action
        )


class Watched(Game):
    """Seat 0 acts in a one-player environment, and whatever seat 1 does has no effect."""

    inner: Module

    @property
    def observation_space(self):
        return self.inner.observation_space

    @property
    def action_space(self):
        return self.inner.action_space

    def reset(self, key):
        return self.inner.reset(key), jnp.int32(0)

    def turn(self, state):
        return state[1]

    def view(self, state, seat):
        return self.inner.observe(state[0])

    def step(self, state, action, key):
        own, seat = state
        moved, reward, over = self.inner.step(own, action, key)
        return (jnp.where(seat, own, moved), 1 - seat), reward * (seat == 0), over & (seat == 0)

    def script(self, entries, seat):
        return Always(np.zeros(self.action_space.shape, "i4"))


def watched(env, host=False):
    """The arguments of `tacit.train` that make a game of a compiled environment."""
    idle = np.zeros(env.action_space.shape, int)
    partners = [lambda obs: idle] if host else [[0], [1]]
    return {"env": Watched(env, time_limit=2 * env.time_limit), "partners": partners}


class Countdown(Game):
    """Move number k earns 10**k, and the game ends after `moves`. Only action 1 is legal."""

    moves: int = 4

    observation_space = with_mask(Box(0, 9, (1,)), 3)
    action_space = Discrete(3)

    def reset(self, key):
        return jnp.int32(0)

    def turn(self, state):
        return state % 2

    def view(self, state, seat):
        return {"observation": state[None], "action_mask": jnp.arange(3) == 1}

    def step(self, state, action, key):
        return state + 1, 10.0**state * (action == 1), state + 1 == self.moves

    def script(self, entries, seat):
        return Always(np.int32(1))


class Relay(pettingzoo.AECEnv):
    """The moves go a, b, b, a, b. Move k gives 10**k to a and its negative to b.

    Action k % 3 is illegal in move k, and the mask that says so is in the info.
    """

    metadata: ClassVar = {"name": "relay"}
    ORDER = "abbab"

    def __init__(self, agents="ab"):
        self.possible_agents, self.closed = list(agents), False

    def observation_space(self, agent):
        return Discrete(6)

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.moves = self.possible_agents[:], 0
        self._announce(0)

    def observe(self, agent):
        return self.moves

    def step(self, action):
        assert self.infos[self.agent_selection]["action_mask"][action]
        self.moves += 1
        self._announce(10 ** (self.moves - 1))

    def close(self):
        self.closed = True

    def _announce(self, reward):
        self.agent_selection = self.ORDER[self.moves % 5]
        self.rewards = {"a": reward, "b": -reward}
        self.terminations = dict.fromkeys("ab", self.moves == 5)
        self.truncations = dict.fromkeys("ab", False)
        self.infos = {agent: {"action_mask": np.arange(3) != self.moves % 3} for agent in "ab"}


def first_legal(obs):
    return int(np.argmax(obs["action_mask"]))


class Matching(pettingzoo.ParallelEnv):
    """Both players pick one of three at once, and score if they match. It is cut after 4 rounds."""

    metadata: ClassVar = {"name": "matching"}
    possible_agents: ClassVar = ["left", "right"]

    def observation_space(self, agent):
        return Box(0, 4, (1,))

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.rounds = self.possible_agents[:], 0
        return self._both(np.zeros(1, "f4")), self._both({})

    def step(self, actions):
        self.rounds += 1
        parts = np.float32([self.rounds]), float(actions["left"] == actions["right"])
        return tuple(map(self._both, (*parts, False, self.rounds == 4, {})))

    def _both(self, value):
        return dict.fromkeys(self.possible_agents, value)
