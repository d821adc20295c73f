"""A study in TOML: every method on every task, over the swept settings."""

import contextlib
import functools
import inspect
import itertools
import re
import tomllib
import types
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import tacit
from tacit.core import registry, seeds, storage
from tacit.core.errors import DataError, FileError, SettingError, TacitError, suggest
from tacit.core.settings import checked, setting
from tacit.data.formats import text
from tacit.data.formats.policies import split_statistics
from tacit.envs import factory
from tacit.envs.games import partners
from tacit.envs.tabular.graph import Graph
from tacit.imitation.dagger import DAgger
from tacit.inverse.related import split_env
from tacit.nn import Policy
from tacit.studies import trust
from tacit.studies.plan import COLUMNS, Plan, Study, record_curve, record_scores, record_success
from tacit.studies.stage import Pending, Stage, TaskFile
from tacit.studies.stages import (
    FIGURES,
    demonstrate,
    policy_file,
    scoring,
    seating_files,
    tracked,
    training,
)

_SETTINGS = ("seeds", "episodes", "evaluations")
_QUICK = {"seeds": 1, "steps": 2048, "episodes": 5}
_LOG_RANGE = 16
"""A sweep whose largest value is this many times its smallest is drawn on a logarithmic axis."""


Table = dict[str, Any]

_count = functools.partial(checked, kind=int | None, at_least=1)


class Method(NamedTuple):
    """An algorithm, with its steps, and the values of each setting that is swept for it."""

    algorithm: Any
    steps: int | None
    sweep: Mapping[str, list[Any]] = {}

    def replace(self, changes: Mapping[str, Any]) -> "Method":
        settings = dict(changes)
        steps = _count("steps", settings.pop("steps", self.steps))
        return self._replace(algorithm=self.algorithm.replace(**settings), steps=steps)

    @property
    def asks_expert(self) -> bool:
        return isinstance(self.algorithm, DAgger)

    def sweepable(self) -> list[str]:
        recorded = self.algorithm.inputs.data and not self.asks_expert
        return ["steps", *["demonstrations"] * recorded, *self.algorithm.to_dict()]


