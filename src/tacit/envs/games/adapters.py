"""Tacit's games as PettingZoo environments. This needs the extra `games`."""

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Space

from tacit.core.errors import EnvError, require
from tacit.core.trees import Tree
from tacit.envs.games.game import Game
from tacit.envs.games.match import CompiledMatch, check_legal

if TYPE_CHECKING:
    import pettingzoo
else:
    pettingzoo = require("pettingzoo", extra="games")


class _Adapter:
    def __init__(self, game: Game, name: str, render_mode: str | None) -> None:
        self.metadata = {"name": name, "render_modes": ["ansi"]}
        self.possible_agents = [f"player_{seat + 1}" for seat in range(game.seat_count)]
        self.render_mode = render_mode
        self._match, self._rng = CompiledMatch(game), np.random.default_rng()
        obs_spaces, action_spaces = zip(*map(copy.deepcopy, self._match.sides), strict=True)
        self.observation_spaces = self._each(obs_spaces)
        self.action_spaces = self._each(action_spaces)

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def observe(self, agent: str) -> Tree:
        return self._match.view(self.possible_agents.index(agent))

    def render(self) -> str | None:
        return self._match.show(self._match.mover) if self.render_mode else None

    def close(self) -> None:
        return

    def _deal(self, seed: int | None) -> None:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._match.reset(int(self._rng.integers(2**31)))
        self.agents = list(self.possible_agents)

    def _check(self, agent: str, action: Any) -> None:
        check_legal(
            self._match.sides[self.possible_agents.index(agent)], self.observe(agent), action, agent
        )

    def _flags(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """The terminations, the truncations and the infos."""
        return self._each(self._match.terminated), self._each(self._match.truncated), self._infos()

    def _infos(self) -> dict[str, Any]:
        return {agent: {} for agent in self.possible_agents}

    def _each(self, values: Iterable[Any]) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))


class InTurn(_Adapter, pettingzoo.AECEnv):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._deal(seed)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict(self.rewards)
        self.terminations, self.truncations, self.infos = self._flags()
        self.agent_selection = self.possible_agents[self._match.mover]

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self._match.ended(self.possible_agents.index(agent)):
            self._was_dead_step(action)
            return
        self._check(agent, action)
        self.rewards, self._cumulative_rewards[agent] = self._each(self._match.move(action)), 0.0
        self._accumulate_rewards()
        self.terminations, self.truncations, self.infos = self._flags()
        self.agent_selection = self.possible_agents[self._match.mover]


class Parallel(_Adapter, pettingzoo.ParallelEnv):
    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        self._deal(seed)
        return self._each(map(self.observe, self.possible_agents)), self._infos()

    def step(self, actions: dict[str, Any]) -> Any:
        for agent in self.possible_agents:
            self._check(agent, actions[agent])
        match, waiting, total = self._match, dict(actions), np.zeros(len(self.possible_agents))
        while waiting and not match.ended(0):
            if (agent := self.possible_agents[match.mover]) not in waiting:
                raise EnvError(f"{agent} moves twice in a row in this game. Leave out parallel.")
            total += match.move(waiting.pop(agent))
        self.agents = [] if self._match.ended(0) else self.agents
        return (
            self._each(map(self.observe, self.possible_agents)),
            self._each(total.tolist()),
            *self._flags(),
        )
