"""Copies of a compiled environment, stepped as a batch by `lax.scan` over `vmap`.

Shapes and types are checked while one copy's functions are traced, which costs nothing in a step.
Values are checked only by `checked_rollout`.
"""

import contextlib
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from gymnasium.spaces import Space

from tacit.core import spaces, trees, values
from tacit.core.arrays import Array, as_key, is_key
from tacit.core.errors import EnvError
from tacit.core.modules import Module
from tacit.core.stacks import either
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.checks import check_shape, whole_range
from tacit.envs.environment import Environment
from tacit.nn.agent import Agent, reset_where


class VecEnvState(NamedTuple):
    """Where each copy stands in its episode."""

    states: Any
    elapsed: Array


class Faults(NamedTuple):
    """For each step, whether a value is not of its space, and one that isn't."""

    in_obs: Array
    obs: Array
    in_flag: Array
    flag: Array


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
        return self.checked_rollout(env_state, agent, agent_state, horizon, key, checked=False)[:3]

    @eqx.filter_jit
    def checked_rollout(
        self,
        env_state: VecEnvState,
        agent: Agent,
        agent_state: Tree,
        horizon: int,
        key: Array,
        checked: bool = True,
    ) -> tuple[VecEnvState, Tree, Transitions, Faults]:
        """`rollout`, and what was wrong with each step's values before they were cast."""

        def advance(states: tuple[VecEnvState, Tree], keys: Any) -> tuple[Any, Any]:
            act_key, reset_key, step_keys = keys
            moved, memory, step, flag = self._step(states[0], agent, states[1], act_key, step_keys)
            faults = self._faults(states[0], moved, flag) if checked else None

            def restarted() -> Any:
                fresh = self.start(jax.random.split(reset_key, self.width))
                return jax.vmap(either)(step.ended, fresh, moved)

            env_state = jax.lax.cond(step.ended.any(), restarted, lambda: moved)
            return (env_state, reset_where(step.ended, agent, memory)), (step, faults)

        shapes: Any = (horizon, horizon, (horizon, self.width))
        keys = tuple(map(jax.random.split, jax.random.split(as_key(key), 3), shapes))
        (env_state, agent_state), found = jax.lax.scan(advance, (env_state, agent_state), keys)
        return env_state, agent_state, found[0], found[1]

    def start(self, keys: jax.Array) -> VecEnvState:
        """A new episode in each copy, from a key for each."""
        states = jax.vmap(lambda key: reset_one(self.env, key))(keys)
        return VecEnvState(states, jnp.zeros(self.width, jnp.int32))

    def step(
        self, env_state: VecEnvState, agent: Agent, agent_state: Tree, act_key: Any, keys: Array
    ) -> tuple[VecEnvState, Tree, Transitions]:
        """One step of every copy, with a key for each. Nothing is reset."""
        return self._step(env_state, agent, agent_state, act_key, keys)[:3]

    def _step(
        self, env_state: VecEnvState, agent: Agent, agent_state: Tree, act_key: Any, keys: Array
    ) -> tuple[VecEnvState, Tree, Transitions, Array]:
        env, elapsed = self.env, env_state.elapsed + 1
        observe = jax.vmap(lambda state: fitted(env, env.observe(state)))
        agent_state, action = agent.step(agent_state, obs := observe(env_state.states), act_key)
        move = jax.vmap(lambda *one: step_one(env, *one))
        states, reward, flag = move(env_state.states, action, keys)
        terminated = flag.astype(bool)
        truncated = jax.vmap(env.timed_out)(states, elapsed) & ~terminated
        step = Transitions(obs, action, reward, observe(states), terminated, truncated)
        return VecEnvState(states, elapsed), agent_state, step, flag

    def _faults(self, before: VecEnvState, after: VecEnvState, flag: Array) -> Faults:
        def in_obs(*states: Any) -> tuple[Array, Array]:
            found, value = jnp.bool_(False), jnp.float32(0)
            for state in states:
                for part, own in spaces.parts(self.env.observation_space, self.env.observe(state)):
                    if (bounds := whole_range(part)) is not None:
                        own = jnp.asarray(own, jnp.float32).reshape(part.shape)
                        bad = own != own.round().clip(*bounds)
                        found |= bad.any()
                        value = jnp.where(bad.any(), jnp.where(bad, own, -jnp.inf).max(), value)
            return found, value

        return Faults(*jax.vmap(in_obs)(before.states, after.states), flag != (flag != 0), flag)