class Task(NamedTuple):
    """An environment, and what there is to learn from. An expert that is a `Method` is trained."""

    env: str | TaskFile | None
    data: list[Path] | None = None
    expert: Method | Pending | Policy | Path | None = None
    demonstrations: int = 10
    init: Policy | Path | None = None
    reward: Path | None = None
    columns: Table | None = None
    objectives: list[str] | None = None
    partners: list[Any] | None = None
    seat: int | None = None
    related: list[Any] | None = None
    teacher: str | None = None
    answers: Path | None = None

    @property
    def seating(self) -> Table:
        return {key: getattr(self, key) for key in ("partners", "seat") if getattr(self, key)}

    @property
    def has_return(self) -> bool:
        """Whether a policy is scored by one number. It isn't on a graph, or with no environment."""
        if self.env is None or self.partners:
            return self.env is not None
        env = factory.resolve(self.env)
        return env.reward_space is None and not isinstance(env.compiled, Graph)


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
                has_return = task.has_return
                task = task._replace(expert=self._expert(task, seed))
                if task.expert is not None and has_return:
                    scored = scoring(
                        task.expert, task.env, episodes=self.episodes, seed=seed, **task.seating
                    )
                    record_scores(plan, scored, "expert", name, seed)
                    record_success(plan, scored, "expert", name, seed)
            for label, method in self.methods.items():
                for values in itertools.product(*method.sweep.values()):
                    swept = dict(zip(method.sweep, values, strict=True))
                    shown = {k: str(v) if isinstance(v, list) else v for k, v in swept.items()}
                    with within(f"{self.origin}: [methods.{label}] on [tasks.{name}]"):
                        run = self._run(method, task, swept, seed)
                        labels = {"method": label, "task": name, "seed": seed, **shown}
                        self._record(plan, run, has_return, labels)
        self._report(plan)

    def _record(self, plan: Plan, run: Stage, has_return: bool, labels: Table) -> None:
        if not has_return:
            for metric in FIGURES:
                plan.record(run["figures"][metric], metric=metric, **labels)
            return
        swept = {key: label for key, label in labels.items() if key not in COLUMNS}
        for record in (record_scores, record_success):
            record(plan, run, labels["method"], labels["task"], labels["seed"], **swept)
        if self.evaluations:
            record_curve(plan, run, **labels)

    def _expert(self, task: Task, seed: int) -> Pending | Policy | Path | None:
        if not isinstance(task.expert, Method):
            return task.expert
        steps, own = self.steps or task.expert.steps, seeds.derive(seed, "expert")
        given = {"objectives": task.objectives, **task.seating}
        return training(task.expert.algorithm, task.env, steps=steps, seed=own, **given)["policy"]

    def _run(self, method: Method, task: Task, swept: dict[str, Any], seed: int) -> Stage:
        """A method gets those of the task's inputs that it can learn from."""
        changes = {"steps": self.steps or method.steps, **swept}
        count = _count("demonstrations", changes.pop("demonstrations", None))
        method = method.replace(changes)
        algorithm = method.algorithm
        if method.asks_expert and task.expert is None:
            raise SettingError("DAgger needs an expert to ask. Give the task one.")
        given = {
            key: getattr(task, key) for key in ("reward", "init", "related", "teacher", "answers")
        }
        given |= {"estimate": task.env is None or None}
        run = functools.partial(
            training,
            algorithm,
            task.env,
            expert=task.expert if method.asks_expert else None,
            **{key: value for key, value in given.items() if algorithm.takes(key)},
            **task.seating,
            objectives=task.objectives,
            steps=method.steps,
            episodes=self.episodes,
            evaluations=self.evaluations or None,
            seed=seed,
        )
        if method.asks_expert or not (algorithm.inputs.data or task.env is None):
            return run()
        if task.data is None:
            if task.expert is None:
                raise SettingError(
                    "There is nothing to learn from. Give the task data or an expert."
                )
            recording = {"env": task.env, "episodes": count or task.demonstrations, "seed": seed}
            return run(
                data=Stage(
                    demonstrate, expert=task.expert, **recording, **seating_files(task.seating)
                )
            )
        if task.columns is None:
            whole = run(data=task.data)  # This checks the data, even if only a part of it is used.
            if count is None:
                return whole
        if seed == 0:  # Too few episodes, or a wrong column, are mistakes to name before any work.
            first(task.data, count, task.columns)
        return run(data=Stage(first, data=task.data, episodes=count, columns=task.columns))

    def _report(self, plan: Plan) -> None:
        swept: dict[str, list[Any]] = {}
        for method in self.methods.values():
            for name, values in method.sweep.items():
                swept[name] = swept.get(name, []) + values
        kinds = {task.has_return for task in self.tasks.values()}
        for metric in [
            *["return", "success rate", "max reward"] * (True in kinds),
            *[*FIGURES] * (False in kinds),
        ]:
            plan.table(metric.capitalize(), rows=["method", *swept], metric=metric)
        if True not in kinds:
            return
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
            lines = ["method", *swept]
            plan.curves("Learning curves", x="step", lines=lines, metric="interim return")
            plan.curves("Success curves", x="step", lines=lines, metric="interim success rate")


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Say where in the file a mistake is."""
    try:
        yield
    except TacitError as error:
        raise type(error)(f"{place}: {error}") from error


def first(data: list[Path], episodes: int | None, columns: Table | None) -> "tacit.Episodes":
    loaded = tacit.load(data, **(columns or {}))
    if episodes and len(loaded) < episodes:
        raise DataError(f"The data has {len(loaded):,} episodes, so it can't give {episodes:,}.")
    return loaded[:episodes]


def read(path: Path, *, allow_code: bool) -> Grid:
    """Each mistake is named with its table."""
    content = _parse(path)
    with within(str(path)):
        _check_keys(content, ("title", *_SETTINGS, "steps", "tasks", "methods", "sweep", "quick"))
        steps = _count("steps", content.get("steps"))
        with within("[quick]"):
            _check_keys(small := _table(content.get("quick", {})), (*_SETTINGS, "steps"))
            quick = {**_QUICK, **small}
            Grid(**quick)
        for place, named in _may_name_code(content):
            with within(place):
                trust.admit(named, path.parent.resolve(), allow_code=allow_code)
        members = {
            "__doc__": checked("title", content.get("title", path.stem), str),
            "__module__": __name__,
            "origin": path,
            "quick": quick,
            "tasks": dict(_tasks(content, path.parent, steps)),
            "methods": _methods(content, steps),
        }
        cls = types.new_class("Grid", (Grid,), exec_body=lambda body: body.update(members))
        cls.__name__ = path.stem
        study: Grid = cls(**{name: content[name] for name in _SETTINGS if name in content})
        return study


def _parse(path: Path) -> Table:
    with storage.damaged(path):
        source = text.read(path)
    try:
        return tomllib.loads(source)
    except (ValueError, RecursionError) as error:
        number = re.search(r"line (\d+)", str(error))
        line = source.split("\n")[int(number[1]) - 1].strip() if number else ""
        hint = " Put a path with backslashes in 'single quotes'." if "\\" in line else ""
        shown = f" The line is: {line:.80}" if line else ""
        raise FileError(f"{path} is not valid TOML: {error}.{hint}{shown}") from error


def _may_name_code(content: Table) -> Iterator[tuple[str, Any]]:
    for name, given in _entries(content, "tasks"):
        task = {"env": name, **given} if isinstance(given, dict) else {}
        # The others are only ever files or names. An expert that is a table has settings.
        expert = task.get("expert") if isinstance(task.get("expert"), dict) else None
        related = [split_env(each)[1] for each in _as_list(task.get("related"))]
        players = partners.listed(task.get("partners", []))
        yield f"[tasks.{name}]", [task.get("env"), task.get("teacher"), expert, related, players]
    for name, given in _entries(content, "methods"):
        yield f"[methods.{name}]", given
    yield "[sweep]", content.get("sweep")


def _tasks(content: Table, folder: Path, steps: int | None) -> Iterator[tuple[str, Task]]:
    def path(key: str, name: Any) -> Path:
        return storage.existing(folder / Path(checked(key, name, str)).expanduser())

    def policy(key: str, name: Any) -> Any:
        file, statistics = split_statistics(checked(key, name, str))
        if statistics not in (None, "none"):
            statistics = str(path("statistics", statistics))
        found = path(key, file)
        return tacit.load_policy(found, statistics=statistics) if statistics else policy_file(found)

    def partner(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {seat: partner(player) for seat, player in entry.items()}
        file, choice = partners.path_in(entry) or (None, "")
        return entry if file is None else f"{path('partners', str(file))}{choice}"

    def related(entry: Any) -> Any:
        file, env = split_env(entry)
        return (
            path("related", file) if env is None else (path("related", file), tracked(env, folder))
        )

    for name, given in _entries(content, "tasks"):
        with within(f"[tasks.{name}]"):
            _check_keys(_table(given), Task._fields)
            env = checked("env", given.get("env", name), str)
            task = {**given, "env": None if env == "none" else tracked(env, folder)}
            if "columns" in given:
                _check_keys(
                    _table(given["columns"]), list(inspect.signature(tacit.load).parameters)[1:]
                )
            if "partners" in given:
                task["partners"] = list(map(partner, partners.listed(given["partners"])))
            if "related" in given:
                task["related"] = list(map(related, _as_list(given["related"])))
            readers = {"init": policy, "reward": path, "answers": path}
            task |= {key: read(key, given[key]) for key, read in readers.items() if key in given}
            if "data" in given:
                task["data"] = [path("data", item) for item in _as_list(given["data"])] or None
            if isinstance(expert := given.get("expert"), dict):
                task["expert"] = _method({"algorithm": "ppo", **expert}, steps)
            elif expert is not None:
                task["expert"] = policy("expert", expert)
            if "demonstrations" in given:
                if "data" in given or expert is None:
                    raise SettingError("demonstrations goes with an expert, and without data.")
                task["demonstrations"] = _count("demonstrations", given["demonstrations"])
        yield name, Task(**task)


def _methods(content: Table, steps: int | None) -> dict[str, Method]:
    with within("[sweep]"):
        shared = _sweep(content.get("sweep", {}))
    methods = {}
    for name, given in _entries(content, "methods"):
        with within(f"[methods.{name}]"):
            settings = {"algorithm": name, **_table(given)}
            own = _sweep(settings.pop("sweep", {}))
            method = _method(settings, steps)
            _check_keys(own, known := method.sweepable())
            if twice := [key for key in _flat(settings) if key in own]:
                raise SettingError(f"{twice[0]} is both set and swept. Remove one of them.")
            inherited = {k: v for k, v in shared.items() if k in known and k not in _flat(settings)}
            methods[name] = method._replace(sweep=inherited | own)
    with within("[sweep]"):
        _check_keys(shared, {key: None for each in methods.values() for key in each.sweepable()})
    return methods


def _method(given: Table, steps: int | None) -> Method:
    settings = dict(given)
    algorithm = registry.find(checked("algorithm", settings.pop("algorithm"), str))
    return Method(algorithm(), steps).replace(settings)


def _sweep(given: Any) -> dict[str, list[Any]]:
    sweep = _flat(_table(given))
    for name, values in sweep.items():
        if not isinstance(values, list) or not values:
            raise SettingError(f"The sweep of {name} must be a list of values, not {values!r}.")
        if twice := [value for index, value in enumerate(values) if value in values[:index]]:
            raise SettingError(f"The sweep of {name} has {twice[0]!r} twice. Remove one.")
    return sweep


def _flat(table: Table, prefix: str = "") -> Table:
    """Nested tables by their dotted names, spelt as the settings are."""
    flat: Table = {}
    for key, value in table.items():
        name = prefix + key.replace("-", "_")
        flat |= _flat(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _entries(content: Table, key: str) -> list[tuple[str, Any]]:
    """A list of names is short for an empty table under each."""
    entries = content.get(key)
    if isinstance(entries, list) and all(isinstance(name, str) for name in entries):
        entries = {name: {} for name in entries}
    if not entries or not isinstance(entries, dict):
        raise SettingError(f"A study needs {key}: a table [{key}.NAME] for each, or their names.")
    return list(entries.items())


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _table(value: Any) -> Table:
    if not isinstance(value, dict):
        raise SettingError(f"This must be a table, not {value!r}.")
    return value


def _check_keys(table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise SettingError(f"There is no setting {key!r} here. {suggest(key, known)}")
