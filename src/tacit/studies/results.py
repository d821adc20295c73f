"""What a study has found so far, for its caller and for its folder."""

import dataclasses
import json
import warnings
from pathlib import Path
from typing import Any

from tacit.core import storage
from tacit.core.errors import DataError, TacitError, TacitWarning
from tacit.core.version import __version__
from tacit.report.charts import Chart
from tacit.report.study_page import MANIFEST, draw_study
from tacit.studies import artifacts, catalogue, figures
from tacit.studies.code import Code
from tacit.studies.figures import Row
from tacit.studies.graph import Graph
from tacit.studies.plan import Agenda, Section
from tacit.studies.scheduler import Failure, Scheduler
from tacit.studies.stage import Pending
from tacit.studies.study import Study
from tacit.studies.study_folder import Cache


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """What a study found.

    Attributes:
        rows: The rows of `results.csv`, as `pandas.DataFrame` takes them.
        failures: The `stage`, `error` and `traceback` of each stage that failed.
        computed: How many stages ran.
        reused: How many were in the cache.
        skipped: How many didn't run, because one that they need failed.
        folder: Where the study was written.
    """

    rows: list[dict[str, Any]]
    failures: list[Failure]
    computed: int
    reused: int
    skipped: int
    folder: Path

    def __repr__(self) -> str:
        return (
            f"<Results: {len(self.rows):,} rows, {len(self.failures)} failures, in {self.folder}>"
        )


@dataclasses.dataclass(frozen=True)
class Publisher:
    study: Study
    agenda: Agenda
    graph: Graph
    code: Code
    folder: Path
    quick: bool

    def publish(self, scheduler: Scheduler) -> Results:
        """Write `study.json`, `results.csv` and `report.html`."""
        reader = _Reader(self.graph, Cache(self.folder), scheduler.done)
        columns = self.agenda.columns
        planned = [row for figure in self.agenda.figures for row in reader.rows(figure)]
        sections = [{**s._asdict(), "charts": reader.charts(s)} for s in self.agenda.sections]
        failures = [*scheduler.failed.values(), *reader.failures]
        title, _, introduction = (self.study.__doc__ or "").partition("\n")
        manifest = {
            "name": catalogue.name_of(self.study),
            "title": title.removesuffix("."),
            "introduction": introduction.strip(),
            "quick": self.quick,
            "settings": [
                [name, _shown(value), doc] for name, value, doc in self.study.documented()
            ],
            "versions": {"tacit": __version__, **self.code.libraries},
            "code_version": self.code.version,
            "stages": [
                {"name": node.stage.name, "folder": f"stages/{key}", "done": key in scheduler.done}
                for key, node in self.graph.nodes.items()
            ],
            "failures": [failure._asdict() for failure in failures],
            "sections": sections,
            "rows": planned,
        }
        rows = [{k: row.get(k) for k in columns} for row in planned if row["value"] is not None]
        storage.write_json(self.folder / MANIFEST, manifest)
        figures.write_csv(self.folder / "results.csv", columns, rows)
        draw_study(self.folder)
        reused, done = scheduler.reused, len(scheduler.done)
        skipped = len(self.graph.nodes) - done - len(scheduler.failed)
        return Results(rows, failures, done - reused, reused, skipped, self.folder)


class _Reader:
    """Takes figures and charts from finished stages, and notes those that lack what was planned."""

    def __init__(self, graph: Graph, cache: Cache, done: set[str]) -> None:
        self._graph, self._cache, self._done = graph, cache, done
        self.failures: list[Failure] = []

    def rows(self, figure: Row) -> list[Row]:
        sources = [cell for cell in figure.values() if isinstance(cell, Pending)]
        try:
            if all(map(self._is_done, sources)):
                return figures.rows_of(figure, self._fetch)
        except TacitError as error:
            self._fail(sources[-1] if sources else figure["metric"], error)
        return [figures.missing(figure)]

    def charts(self, section: Section) -> list[Chart]:
        charts = []
        for source in filter(self._is_done, section.charts):
            try:
                charts += _as_charts(self._fetch(source))
            except TacitError as error:
                self._fail(source, error)
        return charts

    def _is_done(self, source: Pending) -> bool:
        return self._graph.node(source.stage).key in self._done

    def _fetch(self, source: Pending) -> Any:
        return artifacts.read(self._cache[self._graph.node(source.stage).key], source.path)

    def _fail(self, source: Pending | str, error: TacitError) -> None:
        self.failures.append(Failure(str(source), str(error)))
        warnings.warn(f"{source} can't be reported: {error}", TacitWarning, stacklevel=2)


def _shown(setting: Any) -> str:
    return ", ".join(map(str, setting)) if isinstance(setting, tuple) else str(setting)


def _as_charts(value: Any) -> list[Chart]:
    charts = value if isinstance(value, list) else [value]
    try:
        if all(isinstance(chart, Chart) and json.dumps(chart, allow_nan=False) for chart in charts):
            return charts
    except (TypeError, ValueError) as error:
        raise DataError(f"A chart must be plain JSON: {error}.") from error
    raise DataError(f"Expected a Chart or a list of them, not {value!r:.80}.")
