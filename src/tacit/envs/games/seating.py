"""A seat at a game with partners in the others, or all seats, as an environment on either path."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import gymnasium
import jax
import numpy as np
from gymnasium.spaces import Dict, Discrete, Space

from tacit.compat import spellings
from tacit.core import values
from tacit.core.arrays import Array
from tacit.core.trees import Tree
from tacit.envs.environment import Environment
from tacit.envs.games.game import Game
from tacit.envs.games.match import Match, check_legal
from tacit.envs.games.partners import Partner
from tacit.envs.games.referees import CompiledReferee, HostReferee, Lineup, Referee, State
from tacit.envs.games.simultaneous import sides_of
from tacit.envs.wrappers import Step
from tacit.nn.roles import Roles

_LONGEST_TURN = 10_000
"""An episode is truncated if the partners have moved so often in a row."""


class Seating(NamedTuple):
    """Each episode draws a partner for the other seats.

    A step is the learner's move and the partner's replies. It earns all the learner's rewards that
    arrive until its next turn.
    """

    referee: Referee
    seat: int

    def reset(self, key: Any) -> State:
        deal, draw, opening = self.referee.split(key, 3)
        return self._replies(self.referee.deal(deal, draw), range(self.seat), opening)

    def step(self, state: State, action: Array, key: Any) -> tuple[State, Array]:
        own, other = self.referee.split(key, 2)
        # The partner's opening may have ended the game, or never have ended at all.
        move = functools.partial(self._move, state, self.seat, action, own)
        state = self.referee.when(self._is_due(state, self.seat), move, state)
        state = self._replies(state, self._others, other)
        return state._replace(pending_reward=np.float32(0)), state.pending_reward

    def waiting(self, state: State) -> Array:
        """Whether the partner is to move."""
        return ~self.referee.ended(state, self.seat) & (self.referee.turn(state) != self.seat)

    @property
    def _others(self) -> list[int]:
        return [*range(self.seat + 1, self.referee.seat_count), *range(self.seat)]

    def _is_due(self, state: State, seat: int) -> Array:
        return ~self.referee.ended(state, self.seat) & (self.referee.turn(state) == seat)

    def _move(self, state: State, seat: int, action: Array, key: Any) -> State:
        state, rewards = self.referee.move(state, seat, action, key)
        return state._replace(pending_reward=state.pending_reward + rewards[self.seat])

    def _replies(self, state: State, next_seats: Sequence[int], key: Any) -> State:
        """The partner's moves until the learner's turn. If all go in order, `next_seats`."""
        referee = self.referee
        if referee.in_order:
            return self._each_if_due(state, next_seats, key)[0]
        replied: State = referee.while_loop(
            lambda loop: self.waiting(loop[0]) & (loop[2] < _LONGEST_TURN),
            lambda loop: (*self._each_if_due(loop[0], self._others, loop[1]), loop[2] + 1),
            (state, key, 0),
        )[0]
        return replied

    def _each_if_due(self, state: State, seats: Sequence[int], key: Any) -> tuple[State, Any]:
        for seat in seats:
            reply = functools.partial(self._reply, state, seat, key)
            state = self.referee.when(self._is_due(state, seat), reply, state)
            key = self.referee.fold_in(key, 2)  # Splitting it folds in 0 and 1.
        return state, key

    def _reply(self, state: State, seat: int, key: Any) -> State:
        choice, chance = self.referee.split(key, 2)
        state, action = self.referee.ask(state, seat, choice)
        return self._move(state, seat, action, chance)


def space_with_ids(space: Space, partners: int) -> Dict:
    """The space of a seat's observation together with the number of its partner."""
    return Dict(observation=space, partner=Discrete(partners))


