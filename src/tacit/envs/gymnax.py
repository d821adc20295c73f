"""Environments of gymnax, on the compiled path."""

import dataclasses
import functools
import sys
from typing import Any

import equinox as eqx
import gymnasium.spaces
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Space

from tacit.core import values
from tacit.core.arrays import Array
from tacit.core.errors import EnvError, require, suggest
from tacit.core.spaces import Frozen
from tacit.core.trees import Tree
from tacit.envs.environment import Environment

PREFIX = "gymnax/"


class Gymnax(Environment):
    """The state is gymnax's, with the observation that came with it."""

    env: Any = eqx.field(static=True)
    params: Any
    frozen_obs: Frozen = eqx.field(static=True)
    frozen_action: Frozen = eqx.field(static=True)

    @property
    def name(self) -> str:
        return f"{PREFIX}{self.env.name}"

    @property
    def observation_space(self) -> Space:
        return self.frozen_obs.space

    @property
    def action_space(self) -> Space:
        return self.frozen_action.space

    def reset(self, key: jax.Array) -> tuple[Tree, Any]:
        state = tuple(self._unreset(self.env).reset(key, self.params))
        if _inner(self.env) is None:
            return state
        # A wrapper may start a sum of fractions at a whole 0.
        action = values.zeros(self.action_space, 1)[0]
        moved = jax.eval_shape(self.step, state, action, key)[0]
        typed: tuple[Tree, Any] = jax.tree.map(lambda a, b: jnp.asarray(a, b.dtype), state, moved)
        return typed

    def observe(self, state: tuple[Tree, Any]) -> Tree:
        return state[0]

    def step(
        self, state: tuple[Tree, Any], action: Array, key: jax.Array
    ) -> tuple[Any, Array, Array]:
        obs, inner, reward, ended, *_ = self._unreset(self.env).step(
            key, state[1], action, self.params
        )
        return (obs, inner), reward, ended

    def _unreset(self, env: Any) -> Any:
        """A copy, wrappers and all, whose `step` leaves the time limit and resets to Tacit."""
        copy = object.__new__(type(env))
        vars(copy).update(vars(env))
        if (name := _inner(env)) is not None:
            vars(copy)[name] = self._unreset(vars(env)[name])
        else:
            vars(copy).update(reset=env.reset_env, step=functools.partial(self._step, env))
        return copy

    def _step(self, env: Any, key: jax.Array, state: Any, action: Array, params: Any) -> Any:
        obs, state, reward, ended, info = env.step_env(key, state, action, params)
        if hasattr(env, "is_truncated"):
            return obs, state, reward, ended, env.is_truncated(state, params), info
        if self.time_limit:  # Before gymnax 1, the time limit counts as an end like any other.
            longer = dataclasses.replace(params, max_steps_in_episode=self.time_limit + 1)
            ended &= (state.time < self.time_limit) | env.is_terminal(state, longer)
        return obs, state, reward, ended, info


def is_env(given: Any) -> bool:
    """Whether it is one of gymnax's, in wrappers or not."""
    base = sys.modules.get("gymnax.environments.environment")
    return base is not None and (isinstance(given, base.Environment) or _inner(given) is not None)


def _inner(env: Any) -> str | None:
    """The attribute in which a wrapper holds its environment. Wrappers share no base class."""
    own = getattr(env, "__dict__", {}) if hasattr(env, "step_env") else {}
    return next((name for name in ("_env", "env") if name in own and is_env(own[name])), None)


def adapted(given: Any) -> Gymnax | None:
    """For a gymnax environment, alone or with its parameters as `gymnax.make` gives them."""
    env, params = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    if not is_env(env):
        return None
    params = env.default_params if params is None else params
    limit = getattr(params, "max_steps_in_episode", None)
    frozen = (Frozen(as_space(of(params))) for of in (env.observation_space, env.action_space))
    return Gymnax(env, params, *frozen, time_limit=None if limit is None else int(limit))


def make(env_id: str, options: dict[str, Any]) -> Gymnax:
    """`options` replace the environment's default parameters."""
    gymnax, name = require("gymnax", extra="gymnax"), env_id.removeprefix(PREFIX)
    if name not in gymnax.registered_envs:
        raise EnvError(f"gymnax has no {name!r}. {suggest(name, gymnax.registered_envs)}")
    env, params = gymnax.make(name)
    known = [field.name for field in dataclasses.fields(params)]
    renamed = {"max_episode_steps": "max_steps_in_episode"}
    options = {renamed.get(key, key): value for key, value in options.items()}
    for key in options.keys() - known:
        raise EnvError(f"{env_id} has no parameter {key!r}. {suggest(key, known)}")
    found = adapted((env, dataclasses.replace(params, **options)))
    assert found is not None
    return found


def as_space(space: Any) -> Space:
    """Gymnasium's twin of a space of gymnax or of JaxMARL."""
    match type(space).__name__:
        case "Discrete":
            return gymnasium.spaces.Discrete(int(space.n))
        case "MultiDiscrete":
            return gymnasium.spaces.MultiDiscrete(np.asarray(space.num_categories))
        case "Box":
            shape = tuple(np.atleast_1d(space.shape).astype(int).tolist())
            dtype = np.uint8 if space.dtype == np.uint8 else np.float32
            low, high = (np.full(shape, side, dtype) for side in (space.low, space.high))
            return gymnasium.spaces.Box(low, high, dtype=dtype)
        case "Dict":
            return gymnasium.spaces.Dict(
                {key: as_space(part) for key, part in space.spaces.items()}
            )
        case "Tuple":
            return gymnasium.spaces.Tuple([as_space(part) for part in space.spaces])
    raise EnvError(f"Tacit can't use the space {space}. Give it a Box or a Discrete one.")
