"""From whatever a user calls a game, and its partners, to an `EnvFactory`."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from tacit.core.errors import EnvError, SettingError
from tacit.core.settings import checked
from tacit.envs import factory
from tacit.envs.agents import FunctionAgent, has_memory, traceable
from tacit.envs.factory import EnvFactory, is_pettingzoo
from tacit.envs.games.game import Game
from tacit.envs.games.match import CompiledMatch, Match, from_pettingzoo, name_of
from tacit.envs.games.partners import SELF, Partner, Partners, PartnerSlot, listed, open_all
from tacit.envs.games.seating import AllSeats, Pairing, Seat, space_with_ids
from tacit.envs.games.simultaneous import sides_of
from tacit.envs.host import making
from tacit.envs.host.guards import WarnOnce
from tacit.nn.agent import Agent, TakingTurns
from tacit.nn.policy import Policy
from tacit.nn.roles import Roles, Side, own_policy


class GameSpec(NamedTuple):
    """A game of either kind. `make` gives a match, which is the only one if it is `borrowed`."""

    name: str
    sides: Sequence[Side]
    make: Callable[[], Match]
    compiled: Game | None = None
    borrowed: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtGame(EnvFactory):
    """All seats of a game, for one policy."""

    game: GameSpec

    @property
    def sections(self) -> tuple[str, ...]:
        return ("partners",)

    @property
    def reading(self) -> dict[str, Any]:
        return {} if self.game.compiled is None else self.game.compiled.reading

    def identity(self) -> dict[str, Any]:
        game = self.game.compiled
        found = dataclasses.replace(
            self, compiled=game, time_limit=game.time_limit if game else None
        )
        return EnvFactory.identity(found)

    def adapt(self, agent: Agent) -> Agent:
        """With a memory for each seat. A user's object has only its own, and sees all."""
        if isinstance(agent, FunctionAgent) or not has_memory(agent):
            return agent
        if not self._alternates:
            raise SettingError(
                f"A policy with a memory can take all seats only if turns alternate, and in "
                f"{self.name} they don't always. Give it partners, or leave out the history."
            )
        return TakingTurns(agent, len(self.game.sides))

    @functools.cached_property
    def _alternates(self) -> bool:
        if self.game.compiled is not None and self.game.compiled.alternates:
            return True
        with contextlib.closing(self.game.make()) as match:
            return all(match.alternates(seed) for seed in range(3))


@dataclasses.dataclass(frozen=True, kw_only=True)
class FixedPartnerEnv(AtGame):
    """One seat of a game, counted from 0. Each episode draws one of the partners."""

    partners: tuple[Partner, ...]
    seat: int

    @property
    def partner_names(self) -> list[str]:
        return [partner.name for partner in self.partners]

    def identity(self) -> dict[str, Any]:
        agents = [agent for partner in self.partners for agent in partner.agents.values()]
        return super().identity() | {"partners": agents, "seat": self.seat + 1}

    def each(self) -> "list[FixedPartnerEnv]":
        return [self._beside([partner], ids=False) for partner in self.partners]

    def adapt(self, agent: Agent) -> Agent:
        return agent

    def own_policy(self, policy: Policy) -> Policy:
        return own_policy(self.game.sides, self.seat, policy)

    def with_partner_ids(self) -> "FixedPartnerEnv":
        """With the partner's number beside each observation."""
        return self._beside(self.partners, ids=True)

    def _beside(self, partners: Sequence[Partner], ids: bool) -> "FixedPartnerEnv":
        return _seated(self.game, partners, self.seat, ids).hosted(self.workers, self.timeout)


def at_game(env: Any, partners: Partners | None, seat: int) -> AtGame:
    """`factory.resolve` for a game. Here `seat` is counted from 0."""
    with WarnOnce():
        game, entries = open_game(env), [SELF] if partners is None else listed(partners)
    checked("seat", seat + 1, int, at_most=len(game.sides))
    if len(entries) == 1 and isinstance(entries[0], str) and entries[0] == SELF:
        return _all_seats(game)
    slot = PartnerSlot(game.compiled, game.name, game.sides, seat)
    return _seated(game, open_all(entries, slot), seat, ids=False)


