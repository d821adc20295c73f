"""A compiled environment's functions as Tacit calls them: checked, and with settled types.

The checks run while the functions are traced, and so cost nothing in a step.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

from tacit.core import spaces, trees, values
from tacit.core.arrays import Array
from tacit.core.errors import EnvError
from tacit.core.trees import Tree
from tacit.envs.environment import Environment


def reset(env: Environment, key: jax.Array) -> Any:
    # A weakly typed state would change its type in the first step, and compile twice.
    state = jax.tree.map(jnp.asarray, env.reset(key))
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)


def observe(env: Environment, state: Any) -> Tree:
    return fitted(env, env.observe(state))


def step(env: Environment, state: Any, action: Array, key: jax.Array) -> tuple[Any, Array, Array]:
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


def fitted(env: Environment, seen: Tree) -> Tree:
    """One observation in the shapes and working types of its space."""
    space = env.observation_space

    def leaf(like: Array, value: Array) -> Array:
        return jnp.asarray(value).astype(like.dtype).reshape(like.shape[1:])

    try:
        return trees.tree_map(leaf, values.zeros(space, 1), seen)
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
