"""What a study has found so far, for its caller and for its folder."""

import csv
import dataclasses
import io
import json
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import storage
from tacit.core.errors import DataError, TacitError, TacitWarning
from tacit.core.version import __version__
from tacit.report.charts import Chart
from tacit.report.study_page import MANIFEST, draw_study
from tacit.studies import artifacts, catalogue
from tacit.studies.code import Code
from tacit.studies.plan import Agenda, Section, Study
from tacit.studies.scheduler import Failure, Scheduler
from tacit.studies.stage import Pending

Row = dict[str, Any]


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


def publish(
    study: Study, agenda: Agenda, code: Code, scheduler: Scheduler, folder: Path, *, quick: bool
) -> Results:
    """Write `study.json`, `results.csv` and `report.html`."""
    reader, nodes, done = _Reader(scheduler), scheduler.graph.nodes, scheduler.done
    planned = [row for figure in agenda.figures for row in reader.rows(figure)]
    sections = [{**s._asdict(), "charts": reader.charts(s)} for s in agenda.sections]
    failures = [*scheduler.failed.values(), *reader.failures]
    title, _, introduction = (study.__doc__ or "").partition("\n")
    manifest = {
        "name": catalogue.name_of(study),
        "title": title.removesuffix("."),
        "introduction": introduction.strip(),
        "quick": quick,
        "settings": [[name, _shown(value), doc] for name, value, doc in study.documented()],
        "versions": {"tacit": __version__, **code.libraries},
        "code_version": code.version,
        "stages": [
            {"name": node.stage.name, "folder": f"stages/{key}", "done": key in done}
            for key, node in nodes.items()
        ],
        "failures": [failure._asdict() for failure in failures],
        "sections": sections,
        "rows": planned,
    }
    rows = [{k: row.get(k) for k in agenda.columns} for row in planned if row["value"] is not None]
    storage.write_json(folder / MANIFEST, manifest)
    _write_csv(folder / "results.csv", agenda.columns, rows)
    draw_study(folder)
    skipped = len(nodes) - len(done) - len(scheduler.failed)
    return Results(rows, failures, len(done) - scheduler.reused, scheduler.reused, skipped, folder)


class _Reader:
    """Takes figures and charts from finished stages, and notes those that lack what was planned."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._graph, self._cache, self._done = scheduler.graph, scheduler.cache, scheduler.done
        self.failures: list[Failure] = []

    def rows(self, figure: Row) -> list[Row]:
        refs = [cell for cell in figure.values() if isinstance(cell, Pending)]
        try:
            if all(map(self._is_done, refs)):
                return _rows_of(figure, self._fetch)
        except TacitError as error:
            self._fail(refs[-1] if refs else figure["metric"], error)
        # A row with no value lets the report tell what a mean lacks.
        known = {k: v for k, v in figure.items() if not isinstance(v, Pending | tuple)}
        return [{**known, "value": None}]

    def charts(self, section: Section) -> list[Chart]:
        charts = []
        for ref in filter(self._is_done, section.charts):
            try:
                charts += _as_charts(self._fetch(ref))
            except TacitError as error:
                self._fail(ref, error)
        return charts

    def _is_done(self, ref: Pending) -> bool:
        return self._graph.node(ref.stage).key in self._done

    def _fetch(self, ref: Pending) -> Any:
        return artifacts.read(self._cache[self._graph.node(ref.stage).key], ref.path)

    def _fail(self, ref: Pending | str, error: TacitError) -> None:
        self.failures.append(Failure(str(ref), str(error)))
        warnings.warn(f"{ref} can't be reported: {error}", TacitWarning, stacklevel=2)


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


def _rows_of(figure: Row, fetch: Callable[[Pending], Any]) -> list[Row]:
    """One row, or one for each item of a series. A stage that returns None for it gives none."""
    cells = {k: _plain(fetch(v) if isinstance(v, Pending) else v) for k, v in figure.items()}
    if cells["value"] is None:
        return []
    lengths = {name: len(cell) for name, cell in cells.items() if isinstance(cell, list)}
    if lengths and ("value" not in lengths or len(lengths) < 2 or len({*lengths.values()}) > 1):
        raise DataError(
            f"A series needs a value and a swept setting of one length, and these have {lengths}."
        )
    rows = [
        {name: cell[index] if name in lengths else cell for name, cell in cells.items()}
        for index in range(lengths.get("value", 1))
    ]
    for row in rows:
        for name, cell in row.items():
            is_label = name != "value" and isinstance(cell, str | None)
            if not is_label and not (isinstance(cell, int | float) and math.isfinite(cell)):
                raise DataError(f"Its {name} must be a finite number, and is {cell!r:.80}.")
    return [{**row, "value": float(row["value"])} for row in rows]


def _write_csv(path: Path, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(name)) for name in columns] for row in rows)
    with storage.atomic(path) as temporary:
        temporary.write_bytes(text.getvalue().encode(errors="replace"))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