def _seated(game: GameSpec, partners: Sequence[Partner], seat: int, ids: bool) -> FixedPartnerEnv:
    obs_space, action_space = game.sides[seat]
    agents, compiled = [agent for each in partners for agent in each.agents.values()], None
    if game.compiled is not None and all(map(traceable, agents)):
        compiled = Pairing.create(game.compiled, partners, seat, ids)
    # A user's object with a memory can be in only one episode at a time.
    unique = any(isinstance(agent, FunctionAgent) and has_memory(agent) for agent in agents)
    return FixedPartnerEnv(
        game.name,
        space_with_ids(obs_space, len(partners)) if ids else obs_space,
        action_space,
        reward_space=None,
        time_limit=None if compiled is None else compiled.time_limit,
        make=lambda: Seat(game.make(), partners, seat, ids),
        compiled=compiled,
        borrowed=game.borrowed or unique,
        game=game,
        partners=tuple(partners),
        seat=seat,
    )


def _all_seats(game: GameSpec) -> AtGame:
    compiled = game.compiled
    return AtGame(
        game.name,
        *Roles(game.sides).shared,
        reward_space=None,
        time_limit=None if compiled is None else compiled.time_limit or compiled.most_moves,
        make=lambda: AllSeats(game.make()),
        compiled=compiled,
        borrowed=game.borrowed,
        game=game,
    )


def open_game(env: Any) -> GameSpec:
    """From a compiled game or its id, or a PettingZoo game, its maker or `module:function`."""
    if is_pettingzoo(env):
        return _from_zoo(name_of(env), lambda: env, borrowed=True)
    if (make := _maker(env)) is not None and is_pettingzoo(first := make()):
        name, second = env if isinstance(env, str) else name_of(first), make()
        if not (borrowed := second.unwrapped is first.unwrapped):
            first.close()
            second.close()
        return _from_zoo(name, make, borrowed)
    if isinstance(found := factory.resolve(env if make is None else make), AtGame):
        return found.game
    if not isinstance(game := found.compiled, Game):
        raise EnvError(
            f"{found.name} is not a game, so it has no place for partners. Give a "
            "game of PettingZoo or JaxMARL, or one of those that `tacit list` names."
        )
    return GameSpec(found.name, sides_of(game), functools.partial(CompiledMatch, game), game)


def as_pettingzoo(
    game: Game | str, *, parallel: bool = False, render_mode: str | None = None
) -> Any:
    """One of Tacit's games, or its id, as a PettingZoo environment.

    Args:
        game: A compiled game, or an id with any arguments, as in `tacit/Blocks-v0,moves=4`.
        parallel: Give a `ParallelEnv`, for a game whose players move at once, and no `AECEnv`.
        render_mode: With `"ansi"`, `render` returns what the next player sees, as text.
    """
    spec = open_game(game)
    if spec.compiled is None:
        raise EnvError(f"{spec.name} is a PettingZoo game already. Use it as it is.")
    if parallel and not spec.compiled.simultaneous:
        raise EnvError(f"The players of {spec.name} take turns. Leave out parallel.")
    checked("render_mode", render_mode, Literal["ansi"] | None)
    from tacit.envs.games import adapters  # It needs PettingZoo.

    cls = adapters.Parallel if parallel else adapters.InTurn
    return cls(spec.compiled, spec.name, render_mode)


def _from_zoo(name: str, make: Callable[[], Any], borrowed: bool) -> GameSpec:
    def match() -> Match:
        return from_pettingzoo(make(), borrowed=borrowed)

    with contextlib.closing(match()) as first:
        return GameSpec(name, first.sides, match, borrowed=borrowed)


def _maker(env: Any) -> Callable[[], Any] | None:
    """The function that `env` is or names. `module:Id`, for a Gymnasium id, names none."""
    if not isinstance(env, str):
        return env if callable(env) else None
    path, options = factory.split_id(env)
    return making.Maker(path, options, None) if making.names_maker(path) else None
