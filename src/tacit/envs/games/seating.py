"""A seat at a game with partners in the other, or both seats, as an environment on either path."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Dict, Discrete, Space

from tacit.core import spaces, trees, values
from tacit.core.arrays import Array
from tacit.core.errors import EnvError, SettingError, TacitError
from tacit.core.settings import checked
from tacit.core.stacks import alike, either
from tacit.core.trees import Tree
from tacit.envs import factory
from tacit.envs.agents import FunctionAgent, has_memory, traceable
from tacit.envs.environment import Environment
from tacit.envs.factory import EnvFactory, is_pettingzoo
from tacit.envs.games.game import Game
from tacit.envs.games.match import CompiledMatch, Match, Side, check_legal, from_pettingzoo, name_of
from tacit.envs.games.partners import SELF, Partner, Partners, PartnerSlot, listed, open_all
from tacit.envs.host import making
from tacit.envs.host.guards import WarnOnce
from tacit.envs.jax_vec import fitted, reset_one, step_one
from tacit.envs.wrappers import Step
from tacit.nn.agent import Agent, TakingTurns

_LONGEST_TURN = 10_000
"""An episode is truncated if the partner has moved so often in a row."""


def space_with_ids(space: Space, partners: int) -> Dict:
    """The space of a seat's observation together with the number of its partner."""
    return Dict(observation=space, partner=Discrete(partners))


class State(NamedTuple):
    game: Any
    partner: Array
    unpaid: Array
    """The reward of the partner's opening moves."""
    over: Array
    memories: tuple[Tree, ...]
    """The partners' states, stacked for each of `Pairing.kinds`."""
    moves: Array | None
    """Those of both seats, if the game has a time limit."""


class Pairing(Environment):
    """Each episode draws a partner. A step is the learner's move and the partner's replies.

    Attributes:
        kinds: The partners. Those of one structure are stacked, and move in one batched call.
        places: For each partner, its place among all of those.
        ids: Observations come with the partner's number.
    """

    game: Game
    kinds: tuple[Agent, ...]
    places: Array
    seat: int = eqx.field(static=True)
    ids: bool = eqx.field(static=True)

    @classmethod
    def create(cls, game: Game, partners: Sequence[Agent], seat: int, ids: bool) -> Self:
        groups, kinds = zip(*alike(partners), strict=True)
        places = np.argsort(np.concatenate(groups)).astype(np.int32)
        moves = min(filter(None, [game.time_limit, game.most_moves]), default=None)
        steps = (moves + 1) // 2 if moves and game.alternates else moves
        return cls(game, kinds, places, seat, ids, time_limit=steps)

    @property
    def observation_space(self) -> Space:
        own = self.game.observation_space
        return space_with_ids(own, len(self.places)) if self.ids else own

    @property
    def action_space(self) -> Space:
        return self.game.action_space

    def reset(self, key: jax.Array) -> State:
        deal, draw, opening = jax.random.split(key, 3)
        partner = jax.random.randint(draw, (), 0, len(self.places))
        memories = tuple(map(jax.vmap(lambda agent: agent.initial_state(1)), self.kinds))
        game, moves = reset_one(self.game, deal), self.game.time_limit and jnp.int32(0)
        state = State(game, partner, jnp.float32(0), jnp.bool_(False), memories, moves)
        return state if self.game.alternates and not self.seat else self._replies(state, opening)

    def observe(self, state: State) -> Tree:
        view = self.game.view(state.game, self.seat)
        return {"observation": view, "partner": state.partner} if self.ids else view

    def step(self, state: State, action: Array, key: jax.Array) -> tuple[State, Array, Array]:
        own, other = jax.random.split(key)
        moved = self._move(state, action, own)
        if not self.game.alternates:  # The partner's opening may never have ended.
            moved = either(self._waiting(state), state, moved)
        state = self._replies(moved, other)
        return state._replace(unpaid=jnp.float32(0)), state.unpaid, state.over

    def timed_out(self, state: State, steps: Array) -> Array:
        return (steps == (self.time_limit or -1)) | self._stopped(state) | self._waiting(state)

    def _stopped(self, state: State) -> Array:
        return (
            state.over
            if state.moves is None
            else state.over | (state.moves >= self.game.time_limit)
        )

    def _waiting(self, state: State) -> Array:
        """Whether the partner is to move."""
        return ~self._stopped(state) & (jnp.reshape(self.game.turn(state.game), ()) != self.seat)

    def _move(self, state: State, action: Array, key: jax.Array) -> State:
        """The game's next move, unless it has stopped."""
        game, reward, over = step_one(self.game, state.game, action, key)
        moves = None if state.moves is None else state.moves + 1
        moved = state._replace(game=game, unpaid=state.unpaid + reward, over=over != 0, moves=moves)
        return either(self._stopped(state), state, moved)

    def _replies(self, state: State, key: jax.Array) -> State:
        """The partner's moves until the learner's turn, which may be none."""
        if self.game.alternates:
            return self._reply(state, key)
        replied: State = jax.lax.while_loop(
            lambda loop: self._waiting(loop[0]) & (loop[2] < _LONGEST_TURN),
            # Splitting a key folds in 0 and 1.
            lambda loop: (self._reply(*loop[:2]), jax.random.fold_in(loop[1], 2), loop[2] + 1),
            (state, key, 0),
        )[0]
        return replied

    def _reply(self, state: State, key: jax.Array) -> State:
        choice, chance = jax.random.split(key)
        view = fitted(self.game, self.game.view(state.game, 1 - self.seat))
        step = jax.vmap(lambda agent, own: agent.step(own, trees.take(view, np.newaxis), choice))
        memories, actions = zip(*map(step, self.kinds, state.memories), strict=True)
        action = jnp.concatenate(actions)[jnp.asarray(self.places)[state.partner], 0]
        return self._move(state._replace(memories=memories), action, chance)


