"""Compiled games in which all seats move at once."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from gymnasium.spaces import Space

from tacit.core import spaces, values
from tacit.core.arrays import Array
from tacit.core.stacks import either
from tacit.core.trees import Tree
from tacit.envs.games.game import Game
from tacit.envs.jax_vec import step_one
from tacit.nn.roles import Roles, Side


class Round(NamedTuple):
    """`held` has the latest action of each seat but the last."""

    world: Any
    held: tuple[Array, ...]
    turn: Array


class Simultaneous(Game):
    """Moves are held back, and seen by nobody, until the last seat has made its own.

    Each seat has its own spaces and its own reward. As an environment, the game has the spaces that
    they share, and gives their mean reward.
    """

    simultaneous: ClassVar = True

    @property
    @abc.abstractmethod
    def sides(self) -> Sequence[Side]: ...

    @abc.abstractmethod
    def deal(self, key: jax.Array) -> Any:
        """The first world."""

    @abc.abstractmethod
    def look(self, world: Any, seat: int) -> Tree:
        """What this seat sees of it."""

    @abc.abstractmethod
    def resolve(self, world: Any, actions: Sequence[Array], key: jax.Array) -> tuple[Any, ...]:
        """The next world, each seat's reward, and whether the game has terminated."""

    @property
    def seat_count(self) -> int:
        return len(self.sides)

    @property
    def observation_space(self) -> Space:
        return Roles(self.sides).shared.observation_space

    @property
    def action_space(self) -> Space:
        return Roles(self.sides).shared.action_space

    def reset(self, key: jax.Array) -> Round:
        held = tuple(values.zeros(side.action_space, 1)[0] for side in self.sides[:-1])
        return Round(self.deal(key), held, jnp.int32(0))

    def turn(self, state: Round) -> Array:
        return state.turn

    def view(self, state: Round, seat: Array) -> Tree:
        return self.look(state.world, seat)

    def observe(self, state: Round) -> Tree:
        roles, seats = Roles(self.sides), range(self.seat_count)
        views = [roles.shared_view(seat, self.look(state.world, seat)) for seat in seats]
        return jax.tree.map(lambda *each: jnp.stack(each)[state.turn], *views)

    def step(self, state: Round, action: Array, key: jax.Array) -> tuple[Round, Array, Array]:
        roles, found = Roles(self.sides), None
        for seat in range(self.seat_count):
            moved, rewards, over = self.move(state, seat, roles.own_action(seat, action), key)
            own = moved, rewards.mean(), over
            found = own if found is None else either(state.turn == seat, own, found)
        assert found is not None
        return found

    def move(self, state: Round, seat: int, action: Array, key: jax.Array) -> tuple[Any, ...]:
        """`step` for a seat that is known, with its own action and each seat's reward."""
        action = spaces.clip(self.sides[seat].action_space, action)
        if seat < len(held := list(state.held)):
            held[seat] = jnp.asarray(action, held[seat].dtype)
            waiting = Round(state.world, tuple(held), state.turn + 1)
            return waiting, jnp.zeros(self.seat_count), jnp.bool_(False)
        world, rewards, over = self.resolve(state.world, (*held, action), key)
        return Round(world, state.held, jnp.zeros_like(state.turn)), rewards, over


def sides_of(game: Game) -> Sequence[Side]:
    if isinstance(game, Simultaneous):
        return game.sides
    return game.seat_count * [Side(game.observation_space, game.action_space)]


def move_one(game: Game, state: Any, seat: int, action: Array, key: jax.Array) -> tuple[Any, ...]:
    """`step_one` for the seat whose turn it is, with each seat's reward."""
    if isinstance(game, Simultaneous):
        return game.move(state, seat, action, key)
    state, reward, over = step_one(game, state, action, key)
    return state, jnp.full(game.seat_count, reward), over
