"""The games that Carroll et al. (2019) recorded: a row for each step, of Python literals."""

import ast
import collections
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import numpy as np

from tacit.core import arrays, compilation, trees
from tacit.core.errors import DataError, EnvError
from tacit.core.settings import checked
from tacit.core.wording import listed, shown
from tacit.data.episodes import Episodes
from tacit.data.tables.table import Table
from tacit.envs.builtin.overcooked import cooking
from tacit.envs.builtin.overcooked.cooking import MOVES, SCORE, THINGS, Overcooked, World
from tacit.envs.builtin.overcooked.kitchen import (
    DIRECTIONS,
    LAYOUTS,
    Kitchen,
    kitchen_of,
    place,
    rows_of,
)

T = TypeVar("T")

_COLUMNS = ("layout_name", "workerid_num", "state", "joint_action", "reward", "layout")
_TICK = "cur_gameloop"
_RECORDED_SCORE = 5
_BLOCK, _LONGEST_CELL = 2048, 2**15


class _Row(NamedTuple):
    number: int
    layout_name: str
    pair: str
    state: str
    joint_action: str
    reward: str
    layout: str
    tick: str = "0"


def read(table: Table, layout: Any = None, seat: int | None = None) -> Episodes:
    """An episode for each game in one kitchen and each seat, or just that `seat`.

    Every step is played again, and must lead to the state and the reward that were recorded.
    """
    seat = checked("seat", seat, int | None, at_least=1, at_most=2)
    if missing := [name for name in _COLUMNS if name not in table.names]:
        raise DataError(f"These recorded games of Overcooked lack the column {listed(missing)}.")
    table.labels[:] = names = [*_COLUMNS, *{_TICK} & {*table.names}]
    columns = (zip(*(chunk[name] for name in names), strict=True) for chunk in table.read(names))
    rows = [_Row(n, *map(str, cells)) for n, cells in enumerate(itertools.chain(*columns))]
    kitchen, rows = _in_kitchen(table, rows, layout)
    games = list(_games(table, rows))
    rows = list(itertools.chain(*games))
    lengths, game = np.array([len(own) for own in games]), Overcooked(layout=kitchen.rows)
    worlds = trees.stack(_parsed(table, rows, "state", functools.partial(_world, kitchen)))
    actions = np.array(_parsed(table, rows, "joint_action", _actions), np.int32)
    rewards = np.array(_parsed(table, rows, "reward", float))

    compilation.enable_cache()
    blocks = np.arange(-(-len(rows) // _BLOCK) * _BLOCK).clip(max=len(rows) - 1).reshape(-1, _BLOCK)
    replays = [arrays.to_host(_replay(game, *trees.take((worlds, actions), own))) for own in blocks]
    moved, soups, views, next_views = trees.take(trees.concatenate(replays), np.s_[: len(rows)])
    if (fault := _first_fault(kitchen, worlds, moved, soups, rewards, lengths)) is not None:
        row, ends = rows[fault[0]], lengths.cumsum()
        step = fault[0] - [0, *ends][np.searchsorted(ends, fault[0], "right")]
        raise DataError(
            f"Step {step} of pair {shown(row.pair)} in {shown(row.layout_name)}, in "
            f"{table.locate(row.number)}, breaks the rules of 2019: {fault[1]}."
        )

    seats, last = [0, 1] if seat is None else [seat - 1], lengths.cumsum() - 1
    return Episodes.from_lengths(
        np.concatenate([views[:, own] for own in seats]).astype(np.int8),
        np.concatenate([actions[:, own] for own in seats]),
        np.tile(SCORE * soups, len(seats)),
        lengths=np.tile(lengths, len(seats)),
        terminated=False,
        final_observations=np.concatenate([next_views[last, own] for own in seats]).astype(np.int8),
        observation_space=game.observation_space,
        action_space=game.action_space,
        format="Overcooked",
        notes=("Each game is there twice: first all as cook 1 saw them, then as cook 2 did.",)
        * (seat is None),
    )


def _games(table: Table, rows: Sequence[_Row]) -> Iterator[list[_Row]]:
    """Each pair's rows, wherever they stand. A new game starts where the ticks start again."""
    pairs = collections.defaultdict[tuple[str, str], list[_Row]](list)
    for row in rows:
        pairs[row.layout_name, row.pair].append(row)
    for own in pairs.values():
        restarts = np.flatnonzero(np.diff(_parsed(table, own, "tick", float)) < 0) + 1
        yield from (own[a:b] for a, b in itertools.pairwise([0, *restarts, len(own)]))


def _in_kitchen(table: Table, rows: Sequence[_Row], layout: Any) -> tuple[Kitchen, list[_Row]]:
    """A layout is known by the file's name for it, or by its map, wherever the cooks start."""
    kitchens = _parsed(table, rows, "layout", lambda drawn: kitchen_of(rows_of(list(drawn))))
    named = {row.layout_name: kitchen for row, kitchen in zip(rows, kitchens, strict=True)}
    published = {rows: name for name, rows in LAYOUTS.items()}
    names = listed(published.get(kitchen.rows, name) for name, kitchen in named.items())
    if not rows:
        raise DataError("The file has no steps. Give one row for each step.")
    if layout is None and len({kitchen.terrain for kitchen in set(kitchens)}) > 1:
        raise DataError(
            f"These games of Overcooked are in several kitchens: {names}. Choose one with "
            "--layout (layout=)."
        )
    wanted = (
        kitchens[0] if layout is None else named.get(str(layout)) or kitchen_of(rows_of(layout))
    )
    alike = {kitchen for kitchen in set(kitchens) if kitchen.terrain == wanted.terrain}
    if not alike:
        raise DataError(f"None of these games is in that kitchen. They are in {names}.")
    return wanted, [row for row, kitchen in zip(rows, kitchens, strict=True) if kitchen in alike]


def _parsed(
    table: Table, rows: Sequence[_Row], column: str, convert: Callable[[Any], T]
) -> list[T]:
    known: dict[str, T] = {}
    for row in rows:
        if (cell := getattr(row, column)) not in known:
            try:
                known[cell] = convert(ast.literal_eval(cell[:_LONGEST_CELL].strip()))
            except (DataError, EnvError) as error:
                problem = f"is no {column} of this game. {str(error).rstrip('.')}"
                raise table.fault(row.number, column, problem) from None
            except (
                AttributeError,
                LookupError,
                MemoryError,
                RecursionError,
                SyntaxError,
                TypeError,
                ValueError,
            ):
                problem = f"is no {column} of this game: {shown(cell)}"
                raise table.fault(row.number, column, problem) from None
    return [known[getattr(row, column)] for row in rows]


def _actions(joint: Any) -> list[int]:
    first, second = joint
    moves = [*DIRECTIONS, (0, 0), "interact"]
    return [moves.index(a.lower() if isinstance(a, str) else tuple(a)) for a in (first, second)]


def _world(kitchen: Kitchen, state: Any) -> World:
    world, (first, second) = cooking.first_world(kitchen), state["players"]
    for cook, player in enumerate((first, second)):
        world.places[cook] = _among(kitchen.floor, player, "A cook", "floor")
        world.facing[cook] = DIRECTIONS.index(tuple(player["orientation"]))
        world.held[cook] = THINGS.index((player.get("held_object") or {"name": "nothing"})["name"])
    things = state["objects"]
    for thing in things.values() if isinstance(things, dict) else things:
        if (cell := tuple(thing["position"])) in kitchen.pots:
            pot, (_, onions, ticks) = kitchen.pots.index(cell), thing["state"]
            world.onions[pot] = range(cooking.FULL + 1).index(onions)
            world.ticks[pot] = np.clip(ticks, 0, cooking.COOKED)
        else:
            counter = _among(kitchen.counters, thing, "A thing", "counter")
            world.counters[counter] = THINGS.index(thing["name"])
    return world


def _among(cells: Sequence[Any], entry: Any, who: str, kind: str) -> int:
    if (cell := tuple(entry["position"])) not in cells:
        raise DataError(f"{who} is at {place(cell)} of the map, which is no {kind}.")
    return cells.index(cell)


@eqx.filter_jit
def _replay(game: Overcooked, worlds: World, actions: Any) -> tuple[Any, ...]:
    def views(world: World) -> Any:
        return jax.vmap(functools.partial(game.look, world))(np.arange(2))

    moved, soups, _ = jax.vmap(functools.partial(cooking.tick, game.kitchen))(worlds, actions)
    return moved, soups, jax.vmap(views)(worlds), jax.vmap(views)(moved)


def _first_fault(
    kitchen: Kitchen, worlds: World, moved: World, soups: Any, rewards: Any, lengths: Any
) -> tuple[int, str] | None:
    """The first step that doesn't lead to what was recorded, and how."""
    differ = [ours[:-1] != theirs[1:] for ours, theirs in zip(moved, worlds, strict=True)]
    is_wrong = np.append(np.hstack(differ).any(axis=1), False)
    is_wrong[lengths.cumsum() - 1] = False
    is_wrong_reward = (rewards != _RECORDED_SCORE * soups) & (rewards != SCORE * soups)
    if not (is_wrong | is_wrong_reward).any():
        return None
    step = int((is_wrong | is_wrong_reward).argmax())
    if not is_wrong[step]:
        return step, f"it serves {soups[step]:g} soups, and has a reward of {rewards[step]:g}"
    part, index = next((n, own[step].argmax()) for n, own in enumerate(differ) if own[step].any())
    cook = f"cook {index + 1}"
    if part >= World._fields.index("counters"):
        cook = place(
            (kitchen.counters if World._fields[part] == "counters" else kitchen.pots)[index]
        )
    subject, words = [
        (f"{cook} is at", [place(cell) for cell in kitchen.floor]),
        (f"{cook} faces", MOVES),
        (f"{cook} holds", THINGS),
        (f"the counter at {cook} holds", THINGS),
        (f"the onions in the pot at {cook} are", range(cooking.FULL + 1)),
        (f"the ticks of the pot at {cook} are", range(cooking.COOKED + 1)),
    ][part]
    ours, theirs = words[moved[part][step, index]], words[worlds[part][step + 1, index]]
    return step, f"after it {subject} {ours}, but the next row says {theirs}"
