"""The first seat's optimal actions in a small game, by backward induction over all its states.

An action is optimal if the best return can still be had after it, by players who see the whole
state. So a signal that costs something is never optimal, even where a partner could use it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Dict, Discrete, Space

from tacit.core import arrays, compilation, spaces, trees
from tacit.core.arrays import Array
from tacit.core.errors import EnvError
from tacit.core.modules import Module
from tacit.core.stacks import member
from tacit.core.trees import Tree
from tacit.envs.games.factories import open_game
from tacit.envs.games.game import Game, with_mask
from tacit.envs.jax_vec import fitted, reset_one, step_one
from tacit.nn.roles import Roles

_DEALS, _DRAWS = 8192, 256
"""How often the start is drawn, and a move's outcome if it depends on chance."""
_MOST_OUTCOMES, _BLOCK = 2_000_000, 4096
_STANDARD_ERRORS, _ROUNDING = 4.0, 1e-5


class OptimalActions(Module):
    """From one view or a batch to flags for the actions. In an unknown view, all are set."""

    frozen: spaces.Frozen = eqx.field(static=True)
    codes: Array
    table: Array

    def __call__(self, views: Tree) -> Array:
        codes = _codes(self.frozen.space, views)
        row = jnp.searchsorted(jnp.asarray(self.codes), codes).clip(max=len(self.codes) - 1)
        return jnp.asarray(self.table)[row] | (jnp.asarray(self.codes)[row] != codes)[..., None]


class OptimallyMasked(Game):
    game: Game
    allowed: OptimalActions

    @property
    def seat_count(self) -> int:
        return self.game.seat_count

    @property
    def observation_space(self) -> Space:
        own, actions = self.game.observation_space, self.allowed.table.shape[1]
        return own if self._has_mask else with_mask(own, actions)

    @property
    def action_space(self) -> Space:
        return self.game.action_space

    @property
    def most_moves(self) -> int | None:
        return self.game.most_moves

    @property
    def pools(self) -> Mapping[str, Sequence[Sequence[int]]]:
        return self.game.pools if self._has_mask else {}

    def script(self, entries: Sequence[int], seat: int) -> Any:
        return (self.game.script if self._has_mask else super().script)(entries, seat)

    def reset(self, key: jax.Array) -> Any:
        return self.game.reset(key)

    def turn(self, state: Any) -> Array:
        return self.game.turn(state)

    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Array, Array]:
        return self.game.step(state, action, key)

    def view(self, state: Any, seat: Array) -> Tree:
        return self._masked(self.game.view(state, seat), seat)

    def observe(self, state: Any) -> Tree:
        return self._masked(self.game.observe(state), self.turn(state))

    def optimal(self, views: Tree) -> Array:
        return self.allowed(views if self._has_mask else views["observation"])

    @property
    def _has_mask(self) -> bool:
        own = self.game.observation_space
        return isinstance(own, Dict) and "action_mask" in own.spaces

    def _masked(self, view: Tree, seat: Array) -> Tree:
        mask = self.allowed(view := fitted(self.game, view)) | (seat != 0)
        if self._has_mask:
            return view | {"action_mask": mask & (view["action_mask"] != 0)}
        return {"observation": view, "action_mask": mask}


def with_optimal_mask(game: Any) -> Game:
    """A small compiled game, or its id, with only the optimal actions left to the first seat.

    They are derived from the rules, as those after which players who see the whole state can still
    get the best return. Where the seat's view doesn't settle that, every action stays.
    """
    allowed, inner = optimal_actions(game), open_game(game).compiled
    assert inner is not None
    return OptimallyMasked(inner, allowed, time_limit=inner.time_limit)


class _Level(NamedTuple):
    """The states after one number of moves. The last two have the axes (state, action, draw)."""

    is_first_seat: np.ndarray
    codes: np.ndarray
    legal: np.ndarray
    rewards: np.ndarray
    following: np.ndarray
    """The state's number in the next level, or -1 at the end of the game."""


def optimal_actions(given: Any) -> OptimalActions:
    spec = open_game(given)
    game, actions = spec.compiled, spec.sides[0].action_space
    if game is None or Roles(spec.sides).differ or not isinstance(actions, Discrete):
        raise EnvError(
            f"The states of {spec.name} can't be listed. That takes a compiled game whose seats "
            "have the same spaces, with Discrete actions."
        )
    compilation.enable_cache()
    values, codes, flags = np.zeros(0), [], []
    for level in reversed(_levels(game, spec.name)):
        returns = level.rewards + np.append(values, 0)[level.following]
        means = np.where(level.legal, returns.mean(axis=2), -np.inf)
        best, values = returns[np.arange(len(means)), means.argmax(axis=1)], means.max(axis=1)
        values = np.where(level.legal.any(axis=1), values, 0)
        noise = (best[:, None] - returns).std(axis=2) / returns.shape[2] ** 0.5
        slack = _STANDARD_ERRORS * noise + _ROUNDING * abs(returns[level.legal]).max(initial=0)
        codes.append(level.codes[level.is_first_seat])
        flags.append((means >= values[:, None] - slack)[level.is_first_seat])
    distinct, rows = np.unique(np.concatenate(codes), return_inverse=True)
    ever, always = (np.full((len(distinct), int(actions.n)), flag) for flag in (False, True))
    np.logical_or.at(ever, rows, np.concatenate(flags))
    np.logical_and.at(always, rows, np.concatenate(flags))
    table = ever | ~always.any(axis=1, keepdims=True)
    return OptimalActions(spaces.Frozen(game.observation_space), distinct, table)


