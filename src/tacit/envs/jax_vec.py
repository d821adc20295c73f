"""Copies of a compiled environment, stepped as a batch by `lax.scan` over `vmap`.

One copy's functions are checked while they are traced, which costs nothing in a step.
"""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from tacit.core import spaces, trees, values
from tacit.core.arrays import Array, as_key
from tacit.core.errors import EnvError
from tacit.core.modules import Module
from tacit.core.stacks import either
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.environment import Environment
from tacit.nn.agent import Agent, reset_where


class VecEnvState(NamedTuple):
    """Where each copy stands in its episode."""

    states: Any
    elapsed: Array


class JaxVecEnv(Module):
    """`width` copies of an environment. `reset` and `rollout` take raw keys, as on the host."""

    env: Environment
    width: int = eqx.field(static=True)

    @eqx.filter_jit
    def reset(self, key: Array) -> VecEnvState:
        return self.start(jax.random.split(as_key(key), self.width))

    @eqx.filter_jit
    def rollout(
        self, env_state: VecEnvState, agent: Agent, agent_state: Tree, horizon: int, key: Array
    ) -> tuple[VecEnvState, Tree, Transitions]:
        """`horizon` steps of every copy, along the axes (time, copy). Actions stay unclipped."""

        def advance(states: tuple[VecEnvState, Tree], keys: Any) -> tuple[Any, Transitions]:
            act_key, reset_key, step_keys = keys
            moved, memory, step = self.step(states[0], agent, states[1], act_key, step_keys)

            def restarted() -> Any:
                fresh = self.start(jax.random.split(reset_key, self.width))
                return jax.vmap(either)(step.ended, fresh, moved)

            env_state = jax.lax.cond(step.ended.any(), restarted, lambda: moved)
            return (env_state, reset_where(step.ended, agent, memory)), step

        shapes: Any = (horizon, horizon, (horizon, self.width))
        keys = tuple(map(jax.random.split, jax.random.split(as_key(key), 3), shapes))
        (env_state, agent_state), steps = jax.lax.scan(advance, (env_state, agent_state), keys)
        return env_state, agent_state, steps

    def start(self, keys: jax.Array) -> VecEnvState:
        """A new episode in each copy, from a key for each."""
        states = jax.vmap(lambda key: reset_one(self.env, key))(keys)
        return VecEnvState(states, jnp.zeros(self.width, jnp.int32))

    def step(
        self, env_state: VecEnvState, agent: Agent, agent_state: Tree, act_key: Any, keys: Array
    ) -> tuple[VecEnvState, Tree, Transitions]:
        """One step of every copy, with a key for each. Nothing is reset."""
        env, elapsed = self.env, env_state.elapsed + 1
        observe = jax.vmap(lambda state: fitted(env, env.observe(state)))
        agent_state, action = agent.step(agent_state, obs := observe(env_state.states), act_key)
        move = jax.vmap(lambda *one: step_one(env, *one))
        states, reward, terminated = move(env_state.states, action, keys)
        truncated = (elapsed == (env.time_limit or -1)) & ~terminated
        step = Transitions(obs, action, reward, observe(states), terminated, truncated)
        return VecEnvState(states, elapsed), agent_state, step


def reset_one(env: Environment, key: jax.Array) -> Any:
    # A weakly typed state would change its type in the first step, and compile twice.
    state = jax.tree.map(jnp.asarray, env.reset(key))
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)


def step_one(
    env: Environment, state: Any, action: Array, key: jax.Array
) -> tuple[Any, Array, Array]:
    """The action is clipped first. The next state has the types of this one."""
    answer = env.step(state, spaces.clip(env.action_space, action), key)
    if len(answer) != 3:
        raise _fault(env, "step must return (state, reward, terminated)")
    moved, reward, terminated = answer
    shape = () if env.reward_space is None else env.reward_space.shape
    if (reward := jnp.asarray(reward, jnp.float32)).size != math.prod(shape):
        stated = f"reward_space has {shape}" if shape else "reward_space is None"
        raise _fault(env, f"reward has the shape {reward.shape}, but its {stated}")
    if (terminated := jnp.asarray(terminated, bool)).size != 1:
        raise _fault(env, f"terminated must be one flag, and has the shape {terminated.shape}")
    return _typed_like(env, state, moved), reward.reshape(shape), terminated.reshape(())


def fitted(env: Environment, obs: Tree) -> Tree:
    """One observation in the shapes and working types of its space."""
    space = env.observation_space

    def leaf(like: Array, value: Array) -> Array:
        return jnp.asarray(value).astype(like.dtype).reshape(like.shape[1:])

    try:
        return trees.tree_map(leaf, values.zeros(space, 1), obs)
    except (LookupError, TypeError, ValueError) as error:
        problem = f"observation doesn't fit its own space, {spaces.describe(space)}: {error}"
        raise _fault(env, problem) from error


def _typed_like(env: Environment, state: Any, moved: Any) -> Any:
    def leaf(path: Any, old: Array, new: Array) -> Array:
        new = jnp.asarray(new)
        was_whole, is_whole = (not jnp.issubdtype(x.dtype, jnp.inexact) for x in (old, new))
        if new.shape != old.shape or (was_whole and not is_whole):
            raise _fault(
                env,
                f"state{jax.tree_util.keystr(path)} is {old.dtype}{list(old.shape)} after reset "
                f"and {new.dtype}{list(new.shape)} after step, and must keep its type and shape",
            )
        return new.astype(old.dtype)

    before: object = jax.tree.structure(state)
    after: object = jax.tree.structure(moved)
    if before != after:
        raise _fault(env, f"state is {before} after reset and {after} after step")
    return jax.tree.map_with_path(leaf, state, moved)


def _fault(env: Environment, problem: str) -> EnvError:
    return EnvError(f"{type(env).__name__}'s {problem}. Mend the environment.")
