"""A run's inputs: whether they suit its algorithm, and then opened and fitted to its spaces."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Space

from tacit.core import spaces
from tacit.core.errors import DataError, EnvError, SettingError, SpaceError, TacitWarning, suggest
from tacit.core.registry import ALGORITHMS
from tacit.core.storage import PathLike
from tacit.core.wording import listed, shown, warn
from tacit.data import encoding, precision, splitting
from tacit.data.episodes import Episodes
from tacit.data.formats import load
from tacit.data.formats.policies import load_reward
from tacit.data.sampler import Sampler
from tacit.envs import agents, factory
from tacit.envs.agents import PolicyLike
from tacit.envs.factory import EnvFactory, EnvLike
from tacit.envs.narrowing import narrowed
from tacit.envs.tabular import trips
from tacit.envs.tabular.graph import Graph
from tacit.envs.tabular.task import TabularTask
from tacit.envs.tabular.toy_text import tabulate
from tacit.nn import Policy, Reward
from tacit.nn.user_networks import attached
from tacit.rl import Algorithm, Problem
from tacit.rl.algorithm import Expert, alternatives
from tacit.runs.cache import ArrayCache

_FOR_ALL = (
    "env",
    "steps",
    "seed",
    "expert_env",
    "partners",
    "seat",
    "workers",
    "timeout",
    "objectives",
)
_REFUSALS = {
    "data": "stored episodes. To start from them, clone them and use --init.",
    "expert": "a live expert. Record it with `tacit collect` instead.",
    "reward": "a reward file. Give that to PPO instead.",
    "init": "a starting policy. Leave out --init.",
}


def check(algorithm: Algorithm[Any], given: Mapping[str, Any]) -> None:
    """Raise if the algorithm lacks an input that it needs, or has one that it can't use."""
    if not isinstance(algorithm, Algorithm):
        raise SettingError(f"Expected an algorithm, such as tacit.GAIL(), not {algorithm!r}.")
    name, inputs = type(algorithm).__name__, algorithm.inputs
    has = {key for key, value in given.items() if _is_given(value)}
    if isinstance(given.get("env"), Episodes):
        raise SettingError(
            "The second argument of train is the environment. Give episodes as data=."
        )
    if getattr(given.get("env"), "partner_names", ()):
        has.add("partners")
    if "env" not in has and (inputs.env or inputs.model):
        need = "an environment to act in" if inputs.env else "a task to plan in"
        raise SettingError(f"{name} needs {need}. Give one with --env (env=).")
    if "env" not in has and "partners" in has:
        raise SettingError("Partners need a game to play. Give one with --env (env=).")
    for own in inputs.own:
        if own.required and own.name not in has:
            raise SettingError(f"{name} needs {_flag(own.name)}. {own.help}")
    for key in sorted(has.difference(_FOR_ALL)):
        if key in _REFUSALS and not algorithm.takes(key):
            raise SettingError(f"{name} doesn't learn from {_REFUSALS[key]}")
        if not algorithm.takes(key) and given[key] is not False:
            raise _not_taken(name, key)
    if "expert_env" in has and "expert" not in has:
        raise SettingError("An expert's environment was given with no expert. Add --expert.")
    algorithm.check_given(has)


