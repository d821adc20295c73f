"""Policies and users' functions as agents, and noise on any agent's actions."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import equinox as eqx
import jax
import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core import arrays, imports, spaces, trees, values
from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.data.formats.policies import load_policy
from tacit.envs.factory import EnvFactory
from tacit.nn.agent import Agent, Memoryless, TakingTurns
from tacit.nn.policy import Policy


class Acts(Protocol):
    def act(self, obs: Any, /) -> Any: ...


PolicyLike: TypeAlias = Policy | PathLike | Callable[[Any], Any] | Acts


class PolicyAgent(Module):
    """Its state is what the policy remembers: frames, and queued actions."""

    policy: Policy
    deterministic: bool = eqx.field(static=True, default=True)

    def initial_state(self, copies: int) -> Tree:
        return self.policy.initial_state(copies)

    def step(self, state: Tree, obs: Tree, key: Any) -> tuple[Tree, Array]:
        state, action = self.policy.step(state, obs, key, self.deterministic)
        return state, spaces.clip(self.policy.action_space, action)


class FunctionAgent:
    """A user's function or object, given one observation at a time in the environment's own types.

    One with a `reset` keeps its own memory, and the state only says whether its episode has begun.
    """

    def __init__(self, function: Any, obs_space: Space, action_space: Space) -> None:
        self.function, self._obs_space, self._action_space = function, obs_space, action_space
        self._act = function if callable(function) else function.act
        self._used = False  # A resumed run's state can be of an episode that began elsewhere.

    def initial_state(self, copies: int) -> Tree:
        return np.zeros(copies, bool) if callable(getattr(self.function, "reset", None)) else None

    def step(self, state: Tree, obs: Tree, key: Any) -> tuple[Tree, Array]:
        if state is not None and not (self._used and state.all()):
            self.function.reset()
            state, self._used = np.ones_like(state), True
        obs = spaces.unmasked(obs)
        rows = (trees.take(obs, row) for row in range(len(trees.leaves(obs)[0])))
        actions = [np.array(self._act(values.native(self._obs_space, row))) for row in rows]
        return state, values.conform(self._action_space, actions, "function's actions")


def as_agent(policy: PolicyLike, env: EnvFactory, *, deterministic: bool = True) -> Agent:
    """An agent for `env`, from a policy, its file, a function or object, or `module:function`."""
    if isinstance(policy, str) and imports.names_function(policy):
        policy = imports.function("function", policy)
    if is_function(policy):
        return FunctionAgent(policy, env.observation_space, env.action_space)
    own = env.own_policy(as_policy(policy).single())
    fitted = own.fitted_to(env.observation_space, env.action_space, env.name)
    return PolicyAgent(fitted, deterministic)


def is_function(given: Any) -> bool:
    return not isinstance(given, Policy) and (callable(given) or hasattr(given, "act"))


def has_memory(agent: Agent) -> bool:
    return agent.initial_state(1) is not None


def traceable(agent: Any) -> bool:
    """Whether it can be compiled: it is a `Module`, and so is all that it wraps."""
    match agent:
        case Memoryless(act=inner) | TakingTurns(agent=inner) | _Noisy(agent=inner):
            return traceable(inner)
    return isinstance(agent, Module)


def as_policy(policy: Any) -> Policy:
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, str) or hasattr(policy, "__fspath__"):
        return load_policy(policy)
    raise SettingError(f"Expected a policy or the path of one, not {type(policy).__name__}.")


def noisy(agent: Agent, action_space: Space, noise: float) -> Agent:
    """With Gaussian noise on Box actions. For choices, `noise` is the chance of a random one."""
    if not isinstance(action_space, Box) and noise > 1:
        raise SettingError(f"For discrete actions, noise is a probability, so it can't be {noise}.")
    return _Noisy(agent, spaces.Frozen(action_space), np.float32(noise)) if noise else agent


class _Noisy(Module):
    agent: Agent
    frozen: spaces.Frozen = eqx.field(static=True)
    noise: Array

    def initial_state(self, copies: int) -> Tree:
        return self.agent.initial_state(copies)

    def step(self, state: Tree, obs: Tree, key: Any) -> tuple[Tree, Array]:
        on_host = isinstance(key, np.random.Generator)
        own, first, second = [key] * 3 if on_host else jax.random.split(key, 3)
        state, action = self.agent.step(state, obs, own)
        space: Any = self.frozen.space
        if isinstance(space, Box):
            noise = self.noise * arrays.normal(first, action.shape)
            return state, spaces.clip(space, action) + noise
        (start, size), rows = spaces.choices(space), len(action)
        legal = np.arange(size.max()) < size[:, None]
        if (mask := spaces.action_mask(obs, space)) is not None:
            legal = spaces.allowed(mask, space)
        replaced = arrays.uniform(first, (rows, 1)) < self.noise
        draws = arrays.gumbel(second, (rows, len(size), size.max()))
        xp = arrays.namespace(action, draws)
        uniform = start + xp.where(legal, draws, -np.inf).argmax(axis=-1)
        chosen = xp.where(replaced, uniform, action.reshape(rows, -1))
        return state, chosen.astype(np.int32).reshape(action.shape)
