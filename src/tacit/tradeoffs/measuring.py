"""A run's front: the best on the way, the one at its end, and that one's part of the report."""

import collections
import contextlib
import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from tacit.core import arrays, journal, seeds, storage
from tacit.core.errors import FileError
from tacit.core.objectives import Objective, shares, signs
from tacit.core.stacks import alike
from tacit.envs.agents import as_agent
from tacit.envs.factory import EnvFactory
from tacit.envs.rollouts import CAP
from tacit.envs.trials import EpisodeTrace, traces
from tacit.report import charts
from tacit.report.notebook import View
from tacit.report.page import Page
from tacit.report.run_page import logged
from tacit.report.section import Outcome, Rows, Section
from tacit.rl.weighted import Weighted
from tacit.tradeoffs import constants
from tacit.tradeoffs.front import BEST, FINAL, Front, covers_more, read_front
from tacit.tradeoffs.goals import GoalConditioned, Goals, GoalSeeking, midpoints, sobol_goals
from tacit.tradeoffs.nsga2 import NSGA2

_ROUGH_HOST_POINTS = 16
"""On the host, a whole front at each evaluation would take more steps than training does."""

_TRACES, _LONGEST_TRACE = 4, 1000
_HOST_TRACE_STEPS = 50_000
"""On the host, each point gets fewer traces if all together may take more steps than this."""
_STORIES = "stories.json"

_MOST_DRAWN = 200
"""A longer episode is drawn at every so many steps."""
_DIGITS = 4


class FrontSection(Section):
    def interim(self, outcome: Outcome) -> dict[str, float]:
        """Measure a rough front, and keep it if it is the best so far."""
        algorithm, env, folder = outcome.algorithm, outcome.problem.env, outcome.folder
        assert env is not None
        if isinstance(algorithm, GoalSeeking):
            points = _ROUGH_HOST_POINTS if env.compiled is None else algorithm.points
            algorithm = algorithm.replace(points=min(points, algorithm.points), midpoints=0)
        elif isinstance(algorithm, NSGA2) and env.compiled is None:  # The fittest come first.
            algorithm = algorithm.replace(population=min(_ROUGH_HOST_POINTS, algorithm.population))
        seed = seeds.derive(outcome.seed, "interim")
        front = _measure(outcome._replace(algorithm=algorithm), _rough_episodes(env), seed)
        if folder is not None and not _is_beaten(front, folder / BEST):
            front.save(folder / BEST)
        return {} if front.share is None else {"hypervolume_share": front.share}

    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        """The front, on episodes that played no part in choosing it."""
        env, folder, seed = outcome.problem.env, outcome.folder, front_seed(outcome.seed)
        assert env is not None
        front = _measure(outcome, outcome.episodes, seed)
        front = front.with_constants(constants.baselines(env, outcome.seed), env, seed)
        outcome.artifacts["front"] = front
        if folder is not None:
            front.save(folder / FINAL)
            _write_traces(folder, front, env, seed)
        counts = {"points": len(front.points), "undominated": int(front.distinct.sum())}
        figures = {"episodes": front.episodes, "hypervolume_share": front.share}
        figures |= {"hypervolume": front.hypervolume() if front.has_reference else None}
        return {"front": {**counts, **figures, "doubts": front.doubts}}

    def verdict(self, result: Mapping[str, Any]) -> str | None:
        return " ".join(result.get("front", {}).get("doubts", ())) or None

    def headline(self, result: Mapping[str, Any]) -> Rows:
        if (front := result.get("front")) is None:
            return []
        rows = [("distinct undominated points", f"{front['undominated']} of {front['points']}")]
        share = front["hypervolume_share"]
        return rows if share is None else [*rows, ("hypervolume share", f"{share:.3f}")]

    def draw(self, page: Page, folder: Path, result: Mapping[str, Any]) -> None:
        if "front" in result:
            _show_front(page, folder)
        curve = logged("", journal.read(folder / "metrics.jsonl"), "hypervolume_share")
        if curve.x:
            page.heading("Learning curve")
            caption = "These fronts all play the same few episodes, so their level is rough."
            labels: Any = {"x_label": "environment steps", "y_label": "hypervolume share"}
            page.charts(charts.lines("", [curve._replace(markers=True)], caption=caption, **labels))


def view_of(front: Front) -> View:
    """Its first two objectives. With more, the undominated points don't lie on a line."""
    means, (x, y, *_) = front.means, front.objectives
    kinds = {"undominated": means[~front.dominated], "dominated": means[front.dominated]}
    curves = [charts.Line(name, *own.T[:2]) for name, own in kinds.items() if len(own)]
    chart = charts.lines("", curves, x_label=x.label, y_label=y.label)
    for trace in chart.figure["data"]:
        trace["mode"] = "markers"
        if trace["name"] == "dominated":  # As in the explorer.
            trace["marker"] = {"color": "#b8c0c9", "size": 4}
    rows = [("distinct undominated points", f"{front.distinct.sum()} of {len(means)}")]
    rows += [("objectives", ", ".join(front.names)), ("episodes", f"{front.episodes:,}")]
    return View(rows, chart, [*filter(None, [front.caveat]), *front.doubts])


