"""A game in progress, moved from Python. Compiled games and PettingZoo's look alike here.

This goes by PettingZoo's interface, and doesn't import it.
"""

import abc
import copy
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import numpy as np
from gymnasium.spaces import Dict, Discrete

from tacit.core import arrays, compilation, seeds, spaces, values
from tacit.core.errors import EnvError
from tacit.core.trees import Tree
from tacit.envs.checks import Observations, flag
from tacit.envs.games.game import Game, with_mask
from tacit.envs.games.simultaneous import move_one, sides_of
from tacit.envs.wrappers import jit_reset
from tacit.nn.roles import Side


class Match(abc.ABC):
    """Players who move one at a time, though not always in turn.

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

    def alternates(self, seed: int, most_moves: int = 200) -> bool:
        """Whether the seats move one after another, in one game of random moves."""
        self.reset(seed)
        last, rng = None, np.random.default_rng(seed)
        for _ in range(most_moves):
            if self.ended(self.mover):
                break
            if last is not None and self.mover != (last + 1) % len(self.sides):
                return False
            last = self.mover
            space = copy.deepcopy(self.sides[last].action_space)
            space.seed(int(rng.integers(2**31)))
            self.move(space.sample(spaces.mask_in(self.view(last), space)))
        return True

    def close(self) -> None:
        return


class CompiledMatch(Match):
    def __init__(self, game: Game) -> None:
        compilation.enable_cache()
        self.game, self.sides = game, sides_of(game)
        self._name = type(game).__name__
        self._obs = [Observations(self._name, side.observation_space) for side in self.sides]

    def reset(self, seed: int) -> None:
        self._rng, self._moves = np.random.default_rng(seed), 0
        self._state, (self._views, turn) = jit_reset(self.game, seeds.draw_key(self._rng), _views)
        self.terminated = self.truncated = len(self.sides) * [False]
        self.mover = self._seat(turn)

    def view(self, seat: int) -> Tree:
        view = self._obs[seat].read(self._views[seat])
        return values.native(self.sides[seat].observation_space, view)

    def move(self, action: Any) -> Sequence[float]:
        action = np.asarray(action, self.sides[self.mover].action_space.dtype)
        moved = _move(self.game, self._state, self.mover, action, seeds.draw_key(self._rng))
        self._state, (self._views, turn), rewards, over = moved
        self._moves, over = self._moves + 1, flag(self._name, np.asarray(over)[()], "terminated")
        self.mover = (self.mover + 1) % len(self.sides) if over else self._seat(turn)
        self.terminated = len(self.sides) * [over]
        self.truncated = len(self.sides) * [self._moves == self.game.time_limit and not over]
        return list(np.asarray(rewards).tolist())

    @property
    def state(self) -> Any:
        return arrays.to_host(self._state)

    def show(self, seat: int) -> str:
        return self.game.show(self.state, seat)

    def _seat(self, turn: Any) -> int:
        if (seat := np.asarray(turn).item()) not in range(len(self.sides)):
            raise EnvError(
                f"{self._name}'s turn gave {seat}. Have it give the seat, from 0 to "
                f"{len(self.sides) - 1}."
            )
        return int(seat)


def _views(game: Game, state: Any) -> tuple[list[Tree], Any]:
    return [game.view(state, seat) for seat in range(game.seat_count)], game.turn(state)


@eqx.filter_jit
def _move(game: Game, state: Any, seat: int, action: Any, key: Any) -> tuple[Any, ...]:
    state, rewards, over = move_one(game, state, seat, action, arrays.as_key(key))
    return state, _views(game, state), rewards, over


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


def name_of(env: Any) -> str:
    return str(getattr(env, "metadata", {}).get("name") or type(env.unwrapped).__name__)


def from_pettingzoo(env: Any, *, borrowed: bool) -> Match:
    """A `borrowed` game is the user's one instance, and stays open."""
    return (_TurnBased if hasattr(env, "agent_iter") else _Simultaneous)(env, borrowed)


class _Zoo(Match):
    """PettingZoo keeps an action mask in the observation or in the info. Here it is the former."""

    def __init__(self, env: Any, borrowed: bool) -> None:
        self._env, self._borrowed, self._agents = env, borrowed, list(env.possible_agents)
        if len(self._agents) < 2:
            raise EnvError(
                f"{name_of(env)} has no second player, so it has no place for partners. Make it "
                "with more, or give it as a Gymnasium environment."
            )
        self._name = name_of(env)
        self._infos: Mapping[Any, Any] = {}
        self.reset(0)
        self._info_masks = any("action_mask" in info for info in self._infos.values())
        self.sides = [self._side(agent) for agent in self._agents]

    def close(self) -> None:
        if not self._borrowed:
            self._env.close()

    def _side(self, agent: Any) -> Side:
        obs_space, actions = self._env.observation_space(agent), self._env.action_space(agent)
        has_mask = isinstance(obs_space, Dict) and "action_mask" in obs_space.spaces
        self._info_masks &= isinstance(actions, Discrete) and not has_mask
        return Side(
            with_mask(obs_space, int(actions.n)) if self._info_masks else obs_space, actions
        )

    def _masked(self, seat: int, observation: Tree) -> Tree:
        if not self._info_masks:
            return observation
        space: Any = self.sides[seat].action_space
        mask = self._infos.get(self._agents[seat], {}).get("action_mask", np.ones(space.n))
        return {"observation": observation, "action_mask": np.asarray(mask, np.int8)}

    def _outcome(
        self, rewards: Mapping[Any, float], ends: Mapping[Any, bool], cuts: Mapping[Any, bool]
    ) -> Sequence[float]:
        """Note the flags. An agent that has left the game is missing from all three."""
        self.terminated, self.truncated = (
            [
                old or flag(self._name, new.get(a), what)
                for a, old in zip(self._agents, flags, strict=True)
            ]
            for flags, new, what in (
                (self.terminated, ends, "terminated"),
                (self.truncated, cuts, "truncated"),
            )
        )
        return [rewards.get(agent, 0.0) for agent in self._agents]


class _TurnBased(_Zoo):
    def reset(self, seed: int) -> None:
        self._env.reset(seed=seed)
        self.terminated = self.truncated = len(self._agents) * [False]
        self._take_turn()

    def view(self, seat: int) -> Tree:
        return self._masked(seat, self._env.observe(self._agents[seat]))

    def move(self, action: Any) -> Sequence[float]:
        env = self._env
        env.step(None if self.ended(self.mover) else action)
        rewards = self._outcome(env.rewards, env.terminations, env.truncations)
        self._take_turn()
        return rewards

    def _take_turn(self) -> None:
        self.mover, self._infos = self._agents.index(self._env.agent_selection), self._env.infos


class _Simultaneous(_Zoo):
    """Moves are held back until the last is made, so no player sees another's."""

    def reset(self, seed: int) -> None:
        observations, self._infos = self._env.reset(seed=seed)
        self._observations, self._held = dict(observations), dict[Any, Any]()
        self.terminated = self.truncated = len(self._agents) * [False]
        self.mover = 0

    def view(self, seat: int) -> Tree:
        return self._masked(seat, self._observations[self._agents[seat]])

    def move(self, action: Any) -> Sequence[float]:
        if not self.ended(self.mover):
            self._held[self._agents[self.mover]] = action
        self.mover = (self.mover + 1) % len(self._agents)
        if self.mover:
            return len(self._agents) * [0.0]
        observations, rewards, ends, cuts, self._infos = self._env.step(self._held)
        self._observations, self._held = {**self._observations, **observations}, {}
        return self._outcome(rewards, ends, cuts)
