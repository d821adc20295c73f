"""What Tacit offers to Gymnasium: its compiled environments, and its learnt rewards."""

import pkgutil
from collections.abc import Callable
from typing import Any, SupportsFloat

import equinox as eqx
import gymnasium
import numpy as np

from tacit.core import processes, seeds, trees
from tacit.core.arrays import as_key
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.core.values import conform_one_or_many, native
from tacit.data.formats.policies import load_reward
from tacit.envs.checks import Observations, flag
from tacit.envs.environment import Environment
from tacit.envs.jax_vec import fitted, reset_one, step_one
from tacit.nn.agent import FrameStack
from tacit.nn.reward import Reward

Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class LearntReward(gymnasium.Wrapper):
    """Gives a learnt reward in place of the environment's, which goes to `info["true_reward"]`.

    Args:
        env: Any Gymnasium environment with the spaces that the reward was learnt in.
        reward: A reward, its file, or the folder of the run that learnt it.
    """

    def __init__(self, env: gymnasium.Env, reward: Reward | PathLike) -> None:
        super().__init__(env)
        self._reward = reward if isinstance(reward, Reward) else load_reward(reward)
        self._reward.check_fits(env.observation_space, env.action_space, "the environment")
        self._memory = FrameStack(self._reward.encoder.frozen)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**options)
        self._observe(self._memory.initial_state(1), obs)
        return obs, info

    def step(self, action: Any) -> Step:
        obs, true_reward, terminated, truncated, info = self.env.step(action)
        reward = self._reward.predict(trees.take(self._window, 0), action, terminated)
        self._observe(self._state, obs)
        return obs, reward, terminated, truncated, {**info, "true_reward": true_reward}

    def _observe(self, state: Tree, obs: Any) -> None:
        batch, _ = conform_one_or_many(self.observation_space, obs, "observations")
        self._state, self._window = self._memory.step(state, trees.tree_map(np.array, batch))


class AsGymnasium(gymnasium.Env):
    """A compiled environment, stepped from Python."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.observation_space = environment.observation_space
        self.action_space = environment.action_space
        self._name = type(environment).__name__
        self._obs = Observations(self._name, self.observation_space)
        if environment.reward_space is not None:
            self.reward_space, self.objectives = environment.reward_space, environment.objectives
            self.reward_dim = environment.reward_space.shape[0]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        processes.check_not_forked()
        super().reset(seed=seed)
        env, key, self._elapsed = self.environment, seeds.draw_key(self.np_random), 0
        self._state, obs = jit_reset(env, key, _observe)
        return native(self.observation_space, self._obs.read(obs)), {}

    def step(self, action: Any) -> Step:
        processes.check_not_forked()
        env, key, action = self.environment, seeds.draw_key(self.np_random), np.asarray(action)
        self._state, obs, reward, over = jit_step(env, self._state, action, key, _observe)
        self._elapsed, over = (
            self._elapsed + 1,
            flag(self._name, np.asarray(over)[()], "terminated"),
        )
        reward = float(reward) if np.ndim(reward) == 0 else np.array(reward)
        truncated = self._elapsed == env.time_limit and not over
        return native(self.observation_space, self._obs.read(obs)), reward, over, truncated, {}


def _observe(env: Environment, state: Any) -> Tree:
    fitted(env, obs := env.observe(state))  # Only as a check: the host is to see it uncast.
    return obs


def from_registry(environment: str, render_mode: None = None, **options: Any) -> AsGymnasium:
    """The entry point of Tacit's ids. Gymnasium adds the time limit."""
    return AsGymnasium(pkgutil.resolve_name(environment)(**options))


@eqx.filter_jit
def jit_reset(env: Environment, key: Any, observe: Callable[..., Tree]) -> tuple[Any, Tree]:
    """One copy's first state, with `observe(env, state)` from the same compiled call."""
    return (state := reset_one(env, as_key(key))), observe(env, state)


@eqx.filter_jit
def jit_step(env: Environment, state: Any, action: Any, key: Any, observe: Any) -> tuple[Any, ...]:
    state, reward, terminated = step_one(env, state, action, as_key(key))
    return state, observe(env, state), reward, terminated
