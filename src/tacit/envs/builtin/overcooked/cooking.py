"""The rules of Overcooked, and what a cook sees."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete, MultiBinary

from tacit.core.arrays import Array
from tacit.core.trees import Tree
from tacit.envs.builtin.overcooked.kitchen import (
    COUNTER,
    DIRECTIONS,
    DISHES,
    FAR,
    HATCH,
    LAYOUTS,
    ONIONS,
    POT,
    SYMBOLS,
    Kitchen,
    Rows,
    kitchen_of,
    rows_of,
)
from tacit.envs.games.game import option
from tacit.envs.games.simultaneous import Round, Simultaneous
from tacit.nn.roles import Side

MOVES = ("north", "south", "east", "west", "stay", "interact")
STAY, INTERACT = 4, 5
THINGS = ("nothing", "onion", "dish", "soup")
NOTHING, ONION, DISH, SOUP = range(4)
FULL, COOKED, SCORE = 3, 20, 20.0
"""The onions in a soup, the ticks that it cooks, and what it earns."""

_SHAPING = np.array([3, 3, 5], np.float32)
"""For an onion in a pot, a dish when one is needed, and a soup taken from a pot."""
_TICKS_SEEN = np.arange(4, COOKED + 1, 4)


class World(NamedTuple):
    """The first three have an entry for each cook, and the last two for each pot."""

    places: Array
    facing: Array
    held: Array
    counters: Array
    onions: Array
    ticks: Array


class Overcooked(Simultaneous):
    """Two cooks put three onions in a pot, wait, and serve the soup in a dish.

    Attributes:
        layout: A published kitchen's name, a map or its file.
        shaping: Steps towards a soup earn something too.
        random_seats: Each game draws which cook starts where, so one agent learns both parts.
    """

    alternates: ClassVar = True

    layout: Rows = eqx.field(static=True, default=LAYOUTS["cramped_room"], converter=rows_of)
    shaping: bool = option("shaping", False)
    random_seats: bool = option("random_seats", False)

    @property
    def kitchen(self) -> Kitchen:
        return kitchen_of(self.layout)

    @property
    def sides(self) -> Sequence[Side]:
        return 2 * [Side(MultiBinary(_view_size(self.layout)), Discrete(len(MOVES)))]

    @property
    def reading(self) -> dict[str, Any]:
        return {"layout": self.layout}

    @property
    def move_names(self) -> Sequence[str]:
        return MOVES

    def deal(self, key: jax.Array) -> World:
        world = first_world(self.kitchen)
        swapped = self.random_seats & jax.random.bernoulli(key)
        return world._replace(places=jnp.where(swapped, world.places[::-1], world.places))

    def look(self, world: World, seat: Array) -> Array:
        return view(self.kitchen, world, seat)

    def observe(self, state: Round) -> Tree:
        return self.look(state.world, state.turn)

    def resolve(self, world: World, actions: Sequence[Array], key: jax.Array) -> tuple[Any, ...]:
        world, soups, progress = tick(self.kitchen, world, jnp.stack(actions))
        return world, jnp.full(2, SCORE * soups + self.shaping * progress), jnp.bool_(False)

    def show(self, state: Round, seat: int) -> str:
        kitchen, world = self.kitchen, state.world
        cells = [[f"{symbol} " for symbol in row] for row in kitchen.terrain]
        for (x, y), thing in zip(kitchen.counters, world.counters, strict=True):
            cells[y][x] = "X" + " ods"[thing]
        for (x, y), onions, ticks in zip(kitchen.pots, world.onions, world.ticks, strict=True):
            cells[y][x] = "Ps" if ticks == COOKED else f"P{onions}"
        for cook, (place, facing, thing) in enumerate(zip(*world[:3], strict=True)):
            x, y = kitchen.floor[place]
            cells[y][x] = ("↑↓→←" if cook == seat else "⇑⇓⇒⇐")[facing] + " ods"[thing]
        legend = "You are the thin arrow. o is an onion, d a dish and s a soup."
        return "\n".join([*(" ".join(row).rstrip() for row in cells), legend])


def scene(kitchen: Kitchen, world: World) -> dict[str, Any]:
    """A world in NumPy, as JSON to draw."""
    places, facing, held, counters, onions, ticks = (part.tolist() for part in world)
    lying = zip(kitchen.counters, counters, strict=True)
    return {
        "rows": kitchen.terrain,
        "cooks": [
            {"cell": kitchen.floor[place], "facing": DIRECTIONS[way], "held": THINGS[thing]}
            for place, way, thing in zip(places, facing, held, strict=True)
        ],
        "counters": [{"cell": cell, "thing": THINGS[thing]} for cell, thing in lying if thing],
        "pots": [
            {"cell": cell, "onions": count, "cooked": time / COOKED}
            for cell, count, time in zip(kitchen.pots, onions, ticks, strict=True)
        ],
    }


def first_world(kitchen: Kitchen) -> World:
    sizes = 2, 2, len(kitchen.counters), len(kitchen.pots), len(kitchen.pots)
    return World(np.array(kitchen.starts, np.int32), *(np.zeros(n, np.int32) for n in sizes))


def tick(kitchen: Kitchen, world: World, actions: Array) -> tuple[World, Array, Array]:
    """The next world, the soups that were served, and the shaped reward."""
    soups = progress = jnp.float32(0)
    for cook in range(2):
        world, served, shaped = _interact(kitchen, world, cook, actions[cook] == INTERACT)
        soups, progress = soups + served, progress + shaped
    walks = actions < STAY
    facing = jnp.where(walks, actions, world.facing)
    places = jnp.where(walks, jnp.asarray(kitchen.ahead)[world.places, facing], world.places)
    collide = (places[0] == places[1]) | (places == world.places[::-1]).all()
    ticks = jnp.minimum(world.ticks + (world.onions == FULL), COOKED)
    places = jnp.where(collide, world.places, places)
    return world._replace(places=places, facing=facing, ticks=ticks), soups, progress


def view(kitchen: Kitchen, world: World, seat: Array) -> Array:
    """Flags for the cook and then the other, for the counters, and for the pots.

    What is in front of a cook has flags of its own, though it follows from the rest. So a clone
    learns to put an onion down once, and not once for each counter.
    """

    def cook(seat: Array) -> list[Array]:
        faced, counter, pot = _in_front(kitchen, world, seat)
        return [
            world.places[seat] == np.arange(len(kitchen.floor)),
            world.facing[seat] == np.arange(len(DIRECTIONS)),
            world.held[seat] == np.arange(len(THINGS)),
            faced,
            (world.counters * counter).sum() == np.arange(ONION, len(THINGS)),
            jnp.stack([(pot & (world.onions < FULL)).any(), (pot & (world.ticks == COOKED)).any()]),
        ]

    lying = world.counters[:, None] == np.arange(ONION, len(THINGS))
    pots = [world.onions[:, None] > np.arange(FULL), world.ticks[:, None] >= _TICKS_SEEN]
    return jnp.concatenate(
        [
            part.ravel()
            for part in (*cook(seat), *cook(1 - seat), lying, *pots, *_ways(kitchen, world, seat))
        ]
    )


def _ways(kitchen: Kitchen, world: World, seat: Array) -> list[Array]:
    """For each errand that a cook's hands allow, the actions that are on a shortest way to it.

    The routes are fetching an onion, fetching a dish, taking what it holds to where that is needed
    or fetching a soup, and putting it where the other can reach it. Last come the moves that the
    other blocks.
    """
    place, held, distances = world.places[seat], world.held[seat], jnp.asarray(kitchen.distances)
    ahead = jnp.asarray(kitchen.ahead)[place]
    here, after_moves = distances[place, world.facing[seat]], distances[ahead, np.arange(4)]
    others = distances[world.places[1 - seat], 0] < FAR

    def stations(counters: Array = False, pots: Array = False, symbol: str = "") -> Array:
        chosen = {COUNTER: counters, POT: pots, symbol: True}
        sizes = {kind: len(cells) for kind, cells in kitchen.stations.items()}
        return jnp.concatenate([jnp.full(n, chosen.get(kind, False)) for kind, n in sizes.items()])

    is_free, is_full = held == NOTHING, world.onions == FULL
    routes = jnp.stack(
        [
            is_free & stations(world.counters == ONION, symbol=ONIONS),
            is_free & stations(world.counters == DISH, symbol=DISHES),
            (held == ONION) & stations(pots=~is_full)
            | (held == DISH) & stations(pots=is_full & (world.ticks == world.ticks.max()))
            | (held == SOUP) & stations(symbol=HATCH)
            | is_free & stations(world.counters == SOUP),
            ~is_free & stations(world.counters == NOTHING) & others,
        ]
    )
    least = jnp.where(routes, here, FAR).min(axis=1, keepdims=True)
    nearer = jnp.where(routes[:, None], after_moves, FAR).min(axis=2) < least
    return [nearer, least == 0, least == FAR, ahead == world.places[1 - seat]]


@functools.cache
def _view_size(layout: Rows) -> int:
    kitchen = kitchen_of(layout)
    return int(jax.eval_shape(lambda world: view(kitchen, world, 0), first_world(kitchen)).size)


def _in_front(kitchen: Kitchen, world: World, cook: Array) -> tuple[Array, Array, Array]:
    """Flags for the kind of cell that a cook faces, for which counter and for which pot."""
    pose = world.places[cook], world.facing[cook]
    faced = jnp.asarray(kitchen.faced)[pose] == np.arange(len(SYMBOLS))
    slot, (_, at_counter, _, _, at_pot, _) = jnp.asarray(kitchen.slot)[pose], faced
    counter = at_counter & (slot == np.arange(len(kitchen.counters)))
    return faced, counter, at_pot & (slot == np.arange(len(kitchen.pots)))


def _interact(kitchen: Kitchen, world: World, cook: int, acts: Array) -> tuple[World, Array, Array]:
    faced, counter, pot = (flags & acts for flags in _in_front(kitchen, world, cook))
    (_, _, at_onions, at_dishes, _, at_hatch), held = faced, world.held[cook]
    lying, is_free = (world.counters * counter).sum(), held == NOTHING
    swaps = counter & (is_free != (lying == NOTHING))
    adds = pot & (held == ONION) & (world.onions < FULL)
    fills = pot & (held == DISH) & (world.ticks == COOKED)
    serves, takes_dish = at_hatch & (held == SOUP), at_dishes & is_free

    after = jnp.where(swaps.any(), lying, jnp.where(adds.any() | serves, NOTHING, held))
    after = jnp.where(at_onions & is_free, ONION, jnp.where(takes_dish, DISH, after))
    after = jnp.where(fills.any(), SOUP, after)
    dishes = (world.held == DISH).sum() + (world.counters == DISH).sum()
    steps = jnp.stack([adds.any(), takes_dish & (dishes < (world.onions > 0).sum()), fills.any()])
    world = world._replace(
        held=jnp.where(np.arange(2) == cook, after, world.held),
        counters=jnp.where(swaps, held, world.counters),
        onions=jnp.where(fills, 0, world.onions + adds),
        ticks=jnp.where(fills, 0, world.ticks),
    )
    return world, serves, (steps * _SHAPING).sum()
