"""The report's part on a game: who plays well with whom, and what each module has learnt."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tacit.report import charts
from tacit.report.charts import Chart
from tacit.report.page import Page

_COLOURS = [[0, "#f7f7f5"], [1, "#3d9bd1"]]


def show_pairs(page: Page, result: Mapping[str, Any]) -> None:
    if "cross_play" in result:
        page.heading("Cross-play")
        page.text(
            "The mean return of each row with each partner, when both draw their actions. Where "
            "a row does well with one partner alone, the partners' conventions differ."
        )
        page.charts(cross_play_map("", **result["cross_play"]))
    if "distance_to_optimal" in result:
        page.heading("Distance to optimal")
        page.text(
            "How far each kind of module, by itself, is from picking evenly among the optimal "
            "actions, from 0 to 2. A task module that holds the game's rules is near 0."
        )
        found = result["distance_to_optimal"]
        page.headline(
            [
                ("Task module", f"{found['task']:.2f}"),
                ("Partner modules", f"{found['partners']:.2f}"),
            ]
        )


def cross_play_map(
    title: str, players: Sequence[str], partners: Sequence[str], returns: Any
) -> Chart:
    def axis(names: Sequence[str]) -> dict[str, Any]:
        # By number, as two partners may have one name.
        labels = [charts.label(name) for name in names]
        return {"tickvals": list(range(len(names))), "ticktext": labels, "showgrid": False}

    cells = {
        "type": "heatmap",
        "z": charts.numbers(returns),
        "zmin": min(0.0, float(np.min(returns))),
        "zmax": float(np.max(returns)),
        "xgap": 1,
        "ygap": 1,
        "colorscale": _COLOURS,
        "showscale": False,
        "texttemplate": "%{z:.3~r}",
        "textfont": {"color": "#1f2933"},
        "hoverinfo": "skip",
    }
    layout = charts.layout(x_label="partner")
    layout["xaxis"] |= axis(partners)
    layout["yaxis"] |= {**axis(players), "autorange": "reversed"}
    return Chart(title, {"data": [cells], "layout": layout})