def front_seed(seed: int) -> int:
    """Decides the episodes of a run's front, so that runs with one seed can be compared."""
    return seeds.derive(seed, "front")


def _measure(outcome: Outcome, episodes: int | None, seed: int) -> Front:
    algorithm, state, env = outcome.algorithm, outcome.state, outcome.problem.env
    assert env is not None
    if isinstance(algorithm, GoalSeeking):
        agent = arrays.to_host(algorithm.agent(state))
        goals = _goals(algorithm, agent, env, seed)
        return Front.of_agent(agent, goals, env, episodes, seed, outcome.progress)
    if isinstance(algorithm, NSGA2):
        survivors = algorithm.survivors(state)
        return Front.measure(survivors, env, episodes, seed=seed, progress=outcome.progress)
    assert isinstance(algorithm, Weighted)
    front = Front.measure([arrays.to_host(algorithm.policy(state))], env, episodes, seed=seed)
    weights = tuple(shares(algorithm.weights, front.objectives).tolist())
    point = dataclasses.replace(front.points[0], weights=weights)
    return dataclasses.replace(front, points=(point,))


def _goals(
    algorithm: GoalSeeking, agent: GoalConditioned, env: EnvFactory, seed: int
) -> list[Goals]:
    def means_of(goals: Sequence[Goals]) -> np.ndarray:
        elsewhere = seeds.derive(seed, "midpoints")
        return Front.measure(map(agent.at, goals), env, _rough_episodes(env), seed=elsewhere).means

    goals = sobol_goals(algorithm.points, len(agent.objectives), algorithm.constrained)
    goals = list(map(agent.rescaled, goals))
    return goals + midpoints(goals, algorithm.midpoints, means_of)


def _traces(front: Front, env: EnvFactory, seed: int) -> list[list[EpisodeTrace]]:
    """The first of the episodes that each point was measured on."""
    episodes, steps = min(_TRACES, front.episodes), min(env.time_limit or CAP, _LONGEST_TRACE)
    if env.compiled is None:
        each = len(front.points) * min(env.time_limit or 1, steps)
        episodes = min(episodes, max(1, _HOST_TRACE_STEPS // each))
    told = dict[int, list[EpisodeTrace]]()
    for places, stack in alike([as_agent(point.policy, env) for point in front.points]):
        told.update(zip(places, traces(env, stack, episodes, seed, steps), strict=True))
    return [told[place] for place in sorted(told)]


def _rough_episodes(env: EnvFactory) -> int:
    return 1 if env.compiled is None else 32


def _is_beaten(front: Front, rival: Path) -> bool:
    with contextlib.suppress(FileError):
        return not covers_more(front.means, read_front(rival).means, front.objectives)
    return False


def _write_traces(folder: Path, front: Front, env: EnvFactory, seed: int) -> None:
    """Keep some episodes of each point, so that the report can be drawn without the environment."""
    each = _traces(front, env, seed)
    drawn = [[_drawn(trace, front.objectives, env) for trace in own] for own in each]
    step = "step" if env.compiled is None else env.compiled.step_name
    content = {"format_version": storage.FORMAT_VERSION, "step": step, "stories": drawn}
    storage.write_text(folder / _STORIES, json.dumps(content))  # Indented, it would be megabytes.


def _show_front(page: Page, folder: Path) -> None:
    front, told = read_front(folder / FINAL), storage.read_json(folder / _STORIES)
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
    shown = {"objectives": objectives, "points": points, "episodes": front.episodes}
    page.widget("tacit.tradeoffs", "explorer", shown | told | looks)


def _drawn(trace: EpisodeTrace, objectives: Sequence[Objective], env: EnvFactory) -> dict[str, Any]:
    """An episode as charts of named lines, and the steps in which each flag is true."""
    length = len(trace.rewards)
    shown = np.arange(length)[:: -math.ceil(length / _MOST_DRAWN)][::-1]
    lines, flags = collections.defaultdict[str, list[Any]](list), []
    for gauge in trace.gauges:
        if gauge.value.dtype == bool:
            flags.append([gauge.name, (np.flatnonzero(gauge.value) + 1).tolist()])
        else:
            lines[gauge.chart].append([gauge.name, _rounded(gauge.value[shown])])
    so_far = trace.rewards.cumsum(axis=0, dtype=np.float64) * signs(objectives)
    for objective, column in zip(objectives, so_far.T, strict=True):
        lines[f"{objective.label}, so far"].append([objective.name, _rounded(column[shown])])
    if not flags and isinstance(env.action_space, Discrete):
        lines["Actions"].append(["action", trace.actions[shown].tolist()])
    return {"steps": (shown + 1).tolist(), "charts": list(lines.items()), "flags": flags}


def _rounded(values: np.ndarray) -> list[float | None]:
    return [float(f"{x:.{_DIGITS}g}") if math.isfinite(x) else None for x in values.tolist()]
