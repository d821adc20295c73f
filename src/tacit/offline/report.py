"""The report's part on a log: which steps were kept, and what the policy is estimated to earn."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tacit.core import arrays, storage
from tacit.core.errors import TacitWarning
from tacit.core.wording import counted
from tacit.data.episodes import Episodes
from tacit.envs.agents import PolicyAgent
from tacit.offline.estimation import evaluate_on_log
from tacit.offline.evidence import has_seen, refitting
from tacit.offline.fqe import FQE
from tacit.offline.learner import log_of
from tacit.offline.selection import Selecting
from tacit.report import charts
from tacit.report.charts import COLOURS, Chart
from tacit.report.page import Page
from tacit.report.section import Outcome, Rows, Section
from tacit.runs.cache import ArrayCache

SELECTION = "selection.npz"

_MOST_POINTS = 4000
_BINS = 50
_KEPT, _DROPPED = COLOURS[1], "#9aa5b1"
_EVIDENCE = {
    "unseen": "episodes that the policy is not known to have seen",
    "held-out": "only the episodes that the policy wasn't trained on",
    "cross-fitted": "each episode judges a refit of the policy that wasn't trained on it",
    "seen": "episodes that the policy was trained on",
    "unknown": "episodes that the policy may have been trained on",
}


class LogSection(Section):
    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        algorithm, problem, folder = outcome.algorithm, outcome.problem, outcome.folder
        data, found = log_of(problem), dict[str, Any]()
        if isinstance(problem.recall, ArrayCache) and problem.recall.reused:
            found["reused"] = problem.recall.reused
        if isinstance(algorithm, Selecting):
            selection = arrays.to_host(algorithm.selection(outcome.state, problem.sampler))
            found |= selection.summary()
            outcome.artifacts["selection"] = selection
            if folder is not None:
                write_selection(folder, data, **selection._asdict())
        has_outcomes = (data.terminated | data.has_final | (data.lengths > 1)).any()
        if problem.inputs.get("estimate", folder is not None) and has_outcomes:
            method = FQE(gamma=getattr(algorithm, "gamma", FQE.gamma))
            judging = PolicyAgent(outcome.policy), data, method, outcome.seed
            # No fold can be left out of what came from the whole log.
            is_tied = "returns" in problem.inputs or has_seen(problem.init, data)
            refit = None if is_tied else refitting(algorithm, outcome.steps, problem.init)
            estimate = evaluate_on_log(*judging, progress=outcome.progress, refit=refit)
            for doubt in estimate.doubts:
                warnings.warn(f"Don't trust the estimate. {doubt}", TacitWarning, stacklevel=1)
            found["estimate"] = estimate.to_dict()
        return found

    def rows(self, result: Mapping[str, Any], config: Mapping[str, Any]) -> Rows:
        rows = []
        if "reused" in result:
            rows.append(("reused", f"the {' and the '.join(result['reused'])} of an earlier run"))
        if "kept" in result:
            kept = f"{result['kept']:,} of {config['data']['steps']:,} steps"
            rows.append(("kept", f"{kept}, at a threshold of {result['threshold']:.4g}"))
        return rows + (estimate_rows(result["estimate"]) if "estimate" in result else [])

    def draw(self, page: Page, folder: Path, result: Mapping[str, Any]) -> None:
        if "estimate" in result:
            show_estimate(page, result["estimate"])
        if "kept" in result:
            show_selection(page, folder)


def write_selection(folder: Path, data: Episodes, **columns: Any) -> None:
    """The verdict on each step, under its episode's number and its place in that."""
    content = {
        "format_version": storage.FORMAT_VERSION,
        "episode": np.repeat(np.arange(len(data), dtype=np.int32), data.lengths),
        "step": (np.arange(data.steps) - np.repeat(data.starts, data.lengths)).astype(np.int32),
        "episode_returns": data.returns,
        **{name: column for name, column in columns.items() if column is not None},
    }
    with storage.atomic(folder / SELECTION) as temporary, temporary.open("wb") as file:
        np.savez(file, **content)


def interval_of(estimate: Mapping[str, Any], name: Literal["return_mean", "gain"]) -> str:
    low, high = estimate["gain_interval" if name == "gain" else "interval"]
    style = "+.3g" if name == "gain" and max(-low, high) < 999 else ".4g"
    return f"{estimate[name]:{style}} [{low:{style}}, {high:{style}}]"


def estimate_rows(estimate: Mapping[str, Any]) -> Rows:
    """An estimate in words, for a page or a terminal. An older run's has no intervals."""
    logged, continued = estimate["log_return"], estimate["log_return_continued"]
    is_older = "interval" not in estimate
    value = f"{estimate['return_mean']:.4g}" if is_older else interval_of(estimate, "return_mean")
    rows = [
        ("estimated return", f"{value}, discounted by {estimate['gamma']}"),
        ("the log's own", f"{logged:.4g}, over {counted(estimate['episodes'], 'episode')}"),
    ]
    if not math.isclose(logged, continued, rel_tol=0.001):
        rows.append(("the log's, with no time limit", f"{continued:.4g}; compare with this one"))
    if not is_older:
        each = "fitted Q evaluation {fqe:.4g}, doubly robust {doubly_robust:.4g}"
        rows.append(("gain", f"{interval_of(estimate, 'gain')}; intervals are at 95%"))
        rows.append(("estimators", each.format(**estimate["estimators"])))
    tried = f"{estimate['action_distance']:.3g}; untried in {estimate['untried']:.0%} of states"
    evidence = _EVIDENCE[estimate.get("evidence", "seen")]
    trust = "no reason for doubt was found" if estimate["trusted"] else "not to be trusted"
    return [*rows, ("evidence", evidence), ("action distance", tried), ("trust", trust)]


