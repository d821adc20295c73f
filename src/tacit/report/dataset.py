"""The report of a dataset."""

import itertools
from typing import Any

import numpy as np

from tacit.core import trees
from tacit.core.storage import PathLike
from tacit.data import images
from tacit.data.episodes import Episodes
from tacit.data.summary import Summary, named_columns
from tacit.report import charts
from tacit.report.charts import Chart, Line
from tacit.report.page import Page

_BINS = 30
_MOST_CHARTS = 24
_MOST_POINTS = 2_000


def draw_dataset(data: Episodes, summary: Summary, title: str, path: PathLike) -> None:
    page = Page(title, data.format)
    for warning in summary.warnings:
        page.warning(warning)
    returns = summary.named_returns()[:_MOST_CHARTS]
    sizes = [("Episodes", f"{len(data):,}"), ("Steps", f"{data.steps:,}")]
    means = [(f"Mean {name}", f"{sample.mean():.5g}") for name, sample in returns]
    ends = [("Terminated", f"{summary.terminated:,}"), ("Truncated", f"{summary.truncated:,}")]
    page.headline(sizes + means + ends)
    page.table(summary.rows())
    if summary.guesses:
        page.heading("Guesses")
        for guess in summary.guesses:
            page.text(guess)
    page.heading("Episodes")
    spreads = [*returns, ("length", data.lengths)]
    page.charts(
        *(histogram(name.capitalize(), sample, "episodes") for name, sample in spreads),
        _in_order(*spreads[0]),
    )
    if data.actions is not None:
        _columns(page, "actions", data.actions)
    _columns(page, "observations", data.observations)
    page.write(path)


def _columns(page: Page, name: str, tree: Any) -> None:
    page.heading(name.capitalize())
    drawn = list(itertools.islice(named_columns(tree, name), _MOST_CHARTS))
    sizes = [leaf[0].size for leaf in trees.leaves(tree) if not images.is_image(leaf)]
    if len(sizes) < len(trees.leaves(tree)):
        page.text("Images are not drawn.")
    if (count := sum(sizes)) > len(drawn):
        page.text(f"The first {len(drawn)} of {count:,} columns.")
    page.charts(*(histogram(title, sample, "steps") for title, sample in drawn))


def _in_order(name: str, sample: np.ndarray) -> Chart:
    """Shows whether the recorded policy was still learning."""
    stride = -(-len(sample) // _MOST_POINTS)
    curve = Line(name, np.arange(len(sample))[::stride], sample[::stride], markers=len(sample) < 60)
    caption = f"One episode in {stride:,}." if stride > 1 else ""
    title = f"{name.capitalize()} in order"
    return charts.lines(title, [curve], x_label="episode", caption=caption)


def histogram(title: str, sample: np.ndarray, unit: str, x_label: str = "") -> Chart:
    """A few whole numbers get a bar each."""
    sample = sample.astype(np.float64)
    low, high = sample.min(), sample.max()
    layout: dict[str, Any] = {**charts.layout(x_label, unit), "bargap": 0.08}
    if high - low < 1e-9 * abs(high) or (high - low < _BINS and (sample == np.rint(sample)).all()):
        centres, counts = np.unique(sample, return_counts=True)
        layout["xaxis"] |= {"tickvals": charts.numbers(centres)} if len(centres) < 12 else {}
    else:
        counts, edges = np.histogram(sample, _BINS)
        centres = (edges[:-1] + edges[1:]) / 2
    points = {"x": charts.numbers(centres), "y": charts.numbers(counts)}
    bars = {"type": "bar", "marker": {"color": charts.COLOURS[0]}, **points}
    return Chart(title, {"data": [bars], "layout": layout})
