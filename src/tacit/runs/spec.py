"""Everything that decides a run, opened and checked before any training."""

import dataclasses
import importlib.metadata
import os
import platform
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import numpy as np
from gymnasium.spaces import Space

from tacit.core import seeds, spaces, storage
from tacit.core.provenance import Provenance
from tacit.core.registry import ALGORITHMS
from tacit.core.settings import checked
from tacit.core.version import __version__
from tacit.data import overlap
from tacit.data.episodes import Episodes
from tacit.envs import factory
from tacit.envs.agents import FunctionAgent, PolicyAgent
from tacit.envs.factory import EnvFactory
from tacit.envs.tabular.graph import Graph
from tacit.nn import user_networks
from tacit.rl import Algorithm, Problem, Trainer, optimiser
from tacit.rl.loop import Loop
from tacit.rl.trainer import capture
from tacit.runs import inputs
from tacit.runs.cache import ArrayCache
from tacit.runs.evaluation import evaluate

_LIBRARIES = ("jax", "equinox", "optax", "gymnasium", "numpy")


@dataclasses.dataclass(frozen=True)
class RunSpec:
    """A resolved algorithm with its inputs.

    Attributes:
        data_return: The data's mean return, noted for the report before its rewards are withheld.
        notes: What was guessed about the data, and left out of the observations.
    """

    algorithm: Algorithm[Any]
    problem: Problem
    steps: int
    seed: int
    data_return: float | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def prepare(
        cls, algorithm: Algorithm[Any], env: Any = None, data: Any = None, **given: Any
    ) -> Self:
        """From those arguments of `tacit.train` that say what to learn, and from what."""
        inputs.check(algorithm, {"env": env, "data": data, **given})
        return cls.open(algorithm, env, data, **given)

    @classmethod
    def open(
        cls,
        algorithm: Algorithm[Any],
        env: Any = None,
        data: Any = None,
        *,
        steps: int | None = None,
        seed: int = 0,
        partners: Any = None,
        seat: int = 1,
        objectives: Any = None,
        workers: int | None = None,
        timeout: float = 120,
        **given: Any,
    ) -> Self:
        steps = checked("steps", steps, int | None, at_least=1, below=2**62)
        seed = checked("seed", seed, int, at_least=0)
        networks = [code for name, code in algorithm.code().items() if name.endswith("network")]
        with user_networks.offered(*networks):
            if env is not None:
                env = factory.resolve(env, partners, seat).with_objectives(objectives)
                env = env.hosted(workers, timeout)
            data = None if data is None else inputs.episodes(data, env)
            opened = inputs.problem(algorithm, env, data, **given)
        algorithm, problem = algorithm.prepare(opened)
        if env is not None and algorithm.inputs.env:
            env.check_copies(algorithm.cadence(problem).envs)
        spec = cls(algorithm, problem, steps or algorithm.cadence(problem).steps, seed)
        notes = () if env is None else _unseen(env, opened.observation_space)
        notes += algorithm.notes(problem)
        if data is None:
            return dataclasses.replace(spec, notes=notes)
        if env is not None or problem.init is not None:  # Then its spaces are not guessed.
            data = data.replace(
                observation_space=opened.observation_space, action_space=opened.action_space
            )
        if algorithm.inputs.model:  # The task itself says which episodes ended.
            data = data.replace(end_assumed=np.zeros(len(data), bool))
        notes += tuple(data.guesses())
        earned = _mean_return(problem.data if problem.data and algorithm.inputs.log else data)
        return dataclasses.replace(spec, data_return=earned, notes=notes)

    def with_seed(self, seed: int) -> Self:
        """It has a cache of its own, so that its result names only what this seed reused."""
        problem = self.problem.replace(recall=ArrayCache(self.problem.data))
        return dataclasses.replace(self, problem=problem, seed=seed)

    @property
    def trainer(self) -> type[Trainer]:
        return self.algorithm.trainer_for(self.problem) or Loop

    @property
    def sections(self) -> list[str]:
        env = self.problem.env
        return list(dict.fromkeys([*self.algorithm.sections, *(env.sections if env else ())]))

    @property
    def scored_in(self) -> EnvFactory | None:
        """The environment, unless it is a task that has no reward to score a policy on."""
        task, env = self.problem.task, self.problem.env
        has_none = isinstance(env and env.compiled, Graph) or (task and not task.rewarded)
        return None if has_none else env

    def identity(self, rename: Callable[[str], str] = str) -> dict[str, Any]:
        """What a resumed run must share with the one that it continues."""
        problem, expert = self.problem, self.problem.expert
        deciding = {own.name for own in self.algorithm.inputs.own if own.decides}
        hashed = {
            "data_hash": problem.data,
            "init": problem.init,
            "expert": expert and expert.agent,
            "reward": problem.reward,
            "task": problem.task,
            **(problem.env.identity() if problem.env else {}),
            "optimisers": [
                optimiser.trial(code)
                for name, code in self.algorithm.code().items()
                if code and name.endswith("optimiser")
            ],
            "inputs": {name: value for name, value in problem.inputs.items() if name in deciding},
        }
        return {
            "algorithm": ALGORITHMS.name_of(type(self.algorithm)),
            "settings": self.algorithm.to_dict(),
            "seed": self.seed,
            "env": problem.env and problem.env.name,
            "expert_env": expert and expert.env.name,
            **_fingerprint(hashed, rename),
        }

    def provenance(self, recorded: Episodes | None = None) -> Provenance:
        """The policy's. Steps of its own that were `recorded` are training data too."""
        algorithm, problem = self.algorithm, self.problem
        logs = [data for data in (problem.data, recorded) if data and data.actions is not None]
        known = overlap.provenance(*logs, earlier=problem.init.provenance if problem.init else None)
        name, inputs = ALGORITHMS.name_of(type(algorithm)), algorithm.inputs
        own = [each for each in inputs.own if each.decides and each.name in problem.inputs]
        needs = (
            inputs.env,
            inputs.model,
            problem.init,
            problem.reward,
            own,
            *algorithm.code().values(),
        )
        recipe = {"algorithm": name, "settings": algorithm.to_dict(), "steps": self.steps}
        repeatable = bool(logs) and name in ALGORITHMS and not any(needs)
        return dataclasses.replace(known, recipe=recipe if repeatable else None)

    def description(self) -> dict[str, Any]:
        """What a reader of the run wants to know besides."""
        algorithm, problem = self.algorithm, self.problem
        versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
        return {
            "steps": self.steps,
            "step_unit": "environment steps" if algorithm.inputs.env else "updates",
            "observation_space": spaces.describe(spaces.frame_space(problem.observation_space)),
            "starting_policy": problem.init and problem.init.settings,
            "action_space": spaces.describe(problem.action_space),
            "data": problem.data and {"episodes": len(problem.data), "steps": problem.data.steps},
            "partner_names": list(problem.env.partner_names) if problem.env else [],
            "expert_return": self._expert_return(),
            "teacher": "log" if algorithm.inputs.log else "expert",
            "notes": list(self.notes),
            "sections": self.sections,
            "device": jax.devices()[0].device_kind,
            "versions": {"tacit": __version__, "python": platform.python_version(), **versions},
            "setting_docs": {name: doc for name, _, doc in algorithm.documented()},
            "metric_docs": dict(algorithm.metric_docs()),
        }

    def _expert_return(self) -> float | None:
        # A function is not asked for more than training needs: it may be a person.
        if (expert := self.problem.expert) is None or not isinstance(expert.agent, PolicyAgent):
            return self.data_return
        episodes, seed = default_episodes(expert.env), evaluation_seed(self.seed)
        score = evaluate(expert.agent.policy, expert.env, episodes, seed=seed)
        return score.mean if score.returns.ndim == 1 else None


