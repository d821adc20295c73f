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

AGENTS = ("player_1", "player_2")


class _Adapter:
    def __init__(self, game: Game, name: str, render_mode: str | None) -> None:
        self.metadata = {"name": name, "render_modes": ["ansi"]}
        self.possible_agents, self.render_mode = list(AGENTS), render_mode
        self.observation_spaces = {agent: copy.deepcopy(game.observation_space) for agent in AGENTS}
        self.action_spaces = {agent: copy.deepcopy(game.action_space) for agent in AGENTS}
        self._match, self._rng = CompiledMatch(game), np.random.default_rng()

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def observe(self, agent: str) -> Tree:
        return self._match.view(AGENTS.index(agent))

    def render(self) -> str | None:
        return self._match.show(self._match.mover) if self.render_mode else None

    def close(self) -> None:
        return

    def _deal(self, seed: int | None) -> None:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._match.reset(int(self._rng.integers(2**31)))
        self.agents = list(AGENTS)

    def _check(self, agent: str, action: Any) -> None:
        check_legal(self._match.sides[AGENTS.index(agent)], self.observe(agent), action, agent)

    def _flags(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """The terminations, the truncations and the infos."""
        return _each(self._match.terminated), _each(self._match.truncated), _each([{}, {}])


class InTurn(_Adapter, pettingzoo.AECEnv):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._deal(seed)
        self.rewards, self._cumulative_rewards = _each([0.0, 0.0]), _each([0.0, 0.0])
        self.terminations, self.truncations, self.infos = self._flags()
        self.agent_selection = AGENTS[self._match.mover]

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self._match.ended(AGENTS.index(agent)):
            self._was_dead_step(action)
            return
        self._check(agent, action)
        self.rewards, self._cumulative_rewards[agent] = _each(self._match.move(action)), 0.0
        self._accumulate_rewards()
        self.terminations, self.truncations, self.infos = self._flags()
        self.agent_selection = AGENTS[self._match.mover]


class Parallel(_Adapter, pettingzoo.ParallelEnv):
    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        self._deal(seed)
        return _each(map(self.observe, AGENTS)), _each([{}, {}])

    def step(self, actions: dict[str, Any]) -> Any:
        for agent in AGENTS:
            self._check(agent, actions[agent])
        match, waiting, total = self._match, dict(actions), 0.0
        while waiting and not match.ended(0):
            if (agent := AGENTS[match.mover]) not in waiting:
                raise EnvError(f"{agent} moves twice in a row in this game. Leave out parallel.")
            total += match.move(waiting.pop(agent))[0]
        self.agents = [] if self._match.ended(0) else self.agents
        return _each(map(self.observe, AGENTS)), _each([total, total]), *self._flags()


def _each(values: Iterable[Any]) -> dict[str, Any]:
    return dict(zip(AGENTS, values, strict=True))