class BothSeats(gymnasium.Env):
    """Self-play: a step is the move of whoever's turn it is, and earns the seats' mean reward."""

    def __init__(self, match: Match) -> None:
        self.match = match
        self.observation_space, self.action_space = match.sides[0]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tree, Any]:
        super().reset(seed=seed)
        self.match.reset(int(self.np_random.integers(2**31)))
        self._view = self.match.view(self.match.mover)
        return self._view, {}

    def step(self, action: Any) -> Step:
        match = self.match
        check_legal(match.sides[match.mover], self._view, action, "The policy")
        total = sum(match.move(action))
        while match.ended(match.mover) and not match.ended(1 - match.mover):
            total += sum(match.move(None))
        self._view, over = match.view(match.mover), match.ended(match.mover)
        return self._view, total / 2, all(match.terminated), over and any(match.truncated), {}

    def close(self) -> None:
        self.match.close()


class Seat(gymnasium.Env):
    """The host's counterpart of `Pairing`. A step earns all that arrives until the next turn."""

    def __init__(self, match: Match, partners: Sequence[Partner], seat: int, ids: bool) -> None:
        self.match, self._partners, self._seat, self._ids = match, partners, seat, ids
        own, self.action_space = match.sides[seat]
        self.observation_space = space_with_ids(own, len(partners)) if ids else own

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tree, dict[str, Any]]:
        super().reset(seed=seed)
        self.match.reset(int(self.np_random.integers(2**31)))
        self._partner, self._reward = int(self.np_random.integers(len(self._partners))), 0.0
        self._memory = self._partners[self._partner].agent.initial_state(1)
        return self._await_turn(), {}

    def step(self, action: Any) -> Step:
        match, seat = self.match, self._seat
        if match.mover == seat and not match.ended(
            seat
        ):  # The partner's opening may have ended the game.
            check_legal(match.sides[seat], self._view, action, "The policy")
            self._reward += match.move(action)[seat]
        observation = self._await_turn()
        reward, self._reward = self._reward, 0.0
        stuck = match.mover != seat and not match.ended(seat)
        return observation, reward, match.terminated[seat], match.truncated[seat] or stuck, {}

    def close(self) -> None:
        self.match.close()

    def _await_turn(self) -> Tree:
        match, seat = self.match, self._seat
        for _ in range(_LONGEST_TURN):
            if match.mover == seat or match.ended(seat):
                break
            action = None if match.ended(match.mover) else self._partners_move()
            self._reward += match.move(action)[seat]
        self._view = match.view(seat)
        known = {"observation": self._view, "partner": self._partner}
        return known if self._ids else self._view

    def _partners_move(self) -> Any:
        partner, side = self._partners[self._partner], self.match.sides[1 - self._seat]
        view, who = self.match.view(1 - self._seat), f"The partner {partner.name}"
        views, _ = values.conform_one_or_many(side.observation_space, view, "observations")
        try:
            self._memory, chosen = partner.agent.step(self._memory, views, self.np_random)
        except TacitError as error:
            raise EnvError(f"{who} made no valid move. {error}") from error
        action = trees.take(spaces.deliver(side.action_space, chosen), 0)
        action = int(action) if isinstance(side.action_space, Discrete) else action
        check_legal(side, view, action, who)
        return action


