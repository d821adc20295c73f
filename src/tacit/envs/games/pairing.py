"""One seat of a compiled game, with partners in the other, as a compiled environment."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Dict, Discrete, Space

from tacit.core import trees
from tacit.core.arrays import Array
from tacit.core.stacks import alike, either
from tacit.core.trees import Tree
from tacit.envs import stepping
from tacit.envs.agents import Agent
from tacit.envs.environment import Environment
from tacit.envs.games.game import Game


def introducing(space: Space, partners: int) -> Dict:
    """The space of a seat's observation together with the number of its partner."""
    return Dict(observation=space, partner=Discrete(partners))


class State(NamedTuple):
    game: Any
    partner: Array
    unpaid: Array
    """The reward of the partner's opening move."""
    over: Array


class Pairing(Environment):
    """Each episode draws a partner. A step is the learner's move and the partner's reply.

    Attributes:
        kinds: The partners. Those of one structure are stacked, and move in one batched call.
        places: For each partner, its place among all of those.
        introduces: Observations come with the partner's number.
    """

    game: Game
    kinds: tuple[Agent, ...]
    places: Array
    seat: int = eqx.field(static=True)
    introduces: bool = eqx.field(static=True)

    @classmethod
    def create(cls, game: Game, partners: Sequence[Agent], seat: int, introduces: bool) -> Self:
        groups, kinds = zip(*alike(partners), strict=True)
        places = np.argsort(np.concatenate(groups)).astype(np.int32)
        moves = min(filter(None, [game.time_limit, game.most_moves]), default=None)
        return cls(game, kinds, places, seat, introduces, time_limit=moves and (moves + 1) // 2)

    @property
    def observation_space(self) -> Space:
        own = self.game.observation_space
        return introducing(own, len(self.places)) if self.introduces else own

    @property
    def action_space(self) -> Space:
        return self.game.action_space

    def reset(self, key: jax.Array) -> State:
        deal, draw, opening = jax.random.split(key, 3)
        partner = jax.random.randint(draw, (), 0, len(self.places))
        state = State(stepping.reset(self.game, deal), partner, jnp.float32(0), jnp.bool_(False))
        return self._reply(state, opening) if self.seat else state

    def observe(self, state: State) -> Tree:
        view = self.game.view(state.game, self.seat)
        return {"observation": view, "partner": state.partner} if self.introduces else view

    def step(self, state: State, action: Array, key: jax.Array) -> tuple[State, Array, Array]:
        own, other = jax.random.split(key)
        state = self._reply(self._move(state, action, own), other)
        return state._replace(unpaid=jnp.float32(0)), state.unpaid, state.over

    def _move(self, state: State, action: Array, key: jax.Array) -> State:
        """The game's next move, unless it is over."""
        game, reward, over = stepping.step(self.game, state.game, action, key)
        return either(state.over, state, State(game, state.partner, state.unpaid + reward, over))

    def _reply(self, state: State, key: jax.Array) -> State:
        choice, chance = jax.random.split(key)
        view = stepping.fitted(self.game, self.game.view(state.game, 1 - self.seat))
        views = trees.take(view, np.newaxis)
        wishes = [jax.vmap(lambda player: player(views, choice)[0])(kind) for kind in self.kinds]
        action = jnp.concatenate(wishes)[jnp.asarray(self.places)[state.partner]]
        return self._move(state, action, chance)