def _levels(game: Game, name: str) -> list[_Level]:
    too_large = EnvError(
        f"{name} is too large to list: it has over {_MOST_OUTCOMES:,} moves and outcomes, or "
        "hardly ever starts twice alike. Give your game a method `optimal` instead."
    )
    keys = jax.random.split(jax.random.key(0), _DEALS)
    deals = eqx.filter_jit(jax.vmap(reset_one, (None, 0)))(game, keys)
    if any(map(arrays.is_key, jax.tree.leaves(deals))):
        raise too_large
    states, _ = _distinct(arrays.to_host(deals))
    if _count(states) > _DEALS / 4:
        raise too_large
    keys = keys[: _DRAWS if _takes_chances(game, member(states, 0)) else 1]
    width, levels, total = len(keys) * int(game.action_space.n), list[_Level](), 0  # type: ignore[attr-defined]
    while count := _count(states):
        if (total := total + max(count * width, _BLOCK // 16)) > _MOST_OUTCOMES:
            raise too_large
        size = max(1, _BLOCK // width)
        blocks = np.arange(-(-count // size) * size).clip(max=count - 1).reshape(-1, size)
        found = [arrays.to_host(_expand(game, member(states, rows), keys)) for rows in blocks]
        joined = jax.tree.map(lambda *parts, count=count: np.concatenate(parts)[:count], *found)
        is_first_seat, codes, legal, (moved, rewards, over) = joined
        goes_on = legal[..., None] & (over == 0) & (len(levels) + 1 != game.time_limit)
        following = np.full(goes_on.shape, -1)
        states, following[goes_on] = _distinct(member(moved, goes_on))
        levels.append(_Level(is_first_seat, codes, legal, rewards.astype(np.float64), following))
    return levels


@eqx.filter_jit
def _expand(game: Game, states: Any, keys: jax.Array) -> Any:
    space: Any = game.action_space

    def one(state: Any) -> Any:
        view = fitted(game, game.observe(state))
        mask = spaces.action_mask(trees.take(view, np.newaxis), space)
        step = jax.vmap(jax.vmap(lambda *own: step_one(game, state, *own), (None, 0)), (0, None))
        outcomes = step(jnp.arange(space.n) + int(space.start), keys)
        legal = jnp.ones(space.n, bool) if mask is None else mask[0] != 0
        is_first_seat = jnp.reshape(game.turn(state), ()) == 0
        return is_first_seat, _codes(game.observation_space, view), legal, outcomes

    return jax.vmap(one)(states)


def _takes_chances(game: Game, state: Any) -> bool:
    """Whether a move reads its key."""
    traced = jax.make_jaxpr(lambda *own: step_one(game, *own))(state, 0, jax.random.key(0)).jaxpr
    return any(var is traced.invars[-1] for equation in traced.eqns for var in equation.invars)


def _count(states: Any) -> int:
    return len(jax.tree.leaves(states)[0])


def _distinct(states: Any) -> tuple[Any, np.ndarray]:
    """Each state once, and where each of those given is among them."""
    if not (count := _count(states)):
        return states, np.zeros(0, int)
    leaves = (np.ascontiguousarray(leaf.reshape(count, -1)) for leaf in jax.tree.leaves(states))
    rows = np.hstack([leaf.view(np.uint8) for leaf in leaves])
    _, first, places = np.unique(rows.view(f"V{rows.shape[1]}")[:, 0], True, True)
    return member(states, first), places


def _codes(space: Space, views: Tree) -> Array:
    """A hash of each view, apart from its mask. Two that share one are taken for the same."""
    total, rng = jnp.uint32(0), np.random.default_rng(0)
    for part, value in spaces.parts(space, views, but="action_mask"):
        bits = jax.lax.bitcast_convert_type(jnp.asarray(value, jnp.float32), jnp.uint32)
        mixed = (bits ^ bits >> 16) * (rng.integers(2**32, size=part.shape, dtype=np.uint32) | 1)
        total += (mixed ^ mixed >> 15).sum(axis=tuple(range(-len(part.shape), 0)))
    return total
