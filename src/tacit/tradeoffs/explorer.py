"""A front in a report: its points, and for the chosen one, some episodes step by step."""

import collections
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from tacit.core import storage
from tacit.core.objectives import Objective, signs
from tacit.envs.factory import EnvFactory
from tacit.envs.trials import EpisodeTrace
from tacit.report import charts
from tacit.report.page import Page
from tacit.tradeoffs.front import FINAL, read_front

STORIES = "stories.json"

_MOST_DRAWN = 200
"""A longer episode is drawn at every so many steps."""
_DIGITS = 4


def write_stories(
    folder: Path,
    told: Sequence[Sequence[EpisodeTrace]],
    objectives: Sequence[Objective],
    env: EnvFactory,
) -> None:
    """Keep some episodes of each point, so that the report can be drawn without the environment."""
    drawn = [[_drawn(story, objectives, env) for story in own] for own in told]
    step = "step" if env.compiled is None else env.compiled.step_name
    content = {"format_version": storage.FORMAT_VERSION, "step": step, "stories": drawn}
    storage.write_text(folder / STORIES, json.dumps(content))  # Indented, it would be megabytes.


def show_front(page: Page, folder: Path) -> None:
    front, told = read_front(folder / FINAL), storage.read_json(folder / STORIES)
    if front.caveat:
        page.warning(front.caveat)
    page.heading("The front")
    page.text(
        f"Each point is a policy's mean over the same {front.episodes:,} new episodes. "
        "Grey points are dominated. Click one, or move a slider, to see how its policy plays."
    )
    points = [
        {
            "mean": point.mean.tolist(),
            "std": point.std.tolist(),
            "dominated": bool(dominated),
            "weights": point.weights,
            "limits": point.limits,
            "kept": front.kept(point),
        }
        for point, dominated in zip(front.points, front.dominated, strict=True)
    ]
    objectives = [
        {"name": o.name, "label": o.label, "scale": o.scale, "cost": o.cost}
        for o in front.objectives
    ]
    looks = {"layout": charts.layout(), "colours": charts.COLOURS}
    page.widget(
        "tacit.tradeoffs",
        "explorer",
        {"objectives": objectives, "points": points, "episodes": front.episodes, **told, **looks},
    )


def _drawn(story: EpisodeTrace, objectives: Sequence[Objective], env: EnvFactory) -> dict[str, Any]:
    """An episode as charts of named lines, and the steps in which each flag is true."""
    length = len(story.rewards)
    shown = np.arange(length)[:: -math.ceil(length / _MOST_DRAWN)][::-1]
    lines, flags = collections.defaultdict[str, list[Any]](list), []
    for gauge in story.gauges:
        if gauge.value.dtype == bool:
            flags.append([gauge.name, (np.flatnonzero(gauge.value) + 1).tolist()])
        else:
            lines[gauge.chart].append([gauge.name, _rounded(gauge.value[shown])])
    so_far = story.rewards.cumsum(axis=0, dtype=np.float64) * signs(objectives)
    for objective, column in zip(objectives, so_far.T, strict=True):
        lines[f"{objective.label}, so far"].append([objective.name, _rounded(column[shown])])
    if not flags and isinstance(env.action_space, Discrete):
        lines["Actions"].append(["action", story.actions[shown].tolist()])
    return {"steps": (shown + 1).tolist(), "charts": list(lines.items()), "flags": flags}


def _rounded(values: np.ndarray) -> list[float | None]:
    return [float(f"{x:.{_DIGITS}g}") if math.isfinite(x) else None for x in values.tolist()]
