"""A run's inputs, opened and fitted to one pair of spaces."""

import contextlib
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Space

from tacit.core import spaces, storage, values
from tacit.core.errors import (
    DataError,
    EnvError,
    FileError,
    SettingError,
    SpaceError,
    TacitWarning,
)
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.data.formats import load
from tacit.data.formats.policies import load_reward
from tacit.envs import agents, factory
from tacit.envs.agents import PolicyLike
from tacit.envs.factory import EnvFactory, EnvLike
from tacit.envs.games.seating import FixedPartnerEnv
from tacit.envs.tabular.task import TabularTask
from tacit.envs.tabular.toy_text import tabulate
from tacit.nn.modular import Modular
from tacit.nn.policy import Policy
from tacit.nn.reward import Reward
from tacit.rl.algorithm import Algorithm, Problem
from tacit.rl.loop import Demonstrator
from tacit.runs.cache import ArrayCache
from tacit.runs.request import Related, Request


def problem(request: Request, env: EnvFactory | None, data: Episodes | None) -> Problem:
    """`env` and `data` are the request's, opened."""
    algorithm, reward = request.algorithm, request.reward
    init = None if request.init is None else agents.single(request.init)
    if reward is not None and not isinstance(reward, Reward):
        reward = load_reward(reward)
    seen, played, where = _spaces(env, data, init)
    _check_spaces(algorithm, played, env, has_reward=reward is not None)
    _check_mask(seen, played)
    if data is not None:
        data = _for_algorithm(algorithm, data.fitted_to(seen, played, where))
    if reward is not None:
        reward.check_fits(seen, played, where)
    if algorithm.inputs.partners:
        env = _introducing(algorithm, env)
    elif init is not None and isinstance(init.network, Modular):
        init = init.replace(network=init.network.as_one())
    related = (_related(algorithm, task, env) for task in request.related_tasks if env is not None)
    return Problem(
        seen,
        played,
        env,
        data,
        init and init.fitted_to(seen, played, where, widen=True),
        None if env is None else _task(algorithm, env, has_reward=reward is not None),
        reward,
        tuple(related),
        None if request.returns is None or data is None else _returns(request.returns, data),
        ArrayCache(data),
    )


def episodes(data: Episodes | PathLike, env: EnvFactory | None) -> Episodes:
    if isinstance(data, Episodes):
        found = data
    elif isinstance(data, str | os.PathLike | list | tuple | dict) or hasattr(data, "columns"):
        found = load(data)
    else:
        raise DataError(f"data must be tacit.Episodes or a path, not {type(data).__name__}.")
    if not len(found):
        raise DataError("The data has no episodes. Give at least one step.")
    return found if env is None else found.with_time_limit(env.time_limit)


def _returns(given: Any, data: Episodes) -> np.ndarray:
    """One return for each step, from an array, an `.npy` file, or a text file with one a line."""
    if isinstance(given, str | os.PathLike):
        with storage.damaged(path := storage.existing(given)):
            given = np.load(path) if path.suffix == ".npy" else np.loadtxt(path, ndmin=1)
    returns = values.as_numbers(given, "returns")
    if returns.shape not in ((data.steps,), (data.steps, 1)):
        raise DataError(
            f"The returns have the shape {returns.shape}, and the data has {data.steps:,} steps. "
            "Give one return for each step, in the data's order."
        )
    values.check_finite(returns, "returns")
    return returns.astype(np.float64).ravel()


def _introducing(algorithm: Algorithm[Any], env: EnvFactory | None) -> EnvFactory:
    if not isinstance(env, FixedPartnerEnv):
        raise SettingError(
            f"{type(algorithm).__name__} learns from other players, and not from itself. For "
            "self-play train self-play, and then give that run's folder to --partners."
        )
    return env.introducing()


def _task(algorithm: Algorithm[Any], env: EnvFactory, has_reward: bool) -> TabularTask | None:
    if not (algorithm.inputs.model or isinstance(env.compiled, TabularTask)):
        return None
    task = tabulate(env)
    if algorithm.inputs.reward and not (task.rewarded or has_reward or algorithm.inputs.data):
        raise EnvError(
            f"{env.name} has no reward, and {type(algorithm).__name__} needs one. Give the task "
            "its rewards, or give an inferred one with --reward-file (reward=)."
        )
    return task


