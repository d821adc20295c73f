"""Everything that decides a run, opened and checked before any training."""

import contextlib
import dataclasses
import importlib.metadata
import os
import platform
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

import jax
import numpy as np
from gymnasium.spaces import Space

from tacit.core import seeds, spaces, storage
from tacit.core.errors import (
    DataError,
    EnvError,
    FileError,
    SettingError,
    SpaceError,
    TacitWarning,
)
from tacit.core.policy import Policy
from tacit.core.reward import Reward
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.core.version import __version__
from tacit.data.episodes import Episodes
from tacit.data.formats import load
from tacit.data.formats.policies import load_reward
from tacit.envs import players, source
from tacit.envs.players import FunctionPlayer, PolicyLike, PolicyPlayer
from tacit.envs.source import EnvLike, Source
from tacit.envs.tabular.task import TabularTask
from tacit.envs.tabular.toy_text import tabulate
from tacit.imitation.dagger import DAgger
from tacit.rl import snapshots
from tacit.rl.algorithm import Algorithm, Problem
from tacit.rl.loop import Demonstrator
from tacit.runs import registry
from tacit.runs.evaluation import evaluate
from tacit.runs.logs import supplied_returns
from tacit.runs.shelf import Shelf

Related: TypeAlias = Episodes | Reward | PathLike

_LIBRARIES = ("jax", "equinox", "optax", "gymnasium", "numpy")


@dataclasses.dataclass(frozen=True)
class Job:
    """A resolved algorithm with its inputs.

    Attributes:
        data_return: The data's mean return, noted for the report before its rewards are withheld.
        notes: What was guessed about the data.
    """

    algorithm: Algorithm[Any]
    problem: Problem
    steps: int
    seed: int
    demonstrator: Demonstrator | None
    reward: Reward | None
    data_return: float | None
    notes: tuple[str, ...]

    @classmethod
    def prepare(
        cls,
        algorithm: Algorithm[Any],
        env: EnvLike | None = None,
        data: Episodes | PathLike | None = None,
        *,
        steps: int | None = None,
        seed: int = 0,
        init: Policy | PathLike | None = None,
        expert: PolicyLike | None = None,
        expert_env: EnvLike | None = None,
        reward: Reward | PathLike | None = None,
        related: Sequence[Related] | None = None,
        returns: Any = None,
        by_hand: bool = False,
    ) -> Self:
        """The arguments are those of `train`. If `by_hand`, demonstrations may come later."""
        if not isinstance(algorithm, Algorithm):
            raise SettingError(f"Expected an algorithm, such as tacit.GAIL(), not {algorithm!r}.")
        steps = checked("steps", steps, int | None, at_least=1, below=2**62)
        seed = checked("seed", seed, int, at_least=0)
        given = {"env": env, "data": data, "expert": expert, "expert_env": expert_env}
        others, given["returns"] = _listed(related), returns
        check_inputs(algorithm, by_hand, reward=reward, init=init, related=others or None, **given)

        found = None if env is None else source.resolve(env)
        episodes = None if data is None else _episodes(data, found)
        start = None if init is None else players.as_policy(init)
        seen, played, where = _spaces(found, episodes, start)
        _check_spaces(algorithm, played, found, has_reward=reward is not None)
        notes, data_return = [], None
        if episodes is not None:
            if found is not None or start is not None:
                episodes = episodes.replace(observation_space=seen, action_space=played)
            notes, data_return = episodes.guesses(), _mean_return(episodes)
            episodes = _for_algorithm(algorithm, episodes.fitted_to(seen, played, where))
        if reward is not None:
            reward = reward if isinstance(reward, Reward) else load_reward(reward)
            reward.check_fits(seen, played, where)
        problem = Problem(
            seen,
            played,
            found,
            episodes,
            start and _starting(start, seen, played, where),
            found and _task(algorithm, found, has_reward=reward is not None),
            reward,
            tuple(_related(algorithm, other, found) for other in others if found is not None),
            None if returns is None or episodes is None else supplied_returns(returns, episodes),
            Shelf(episodes),
        )
        algorithm = algorithm.resolve(problem)
        demonstrator = None if expert is None or found is None else _live(expert, found, expert_env)
        steps = steps or algorithm.cadence(problem).steps
        return cls(algorithm, problem, steps, seed, demonstrator, reward, data_return, tuple(notes))

    @property
    def scored_in(self) -> Source | None:
        """The environment, unless it is a task that has no reward to score a policy on."""
        task = self.problem.task
        return self.problem.env if task is None or task.rewarded else None

    def identity(self) -> dict[str, Any]:
        """What a resumed run must share with the one that it continues."""
        problem, live = self.problem, self.demonstrator
        return {
            "algorithm": registry.name_of(self.algorithm),
            "settings": self.algorithm.to_dict(),
            "seed": self.seed,
            "env": problem.env and problem.env.name,
            "data_hash": None if problem.data is None else problem.data.fingerprint(),
            "init": _fingerprint(problem.init),
            "expert": live and _fingerprint(live.player),
            "expert_env": live and live.env.name,
            "reward": _fingerprint(self.reward),
            "task": _fingerprint(problem.task),
            "related": [_fingerprint(other) for other in problem.related],
            "returns": _fingerprint(problem.returns),
        }

    def description(self) -> dict[str, Any]:
        """What a reader of the run wants to know besides."""
        problem = self.problem
        versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
        return {
            "steps": self.steps,
            "step_unit": "environment steps" if self.algorithm.inputs.env else "updates",
            "observation_space": spaces.describe(problem.observation_space),
            "action_space": spaces.describe(problem.action_space),
            "data": problem.data and {"episodes": len(problem.data), "steps": problem.data.steps},
            "expert_return": self._expert_return(),
            "teacher": "log" if self.algorithm.inputs.log else "expert",
            "notes": list(self.notes),
            "device": jax.devices()[0].device_kind,
            "versions": {"tacit": __version__, "python": platform.python_version(), **versions},
            "setting_docs": {name: doc for name, _, doc in self.algorithm.documented()},
            "metric_docs": dict(self.algorithm.metrics),
        }

    def _expert_return(self) -> float | None:
        # A function is not asked for more than training needs: it may be a person.
        if self.demonstrator is None or not isinstance(self.demonstrator.player, PolicyPlayer):
            return self.data_return
        policy, env = self.demonstrator.player.policy, self.demonstrator.env
        score = evaluate(policy, env, default_episodes(env), seed=evaluation_seed(self.seed))
        return score.mean if score.returns.ndim == 1 else None


