"""Everything that decides a run, opened and checked before any training."""

import dataclasses
import importlib.metadata
import platform
from typing import Any, Self

import jax
import numpy as np

from tacit.core import registry, seeds, spaces, storage
from tacit.core.settings import checked
from tacit.core.version import __version__
from tacit.data.episodes import Episodes
from tacit.envs.agents import FunctionAgent, PolicyAgent
from tacit.envs.factory import EnvFactory
from tacit.envs.games import seating
from tacit.envs.games.seating import FixedPartnerEnv
from tacit.rl import snapshots
from tacit.rl.algorithm import Algorithm, Problem
from tacit.rl.loop import Demonstrator
from tacit.runs import inputs
from tacit.runs.cache import ArrayCache
from tacit.runs.evaluation import evaluate
from tacit.runs.request import Request

_LIBRARIES = ("jax", "equinox", "optax", "gymnasium", "numpy")


@dataclasses.dataclass(frozen=True)
class RunSpec:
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
    data_return: float | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def prepare(cls, *arguments: Any, **keywords: Any) -> Self:
        """The arguments are those of `Request`."""
        (request := Request(*arguments, **keywords)).check()
        steps = checked("steps", request.steps, int | None, at_least=1, below=2**62)
        seed = checked("seed", request.seed, int, at_least=0)
        env = demonstrator = None
        if request.env is not None:
            env = seating.resolve(request.env, request.partners, request.seat)
            env = env.hosted(request.workers, request.timeout)
        data = None if request.data is None else inputs.episodes(request.data, env)
        problem = inputs.problem(request, env, data)
        algorithm = request.algorithm.resolve(problem)
        if request.expert is not None and env is not None:
            demonstrator = inputs.demonstrator(request.expert, env, request.expert_env)
        job = cls(algorithm, problem, steps or algorithm.cadence(problem).steps, seed, demonstrator)
        if data is None:
            return job
        if env is not None or problem.init is not None:  # Then its spaces are not guessed.
            seen, played = problem.observation_space, problem.action_space
            data = data.replace(observation_space=seen, action_space=played)
        if algorithm.inputs.model:  # The task itself says which episodes ended.
            data = data.replace(end_assumed=np.zeros(len(data), bool))
        return dataclasses.replace(job, data_return=_mean_return(data), notes=tuple(data.guesses()))

    def with_seed(self, seed: int) -> Self:
        """It has a shelf of its own, so that its result names only what this seed reused."""
        problem = dataclasses.replace(self.problem, recall=ArrayCache(self.problem.data))
        return dataclasses.replace(self, problem=problem, seed=seed)

    @property
    def scored_in(self) -> EnvFactory | None:
        """The environment, unless it is a task that has no reward to score a policy on."""
        task = self.problem.task
        return self.problem.env if task is None or task.rewarded else None

    def identity(self) -> dict[str, Any]:
        """What a resumed run must share with the one that it continues."""
        problem, live, seated = self.problem, self.demonstrator, self._seated
        return {
            "algorithm": registry.name_of(self.algorithm),
            "settings": self.algorithm.to_dict(),
            "seed": self.seed,
            "env": problem.env and problem.env.name,
            "data_hash": None if problem.data is None else problem.data.fingerprint(),
            "init": _fingerprint(problem.init),
            "expert": live and _fingerprint(live.player),
            "expert_env": live and live.env.name,
            "reward": _fingerprint(problem.reward),
            "task": _fingerprint(problem.task),
            "related": [_fingerprint(other) for other in problem.related],
            "returns": _fingerprint(problem.returns),
            "partners": [_fingerprint(each.player) for each in seated.partners] if seated else [],
            "seat": seated and seated.seat + 1,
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
            "partner_names": [each.name for each in self._seated.partners] if self._seated else [],
            "expert_return": self._expert_return(),
            "teacher": "log" if self.algorithm.inputs.log else "expert",
            "notes": list(self.notes),
            "device": jax.devices()[0].device_kind,
            "versions": {"tacit": __version__, "python": platform.python_version(), **versions},
            "setting_docs": {name: doc for name, _, doc in self.algorithm.documented()},
            "metric_docs": dict(self.algorithm.metrics),
        }

    @property
    def _seated(self) -> FixedPartnerEnv | None:
        return self.problem.env if isinstance(self.problem.env, FixedPartnerEnv) else None

    def _expert_return(self) -> float | None:
        # A function is not asked for more than training needs: it may be a person.
        if self.demonstrator is None or not isinstance(self.demonstrator.player, PolicyAgent):
            return self.data_return
        policy, env = self.demonstrator.player.policy, self.demonstrator.env
        score = evaluate(policy, env, default_episodes(env), seed=evaluation_seed(self.seed))
        return score.mean if score.returns.ndim == 1 else None


def default_episodes(env: EnvFactory) -> int:
    return 100 if env.compiled is not None else 10


def evaluation_seed(seed: int) -> int:
    return seeds.derive(seed, "evaluation")


def _mean_return(data: Episodes) -> float | None:
    returns = data.returns
    return float(returns.mean()) if returns is not None and returns.ndim == 1 else None


def _fingerprint(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, Episodes):
        return value.fingerprint()
    if isinstance(value, FunctionAgent):
        return getattr(value.function, "__qualname__", type(value.function).__name__)
    return f"{storage.checksum(snapshots.capture(value)):08x}"