def _related(algorithm: Algorithm[Any], given: Related, env: EnvFactory) -> Episodes | Reward:
    """A related task's demonstrations, or the reward that a file or a run's folder holds."""
    if isinstance(given, str | os.PathLike) and holds_reward(given):
        given = load_reward(given)
    if isinstance(given, Reward):
        given.check_fits(env.observation_space, env.action_space, env.name)
        return given
    data = episodes(given, env).fitted_to(env.observation_space, env.action_space, env.name)
    return _for_algorithm(algorithm, data)


def holds_reward(given: PathLike) -> bool:
    """Whether a path is a reward file or a run's folder, and not episodes."""
    if not storage.is_archive(path := Path(given).expanduser()):
        return (path / "config.json").is_file() and (path / "policy").is_file()
    with contextlib.suppress(FileError):
        return bool(storage.read_archive(path, "reward"))
    return False


def _spaces(
    env: EnvFactory | None, data: Episodes | None, init: Policy | None
) -> tuple[Space, Space, str]:
    """The run's spaces, and whose they are."""
    if env is not None:
        return env.observation_space, env.action_space, env.name
    if init is not None:
        return init.observation_space, init.action_space, "the starting policy"
    assert data is not None
    return *data.spaces(), "its own spaces"


def _check_spaces(
    algorithm: Algorithm[Any], played: Space, env: EnvFactory | None, has_reward: bool
) -> None:
    name = type(algorithm).__name__
    if not isinstance(played, algorithm.action_spaces):
        kinds = ", ".join(kind.__name__ for kind in algorithm.action_spaces)
        raise SpaceError(
            f"{name} can't act in {spaces.describe(played)}. It takes {kinds} actions; "
            "`tacit list` shows the other algorithms."
        )
    reads_env_reward = algorithm.inputs.env and algorithm.inputs.reward and not has_reward
    if env is None or not reads_env_reward:
        return
    if algorithm.inputs.objectives and env.reward_space is None:
        raise EnvError(
            f"{env.name} has one reward, and {name} needs several objectives. Give it a "
            "reward_space and a vector reward, as in MO-Gymnasium, or train PPO instead."
        )
    if (
        not (algorithm.inputs.objectives or algorithm.inputs.weights)
        and env.reward_space is not None
    ):
        raise EnvError(
            f"{env.name} has several objectives, and {name} needs one. Train goal-dqn or nsga2 "
            "for the whole front, or dqn with --weights for one point of it."
        )


def _check_mask(seen: Space, played: Space) -> None:
    mask = seen.spaces.get("action_mask") if isinstance(seen, Dict) else None
    if mask is not None and not spaces.is_mask(mask.shape, played):
        warnings.warn(
            f"The observation's action_mask, {spaces.describe(mask)}, is ignored: a mask needs one "
            f"entry for each Discrete action, and the actions are {spaces.describe(played)}. "
            "Number the actions as one Discrete, or rename the mask to make it an input.",
            TacitWarning,
            stacklevel=2,
        )


def _for_algorithm(algorithm: Algorithm[Any], data: Episodes) -> Episodes:
    clipped = spaces.clip(data.action_space, data.actions)
    moved = np.abs(clipped - data.actions).reshape(data.steps, -1) > 1e-5
    if outside := int(moved.any(axis=1).sum()):
        warnings.warn(
            f"{outside:,} of the data's {data.steps:,} actions lie outside the bounds of "
            f"{spaces.describe(data.spaces()[1])}. They are clipped, as the environment would.",
            TacitWarning,
            stacklevel=4,
        )
    if not algorithm.inputs.reward:
        return data.replace(actions=clipped, rewards=None)
    if data.rewards is None:
        raise DataError(
            f"{type(algorithm).__name__} needs rewards, and the data has none. If a column holds "
            "them, name it with --reward (reward= of tacit.load). Otherwise use BC."
        )
    return data.replace(actions=clipped)


def demonstrator(expert: PolicyLike, env: EnvFactory, expert_env: EnvLike | None) -> Demonstrator:
    own = env if expert_env is None else factory.resolve(expert_env)
    for what, ours, theirs in (
        ("observations", env.observation_space, own.observation_space),
        ("actions", env.action_space, own.action_space),
    ):
        if not spaces.holds(ours, theirs):
            raise spaces.misfit("demonstrator", what, theirs, env.name, ours)
    return Demonstrator(agents.player(expert, own), own)