def default_episodes(env: Source) -> int:
    return 100 if env.compiled is not None else 10


def evaluation_seed(seed: int) -> int:
    return seeds.derive(seed, "evaluation")


def check_inputs(algorithm: Algorithm[Any], by_hand: bool, **given: Any) -> None:
    name, inputs = type(algorithm).__name__, algorithm.inputs
    has = {key for key, value in given.items() if value is not None}
    if inputs.env and "env" not in has:
        raise SettingError(f"{name} needs an environment to act in. Give one with --env (env=).")
    if inputs.model and "env" not in has:
        raise SettingError(f"{name} needs a task to plan in. Give one with --env (env=).")
    if inputs.related and "related" not in has:
        raise SettingError(f"{name} needs related tasks. Give them with --related (related=).")
    refusals = {
        "data": (inputs.data, "stored episodes", "To start from them, clone them and use --init."),
        "expert": (inputs.expert, "a live expert", "Record it with `tacit collect` instead."),
        "reward": (
            inputs.reward and (inputs.env or inputs.model),
            "a reward file",
            "Give that to PPO instead.",
        ),
        "init": (not inputs.model, "a starting policy", "Leave out --init."),
        "related": (inputs.related, "related tasks", "Give them to population-irl or meta-airl."),
        "returns": (inputs.returns, "supplied returns", "Give them to BAIL instead."),
    }
    for key, (accepted, what, remedy) in refusals.items():
        if key in has and not accepted:
            raise SettingError(f"{name} doesn't learn from {what}. {remedy}")
    if "expert_env" in has and "expert" not in has:
        raise SettingError("An expert's environment was given with no expert. Add --expert.")
    if isinstance(algorithm, DAgger):
        if "expert" not in has and not by_hand:
            raise SettingError("DAgger needs an expert to ask. Give --expert (expert=), or use BC.")
        if "expert_env" in has:
            raise SettingError("DAgger asks its expert in the learner's environment, not another.")
    elif {"data", "expert"} <= has:
        raise SettingError(f"{name} learns from stored episodes or from a live expert, not both.")
    elif (inputs.data or inputs.expert) and not has & {"data", "expert", "related"}:
        flags = [f"--{key} ({key}=)" for key in ("data", "expert") if getattr(inputs, key)]
        raise SettingError(f"{name} has nothing to learn from. Give {' or '.join(flags)}.")


def _episodes(data: Episodes | PathLike, env: Source | None) -> Episodes:
    if isinstance(data, Episodes):
        episodes = data
    elif isinstance(data, str | os.PathLike | list | tuple) or hasattr(data, "columns"):
        episodes = load(data)
    else:
        raise DataError(f"data must be tacit.Episodes or a path, not {type(data).__name__}.")
    if not len(episodes):
        raise DataError("The data has no episodes. Give at least one step.")
    return episodes.with_time_limit(env.time_limit) if env is not None else episodes