def problem(
    algorithm: Algorithm[Any],
    env: EnvFactory | None,
    data: Episodes | None,
    *,
    init: Policy | PathLike | None = None,
    reward: Reward | PathLike | None = None,
    expert: PolicyLike | None = None,
    expert_env: EnvLike | None = None,
    **given: Any,
) -> Problem:
    start = None if init is None else algorithm.starting_policy(attached(agents.as_policy(init)))
    start = env.own_policy(start) if env and start else start
    if reward is not None and not isinstance(reward, Reward):
        if not isinstance(reward, str | os.PathLike):
            raise SettingError(
                f"reward= takes a learnt reward or its file, not a {type(reward).__name__}. Put a "
                "reward of your own into the environment, as with a Gymnasium wrapper."
            )
        reward = load_reward(reward)
    if data is not None and not algorithm.reads_actions:
        data = data.replace(actions=None)
    if data is not None and start is not None:
        data = encoding.recoded(data, start.schema)
    # A function that is asked may read any key, so with one the environment stays whole.
    # So it does beside observations alone, which only a reward has to read.
    seen = data.observations if data and data.actions is not None else None
    if env is not None and (start or seen is not None) and not agents.is_function(expert):
        env = narrowed(env, start.observation_space if start else seen)
    if env is None and data is not None:
        data.check_actions(type(algorithm).__name__)
    obs_space, action_space, where = _spaces(env, data, start)
    _check_spaces(algorithm, action_space, env, has_reward=reward is not None)
    _check_mask(obs_space, action_space)
    if data is not None and env is not None:
        _warn_of_numbering(data, env)
    if reward is not None:
        reward.check_fits(obs_space, action_space, where)
    if data is not None:
        precision.warn_of_columns(data)
        data = algorithm.fit_data(data, obs_space, action_space, where)
        data = data if data.actions is None else clipped(data)
        if reward is not None and algorithm.inputs.log:
            data = relabelled(data, reward.for_discount(getattr(algorithm, "gamma", None)))
        data = _for_algorithm(algorithm, data)
    start = start and start.fitted_to(obs_space, action_space, where, widen=True)
    task = None if env is None else _task(algorithm, env, has_reward=reward is not None)
    live = None if expert is None or env is None else _expert(expert, env, expert_env)
    found = Problem(
        obs_space, action_space, env, data, start, task, reward, live, recall=ArrayCache(data)
    )
    opened = {}
    for own in algorithm.inputs.own:
        if _is_given(value := given.get(own.name)):
            entries = value if own.many and isinstance(value, list | tuple) else [value]
            each = tuple(own.open(entry, found) for entry in entries)
            opened[own.name] = each if own.many else each[0]
    return found.replace(inputs=opened)


def episodes(data: Episodes | PathLike, env: EnvFactory | None) -> Episodes:
    if isinstance(data, Episodes):
        found = data
    elif env is not None and isinstance(env.compiled, Graph):
        found = trips.read(data, env.compiled)
    elif isinstance(data, str | os.PathLike | list | tuple | dict) or hasattr(data, "columns"):
        found = load(data, **(env.reading if env else {}))
    else:
        raise DataError(f"data must be tacit.Episodes or a path, not {type(data).__name__}.")
    if not len(found):
        raise DataError("The data has no episodes. Give at least one step.")
    if env is None:
        return found
    found = found.with_time_limit(env.time_limit)
    if found.format == "arrays" and env.time_limit in found.lengths:  # Python shows no notes.
        stated = found.terminated & ~found.end_assumed
        warn(splitting.note_on_terminations(found.lengths, stated, env.time_limit))
    return found


def clipped(data: Episodes) -> Episodes:
    """With its actions within their bounds, as an environment would take them."""
    actions = spaces.clip(data.action_space, data.actions)
    slack = 1e-5 * np.ptp(actions, axis=0)
    moved = ~np.isclose(actions, data.actions, 1e-5, slack).reshape(data.steps, -1)
    if outside := int(moved.any(axis=1).sum()):
        warnings.warn(
            f"{outside:,} of the data's {data.steps:,} actions lie outside the bounds of "
            f"{spaces.describe(data.spaces()[1])}. They are clipped, as the environment would.",
            TacitWarning,
            stacklevel=4,
        )
    return data.replace(actions=actions)


