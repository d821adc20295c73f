"""A game in progress, moved from Python. Compiled games and PettingZoo's look alike here."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from gymnasium.spaces import Discrete, Space

from tacit.core import arrays, compilation, seeds, spaces, values
from tacit.core.errors import EnvError
from tacit.core.trees import Tree
from tacit.envs import stepping
from tacit.envs.games.game import Game


class Side(NamedTuple):
    """The spaces of one seat."""

    observation_space: Space
    action_space: Space


class Table(abc.ABC):
    """Two players who move one at a time, though not always in turn.

    Attributes:
        sides: The spaces of each seat.
        mover: The seat that moves next.
        terminated: Whether each seat's episode has terminated. Likewise `truncated`.
    """

    sides: Sequence[Side]
    mover: int
    terminated: Sequence[bool]
    truncated: Sequence[bool]

    @abc.abstractmethod
    def reset(self, seed: int) -> None: ...

    @abc.abstractmethod
    def view(self, seat: int) -> Tree: ...

    @abc.abstractmethod
    def move(self, action: Any) -> Sequence[float]:
        """Make the mover's move, and return each seat's reward for it."""

    def ended(self, seat: int) -> bool:
        return self.terminated[seat] or self.truncated[seat]

    def close(self) -> None:
        return


class CompiledTable(Table):
    def __init__(self, game: Game) -> None:
        compilation.enable_cache()
        self.game, self.sides = game, 2 * [Side(game.observation_space, game.action_space)]

    def reset(self, seed: int) -> None:
        self._rng, self._moves, self.mover = np.random.default_rng(seed), 0, 0
        self._state, self._views = _deal(self.game, seeds.draw_key(self._rng))
        self.terminated = self.truncated = [False, False]

    def view(self, seat: int) -> Tree:
        return values.native(self.sides[seat].observation_space, self._views[seat])

    def move(self, action: Any) -> Sequence[float]:
        action = np.asarray(action, self.sides[self.mover].action_space.dtype)
        self._state, self._views, reward, over = _move(
            self.game, self._state, action, seeds.draw_key(self._rng)
        )
        self._moves, self.mover = self._moves + 1, 1 - self.mover
        self.terminated = 2 * [bool(over)]
        self.truncated = 2 * [self._moves == self.game.time_limit and not self.terminated[0]]
        return 2 * [float(reward)]

    def show(self, seat: int) -> str:
        return self.game.show(arrays.to_host(self._state), seat)


@eqx.filter_jit
def _deal(game: Game, key: Any) -> tuple[Any, list[Tree]]:
    return _with_views(game, stepping.reset(game, arrays.as_key(key)))


@eqx.filter_jit
def _move(game: Game, state: Any, action: Any, key: Any) -> tuple[Any, ...]:
    state, reward, over = stepping.step(game, state, action, arrays.as_key(key))
    return *_with_views(game, state), reward, over


def _with_views(game: Game, state: Any) -> tuple[Any, list[Tree]]:
    return state, [game.view(state, seat) for seat in range(2)]


def legal_moves(space: Discrete, view: Tree) -> list[int]:
    mask = spaces.mask_in(view, space)
    offsets = np.arange(space.n) if mask is None else np.flatnonzero(mask)
    return [int(space.start + offset) for offset in offsets]


def check_legal(side: Side, view: Tree, action: Any, who: str) -> None:
    """Raise unless a discrete action is in its space, and the view's `action_mask` allows it."""
    space = side.action_space
    if isinstance(space, Discrete) and action not in (legal := legal_moves(space, view)):
        raise EnvError(
            f"{who} made the illegal move {action}. The legal ones were {legal}; have it choose "
            "among those that the observation's action_mask allows."
        )