def _task(algorithm: Algorithm[Any], env: Source, has_reward: bool) -> TabularTask | None:
    if not (algorithm.inputs.model or isinstance(env.compiled, TabularTask)):
        return None
    task = tabulate(env)
    if algorithm.inputs.reward and not (task.rewarded or has_reward or algorithm.inputs.data):
        raise EnvError(
            f"{env.name} has no reward, and {type(algorithm).__name__} needs one. Give the task "
            "its rewards, or give an inferred one with --reward-file (reward=)."
        )
    return task


def _listed(related: Any) -> list[Related]:
    if related is None:
        return []
    return list(related) if isinstance(related, list | tuple) else [related]


def _related(algorithm: Algorithm[Any], given: Related, env: Source) -> Episodes | Reward:
    """A related task's demonstrations, or the reward that a file or a run's folder holds."""
    if isinstance(given, str | os.PathLike) and holds_reward(given):
        given = load_reward(given)
    if isinstance(given, Reward):
        given.check_fits(env.observation_space, env.action_space, env.name)
        return given
    episodes = _episodes(given, env).fitted_to(env.observation_space, env.action_space, env.name)
    return _for_algorithm(algorithm, episodes)


def holds_reward(given: PathLike) -> bool:
    """Whether a path is a reward file or a run's folder, and not episodes."""
    if not storage.is_archive(path := Path(given).expanduser()):
        return (path / "config.json").is_file() and (path / "policy").is_file()
    with contextlib.suppress(FileError):
        return bool(storage.read_archive(path, "reward"))
    return False


def _spaces(
    env: Source | None, data: Episodes | None, init: Policy | None
) -> tuple[Space, Space, str]:
    """The run's spaces, and whose they are."""
    if env is not None:
        return env.observation_space, env.action_space, env.name
    if init is not None:
        return init.observation_space, init.action_space, "the starting policy"
    assert data is not None
    return *data.spaces(), "its own spaces"


def _check_spaces(
    algorithm: Algorithm[Any], played: Space, env: Source | None, has_reward: bool
) -> None:
    name = type(algorithm).__name__
    if not isinstance(played, algorithm.action_spaces):
        kinds = ", ".join(kind.__name__ for kind in algorithm.action_spaces)
        raise SpaceError(
            f"{name} can't act in {spaces.describe(played)}. It takes {kinds} actions; "
            "`tacit list` shows the other algorithms."
        )
    reads_env_reward = algorithm.inputs.env and algorithm.inputs.reward and not has_reward
    if reads_env_reward and env is not None and env.reward_space is not None:
        raise EnvError(f"{env.name} has several objectives, and {name} needs one. Weight them.")


def _mean_return(data: Episodes) -> float | None:
    returns = data.returns
    return float(returns.mean()) if returns is not None and returns.ndim == 1 else None


def _for_algorithm(algorithm: Algorithm[Any], data: Episodes) -> Episodes:
    clipped = spaces.clip(data.action_space, data.actions)
    if outside := int(
        np.any(~np.isclose(clipped, data.actions, atol=1e-5).reshape(data.steps, -1), axis=1).sum()
    ):
        warnings.warn(
            f"{outside:,} of the data's {data.steps:,} actions lie outside the bounds of "
            f"{spaces.describe(data.spaces()[1])}. They are clipped, as the environment would.",
            TacitWarning,
            stacklevel=4,
        )
    if not algorithm.inputs.reward:
        return data.replace(actions=clipped, rewards=None)
    if data.rewards is None:
        raise DataError(f"{type(algorithm).__name__} needs rewards, and the data has none. Try BC.")
    return data.replace(actions=clipped)


def _starting(policy: Policy, seen: Space, played: Space, where: str) -> Policy:
    policy = policy.fitted_to(seen, played, where)
    if not spaces.holds(policy.action_space, played):
        raise spaces.misfit("policy", "actions", policy.action_space, where, played)
    return policy


def _live(expert: PolicyLike, env: Source, expert_env: EnvLike | None) -> Demonstrator:
    own = env if expert_env is None else source.resolve(expert_env)
    for what, ours, theirs in (
        ("observations", env.observation_space, own.observation_space),
        ("actions", env.action_space, own.action_space),
    ):
        if not spaces.holds(ours, theirs):
            raise spaces.misfit("demonstrator", what, theirs, env.name, ours)
    return Demonstrator(players.player(expert, own), own)


def _fingerprint(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, Episodes):
        return value.fingerprint()
    if isinstance(value, FunctionPlayer):
        return getattr(value.function, "__qualname__", type(value.function).__name__)
    return f"{storage.checksum(snapshots.capture(value)):08x}"
