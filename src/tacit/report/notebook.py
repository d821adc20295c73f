"""What a notebook shows: a chart where it can draw Plotly's, and otherwise a table."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tacit.data.episodes import Episodes
from tacit.data.summary import Summary
from tacit.report import charts, dataset, page, run_page
from tacit.report.charts import Chart
from tacit.report.section import Rows

_PLOTLY = "application/vnd.plotly.v1+json"
_COLUMNS, _LINE_HEIGHT, _PLOT_HEIGHT = 100, 18, 300


class View(NamedTuple):
    rows: Rows
    chart: Chart | None
    warnings: Sequence[str] = ()

    def html(self) -> str:
        return page.table([*self.rows, *(("warning", text) for text in self.warnings)])

    def bundle(self) -> dict[str, Any]:
        """A notebook shows only one form, so the chart's title says what the table does."""
        if self.chart is None:
            return {}
        texts = ["; ".join(f"{name}: {value}" for name, value in self.rows), *self.warnings]
        lines = [charts.label(line) for text in texts for line in textwrap.wrap(text, _COLUMNS)]
        top, layout = _LINE_HEIGHT * (len(lines) + 3), self.chart.figure["layout"]
        place = {"x": 0, "y": 1, "yanchor": "top", "pad": {"t": _LINE_HEIGHT, "l": 10}}
        title = {"text": "<br>".join(lines), "font": {"size": 13}, **place}
        sizes = {"height": top + _PLOT_HEIGHT, "margin": layout["margin"] | {"t": top}}
        return {_PLOTLY: self.chart.figure | {"layout": layout | sizes | {"title": title}}}


def of_episodes(data: Episodes) -> View:
    summary = Summary.of(data)
    name, sample = [*summary.named_returns(), ("length", data.lengths)][0]
    return View(summary.rows(), _spread(name, sample), [*summary.guesses, *summary.warnings])


def of_score(score: Any) -> View:
    rows = [("return", str(score)), ("episodes", f"{len(score.returns):,}")]
    chart = _spread("return", score.returns) if score.returns.ndim == 1 else None
    return View(rows + run_page.success_figures(score.to_dict()), chart)


def of_run(run: Any) -> View:
    verdicts, figures = run_page.summary(run.config, run.result)
    curve = run_page.learning_curve(run.config, run.metrics, run.result)
    first = next(iter(run_page.diagnostics(run.config, run.metrics)), None)
    if curve is None and first is not None:
        first.figure["layout"]["yaxis"]["title"]["text"] = first.title
    return View([("Method", run.config["algorithm"]), *figures], curve or first, verdicts)


def _spread(name: str, sample: np.ndarray) -> Chart:
    return dataset.histogram("", sample, "episodes", name)
