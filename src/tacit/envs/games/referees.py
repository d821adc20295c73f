"""What seating needs done to a game and its partners: in compiled code, or from Python."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import spaces, trees, values
from tacit.core.arrays import Array
from tacit.core.errors import EnvError, TacitError
from tacit.core.modules import Module
from tacit.core.stacks import alike, either
from tacit.core.trees import Tree
from tacit.envs.games.game import Game
from tacit.envs.games.match import Match, check_legal
from tacit.envs.games.partners import Partner
from tacit.envs.games.simultaneous import move_one, sides_of
from tacit.envs.jax_vec import fitted, reset_one
from tacit.nn.agent import Agent


class State(NamedTuple):
    """A game that runs on the host keeps `game`, `over` and `moves` to itself."""

    game: Any
    partner: Array
    pending_reward: Array
    """The learner's rewards since its last step, such as those of a partner's opening."""
    over: Array
    memories: Any
    """The partners' states."""
    moves: Array | None
    """Those of all seats, if the game has a time limit."""


class Referee(Protocol):
    """A key is JAX's in compiled code, and a NumPy generator on the host."""

    @property
    def seat_count(self) -> int: ...

    @property
    def in_order(self) -> bool:
        """Whether the seats are known to move one after another, from the first."""

    def deal(self, game_key: Any, partner_key: Any) -> State:
        """A new game, with one of the partners."""

    def turn(self, state: State) -> Array: ...

    def ended(self, state: State, seat: int) -> Array: ...

    def ask(self, state: State, seat: int, key: Any) -> tuple[State, Array]:
        """The partner's action in this seat."""

    def move(self, state: State, seat: int, action: Array, key: Any) -> tuple[State, Array]:
        """The next state, and each seat's reward."""

    def split(self, key: Any, count: int, /) -> Any: ...

    def fold_in(self, key: Any, number: int, /) -> Any: ...

    def when(self, condition: Array, change: Callable[[], State], state: State) -> State: ...

    def while_loop(self, goes_on: Any, body: Any, first: Any, /) -> Any: ...


class Lineup(Module):
    """All partners' agents for one seat. Those of one structure move in one batched call.

    Attributes:
        kinds: A stack for each structure.
        places: For each partner, its place among all of those.
    """

    kinds: tuple[Agent, ...]
    places: Array

    @classmethod
    def create(cls, agents: Sequence[Agent]) -> Self:
        groups, kinds = zip(*alike(agents), strict=True)
        return cls(kinds, np.argsort(np.concatenate(groups)).astype(np.int32))


class CompiledReferee(Module):
    """`memories` has a stack for each kind of each lineup in turn."""

    game: Game
    lineups: Mapping[int, Lineup]

    split = staticmethod(jax.random.split)
    fold_in = staticmethod(jax.random.fold_in)
    while_loop = staticmethod(jax.lax.while_loop)

    @property
    def seat_count(self) -> int:
        return self.game.seat_count

    @property
    def in_order(self) -> bool:
        return self.game.alternates

    @property
    def partner_count(self) -> int:
        return len(next(iter(self.lineups.values())).places)

    def deal(self, game_key: jax.Array, partner_key: jax.Array) -> State:
        partner = jax.random.randint(partner_key, (), 0, self.partner_count)
        kinds = (kind for lineup in self.lineups.values() for kind in lineup.kinds)
        memories = tuple(map(jax.vmap(lambda agent: agent.initial_state(1)), kinds))
        game, moves = reset_one(self.game, game_key), self.game.time_limit and jnp.int32(0)
        return State(game, partner, jnp.float32(0), jnp.bool_(False), memories, moves)

    def turn(self, state: State) -> Array:
        return jnp.reshape(self.game.turn(state.game), ())

    def ended(self, state: State, seat: int) -> Array:
        if state.moves is None:
            return state.over
        return state.over | (state.moves >= self.game.time_limit)

    def ask(self, state: State, seat: int, key: jax.Array) -> tuple[State, Array]:
        space, lineup = sides_of(self.game)[seat].observation_space, self.lineups[seat]
        views = trees.take(fitted(self.game, self.game.view(state.game, seat), space), np.newaxis)
        first = sum(len(each.kinds) for other, each in self.lineups.items() if other < seat)
        own, memories = slice(first, first + len(lineup.kinds)), list(state.memories)
        step = jax.vmap(lambda agent, memory: agent.step(memory, views, key))
        memories[own], actions = zip(*map(step, lineup.kinds, memories[own]), strict=True)
        action = jnp.concatenate(actions)[jnp.asarray(lineup.places)[state.partner], 0]
        return state._replace(memories=tuple(memories)), action

    def move(self, state: State, seat: int, action: Array, key: jax.Array) -> tuple[State, Array]:
        game, rewards, over = move_one(self.game, state.game, seat, action, key)
        moves = None if state.moves is None else state.moves + 1
        return state._replace(game=game, over=over != 0, moves=moves), rewards

    def when(self, condition: Array, change: Callable[[], State], state: State) -> State:
        return either(condition, change(), state)


class HostReferee:
    """`memories` has the partner's state for each of its seats."""

    in_order = False

    def __init__(self, match: Match, partners: Sequence[Partner]) -> None:
        self._match, self._partners, self.seat_count = match, partners, len(match.sides)

    def deal(self, game_key: np.random.Generator, partner_key: np.random.Generator) -> State:
        self._match.reset(int(game_key.integers(2**31)))
        partner = int(partner_key.integers(len(self._partners)))
        agents = self._partners[partner].agents
        memories = {seat: agent.initial_state(1) for seat, agent in agents.items()}
        return State(None, partner, 0.0, None, memories, None)

    def turn(self, state: State) -> Array:
        return np.int32(self._match.mover)

    def ended(self, state: State, seat: int) -> Array:
        return np.bool_(self._match.ended(seat))

    def ask(self, state: State, seat: int, key: np.random.Generator) -> tuple[State, Array]:
        if self._match.ended(seat):
            return state, None
        partner, side = self._partners[state.partner], self._match.sides[seat]
        view, who = self._match.view(seat), f"The partner {partner.name}"
        views, _ = values.conform_one_or_many(side.observation_space, view, "observations")
        try:
            memory, chosen = partner.agents[seat].step(state.memories[seat], views, key)
        except TacitError as error:
            raise EnvError(f"{who} made no valid move. {error}") from error
        action: Tree = trees.take(spaces.deliver(side.action_space, chosen), 0)
        check_legal(side, view, action := values.native(side.action_space, action), who)
        return state._replace(memories=state.memories | {seat: memory}), action

    def move(self, state: State, seat: int, action: Array, key: Any) -> tuple[State, Array]:
        return state, self._match.move(action)

    def split(self, key: np.random.Generator, count: int) -> Sequence[Any]:
        return count * [key]

    def fold_in(self, key: np.random.Generator, number: int) -> Any:
        return key

    def when(self, condition: Array, change: Callable[[], State], state: State) -> State:
        return change() if condition else state

    def while_loop(self, goes_on: Any, body: Any, first: Any) -> Any:
        while goes_on(first):
            first = body(first)
        return first