class GameSpec(NamedTuple):
    """A game of either kind. `make` gives a match, which is the only one if it is `borrowed`."""

    name: str
    sides: Sequence[Side]
    make: Callable[[], Match]
    compiled: Game | None = None
    borrowed: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtGame(EnvFactory):
    """Both seats of a game, for one policy."""

    game: GameSpec

    @property
    def sections(self) -> tuple[str, ...]:
        return ("partners",)

    def identity(self) -> dict[str, Any]:
        game = self.game.compiled
        found = dataclasses.replace(
            self, compiled=game, time_limit=game.time_limit if game else None
        )
        return EnvFactory.identity(found)

    def adapt(self, agent: Agent) -> Agent:
        """With a memory for each seat. A user's object has only its own, and sees both."""
        if isinstance(agent, FunctionAgent) or not has_memory(agent):
            return agent
        if not self._alternates:
            raise SettingError(
                f"A policy with a memory can take both seats only if turns alternate, and in "
                f"{self.name} a seat can move twice. Give it partners, or leave out the history."
            )
        return TakingTurns(agent)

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
        agents = [partner.agent for partner in self.partners]
        return super().identity() | {"partners": agents, "seat": self.seat + 1}

    def each(self) -> "list[FixedPartnerEnv]":
        return [self._beside([partner], ids=False) for partner in self.partners]

    def adapt(self, agent: Agent) -> Agent:
        return agent

    def with_partner_ids(self) -> "FixedPartnerEnv":
        """With the partner's number beside each observation."""
        return self._beside(self.partners, ids=True)

    def _beside(self, partners: Sequence[Partner], ids: bool) -> "FixedPartnerEnv":
        return _seated(self.game, partners, self.seat, ids).hosted(self.workers, self.timeout)


def at_game(env: Any, partners: Partners | None, seat: int) -> AtGame:
    """`factory.resolve` for a game. Here `seat` is counted from 0."""
    with WarnOnce():
        game, entries = open_game(env), [SELF] if partners is None else listed(partners)
    if len(entries) == 1 and isinstance(entries[0], str) and entries[0] == SELF:
        return _both_seats(game)
    slot = PartnerSlot(game.compiled, game.name, 1 - seat, game.sides[1 - seat])
    return _seated(game, open_all(entries, slot), seat, ids=False)


def _seated(game: GameSpec, partners: Sequence[Partner], seat: int, ids: bool) -> FixedPartnerEnv:
    obs_space, action_space = game.sides[seat]
    agents, compiled = [partner.agent for partner in partners], None
    if game.compiled is not None and all(map(traceable, agents)):
        compiled = Pairing.create(game.compiled, agents, seat, ids)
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


def _both_seats(game: GameSpec) -> AtGame:
    first, second = ([spaces.Frozen(space) for space in side] for side in game.sides)
    if first != second:
        raise EnvError(
            f"Self-play needs two seats with the same spaces, and those of {game.name} have "
            f"{first} and {second}. Pad them to match, or give functions or policies as partners."
        )
    compiled = game.compiled
    return AtGame(
        game.name,
        *game.sides[0],
        reward_space=None,
        time_limit=None if compiled is None else compiled.time_limit or compiled.most_moves,
        make=lambda: BothSeats(game.make()),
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
            f"{found.name} is not a game for two, so it has no place for partners. Give a "
            "PettingZoo game, or one of those that `tacit list` names."
        )
    sides = 2 * [Side(game.observation_space, game.action_space)]
    return GameSpec(found.name, sides, functools.partial(CompiledMatch, game), game)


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