def reset_one(env: Environment, key: jax.Array) -> Any:
    # A weakly typed state would change its type in the first step, and compile twice.
    state = jax.tree.map(jnp.asarray, env.reset(key))
    return jax.tree.map(lambda leaf: leaf if is_key(leaf) else leaf.astype(leaf.dtype), state)


def step_one(
    env: Environment, state: Any, action: Array, key: jax.Array
) -> tuple[Any, Array, Array]:
    """The action is clipped first. The next state has the types of this one; the flag is uncast."""
    answer = env.step(state, spaces.clip(env.action_space, action), key)
    if len(answer) != 3:
        raise _fault(env, "step must return (state, reward, terminated)")
    moved, reward, terminated = answer
    shape = () if env.reward_space is None else env.reward_space.shape
    reward, terminated = _real(env, reward, "reward"), _real(env, terminated, "terminated")
    if (reward := reward.astype(jnp.float32)).size != math.prod(shape):
        stated = f"reward_space has {shape}" if shape else "reward_space is None"
        raise _fault(env, f"reward has the shape {reward.shape}, but its {stated}")
    if terminated.size != 1:
        raise _fault(env, f"terminated must be one flag, and has the shape {terminated.shape}")
    return _typed_like(env, state, moved), reward.reshape(shape), terminated.reshape(())


def fitted(env: Environment, obs: Tree, space: Space | None = None) -> Tree:
    """One observation in the shapes and working types of its space, or of a seat's."""
    space = env.observation_space if space is None else space

    def leaf(like: Array, value: Array) -> Array:
        check_shape((array := _real(env, value, "observation")).shape, like.shape[1:])
        return array.astype(like.dtype).reshape(like.shape[1:])

    try:
        return trees.tree_map(leaf, values.zeros(space, 1), obs)
    except (LookupError, TypeError, ValueError) as error:
        problem = f"observation doesn't fit its own space, {spaces.describe(space)}: {error}"
        raise _fault(env, problem) from error


def _real(env: Environment, value: Any, what: str) -> Array:
    with contextlib.suppress(TypeError, ValueError):
        if value is not None and not jnp.iscomplexobj(array := jnp.asarray(value)):
            return array
    raise _fault(env, f"{what} must hold real numbers, and is {value!r:.60}")


def _typed_like(env: Environment, state: Any, moved: Any) -> Any:
    def leaf(path: Any, old: Array, new: Array) -> Array:
        new = jnp.asarray(new)
        was_whole, is_whole = (not jnp.issubdtype(x.dtype, jnp.inexact) for x in (old, new))
        retyped = new.dtype != old.dtype and (is_key(old) or is_key(new))
        if new.shape != old.shape or (was_whole and not is_whole) or retyped:
            raise _fault(
                env,
                f"state{jax.tree_util.keystr(path)} is {old.dtype}{list(old.shape)} after reset "
                f"and {new.dtype}{list(new.shape)} after step, and must keep its type and shape",
            )
        return new if is_key(new) else new.astype(old.dtype)

    before: object = jax.tree.structure(state)
    after: object = jax.tree.structure(moved)
    if before != after:
        raise _fault(env, f"state is {before} after reset and {after} after step")
    return jax.tree.map_with_path(leaf, state, moved)


def _fault(env: Environment, problem: str) -> EnvError:
    return EnvError(f"{type(env).__name__}'s {problem}. Mend the environment.")
