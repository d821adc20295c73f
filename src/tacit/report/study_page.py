"""The report of a study: means over seeds, with bootstrap intervals."""

import collections
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tacit.core import storage
from tacit.report import charts
from tacit.report.charts import Chart, Line
from tacit.report.comparisons import welch
from tacit.report.page import Page

MANIFEST = "study.json"

_RESAMPLES = 10_000
_Rows = list[dict[str, Any]]


class Estimate(NamedTuple):
    """A mean, its 95% interval, and how many seeds it rests on. An exact figure rests on none."""

    mean: float
    low: float
    high: float
    seeds: int

    def __str__(self) -> str:
        if math.isnan(self.mean):
            return "missing"
        figure = _with_interval(*self[:3]) if self.seeds > 1 else _written(self.mean)
        return f"{figure}{f' (n={self.seeds})' if self.seeds else ''}"


def _written(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def _with_interval(mean: float, low: float, high: float) -> str:
    return f"{_written(mean)} [{_written(low)},\xa0{_written(high)}]"  # It wraps elsewhere.


def estimate(rows: _Rows) -> Estimate:
    """The percentile bootstrap over seeds."""
    if not (by_seed := _by_seed(rows)):
        return Estimate(math.nan, math.nan, math.nan, 0)
    values = np.sort(list(by_seed.values()))
    resampled = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(axis=1)
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return Estimate(float(values.mean()), low, high, len(by_seed.keys() - {None}))


def _by_seed(rows: _Rows) -> dict[int | None, Any]:
    """Each seed's mean. A seed counts if none of its rows is missing."""
    return {
        seed: np.mean([row["value"] for row in own])
        for (seed,), own in _grouped(rows, ["seed"]).items()
        if all(row["value"] is not None for row in own)
    }


def draw_study(folder: Path) -> Path:
    """Write `report.html` for a study, finished or not."""
    study = storage.read_json(folder / MANIFEST)
    with storage.damaged(folder / MANIFEST):
        page = Page(study["title"], f"The study {study['name']}")
        _caveats(page, study)
        for paragraph in filter(None, study["introduction"].split("\n\n")):
            page.text(paragraph)
        page.text(
            "Each figure is a mean over n seeds. Brackets and bands are its 95% bootstrap "
            "interval, which is too narrow when the seeds are few."
        )
        for section in study["sections"]:
            _section(page, section, study["rows"])
        _failures(page, study["failures"])
        page.heading("Settings")
        page.table(study["settings"], header=("Setting", "Value", "Meaning"))
        versions = ", ".join(f"{name} {version}" for name, version in study["versions"].items())
        page.text(f"Code {study['code_version'][:12]}: {versions}.")
    page.write(folder / "report.html")
    return folder / "report.html"


def _caveats(page: Page, study: Mapping[str, Any]) -> None:
    if study["quick"]:
        page.warning("This was a quick run. It shows that the study works, not how methods rank.")
    done, total = sum(stage["done"] for stage in study["stages"]), len(study["stages"])
    if done < total or study["failures"]:
        failed = " The failures are listed below." if study["failures"] else ""
        page.warning(f"This study is incomplete: {done:,} of {total:,} stages are done.{failed}")


def _section(page: Page, section: Mapping[str, Any], figures: _Rows) -> None:
    options = dict(section["options"])
    where = options.pop("where", {})
    chosen = [row for row in figures if all(row.get(k) in choices for k, choices in where.items())]
    if not chosen and section["kind"] != "charts":
        return
    page.heading(section["title"])
    if section["caption"]:
        page.text(section["caption"])
    if section["kind"] == "table":
        _table(page, chosen, **options)
    elif section["kind"] == "curves":
        page.charts(*_curves(chosen, **options))
    else:
        page.charts(*(Chart(*chart) for chart in section["charts"]))


def _table(page: Page, figures: _Rows, rows: list[str], columns: list[str]) -> None:
    rows = [name for name in rows if any(row.get(name) is not None for row in figures)]
    across, body = list(_grouped(figures, columns)), []
    for labels, own in _grouped(figures, rows).items():
        cells = {key: estimate(part) for key, part in _grouped(own, columns).items()}
        shown = ("" if label is None else label for label in labels)
        body.append([*shown, *(cells.get(key, "") for key in across)])
    page.table(body, header=[*rows, *(_caption(columns, key) for key in across)])
    if "method" in rows:
        _differences(page, figures, rows, columns)


def _differences(page: Page, figures: _Rows, rows: list[str], columns: list[str]) -> None:
    """Between each two methods of a table, wherever all their other labels are the same."""
    others, body = [name for name in (*rows, *columns) if name != "method"], list[Any]()
    for labels, own in _grouped(figures, others).items():
        methods = {
            name: [*_by_seed(part).values()] for (name,), part in _grouped(own, ["method"]).items()
        }
        for first, second in itertools.combinations(methods, 2):
            if found := welch(methods[first], methods[second]):
                shown = _with_interval(*found[:3])
                body.append(
                    [_caption(others, labels), f"{first} − {second}", shown, f"{found.p:.2g}"]
                )
    if body:
        with page.folded("Differences between methods"):
            page.text(
                "Each has its 95% interval, and the p-value of Welch's test over the seeds. By "
                "chance alone, one test in twenty comes out below 0.05."
            )
            page.table(body, header=["", "methods", "difference", "p"])


def _curves(
    figures: _Rows, x: list[str], lines: list[str], panels: list[str], log_x: bool
) -> Iterable[Chart]:
    along = [row for row in figures if row.get(x[0]) is not None]
    order = list(_grouped(along, lines))
    ticks = [value for (value,) in _grouped(along, x)]
    numeric = all(isinstance(tick, int | float) for tick in ticks)
    # Where a logarithm has no place for a value, or there is no number, the values stand evenly.
    spaced = not numeric or (log_x and min(ticks, default=1) <= 0)
    ticks = sorted(ticks) if numeric else ticks
    places = {tick: index if spaced else tick for index, tick in enumerate(ticks)}
    for panel, own in _grouped(figures, panels).items():
        # Every panel lists every line, drawn or not, so that each keeps its colour.
        curves = {key: Line(_caption(lines, key), [], []) for key in order}
        levels, counts = {}, set()
        for key, rows in _grouped(own, lines).items():
            points = {value: estimate(part) for (value,), part in _grouped(rows, x).items()}
            points = {at: point for at, point in points.items() if math.isfinite(point.mean)}
            counts |= {point.seeds for point in points.values() if point.seeds}
            if (level := points.pop(None, None)) is not None:
                levels[_caption(lines, key)] = level.mean
            if at := [tick for tick in ticks if tick in points]:
                mean, low, high, _ = zip(*(points[tick] for tick in at), strict=True)
                xs = [places[tick] for tick in at]
                curves[key] = Line(_caption(lines, key), xs, mean, low, high, markers=True)
        seeds = " to ".join(map(str, sorted({min(counts), max(counts)}))) if counts else ""
        chart = charts.lines(
            _caption(panels, panel) if panels else "",
            list(curves.values()),
            x_label=x[0],
            y_label=", ".join(dict.fromkeys(row["metric"] for row in own)),
            levels=levels,
            caption=seeds and f"n = {seeds} for each point.",
        )
        axis = chart.figure["layout"]["xaxis"]
        axis["type"] = "log" if log_x and not spaced else "linear"
        if spaced or (log_x and len(ticks) <= 12):
            labels = [charts.label(str(tick)) for tick in ticks]
            axis |= {"tickvals": [*places.values()], "ticktext": labels}
        chart.figure["layout"]["showlegend"] = True
        yield chart


def _failures(page: Page, failures: Sequence[Mapping[str, str]]) -> None:
    if failures:
        page.heading("Failures")
    for failure in failures:
        page.warning(f"{failure['stage']}: {failure['error']}")
        if failure["traceback"]:
            page.code(failure["traceback"])


def _grouped(rows: _Rows, names: Sequence[str]) -> dict[tuple[Any, ...], _Rows]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[tuple(row.get(name) for name in names)].append(row)
    return groups


def _caption(names: Sequence[str], labels: Sequence[Any]) -> str:
    """Methods, tasks and metrics go by their names alone, and settings as `name=value`."""
    shown = [
        str(label) if name in ("method", "task", "metric") else f"{name}={label}"
        for name, label in zip(names, labels, strict=True)
        if label is not None
    ]
    return ", ".join(shown) or "value"