def default_episodes(env: EnvFactory) -> int:
    return 100 if env.compiled is not None else 10


def evaluation_seed(seed: int) -> int:
    return seeds.derive(seed, "evaluation")


def _unseen(env: EnvFactory, obs_space: Space) -> tuple[str, ...]:
    if not (keys := spaces.keys_beyond(env.observation_space, obs_space)):
        return ()
    return (
        f"The policy doesn't see these keys of {env.name}, as its data or its starting policy "
        f"lacks them: {', '.join(keys)}.",
    )


def _mean_return(data: Episodes) -> float | None:
    returns = data.returns
    return float(returns.mean()) if returns is not None and returns.ndim == 1 else None


def _fingerprint(value: Any, rename: Callable[[str], str]) -> Any:
    """As JSON. Code is known by its name, and arrays by a checksum."""
    match value:
        case None | str() | int() | float():
            return value
        case Mapping():
            return {name: _fingerprint(part, rename) for name, part in value.items()}
        case list() | tuple():
            return [_fingerprint(part, rename) for part in value]
        case os.PathLike():
            return os.fspath(value)
        case Episodes():
            return value.fingerprint()
        case FunctionAgent():
            value = value.function
    arrays = {rename(path): array for path, array in capture(value).items()}
    if any(array.dtype == object for array in arrays.values()):
        return getattr(value, "__qualname__", type(value).__name__)
    return f"{storage.checksum(arrays):08x}"
