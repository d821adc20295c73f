"""Users' PettingZoo games as tables. This goes by their interface, and imports no PettingZoo."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete

from tacit.core.errors import EnvError
from tacit.core.trees import Tree
from tacit.envs.games.game import with_mask
from tacit.envs.games.tables import Side, Table


def is_game(thing: Any) -> bool:
    return hasattr(thing, "possible_agents") and not isinstance(thing, type)


def name_of(env: Any) -> str:
    return str(getattr(env, "metadata", {}).get("name") or type(env.unwrapped).__name__)


def table(env: Any, *, borrowed: bool) -> Table:
    """A `borrowed` game is the user's one instance, and stays open."""
    return (_TurnBased if hasattr(env, "agent_iter") else _Simultaneous)(env, borrowed)


class _Zoo(Table):
    """PettingZoo keeps an action mask in the observation or in the info. Here it is the former."""

    def __init__(self, env: Any, borrowed: bool) -> None:
        self._env, self._borrowed, self._agents = env, borrowed, list(env.possible_agents)
        if len(self._agents) != 2:
            raise EnvError(
                f"{name_of(env)} has {len(self._agents)} players "
                f"({', '.join(map(str, self._agents))}), and Tacit plays games for two. Make it "
                "with two, or wrap it so that the others are part of the game."
            )
        self._infos: Mapping[Any, Any] = {}
        self.reset(0)
        self._info_masks = any("action_mask" in info for info in self._infos.values())
        self.sides = [self._side(agent) for agent in self._agents]

    def close(self) -> None:
        if not self._borrowed:
            self._env.close()

    def _side(self, agent: Any) -> Side:
        seen, played = self._env.observation_space(agent), self._env.action_space(agent)
        has_mask = isinstance(seen, Dict) and "action_mask" in seen.spaces
        self._info_masks &= isinstance(played, Discrete) and not has_mask
        return Side(with_mask(seen, int(played.n)) if self._info_masks else seen, played)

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
            [old or bool(new.get(agent)) for agent, old in zip(self._agents, flags, strict=True)]
            for flags, new in ((self.terminated, ends), (self.truncated, cuts))
        )
        return [rewards.get(agent, 0.0) for agent in self._agents]


class _TurnBased(_Zoo):
    def reset(self, seed: int) -> None:
        self._env.reset(seed=seed)
        self.terminated = self.truncated = [False, False]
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
    """The first move is held back until the second is made, so neither player sees the other's."""

    def reset(self, seed: int) -> None:
        observations, self._infos = self._env.reset(seed=seed)
        self._observations, self._held = dict(observations), dict[Any, Any]()
        self.terminated = self.truncated = [False, False]
        self.mover = 0

    def view(self, seat: int) -> Tree:
        return self._masked(seat, self._observations[self._agents[seat]])

    def move(self, action: Any) -> Sequence[float]:
        if not self.ended(self.mover):
            self._held[self._agents[self.mover]] = action
        self.mover = 1 - self.mover
        if self.mover == 1:
            return [0.0, 0.0]
        observations, rewards, ends, cuts, self._infos = self._env.step(self._held)
        self._observations, self._held = {**self._observations, **observations}, {}
        return self._outcome(rewards, ends, cuts)
