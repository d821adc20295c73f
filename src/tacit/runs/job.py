"""Everything that decides a run, opened and checked before any training."""

import dataclasses
import importlib.metadata
import platform
from collections.abc import Sequence
from typing import Any, Self

import jax

from tacit.core import seeds, spaces, storage
from tacit.core.errors import SettingError
from tacit.core.policy import Policy
from tacit.core.reward import Reward
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.core.version import __version__
from tacit.data.episodes import Episodes
from tacit.data.formats.policies import load_reward
from tacit.envs import players
from tacit.envs.games import seating
from tacit.envs.games.partners import Partners
from tacit.envs.games.seating import Seated
from tacit.envs.players import FunctionPlayer, PolicyLike, PolicyPlayer
from tacit.envs.source import EnvLike, Source
from tacit.rl import snapshots
from tacit.rl.algorithm import Algorithm, Problem
from tacit.rl.loop import Demonstrator
from tacit.runs import opening, registry
from tacit.runs.evaluation import evaluate
from tacit.runs.inputs import check_inputs
from tacit.runs.opening import Related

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
        partners: Partners | None = None,
        seat: int = 1,
        workers: int | None = None,
        timeout: float = 120,
        by_hand: bool = False,
    ) -> Self:
        """The arguments are those of `train`. If `by_hand`, demonstrations may come later."""
        if not isinstance(algorithm, Algorithm):
            raise SettingError(f"Expected an algorithm, such as tacit.GAIL(), not {algorithm!r}.")
        steps = checked("steps", steps, int | None, at_least=1, below=2**62)
        seed = checked("seed", seed, int, at_least=0)
        given: dict[str, Any] = {
            "env": env,
            "data": data,
            "expert": expert,
            "expert_env": expert_env,
            "partners": env.partners if isinstance(env, Seated) else partners,
        }
        others = _listed(related)
        given |= {"reward": reward, "init": init, "related": others or None, "returns": returns}
        check_inputs(algorithm, by_hand, **given)

        found = None
        if env is not None:
            found = seating.resolve(env, partners, seat).hosted(workers, timeout)
        stored = None if data is None else opening.episodes(data, found)
        start = None if init is None else players.single(init)
        if reward is not None and not isinstance(reward, Reward):
            reward = load_reward(reward)
        problem = opening.problem(algorithm, found, stored, start, reward, others, returns)
        algorithm = algorithm.resolve(problem)
        demonstrator = (
            None
            if expert is None or found is None
            else opening.demonstrator(expert, found, expert_env)
        )
        steps = steps or algorithm.cadence(problem).steps
        if stored is not None and (found is not None or start is not None):
            stated = {
                "observation_space": problem.observation_space,
                "action_space": problem.action_space,
            }
            stored = stored.replace(**stated)
        notes, mean = (
            ((), None) if stored is None else (tuple(stored.guesses()), _mean_return(stored))
        )
        return cls(algorithm, problem, steps, seed, demonstrator, reward, mean, notes)

    @property
    def scored_in(self) -> Source | None:
        """The environment, unless it is a task that has no reward to score a policy on."""
        task = self.problem.task
        return self.problem.env if task is None or task.rewarded else None

    def identity(self) -> dict[str, Any]:
        """What a resumed run must share with the one that it continues."""
        problem, live = self.problem, self.demonstrator
        seated = problem.env if isinstance(problem.env, Seated) else None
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


def _listed(related: Any) -> list[Related]:
    if related is None:
        return []
    return list(related) if isinstance(related, list | tuple) else [related]


def _mean_return(data: Episodes) -> float | None:
    returns = data.returns
    return float(returns.mean()) if returns is not None and returns.ndim == 1 else None


def _fingerprint(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, Episodes):
        return value.fingerprint()
    if isinstance(value, FunctionPlayer):
        return getattr(value.function, "__qualname__", type(value.function).__name__)
    return f"{storage.checksum(snapshots.capture(value)):08x}"
