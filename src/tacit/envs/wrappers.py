"""What Tacit offers to Gymnasium: its compiled environments, and its learnt rewards."""

import pkgutil
from typing import Any, SupportsFloat

import equinox as eqx
import gymnasium
import numpy as np

from tacit.core import seeds, trees
from tacit.core.arrays import as_key
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.core.values import native
from tacit.data.formats.policies import load_reward
from tacit.envs import stepping
from tacit.envs.environment import Environment
from tacit.nn.reward import Reward

_Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class LearntReward(gymnasium.Wrapper):
    """Pays a learnt reward in place of the environment's, which goes to `info["true_reward"]`.

    Args:
        env: Any Gymnasium environment with the spaces that the reward was learnt in.
        reward: A reward, its file, or the folder of the run that learnt it.
    """

    def __init__(self, env: gymnasium.Env, reward: Reward | PathLike) -> None:
        super().__init__(env)
        self._reward = reward if isinstance(reward, Reward) else load_reward(reward)
        self._reward.check_fits(env.observation_space, env.action_space, "the environment")
        self._seen: Tree = None

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._seen = trees.tree_map(np.array, observation)
        return observation, info

    def step(self, action: Any) -> _Step:
        observation, true_reward, terminated, truncated, info = self.env.step(action)
        reward = self._reward.predict(self._seen, action, terminated)
        self._seen = trees.tree_map(np.array, observation)
        return observation, reward, terminated, truncated, {**info, "true_reward": true_reward}


class AsGymnasium(gymnasium.Env):
    """A compiled environment, stepped from Python."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.observation_space = environment.observation_space
        self.action_space = environment.action_space
        if environment.reward_space is not None:
            self.reward_space, self.objectives = environment.reward_space, environment.objectives
            self.reward_dim = environment.reward_space.shape[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, observation = _reset(self.environment, seeds.draw_key(self.np_random))
        self._elapsed = 0
        return native(self.observation_space, observation), {}

    def step(self, action: Any) -> _Step:
        action, key = np.asarray(action), seeds.draw_key(self.np_random)
        self._state, observation, reward, terminated = _step(
            self.environment, self._state, action, key
        )
        self._elapsed += 1
        reward = float(reward) if np.ndim(reward) == 0 else np.array(reward)
        truncated = self._elapsed == self.environment.time_limit and not terminated
        return native(self.observation_space, observation), reward, bool(terminated), truncated, {}


def from_registry(environment: str, render_mode: None = None, **options: Any) -> AsGymnasium:
    """The entry point of Tacit's ids. Gymnasium adds the time limit."""
    return AsGymnasium(pkgutil.resolve_name(environment)(**options))


@eqx.filter_jit
def _reset(environment: Environment, key: Any) -> tuple[Any, Tree]:
    state = stepping.reset(environment, as_key(key))
    return state, environment.observe(state)


@eqx.filter_jit
def _step(environment: Environment, state: Any, action: Any, key: Any) -> tuple[Any, ...]:
    state, reward, terminated = stepping.step(environment, state, action, as_key(key))
    return state, environment.observe(state), reward, terminated
