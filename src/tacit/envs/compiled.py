"""Copies of a compiled environment, stepped by `lax.scan` over `vmap`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from tacit.core.arrays import Array, as_key
from tacit.core.modules import Module
from tacit.core.stacks import either
from tacit.data.transitions import Transitions
from tacit.envs import stepping
from tacit.envs.agents import Agent
from tacit.envs.environment import Environment


class VecEnvState(NamedTuple):
    """Where each copy stands in its episode."""

    states: Any
    elapsed: Array


class CompiledPool(Module):
    """`width` copies of an environment. The methods take raw keys, as `HostPool`'s do."""

    env: Environment
    width: int = eqx.field(static=True)

    def start(self, key: Any) -> VecEnvState:
        position: VecEnvState = _start(self, key)
        return position

    def rollout(
        self, position: VecEnvState, player: Agent, horizon: int, key: Any
    ) -> tuple[VecEnvState, Transitions]:
        """`horizon` steps of every copy, along the axes (time, copy). Actions stay unclipped."""
        result: tuple[VecEnvState, Transitions] = _rollout(self, position, player, horizon, key)
        return result

    def _fresh(self, key: jax.Array) -> VecEnvState:
        states = self._each(stepping.reset, jax.random.split(key, self.width))
        return VecEnvState(states, jnp.zeros(self.width, jnp.int32))

    def _each(self, function: Callable[..., Any], *batches: Any) -> Any:
        return jax.vmap(functools.partial(function, self.env))(*batches)

    def _step(
        self, position: VecEnvState, player: Agent, keys: Any
    ) -> tuple[VecEnvState, Transitions]:
        act_key, reset_key, step_keys = keys
        observation = self._each(stepping.observe, position.states)
        action = player(observation, act_key)
        states, reward, terminated = self._each(stepping.step, position.states, action, step_keys)
        moved = VecEnvState(states, position.elapsed + 1)
        truncated = (moved.elapsed == (self.env.time_limit or -1)) & ~terminated
        reached = self._each(stepping.observe, states)
        step = Transitions(observation, action, reward, reached, terminated, truncated)

        def restarted() -> VecEnvState:
            chosen: VecEnvState = jax.vmap(either)(step.ended, self._fresh(reset_key), moved)
            return chosen

        return jax.lax.cond(step.ended.any(), restarted, lambda: moved), step


@eqx.filter_jit
def _start(pool: CompiledPool, key: Array) -> VecEnvState:
    return pool._fresh(as_key(key))


@eqx.filter_jit
def _rollout(
    pool: CompiledPool, position: VecEnvState, player: Agent, horizon: int, key: Array
) -> tuple[VecEnvState, Transitions]:
    act_key, reset_key, step_key = jax.random.split(as_key(key), 3)
    keys = (
        jax.random.split(act_key, horizon),
        jax.random.split(reset_key, horizon),
        jax.random.split(step_key, (horizon, pool.width)),
    )
    return jax.lax.scan(lambda position, keys: pool._step(position, player, keys), position, keys)