def ranking(estimates: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, ...]]:
    """A header, and a row for each policy, from the best lower bound down."""
    rows: list[tuple[str, ...]] = [("Policy", "Estimated return", "Gain over the log", "Trust")]
    for name in by_lower_bound(estimates):
        if "interval" not in (own := estimates[name]):
            rows.append((name, "none", "none", "diverged"))
            continue
        trust = "trusted" if own["trusted"] else "not to be trusted"
        rows.append((name, interval_of(own, "return_mean"), interval_of(own, "gain"), trust))
    return rows


def by_lower_bound(estimates: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The trusted ones first, as a bound that isn't trusted may be far too high."""

    def rank(name: str) -> tuple[bool, float]:
        return bool(estimates[name]["doubts"]), -estimates[name].get("interval", [-math.inf])[0]

    return sorted(estimates, key=rank)


def show_estimate(page: Page, estimate: Mapping[str, Any]) -> None:
    page.heading("What the policy is estimated to earn")
    figures = {
        "Estimated discounted return": f"{estimate['return_mean']:.4g}",
        "The log's, from the same starts": f"{estimate['log_return_continued']:.4g}",
    }
    if "interval" in estimate:
        figures["Gain, at 95%"] = interval_of(estimate, "gain")
    else:
        page.warning("This estimate may flatter. `tacit evaluate --data` makes a fairer one.")
    page.headline(figures.items())
    for doubt in estimate["doubts"]:
        page.warning(f"Don't trust this estimate. {doubt}")
    page.table(estimate_rows(estimate))
    show_limits(page, estimate)


def show_limits(page: Page, estimate: Mapping[str, Any]) -> None:
    gamma = estimate["gamma"]
    page.text(
        "No estimate can see a cause that the log didn't record. If whoever chose the actions "
        "knew something that no column holds, the gain may be false, however narrow its interval."
    )
    if gamma < 1:
        ahead = counted(round(1 / (1 - gamma)), "step")
        page.text(f"It sees about {ahead} ahead, and a later failure hardly shows in it.")


def show_selection(page: Page, folder: Path) -> None:
    with storage.damaged(folder / SELECTION), np.load(folder / SELECTION) as file:
        storage.check_version(folder / SELECTION, int(file["format_version"]))
        steps = dict(file)
    kept, enveloped = steps["kept"], "envelope" in steps
    floor = ", and any that a floor keeps at each height of the envelope" * enveloped
    page.heading("The steps that were kept")
    page.text(
        f"{kept.sum():,} of {len(kept):,} steps ({kept.mean():.0%}) were cloned: those "
        f"{'that the rule scores at' if enveloped else 'of episodes with a return of'} "
        f"{steps['threshold']:.4g} or more{floor}. {SELECTION} has the verdict on each."
    )
    if enveloped:
        page.charts(_envelope_chart(steps))
    page.text("The kept steps come from these parts of the log.")
    page.charts(*_where_charts(steps))


def _envelope_chart(steps: Mapping[str, np.ndarray]) -> Chart:
    count = len(steps["kept"])
    places = _spread(count)
    rows = np.argsort(steps["envelope"], kind="stable")[places]
    kept, returns = steps["kept"][rows], steps["returns"][rows]
    envelope = charts.Line("Envelope", places, steps["envelope"][rows])
    shown = f" {len(rows):,} evenly spaced steps are drawn." if len(rows) < count else ""
    chart = charts.lines(
        "Returns and their upper envelope",
        [envelope],
        x_label="steps, sorted by the envelope",
        y_label="discounted return",
        levels={"Cap": float(steps["cap"])} if "cap" in steps else {},
        caption="The envelope is the best return that the log shows from each state. It should "
        f"lie just above the cloud, with the kept steps close under it.{shown}",
    )
    chart.figure["data"][:0] = [
        _dots("Dropped", places[~kept], returns[~kept], _DROPPED),
        _dots("Kept", places[kept], returns[kept], _KEPT),
    ]
    chart.figure["layout"]["showlegend"] = True
    return chart


def _where_charts(steps: Mapping[str, np.ndarray]) -> list[Chart]:
    by_episode = _mean_in(steps["episode"], steps["kept"])
    shown = _spread(len(by_episode))
    width = math.ceil((steps["step"].max() + 1) / _BINS)
    by_time = _mean_in(steps["step"] // width, steps["kept"])
    drawn = []
    for title, x_label, x, y in (
        ("Where in the log", "episode", shown, by_episode[shown]),
        (
            "From which episodes",
            "episode's return",
            steps["episode_returns"][shown],
            by_episode[shown],
        ),
        ("When in an episode", "step", np.arange(len(by_time)) * width, by_time),
    ):
        layout = charts.layout(x_label, "share of steps kept")
        layout["yaxis"]["range"] = [-0.04, 1.04]
        drawn.append(Chart(title, {"data": [_dots("Kept", x, y, _KEPT, 5)], "layout": layout}))
    return drawn


def _spread(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int)


def _mean_in(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(groups, values) / np.bincount(groups)


def _dots(name: str, x: np.ndarray, y: np.ndarray, colour: str, size: int = 3) -> dict[str, Any]:
    marker = {"color": colour, "size": size, "opacity": 0.7}
    points = {"x": charts.numbers(x), "y": charts.numbers(y)}
    return {**points, "name": name, "mode": "markers", "marker": marker}