class Pairing(Environment):
    """`Seating` on the compiled path. With `ids`, observations come with the partner's number."""

    referee: CompiledReferee
    seat: int = eqx.field(static=True)
    ids: bool = eqx.field(static=True)

    @classmethod
    def create(cls, game: Game, partners: Sequence[Partner], seat: int, ids: bool) -> Self:
        others = sorted(partners[0].agents)
        lineups = {each: Lineup.create([p.agents[each] for p in partners]) for each in others}
        moves = min(filter(None, [game.time_limit, game.most_moves]), default=None)
        steps = math.ceil(moves / game.seat_count) if moves and game.alternates else moves
        return cls(CompiledReferee(game, lineups), seat, ids, time_limit=steps)

    @property
    def observation_space(self) -> Space:
        own = sides_of(self.referee.game)[self.seat].observation_space
        return space_with_ids(own, self.referee.partner_count) if self.ids else own

    @property
    def action_space(self) -> Space:
        return sides_of(self.referee.game)[self.seat].action_space

    def reset(self, key: jax.Array) -> State:
        return self._seating.reset(key)

    def observe(self, state: State) -> Tree:
        view = self.referee.game.view(state.game, self.seat)
        return {"observation": view, "partner": state.partner} if self.ids else view

    def step(self, state: State, action: Array, key: jax.Array) -> tuple[State, Array, Array]:
        state, reward = self._seating.step(state, action, key)
        return state, reward, state.over

    def timed_out(self, state: State, steps: Array) -> Array:
        stopped = self.referee.ended(state, self.seat) | self._seating.waiting(state)
        return stopped | (steps == (self.time_limit or -1))

    @property
    def _seating(self) -> Seating:
        return Seating(self.referee, self.seat)


class Seat(gymnasium.Env):
    """The same on the host."""

    def __init__(self, match: Match, partners: Sequence[Partner], seat: int, ids: bool) -> None:
        self.match, self._seat, self._ids = match, seat, ids
        self._seating = Seating(HostReferee(match, partners), seat)
        own, self.action_space = match.sides[seat]
        self.observation_space = space_with_ids(own, len(partners)) if ids else own

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tree, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._seating.reset(self.np_random)
        return self._observe(), {}

    def step(self, action: Any) -> Step:
        match, seat = self.match, self._seat
        if match.mover == seat and not match.ended(seat):
            check_legal(match.sides[seat], self._view, action, "The policy")
        self._state, reward = self._seating.step(self._state, action, self.np_random)
        truncated = match.truncated[seat] or bool(self._seating.waiting(self._state))
        return self._observe(), float(reward), match.terminated[seat], truncated, {}

    def close(self) -> None:
        self.match.close()

    def _observe(self) -> Tree:
        self._view = self.match.view(self._seat)
        known = {"observation": self._view, "partner": self._state.partner}
        return known if self._ids else self._view


class AllSeats(gymnasium.Env):
    """Self-play: a step is the move of whoever's turn it is, and earns the seats' mean reward."""

    def __init__(self, match: Match) -> None:
        self.match, self._roles = match, Roles(match.sides)
        self.observation_space, self.action_space = self._roles.shared

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tree, Any]:
        super().reset(seed=seed)
        self.match.reset(int(self.np_random.integers(2**31)))
        return self._observe(), {}

    def step(self, action: Any) -> Step:
        match, seats = self.match, range(len(self.match.sides))
        check_legal(self._roles.shared, self._view, action, "The policy")
        own = self._roles.own_action(match.mover, np.asarray(action))
        total = sum(match.move(values.native(match.sides[match.mover].action_space, own)))
        while match.ended(match.mover) and not all(map(match.ended, seats)):
            total += sum(match.move(None))
        truncated = match.ended(match.mover) and any(match.truncated)
        return self._observe(), total / len(seats), all(match.terminated), truncated, {}

    def close(self) -> None:
        self.match.close()

    def _observe(self) -> Tree:
        self._view = self._roles.shared_view(self.match.mover, self.match.view(self.match.mover))
        return self._view


__getattr__ = spellings.of_module(__name__)