def relabelled(data: Episodes, reward: Reward) -> Episodes:
    """With the learnt reward in place of any that was logged."""
    steps = Sampler.of(encoding.recoded(data, reward.schema), reward.history)
    blocks = (steps[rows] for rows in np.array_split(np.arange(data.steps), data.steps // 1024 + 1))
    rewards = [reward(block.observation, block.action, block.terminated) for block in blocks]
    return data.replace(rewards=np.concatenate(rewards))


def _warn_of_numbering(data: Episodes, env: EnvFactory) -> None:
    for column in data.schema.actions if data.schema and data.actions is not None else ():
        if not column.ordered and column.categories != tuple(range(len(column.categories))):
            warn(
                f"The actions {listed(column.categories)} are taken for 0, 1 and so on in "
                f"{env.name}. State their order with --categorical {shown(column.name)}=A,B."
            )


def _is_given(value: Any) -> bool:
    return value is not None and not (isinstance(value, list | tuple) and not value)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')} ({name}=)"


def _not_taken(algorithm: str, key: str) -> SettingError:
    takers: dict[str, list[str]] = {}
    for name in list(ALGORITHMS):
        for own in ALGORITHMS.find(name).inputs.own:
            takers.setdefault(own.name, []).append(name)
    if key in takers:
        others = ", ".join(takers[key])
        return SettingError(f"{algorithm} doesn't take {_flag(key)}. These do: {others}.")
    known = [*_FOR_ALL, *_REFUSALS, *takers]
    return SettingError(f"train has no argument {key!r} for {algorithm}. {suggest(key, known)}")


def _task(algorithm: Algorithm[Any], env: EnvFactory, has_reward: bool) -> TabularTask | None:
    if isinstance(env.compiled, Graph):
        if algorithm.inputs.model and algorithm.inputs.data:
            return None
        raise EnvError(f"{env.name} is a graph. Infer the weights of its features with mce-irl.")
    if not (algorithm.inputs.model or isinstance(env.compiled, TabularTask)):
        return None
    task = tabulate(env)
    if algorithm.inputs.reward and not (task.rewarded or has_reward or algorithm.inputs.data):
        raise EnvError(
            f"{env.name} has no reward, and {type(algorithm).__name__} needs one. Give the task "
            "its rewards, or give an inferred one with --reward-file (reward=)."
        )
    return task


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
    algorithm: Algorithm[Any], action_space: Space, env: EnvFactory | None, has_reward: bool
) -> None:
    name = type(algorithm).__name__
    if not isinstance(action_space, algorithm.action_spaces):
        kinds = ", ".join(kind.__name__ for kind in algorithm.action_spaces)
        remedy = "`tacit list` shows the other algorithms"
        if algorithm.vector_rewards != "never":
            remedy = f"train {alternatives(action_space, algorithm.vector_rewards)} instead"
        raise SpaceError(
            f"{name} can't act in {spaces.describe(action_space)}. It takes {kinds} actions; "
            f"{remedy}."
        )
    reads_env_reward = algorithm.inputs.env and algorithm.inputs.reward and not has_reward
    if env is None or not reads_env_reward:
        return
    if algorithm.vector_rewards == "only" and env.reward_space is None:
        raise EnvError(
            f"{env.name} has one reward, and {name} needs several objectives. Give it a "
            "reward_space and a vector reward, as in MO-Gymnasium, or train PPO instead."
        )
    if algorithm.vector_rewards == "never" and env.reward_space is not None:
        raise EnvError(
            f"{env.name} has several objectives, and {name} needs one. Train "
            f"{alternatives(action_space, 'only')} for the whole front, or for one point of it "
            f"{alternatives(action_space, 'too')} with --weights."
        )


def _check_mask(obs_space: Space, action_space: Space) -> None:
    mask = obs_space.spaces.get("action_mask") if isinstance(obs_space, Dict) else None
    if mask is not None and not spaces.is_mask(mask.shape, action_space):
        warnings.warn(
            f"The observation's action_mask, {spaces.describe(mask)}, is ignored: a mask needs one "
            f"entry for each Discrete action, and the actions are {spaces.describe(action_space)}. "
            "Number the actions as one Discrete, or rename the mask to make it an input.",
            TacitWarning,
            stacklevel=2,
        )


def _for_algorithm(algorithm: Algorithm[Any], data: Episodes) -> Episodes:
    if not algorithm.inputs.reward:
        return data.replace(rewards=None)
    if data.rewards is None and not algorithm.inputs.optional_data:
        raise DataError(
            f"{type(algorithm).__name__} needs rewards, and the data has none. If a column holds "
            "them, name it with --reward (reward= of tacit.load). Otherwise give a learnt one "
            "with --reward-file, or use BC."
        )
    return data


def _expert(expert: PolicyLike, env: EnvFactory, expert_env: EnvLike | None) -> Expert:
    own = env if expert_env is None else factory.resolve(expert_env)
    env.check_holds(own, "demonstrator")
    return Expert(agents.as_agent(expert, own), own)
