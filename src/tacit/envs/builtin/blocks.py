"""Blocks: one player sees the goal, and must signal it to the other (Shih et al. 2021)."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete

from tacit.core.arrays import Array, Randomness, namespace
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.settings import checked
from tacit.core.trees import Tree
from tacit.envs.games.game import Game, option, with_mask

CELLS, REMOVE, PASS = 4, 4, 5
"""An action is a cell, or one of these two. A block that is off the grid is at `REMOVE`."""

EMPTY, RED, BLUE, HIDDEN = range(4)

Sight: TypeAlias = Literal["all", "none", "half", "all-or-none"]


class State(NamedTuple):
    goal: Array
    """The cells of red and of blue. Likewise `placed`."""
    placed: Array
    visible: Array
    """For each seat, which cells of the goal it sees."""
    move: Array


class _Script(Module):
    """On its first turn, if red is on cell i, it places blue on `replies[i]`. Else it passes."""

    replies: Array

    def __call__(self, views: Tree, key: Randomness) -> Array:
        _, grid, move = _parts(views["observation"])
        signalled = (grid == RED) & (move == 1)
        reply = (signalled * self.replies).sum(axis=-1)
        return namespace(reply).where(signalled.any(axis=-1), reply, PASS)


class Blocks(Game):
    """A 2×2 grid. Seat 0 places red and seat 1 blue, and each block on its goal cell scores 10.

    A view is the goal's four cells, the grid's four cells and the number of moves made.

    Attributes:
        red_sees: How much of the goal seat 0 sees. Likewise `blue_sees`, which may also be the
            `rest`: the cells that red doesn't see.
        inverted: Red scores when its goal cell is left empty.
        blue_only: Blue alone scores, for 20.
    """

    alternates: ClassVar = True

    moves: int = eqx.field(static=True, default=6)
    red_sees: Sight = eqx.field(static=True, default="all")
    blue_sees: Literal[Sight, "rest"] = eqx.field(static=True, default="none")
    inverted: bool = option("inverted", False)
    blue_only: bool = option("blue_only", False)
    optimal_mask: bool = option("optimal_mask", False)

    def __check_init__(self) -> None:
        if self.moves not in (2, 4, 6, 8):
            raise SettingError(f"moves must be 2, 4, 6 or 8, not {self.moves!r}.")
        checked("red_sees", self.red_sees, Sight)
        checked("blue_sees", self.blue_sees, Literal[Sight, "rest"])

    @property
    def observation_space(self) -> Dict:
        return with_mask(MultiDiscrete([4] * CELLS + [3] * CELLS + [self.moves + 1]), PASS + 1)

    @property
    def action_space(self) -> Discrete:
        return Discrete(PASS + 1)

    @property
    def most_moves(self) -> int:
        return self.moves

    def reset(self, key: jax.Array) -> State:
        pair, *dice = jax.random.randint(key, (3,), 0, 12)
        red, gap = jnp.divmod(pair, 3)
        first = _visible(self.red_sees, dice[0])
        second = ~first if self.blue_sees == "rest" else _visible(self.blue_sees, dice[1])
        goal = jnp.stack([red, (red + 1 + gap) % CELLS])
        return State(goal, jnp.full(2, REMOVE), jnp.stack([first, second]), jnp.int32(0))

    def turn(self, state: State) -> Array:
        return state.move % 2

    def view(self, state: State, seat: Array) -> Tree:
        goal = jnp.where(state.visible[seat], _grid(state.goal), HIDDEN)
        obs = jnp.concatenate([goal, _grid(state.placed), state.move[None]])
        free = jnp.logical_not(self.optimal_mask & (seat == 0))
        return {"observation": obs, "action_mask": self.optimal({"observation": obs}) | free}

    def step(self, state: State, action: Array, key: jax.Array) -> tuple[State, Array, Array]:
        own = jnp.arange(2) == self.turn(state)
        displaced = jnp.where(state.placed == action, REMOVE, state.placed)
        placed = jnp.where(own & (action != PASS), action, displaced)
        red, blue = placed == state.goal
        red = jnp.where(self.inverted, (placed != state.goal[0]).all(), red)
        score = jnp.where(self.blue_only, 20.0 * blue, 10.0 * red + 10.0 * blue)
        over = state.move + 1 == self.moves
        return state._replace(placed=placed, move=state.move + 1), score * over, over

    def optimal(self, views: Tree) -> Array:
        """Red signals from any cell but blue's goal, and its last move is one that scores."""
        goal, _, move = _parts(views["observation"])
        xp, last = namespace(goal), move >= self.moves - 2
        red, apart = goal == RED, goal != BLUE
        # If red's goal is hidden, it is one of the hidden cells.
        scoring = xp.where(red.any(axis=-1, keepdims=True), red, goal == HIDDEN)
        scoring = xp.where(self.inverted, apart & ~red, scoring)
        cells = xp.where(last & ~self.blue_only, scoring, apart)
        remove = last & (self.inverted | self.blue_only)
        return xp.concatenate([cells, remove, xp.zeros_like(remove)], axis=-1)

    @property
    def pools(self) -> Mapping[str, Sequence[Sequence[int]]]:
        return {
            "train": [(1, 3, 0, 2), (2, 0, 3, 1), (3, 2, 1, 0)],
            "test": [
                *[(1, 0, 3, 2), (2, 3, 1, 0), (3, 2, 0, 1)],
                *[(1, 2, 3, 0), (2, 3, 0, 1), (3, 0, 1, 2)],
            ],
        }

    def script(self, entries: Sequence[int], seat: int) -> _Script:
        if sorted(entries) != list(range(CELLS)):
            raise SettingError(
                f"The script {list(entries)} doesn't fit the game. Give the cells 0 to 3 in any "
                "order: blue's reply to red on each cell."
            )
        if seat != 1:
            raise SettingError("A script in Blocks plays blue, in seat 2. Leave out --seat.")
        return _Script(np.array(entries, np.int32))

    @property
    def move_names(self) -> Sequence[str]:
        return [*map(str, range(CELLS)), "remove", "pass"]

    def show(self, state: State, seat: int) -> str:
        over = state.move == self.moves
        goal = np.where(state.visible[seat] | over, _grid(state.goal), HIDDEN)
        panels = [["0 1", "2 3"], _rows(_grid(state.placed)), _rows(goal)]
        title = f"Move {state.move + 1} of {self.moves}. You place {('red', 'blue')[seat]}."
        lines = ["The game is over." if over else title, "cells   grid    goal"]
        return "\n".join([*lines, *("     ".join(row) for row in zip(*panels, strict=True))])


def _parts(obs: Array) -> tuple[Array, Array, Array]:
    return obs[..., :CELLS], obs[..., CELLS:-1], obs[..., -1:]


def _grid(blocks: Array) -> Array:
    return RED * (blocks[0] == np.arange(CELLS)) + BLUE * (blocks[1] == np.arange(CELLS))


def _rows(grid: np.ndarray) -> list[str]:
    return [" ".join(".RB?"[cell] for cell in row) for row in grid.reshape(2, 2)]


def _visible(sight: str, die: Array) -> Array:
    """Which cells are visible, by the throw of a twelve-sided die."""
    halves = [[cell in (a, b) for cell in range(CELLS)] for a in range(CELLS) for b in range(a)]
    everything, nothing = [True] * CELLS, [False] * CELLS
    choices = {
        "all": [everything],
        "none": [nothing],
        "half": halves,
        "all-or-none": [everything, nothing],
    }[sight]
    return jnp.array(choices)[die % len(choices)]
