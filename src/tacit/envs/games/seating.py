"""From a game and its partners to a `EnvFactory`, which the loop and the evaluator know."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from tacit.core import spaces
from tacit.core.errors import EnvError, SettingError
from tacit.core.modules import Module
from tacit.core.settings import checked
from tacit.envs import factory
from tacit.envs.factory import EnvFactory
from tacit.envs.games import zoo
from tacit.envs.games.game import Game
from tacit.envs.games.pairing import Pairing, introducing
from tacit.envs.games.partners import SELF, Partner, Partners, PartnerSlot, listed, open_all
from tacit.envs.games.seat import BothSeats, Seat
from tacit.envs.games.tables import CompiledTable, Side, Table
from tacit.envs.host import making


class GameSpec(NamedTuple):
    """A game of either kind. `make` gives a table, which is the only one if it is `borrowed`."""

    name: str
    sides: Sequence[Side]
    make: Callable[[], Table]
    compiled: Game | None = None
    borrowed: bool = False

    def across_from(self, seat: int) -> PartnerSlot:
        return PartnerSlot(self.compiled, self.name, 1 - seat, self.sides[1 - seat])


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtGame(EnvFactory):
    """Both seats of a game, for one policy."""

    venue: GameSpec


@dataclasses.dataclass(frozen=True, kw_only=True)
class FixedPartnerEnv(AtGame):
    """One seat of a game, counted from 0. Each episode draws one of the partners."""

    partners: tuple[Partner, ...]
    seat: int

    def each(self) -> "list[FixedPartnerEnv]":
        """The same seat with each partner alone."""
        return [self.beside([partner]) for partner in self.partners]

    def introducing(self) -> "FixedPartnerEnv":
        """With the partner's number beside each observation."""
        return self.beside(self.partners, introduces=True)

    def beside(self, partners: Sequence[Partner], introduces: bool = False) -> "FixedPartnerEnv":
        found = seated(self.venue, partners, self.seat, introduces)
        return found.hosted(self.workers, self.timeout)


def resolve(env: Any, partners: Partners | None = None, seat: int = 1) -> EnvFactory:
    """`source.resolve`, for a game too. `seat` is the learner's, counted from 1."""
    seat = checked("seat", seat, int, at_least=1, at_most=2) - 1
    if partners is None:
        if zoo.is_game(env) or seat:
            raise SettingError(
                "A seat at a game needs partners. Give them with --partners (partners=), or give "
                f"{SELF!r} there for one policy in both seats."
            )
        found = factory.resolve(env)
        return both_seats(open_venue(found)) if isinstance(found.compiled, Game) else found
    venue, entries = open_venue(env), listed(partners)
    if len(entries) == 1 and isinstance(entries[0], str) and entries[0] == SELF:
        return both_seats(venue)
    return seated(venue, open_all(partners, venue.across_from(seat)), seat)


def seated(
    venue: GameSpec, partners: Sequence[Partner], seat: int, introduces: bool = False
) -> FixedPartnerEnv:
    seen, played = venue.sides[seat]
    moving, compiled = [partner.player for partner in partners], None
    if venue.compiled is not None and all(isinstance(player, Module) for player in moving):
        compiled = Pairing.create(venue.compiled, moving, seat, introduces)
    return FixedPartnerEnv(
        venue.name,
        introducing(seen, len(partners)) if introduces else seen,
        played,
        reward_space=None,
        time_limit=None if compiled is None else compiled.time_limit,
        make=lambda: Seat(venue.make(), partners, seat, introduces),
        compiled=compiled,
        borrowed=venue.borrowed,
        venue=venue,
        partners=tuple(partners),
        seat=seat,
    )


def both_seats(venue: GameSpec) -> AtGame:
    first, second = ([spaces.Frozen(space) for space in side] for side in venue.sides)
    if first != second:
        raise EnvError(
            f"Self-play needs two seats with the same spaces, and those of {venue.name} have "
            f"{first} and {second}. Pad them to match, or give functions or policies as partners."
        )
    game = venue.compiled
    return AtGame(
        venue.name,
        *venue.sides[0],
        reward_space=None,
        time_limit=None if game is None else game.time_limit or game.most_moves,
        make=lambda: BothSeats(venue.make()),
        compiled=game,
        borrowed=venue.borrowed,
        venue=venue,
    )


def open_venue(env: Any) -> GameSpec:
    """From a compiled game or its id, or a PettingZoo game, its maker or `module:function`."""
    if isinstance(env, AtGame):
        return env.venue
    if zoo.is_game(env):
        return _from_zoo(zoo.name_of(env), lambda: env, borrowed=True)
    if (make := _maker(env)) is not None and zoo.is_game(first := make()):
        name = env if isinstance(env, str) else zoo.name_of(first)
        second = make()
        if not (borrowed := second.unwrapped is first.unwrapped):
            first.close()
            second.close()
        return _from_zoo(name, make, borrowed)
    found = factory.resolve(env if make is None else make)
    if not isinstance(game := found.compiled, Game):
        raise EnvError(
            f"{found.name} is not a game for two, so it has no place for partners. Give a "
            "PettingZoo game, or one of those that `tacit list` names."
        )
    sides = 2 * [Side(game.observation_space, game.action_space)]
    return GameSpec(found.name, sides, functools.partial(CompiledTable, game), game)


def as_pettingzoo(
    game: Game | str, *, parallel: bool = False, render_mode: str | None = None
) -> Any:
    """One of Tacit's games, or its id, as a PettingZoo environment.

    Args:
        game: A compiled game, or an id with any arguments, as in `tacit/Blocks-v0,moves=4`.
        parallel: Give a `ParallelEnv`, for a game whose players move at once, and no `AECEnv`.
        render_mode: With `"ansi"`, `render` returns what the next player sees, as text.
    """
    venue = open_venue(game)
    if venue.compiled is None:
        raise EnvError(f"{venue.name} is a PettingZoo game already. Use it as it is.")
    if parallel and not venue.compiled.simultaneous:
        raise EnvError(f"The players of {venue.name} take turns. Leave out parallel.")
    checked("render_mode", render_mode, Literal["ansi"] | None)
    from tacit.envs.games import adapters  # It needs PettingZoo.

    cls = adapters.Parallel if parallel else adapters.InTurn
    return cls(venue.compiled, venue.name, render_mode)


def _from_zoo(name: str, make: Callable[[], Any], borrowed: bool) -> GameSpec:
    def table() -> Table:
        return zoo.table(make(), borrowed=borrowed)

    with contextlib.closing(table()) as first:
        return GameSpec(name, first.sides, table, borrowed=borrowed)


def _maker(env: Any) -> Callable[[], Any] | None:
    """The function that `env` is or names. `module:Id`, for a Gymnasium id, names none."""
    if not isinstance(env, str):
        return env if callable(env) else None
    path, options = factory.split_id(env)
    return making.Maker(path, options, None) if making.names_maker(path) else None
