"""A study, and what it asks for: its figures, and the sections of its report."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from tacit.core.errors import SettingError, suggest
from tacit.core.settings import Settings, checked, setting
from tacit.studies.stage import Pending

COLUMNS = ("method", "task", "seed", "metric", "value")

Names: TypeAlias = str | Sequence[str]


class Section(NamedTuple):
    """A part of the report. `options` are JSON, and `charts` are filled in as stages finish."""

    kind: str
    title: str
    caption: str
    options: dict[str, Any]
    charts: tuple[Pending, ...] = ()


class Plan:
    """Given to `Study.plan`. The stages that run are those which it is told of, and their inputs.

    In `table` and `curves`, further keywords choose rows: `metric="return"`, or
    `method=["bc", "gail"]`. Chosen rows that fall in one cell are averaged within each seed.
    """

    def __init__(self) -> None:
        self._figures: dict[frozenset[tuple[str, Any]], dict[str, Any]] = {}
        self._sections: list[Section] = []
        self._kept: list[Pending] = []

    def record(
        self,
        value: Pending | float,
        *,
        method: str,
        task: str,
        seed: int | None,
        metric: str,
        **swept: Any,
    ) -> None:
        """Add a row to `results.csv`, with a column for each of `swept`.

        A series gives a row for each of its items, if a swept setting is a series too, as in
        `record(run["returns"], step=run["steps"], ...)`. A figure that is exact has no seed.
        """
        names = {"method": method, "task": task, "metric": metric}
        labels: dict[str, Any] = {k: checked(k, v, str) for k, v in names.items()}
        labels["seed"] = checked("seed", seed, int | None, at_least=0)
        labels |= {k: _label(k, v) for k, v in swept.items() if v is not None}
        if (identity := frozenset(labels.items())) in self._figures:
            shown = ", ".join(f"{name}={label}" for name, label in labels.items())
            raise SettingError(f"Two figures have {shown}. Add the setting that tells them apart.")
        if not isinstance(value, Pending):
            value = checked("A figure's value", value, float)
        self._figures[identity] = {**labels, "value": value}

    def keep(self, *stages: Pending) -> None:
        """Run these stages for what they make, though no figure needs them."""
        self._kept += [checked("What is kept", stage, Pending) for stage in stages]

    def table(
        self,
        title: str,
        *,
        rows: Names = "method",
        columns: Names = "task",
        caption: str = "",
        **where: Any,
    ) -> None:
        """Show means with their intervals, for each value of `rows` and of `columns`."""
        options = {"rows": _names(rows), "columns": _names(columns), "where": _choices(where)}
        self._sections.append(Section("table", title, caption, options))

    def curves(
        self,
        title: str,
        *,
        x: str,
        lines: Names = "method",
        panels: Names = "task",
        log_x: bool = False,
        caption: str = "",
        **where: Any,
    ) -> None:
        """Show means with their intervals over the setting `x`. A line without it is a level."""
        options = {"x": [x], "lines": _names(lines), "panels": _names(panels)}
        extra = {"log_x": log_x, "where": _choices(where)}
        self._sections.append(Section("curves", title, caption, {**options, **extra}))

    def charts(self, title: str, *charts: Pending, caption: str = "") -> None:
        """Show charts that stages return. Each of `charts` is a `Chart` or a list of them."""
        drawn = tuple(checked("A chart", chart, Pending) for chart in charts)
        self._sections.append(Section("charts", title, caption, {}, drawn))


def record_scores(
    plan: Plan, run: Pending, method: str, task: str, seed: int | None, /, **swept: Any
) -> None:
    """The mean return and length that a stage of training or scoring ended with."""
    labels = {"method": method, "task": task, "seed": seed, **swept}
    for metric in ("return", "length"):
        plan.record(run[f"{metric}_mean"], metric=metric, **labels)


def record_success(
    plan: Plan, run: Pending, method: str, task: str, seed: int | None, /, **swept: Any
) -> None:
    """Likewise the success rate and the mean highest reward, if the environment reports success."""
    labels = {"method": method, "task": task, "seed": seed, **swept}
    plan.record(run["success"]["rate"], metric="success rate", **labels)
    plan.record(run["success"]["max_reward"], metric="max reward", **labels)


def record_curve(plan: Plan, run: Pending, **labels: Any) -> None:
    curve = run["curve"]
    plan.record(curve["return"], metric="interim return", step=curve["step"], **labels)
    plan.record(curve["success_rate"], metric="interim success rate", step=curve["step"], **labels)


class Agenda(NamedTuple):
    """A finished plan."""

    figures: list[dict[str, Any]]
    columns: list[str]
    sections: list[Section]
    wanted: list[Pending]

    @classmethod
    def of(cls, plan: Plan) -> "Agenda":
        figures = list(plan._figures.values())
        columns = list(dict.fromkeys([*COLUMNS, *(name for row in figures for name in row)]))
        for section in plan._sections:
            _check(section, figures, columns)
        wanted = [cell for row in figures for cell in row.values() if isinstance(cell, Pending)]
        wanted += [chart for section in plan._sections for chart in section.charts] + plan._kept
        if not figures and not wanted:
            raise SettingError("The study plans nothing. Give its figures to plan.record.")
        everything = {"rows": ["task", "method", *columns[len(COLUMNS) :]], "columns": ["metric"]}
        default = Section("table", "Results", "", {**everything, "where": {}})
        return cls(figures, columns, plan._sections or [default], wanted)


def _check(section: Section, figures: list[dict[str, Any]], columns: list[str]) -> None:
    if section.kind == "charts":
        return
    where, what = section.options["where"], f"The {section.kind} {section.title!r}"
    split = [name for part in section.options.values() if isinstance(part, list) for name in part]
    for name in (*split, *where):
        if name not in columns:
            raise SettingError(f"{what} needs a column {name!r}. {suggest(name, columns)}")
    for name, choices in where.items():
        known = dict.fromkeys(row.get(name) for row in figures)
        series = any(isinstance(label, Pending | tuple) for label in known)
        if not series and not known.keys() & set(choices):
            hint = suggest(str(choices[0]) if choices else "", map(str, known))
            raise SettingError(f"{what} shows {name} {choices}, which no figure has. {hint}")
    chosen = [row for row in figures if row["metric"] in where.get("metric", [row["metric"]])]
    if "metric" not in split and len(metrics := {row["metric"] for row in chosen}) > 1:
        raise SettingError(f"{what} would average {sorted(metrics)}. Choose one with metric=.")


def _label(name: str, value: Any) -> Any:
    if isinstance(value, Pending):
        return value
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple | range):
        return tuple(_label(name, item) for item in value)
    return value if isinstance(value, str | int | None) else checked(name, value, float)


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _choices(where: dict[str, Any]) -> dict[str, list[Any]]:
    labels = {name: _label(name, value) for name, value in where.items()}
    return {name: list(v) if isinstance(v, tuple) else [v] for name, v in labels.items()}


_RESERVED = ("allow_code", "json", "out", "progress", "quick", "ray", "study", "workers")


def _seeds(default: int) -> int:
    return setting(default, "How many seeds to run, counting from 0.", at_least=1)


class Study(Settings):
    """An experiment. Its fields are its settings, and become flags of `tacit study`.

    The first line of a subclass's docstring is the report's title, and the rest its introduction.

    Attributes:
        quick: The settings that `--quick` changes.
    """

    seeds: int = _seeds(5)

    quick: ClassVar[Mapping[str, Any]] = {"seeds": 1}

    def __init_subclass__(cls) -> None:
        if isinstance(vars(cls).get("seeds"), int):  # Keep its description and its limit.
            cls.seeds, cls.__annotations__["seeds"] = _seeds(cls.seeds), int
        cls.__doc__ = inspect.cleandoc(cls.__doc__ or cls.__name__)
        super().__init_subclass__()
        if taken := [field.name for field in cls._fields() if field.name in _RESERVED]:
            raise SettingError(f"{taken[0]} is an option of every study. Rename that setting.")

    def plan(self, plan: Plan) -> None:
        """Tell `plan` which figures to compute and how to show them. This does no work itself."""
        raise SettingError(f"{type(self).__name__} needs a method plan(self, plan).")
