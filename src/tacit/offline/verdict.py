"""The result and the report of `improve`: its verdict, the candidates, and what has changed."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tacit.envs.agents import PolicyAgent
from tacit.offline.differences import differences
from tacit.offline.evidence import actions_along
from tacit.offline.improve import CLONE, Estimated, best
from tacit.offline.learner import log_of
from tacit.offline.report import estimate_rows, interval_of, ranking, show_limits
from tacit.report import charts
from tacit.report.charts import COLOURS, Chart
from tacit.report.page import Page
from tacit.report.section import Outcome, Rows, Section
from tacit.runs.evaluation import evaluate
from tacit.runs.spec import default_episodes, evaluation_seed

_GREY = "#9aa5b1"


class ImprovementSection(Section):
    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        estimates, data, env = outcome.state.estimates, log_of(outcome.problem), outcome.problem.env
        winner, policies = best(estimates), outcome.state.policies
        outcome.artifacts["candidates"] = policies
        scores = {}
        if env is not None:
            episodes = outcome.episodes or default_episodes(env)
            for name, policy in policies.items():
                score = evaluate(policy, env, episodes, seed=evaluation_seed(outcome.seed))
                scores[name] = {"true_return": score.mean}
        chosen = actions_along(PolicyAgent(outcome.policy), data, np.random.default_rng(0))
        return {
            "verdict": _in_words(winner, estimates),
            "improved": winner is not None,
            "chosen": winner or CLONE,
            "estimate": estimates[winner or CLONE],
            "candidates": {name: own | scores.get(name, {}) for name, own in estimates.items()},
            "differences": differences(data, chosen),
        }

    def verdict(self, result: Mapping[str, Any]) -> str | None:
        return result.get("verdict")

    def headline(self, result: Mapping[str, Any]) -> Rows:
        if not (estimate := result.get("estimate")):
            return []
        return [
            ("gain over the log, at 95%", interval_of(estimate, "gain")),
            ("the log's discounted return", f"{estimate['log_return_continued']:.4g}"),
            ("the new policy's", f"{estimate['return_mean']:.4g}"),
            ("method", result["chosen"]),
        ]

    def rows(self, result: Mapping[str, Any], config: Mapping[str, Any]) -> Rows:
        ranked = ranking(result["candidates"])[1:]
        others = [(f"  {name}", f"gain {gain}; {trust}") for name, _, gain, trust in ranked]
        return [("chosen", result["chosen"]), *estimate_rows(result["estimate"]), *others]

    def draw(self, page: Page, folder: Path, result: Mapping[str, Any]) -> None:
        if "candidates" not in result:
            return
        _show_differences(page, result["differences"])
        _show_candidates(page, result["candidates"], result["chosen"])
        page.heading("How far to believe it")
        page.table(estimate_rows(result["estimate"]))
        show_limits(page, result["estimate"])


def _in_words(winner: str | None, estimates: Mapping[str, Estimated]) -> str:
    own = estimates[winner or CLONE]
    log = f"the log's {own['log_return_continued']:.4g}"
    units = "an episode" + f", discounted by {own['gamma']}" * (own["gamma"] < 1)
    if not math.isclose(own["log_return"], own["log_return_continued"], rel_tol=0.05):
        units += f", as if none were cut short. As they were cut, they earn {own['log_return']:.4g}"
    if winner is not None:
        low, high = own["gain_interval"]
        return (
            f"The new policy, by {winner}, beats the log. It gains {own['gain']:.3g} (at 95%, "
            f"{low:.3g} to {high:.3g}) on {log} {units}."
        )
    trusted = [each for each in estimates.values() if not each["doubts"]]
    if trusted:
        most = max(trusted, key=lambda each: each["gain_interval"][0])
        why = f"The surest gain is {interval_of(most, 'gain')}, on {log} {units}."
    else:
        why = f"No estimate is to be trusted. {own['doubts'][0]}"
    if not own["doubts"] and own["gain_interval"][1] < 0:
        why += (
            f" The clone is worse than the log, by {-own['gain']:.3g}: keep to what made the log."
        )
    return f"No policy could be shown to beat the log, so this one is a clone of it. {why}"


def _show_differences(page: Page, found: Mapping[str, Any]) -> None:
    def both(own: Mapping[str, Any]) -> list[str]:
        return [format(own[side], ".0%" if own["share"] else ".3g") for side in ("log", "policy")]

    page.heading("What it does differently")
    measure = "share of steps" if found["overall"][0]["share"] else "mean"
    page.text(f"In the log's own states, each action's {measure}.")
    rows = [(own["action"], *both(own)) for own in found["overall"]]
    page.table(rows, header=("Action", "The log", "The new policy"))
    if found["where"]:
        page.text("These columns tell most about where the two part.")
        rows = [(e["where"], f"{e['steps']:.0%}", e["action"], *both(e)) for e in found["where"]]
        page.table(rows, header=("Where", "Steps", "Action", "The log", "The new policy"))


def _show_candidates(page: Page, candidates: Mapping[str, Estimated], chosen: str) -> None:
    header, *rows = ranking(candidates)
    page.heading("The candidates")
    page.charts(_gains_chart({row[0]: candidates[row[0]] for row in rows}, chosen))
    if "true_return" in candidates[chosen]:
        header = (*header, "True return, undiscounted")
        rows = [(*row, f"{candidates[row[0]].get('true_return', np.nan):.5g}") for row in rows]
    page.table(rows, header=header)
    for name, own in candidates.items():
        for doubt in own["doubts"]:
            (page.warning if name == chosen else page.text)(f"{name}: {doubt}")


def _gains_chart(candidates: Mapping[str, Estimated], chosen: str) -> Chart:
    traces = []
    for name, own in list(candidates.items())[::-1]:
        if "gain" in own:
            colour = _GREY if own["doubts"] else COLOURS[name == chosen]
            line = {"color": colour, "width": 3}
            ends = charts.numbers(own["gain_interval"])
            traces.append({"x": ends, "y": [name] * 2, "mode": "lines", "line": line, "name": name})
            dot = {"mode": "markers", "marker": {"color": colour, "size": 10}, "name": name}
            traces.append({"x": [own["gain"]], "y": [name], **dot})
    layout = charts.layout("gain in discounted return")
    layout["xaxis"] |= {"zeroline": True, "zerolinecolor": "#1f2933", "rangemode": "tozero"}
    caption = (
        "Each gain over the log, with its 95% interval. Orange is the one chosen, and grey is not "
        "to be trusted. To count, a gain must clear zero by a little more than its interval, as "
        "the best of several is likely to have been lucky."
    )
    return Chart("", {"data": traces, "layout": layout}, caption)
