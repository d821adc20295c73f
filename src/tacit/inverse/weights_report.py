"""Named weights in the terminal and in the report, and a graph with its flows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import storage
from tacit.core.wording import counted, shown, warn
from tacit.inverse.routes import RouteChoice
from tacit.report import charts
from tacit.report.charts import COLOURS, Chart
from tacit.report.page import Page
from tacit.report.section import Outcome, Rows, Section

NETWORK = "network.json"

_MOST_GROUPS, _WIDTHS = 200, 6
_CONVENTION = (
    "A choice is likelier by the factor exp(Σ weight × feature), and nothing is earned after an "
    "episode has ended. A weight is in those units for each unit of its feature, so the ratio "
    "of two says how much of one a unit of the other is worth."
)


class WeightsSection(Section):
    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        for doubt in getattr(outcome.state, "figures", {}).get("doubts", ()):
            warn(doubt)
        policy, data = outcome.policy, outcome.problem.data
        if isinstance(policy, RouteChoice) and data is not None and outcome.folder is not None:
            graph, (origins, goals) = policy.graph, data.observations[data.starts, 1:].T
            taken = graph.exits[data.observations[:, 1], data.actions]
            observed = np.bincount(taken, minlength=len(graph.links))
            predicted = policy.flows_between(origins, goals, np.ones(len(data)))
            drawn = [_agreement(observed, predicted)]
            if graph.places is not None:
                ends, most = graph.places[graph.links], max(observed.max(), predicted.max())
                both = {"Observed trips": observed, "Predicted trips": predicted}
                drawn[:0] = [_network(title, ends, flows, most) for title, flows in both.items()]
            storage.write_json(outcome.folder / NETWORK, {"charts": drawn})
        return {}

    def rows(self, result: Mapping[str, Any], config: Mapping[str, Any]) -> Rows:
        if "weights" not in result:
            return []
        rows = [(f"  {shown(name)}", _with_error(own)) for name, own in result["weights"].items()]
        groups = (
            [("groups", f"{len(result['groups']):,}, in the report")] if "groups" in result else []
        )
        return [("weights", "with their standard errors"), *rows, *groups, *_likelihoods(result)]

    def draw(self, page: Page, folder: Path, result: Mapping[str, Any]) -> None:
        if "weights" not in result:
            return
        page.heading("Weights")
        for doubt in result["doubts"]:
            page.warning(doubt)
        rows = [(name, *_cells(own)) for name, own in result["weights"].items()]
        page.table(rows, header=("Feature", "Weight", "Standard error", "95% interval"))
        page.text(_CONVENTION)
        page.table(_likelihoods(result))
        if "groups" in result:
            _show_groups(page, result)
        if (folder / NETWORK).exists():
            page.heading("Flows")
            for parts in storage.read_json(folder / NETWORK)["charts"]:
                page.charts(Chart(*parts))


def _with_error(weight: Mapping[str, Any]) -> str:
    value, error = weight["value"], weight["standard_error"]
    return "can't be known" if error is None else f"{value:.4g} ± {error:.3g}"


def _cells(weight: Mapping[str, Any]) -> tuple[str, str, str]:
    value, error = weight["value"], weight["standard_error"]
    if error is None:
        return "can't be known", "", ""
    return (
        f"{value:.4g}",
        f"{error:.3g}",
        f"{value - 1.96 * error:.4g} to {value + 1.96 * error:.4g}",
    )


def _likelihoods(result: Mapping[str, Any]) -> Rows:
    total, count = result["log_likelihood"], result["demonstrations"]
    each = f"{total / count:.4g} for each of {counted(count, 'episode')}"
    rows = [("log-likelihood", f"{total:.6g}, or {each}")]
    if (held_out := result["held_out_log_likelihood"]) is not None:
        others = f"{result['held_out_demonstrations']:,} that another fit left out"
        rows.append(("held out", f"{held_out:.4g} for each of {others}"))
    return rows


def _show_groups(page: Page, result: Mapping[str, Any]) -> None:
    groups = list(result["groups"].items())
    page.heading("Each group's weights")
    page.text("A group with few episodes stays near the common weights.")
    rows = [
        ("Common", *map(_with_error, result["common_weights"].values())),
        ("Spread between groups", *(f"{spread:.3g}" for spread in result["spread"].values())),
        *((label, *map(_with_error, own.values())) for label, own in groups[:_MOST_GROUPS]),
    ]
    page.table(rows, header=("Group", *result["weights"]))
    if groups[_MOST_GROUPS:]:
        page.text(f"result.json has the other {len(groups) - _MOST_GROUPS:,}.")


def _network(title: str, ends: np.ndarray, flows: np.ndarray, most: float) -> Chart:
    """Each link lies a little to the right of its way, so that both ways of a road show."""
    points = ends[..., 0] + 1j * ends[..., 1]
    ways = np.diff(points, axis=1)
    points = points - 0.06j * np.median(abs(ways)) * np.exp(1j * np.angle(ways))
    levels, traces = np.round(_WIDTHS * np.sqrt(flows / most)).astype(int), []
    for level in np.unique(levels).tolist():
        path = np.pad(points[levels == level], [(0, 0), (0, 1)], constant_values=np.nan).ravel()
        line = {"color": COLOURS[0] if level else "#cbd2d9", "width": 0.5 + 0.6 * level}
        x, y = (
            charts.numbers(np.where(np.isnan(path), np.nan, part))
            for part in (path.real, path.imag)
        )
        traces.append({"x": x, "y": y, "mode": "lines", "line": line, "hoverinfo": "skip"})
    axes = {"xaxis": {"visible": False}, "yaxis": {"visible": False, "scaleanchor": "x"}}
    caption = f"A link's width grows with its trips, up to {most:,.0f}. Drag to zoom."
    return Chart(
        title, {"data": traces, "layout": charts.layout() | axes | {"height": 720}}, caption
    )


def _agreement(observed: np.ndarray, predicted: np.ndarray) -> Chart:
    top = float(max(observed.max(), predicted.max()))
    level = {
        "x": [0, top],
        "y": [0, top],
        "mode": "lines",
        "line": {"color": "#9aa5b1", "width": 1},
    }
    points = {"x": charts.numbers(observed), "y": charts.numbers(predicted.round(2))}
    dots = {
        "mode": "markers",
        "marker": {"color": COLOURS[0], "size": 4, "opacity": 0.6},
        "name": "",
    }
    figure = {"data": [level, points | dots], "layout": charts.layout("observed", "predicted")}
    return Chart("Trips on each link", figure, "Predicted for the same origins and destinations.")
