"""What a Gymnasium environment and its wrappers say of themselves."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Box
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from tacit.core import spaces

_ONLOOKERS = (
    wrappers.HumanRendering,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.TimeLimit,
    wrappers.vector.RecordEpisodeStatistics,
)
"""They change no observation, action or reward."""


def layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        yield from layers(env.env)


def active_wrappers(env: Any) -> list[Any]:
    return [layer for layer in list(layers(env))[:-1] if not isinstance(layer, _ONLOOKERS)]


def attribute(env: Any, name: str) -> Any:
    """That of the outermost layer which has it, or None."""
    return next((getattr(layer, name) for layer in layers(env) if hasattr(layer, name)), None)


def time_limit(env: Any) -> int | None:
    """The shortest that any layer sets."""
    limits = (getattr(layer, "_max_episode_steps", None) for layer in layers(env))
    return min(map(int, filter(None, limits)), default=None)


@contextlib.contextmanager
def members(env: VectorEnv) -> Iterator[list[gymnasium.Env]]:
    """The copies of a vector environment, or one like them. A natively batched one has none."""
    if isinstance(inner := env.unwrapped, AsyncVectorEnv):
        with contextlib.closing(inner.env_fns[0]()) as member:
            yield [member]
    else:
        yield inner.envs if isinstance(inner, SyncVectorEnv) else []


def arguments(env: Any) -> dict[str, Any]:
    """What `gymnasium.make`, `make_vec` or EnvPool made it with, as far as that decides steps."""
    inner = env.unwrapped
    if is_envpool(inner):
        return {k: v for k, v in inner.config.items() if "thread" not in k and "path" not in k}
    given = getattr(inner.spec, "kwargs", {})
    return {k: v for k, v in given.items() if k not in ("render_mode", "max_episode_steps")}


def is_envpool(env: Any) -> bool:
    return hasattr(env, "all_env_ids") and hasattr(env, "config")


def reward_space(env: gymnasium.Env) -> Box | None:
    """The one that it declares, unless a step shows that a wrapper changes the reward's shape."""
    declared: Box | None = attribute(env, "reward_space")
    if declared is None or not active_wrappers(env):
        return declared
    _, info = env.reset(seed=0)
    space, method = copy.deepcopy(env.action_space), attribute(env, "action_masks")
    mask: Any = method() if callable(method) else info.get("action_mask")
    space.seed(0)
    fits = spaces.is_mask(np.shape(mask), space)
    reward: Any = env.step(space.sample(np.array(mask, np.int8) if fits else None))[1]
    if np.size(reward) == np.prod(declared.shape):
        return declared
    return None if np.size(reward) == 1 else Box(-np.inf, np.inf, np.shape(reward))
