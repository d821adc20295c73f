"""Charts, as the plain JSON that plotly.js draws. Building them imports nothing of Plotly."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#616e7c")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""


class Chart(NamedTuple):
    title: str
    figure: dict[str, Any]
    caption: str = ""


class Line(NamedTuple):
    """A curve, with an optional band from `low` to `high` around it."""

    name: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    markers: bool = False


def lines(
    title: str,
    curves: Sequence[Line],
    *,
    x_label: str = "",
    y_label: str = "",
    levels: Mapping[str, float] | None = None,
    caption: str = "",
) -> Chart:
    """Curves, and a dashed horizontal line at each of `levels`."""
    traces = []
    for index, curve in enumerate(curves):
        colour = COLOURS[index % len(COLOURS)]
        common = {"x": numbers(curve.x), "name": label(curve.name), "legendgroup": index}
        if curve.low is not None and curve.high is not None:
            edge = {"mode": "lines", "line": {"width": 0}, "showlegend": False, "hoverinfo": "skip"}
            fill = {"fill": "tonexty", "fillcolor": f"{colour}26"}
            traces.append({**common, **edge, "y": numbers(curve.low)})
            traces.append({**common, **edge, **fill, "y": numbers(curve.high)})
        mode = "lines+markers" if curve.markers or np.size(curve.x) == 1 else "lines"
        style = {"color": colour, "width": 2 if curve.markers else 1.25}
        traces.append({**common, "y": numbers(curve.y), "mode": mode, "line": style})
    xs = [x for trace in traces for x in trace["x"] if x is not None]
    for name, level in (levels or {}).items():
        span = {"x": [min(xs, default=0), max(xs, default=1)], "y": [level, level]}
        dashed = {"color": "#1f2933", "dash": "dash", "width": 1.25}
        traces.append({**span, "name": label(name), "mode": "lines", "line": dashed})
    legend = len(curves) + len(levels or {}) > 1
    return Chart(title, {"data": traces, "layout": layout(x_label, y_label, legend)}, caption)


def label(text: str) -> str:
    """Plotly reads tags in its labels, so they are escaped like any HTML."""
    return html.escape(text, quote=False)


def numbers(values: ArrayLike) -> Any:
    """Nested lists, with a gap for each value that is not finite."""
    array = np.asarray(values, np.float64)
    return np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]


def layout(x_label: str = "", y_label: str = "", legend: bool = False) -> dict[str, Any]:
    def axis(text: str) -> dict[str, Any]:
        title = {"text": label(text), "standoff": 6}
        return {"title": title, "automargin": True, "gridcolor": "#eef0f3", "zeroline": False}

    return {
        "xaxis": axis(x_label),
        "yaxis": axis(y_label),
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#3e4c59"},
        "showlegend": legend,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    }
