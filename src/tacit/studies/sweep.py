"""The study that a TOML file describes: every method on every task, over the swept settings."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import tacit
from tacit.core import seeds
from tacit.core.errors import DataError, SettingError, TacitError
from tacit.core.settings import checked, setting
from tacit.envs import factory
from tacit.imitation.dagger import DAgger
from tacit.runs.request import takes
from tacit.studies.plan import Plan
from tacit.studies.stage import Pending, Stage, TaskFile
from tacit.studies.stages import demonstrate, scoring, training
from tacit.studies.study import Study

_LOG_RANGE = 16
"""A sweep whose largest value is this many times its smallest is drawn on a logarithmic axis."""


class Method(NamedTuple):
    """An algorithm, with its steps, and the values of each setting that is swept for it."""

    algorithm: Any
    steps: int | None
    sweep: Mapping[str, list[Any]] = {}

    def replace(self, changes: Mapping[str, Any]) -> "Method":
        settings = dict(changes)
        steps = checked("steps", settings.pop("steps", self.steps), int | None, at_least=1)
        return self._replace(algorithm=self.algorithm.replace(**settings), steps=steps)

    @property
    def asks_expert(self) -> bool:
        return isinstance(self.algorithm, DAgger)

    def sweepable(self) -> list[str]:
        recorded = self.algorithm.inputs.data and not self.asks_expert
        return ["steps", *["demonstrations"] * recorded, *self.algorithm.to_dict()]


class Task(NamedTuple):
    """An environment, and what there is to learn from. An expert that is a `Method` is trained."""

    env: str | TaskFile
    data: list[Path] | None = None
    expert: Method | Pending | Path | None = None
    demonstrations: int = 10
    init: Path | None = None
    reward: Path | None = None


class Grid(Study):
    """A subclass gives the `tasks` and `methods`, and the file that is their `origin`."""

    steps: int | None = setting(
        None, "Steps of every run whose steps aren't swept. Default: the file's.", at_least=1
    )
    episodes: int | None = setting(
        None, "Episodes in each evaluation. Default: 100 if compiled, else 10.", at_least=1
    )
    evaluations: int = setting(0, "How often a run is scored, for learning curves.", at_least=0)

    origin: ClassVar[Path]
    tasks: ClassVar[Mapping[str, Task]]
    methods: ClassVar[Mapping[str, Method]]

    def plan(self, plan: Plan) -> None:
        for seed, (name, task) in itertools.product(range(self.seeds), self.tasks.items()):
            with within(f"{self.origin}: [tasks.{name}]"):
                _check_one_reward(task)
                task = task._replace(expert=self._expert(task, seed))
                if task.expert is not None:
                    scored = scoring(task.expert, task.env, episodes=self.episodes, seed=seed)
                    _record(plan, scored, method="expert", task=name, seed=seed)
            for label, method in self.methods.items():
                for values in itertools.product(*method.sweep.values()):
                    swept = dict(zip(method.sweep, values, strict=True))
                    shown = {k: str(v) if isinstance(v, list) else v for k, v in swept.items()}
                    with within(f"{self.origin}: [methods.{label}] on [tasks.{name}]"):
                        run = self._run(method, task, swept, seed)
                        _record(plan, run, method=label, task=name, seed=seed, **shown)
                        if self.evaluations:
                            _record_curve(plan, run, method=label, task=name, seed=seed, **shown)
        self._report(plan)

    def _expert(self, task: Task, seed: int) -> Pending | Path | None:
        if not isinstance(task.expert, Method):
            return task.expert
        steps, own = self.steps or task.expert.steps, seeds.derive(seed, "expert")
        return training(task.expert.algorithm, task.env, steps=steps, seed=own)["policy"]

    def _run(self, method: Method, task: Task, swept: dict[str, Any], seed: int) -> Stage:
        """A method gets those of the task's inputs that it can learn from."""
        changes = {"steps": self.steps or method.steps, **swept}
        count = checked(
            "demonstrations", changes.pop("demonstrations", None), int | None, at_least=1
        )
        method = method.replace(changes)
        algorithm = method.algorithm
        if method.asks_expert and task.expert is None:
            raise SettingError("DAgger needs an expert to ask. Give the task one.")
        run = functools.partial(
            training,
            algorithm,
            task.env,
            expert=task.expert if method.asks_expert else None,
            reward=task.reward if takes(algorithm, "reward") else None,
            init=task.init if takes(algorithm, "init") else None,
            steps=method.steps,
            episodes=self.episodes,
            evaluations=self.evaluations or None,
            seed=seed,
        )
        if method.asks_expert or not takes(algorithm, "data"):
            return run()
        if task.data is None:
            return run(data=_recorded(task, count or task.demonstrations, seed))
        whole = run(data=task.data)  # This checks the data, even if only a part of it is used.
        if count is None:
            return whole
        if seed == 0:
            first(task.data, count)  # Too few episodes are a mistake to name before any work.
        return run(data=Stage(first, data=task.data, episodes=count))

    def _report(self, plan: Plan) -> None:
        swept: dict[str, list[Any]] = {}
        for method in self.methods.values():
            for name, values in method.sweep.items():
                swept[name] = swept.get(name, []) + values
        plan.table("Return", rows=["method", *swept], metric="return")
        for name, values in swept.items():
            numeric = all(isinstance(value, int | float) for value in values)
            plan.curves(
                f"Return by {name}",
                x=name,
                lines=["method", *(other for other in swept if other != name)],
                log_x=numeric and max(values) >= _LOG_RANGE * min(values),
                metric="return",
            )
        if self.evaluations:
            plan.curves(
                "Learning curves", x="step", lines=["method", *swept], metric="interim return"
            )


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Say where in the file a mistake is."""
    try:
        yield
    except TacitError as error:
        raise type(error)(f"{place}: {error}") from error


def first(data: list[Path], episodes: int) -> "tacit.Episodes":
    loaded = tacit.load(data)
    if len(loaded) < episodes:
        raise DataError(f"The data has {len(loaded):,} episodes, so it can't give {episodes:,}.")
    return loaded[:episodes]


def _check_one_reward(task: Task) -> None:
    if (env := factory.resolve(task.env)).reward_space is not None:
        raise SettingError(
            f"{env.name} has several objectives, and a study in TOML compares one return. Write "
            "the study in Python, or run `tacit train` with --seeds."
        )


def _recorded(task: Task, episodes: int, seed: int) -> Stage:
    if task.expert is None:
        raise SettingError("There is nothing to learn from. Give the task data or an expert.")
    return Stage(demonstrate, expert=task.expert, env=task.env, episodes=episodes, seed=seed)


def _record(plan: Plan, run: Stage, **labels: Any) -> None:
    for metric in ("return", "length"):
        plan.record(run[f"{metric}_mean"], metric=metric, **labels)


def _record_curve(plan: Plan, run: Stage, **labels: Any) -> None:
    plan.record(
        run["curve"]["return"], metric="interim return", step=run["curve"]["step"], **labels
    )
