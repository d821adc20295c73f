"""Copies of a compiled environment, stepped by `lax.scan` over `vmap`."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from tacit.core import spaces, trees, values
from tacit.core.arrays import Array, as_key
from tacit.core.modules import Module
from tacit.core.stacks import either
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.environment import Environment
from tacit.envs.players import Player


class Position(NamedTuple):
    """Where each copy stands in its episode."""

    states: Any
    elapsed: Array


class CompiledPool(Module):
    """`width` copies of an environment. The methods take raw keys, as `HostPool`'s do."""

    env: Environment
    width: int = eqx.field(static=True)

    def start(self, key: Any) -> Position:
        position: Position = _start(self, key)
        return position

    def rollout(
        self, position: Position, player: Player, horizon: int, key: Any
    ) -> tuple[Position, Transitions]:
        """`horizon` steps of every copy, along the axes (time, copy). Actions stay unclipped."""
        result: tuple[Position, Transitions] = _rollout(self, position, player, horizon, key)
        return result

    def _fresh(self, key: jax.Array) -> Position:
        states = jax.vmap(self.env.reset)(jax.random.split(key, self.width))
        # A weakly typed state would change its type in the first step, and compile twice.
        states = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), states)
        return Position(states, jnp.zeros(self.width, jnp.int32))

    def _observe(self, position: Position) -> Tree:
        model = values.zeros(self.env.observation_space, self.width)
        seen = jax.vmap(self.env.observe)(position.states)
        return trees.tree_map(lambda m, x: x.astype(m.dtype).reshape(m.shape), model, seen)

    def _step(self, position: Position, player: Player, keys: Any) -> tuple[Position, Transitions]:
        act_key, reset_key, step_keys = keys
        observation = self._observe(position)
        action = player(observation, act_key)
        taken = spaces.clip(self.env.action_space, action)
        states, reward, terminated = jax.vmap(self.env.step)(position.states, taken, step_keys)
        states = jax.tree.map(lambda old, new: new.astype(old.dtype), position.states, states)
        moved = Position(states, position.elapsed + 1)
        terminated = terminated.astype(bool)
        truncated = (moved.elapsed == (self.env.time_limit or -1)) & ~terminated
        step = Transitions(
            observation, action, reward.astype("f4"), self._observe(moved), terminated, truncated
        )

        def restarted() -> Position:
            chosen: Position = jax.vmap(either)(step.ended, self._fresh(reset_key), moved)
            return chosen

        return jax.lax.cond(step.ended.any(), restarted, lambda: moved), step


@eqx.filter_jit
def _start(pool: CompiledPool, key: Array) -> Position:
    return pool._fresh(as_key(key))


@eqx.filter_jit
def _rollout(
    pool: CompiledPool, position: Position, player: Player, horizon: int, key: Array
) -> tuple[Position, Transitions]:
    act_key, reset_key, step_key = jax.random.split(as_key(key), 3)
    keys = (
        jax.random.split(act_key, horizon),
        jax.random.split(reset_key, horizon),
        jax.random.split(step_key, (horizon, pool.width)),
    )
    return jax.lax.scan(lambda position, keys: pool._step(position, player, keys), position, keys)
