"""The study `improve`."""

import time
import warnings
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

import numpy as np

import tacit
from tacit.core import storage
from tacit.data.episodes import Episodes
from tacit.offline.improve import Improve
from tacit.runs.driver import Run
from tacit.studies import Plan, Stage, setting
from tacit.studies.shipped.known_values import Model
from tacit.studies.shipped.learning_from_logs import SimulatedLogs, task_name
from tacit.studies.shipped.logs import true_value
from tacit.studies.stage import Pending

Part = Literal["simulated", "sepsis", "tabular", "idle"]

_TABULAR_EPISODES, _SEPSIS_EPISODES = 100, (1000, 5000)


class Improving(SimulatedLogs):
    """`tacit improve`: what it chooses, and whether its intervals hold the truth.

    Every candidate is a pair of a log and a policy that was fitted to it. "simulated" has the logs
    of the study `bail`. The others have exact values: ICU-Sepsis at 1,000 and 5,000 episodes,
    random tabular tasks at 5,000 steps, and "idle" ones in which actions make no difference.
    """

    seeds: int = 1
    parts: tuple[Part, ...] = setting(get_args(Part), "The experiments to run.")
    sepsis: str | None = setting(None, "The tables of ICU-Sepsis, as an .npz. Default: skip it.")
    draws: int = setting(
        2,
        "Sepsis logs of each size. There are twice as many tabular tasks, and ten times as many "
        "idle ones.",
        at_least=1,
    )

    quick: ClassVar = {"parts": ("tabular",), "draws": 1, "steps": 100, "log_steps": 4000}

    def plan(self, plan: Plan) -> None:
        groups: dict[str, list[Pending]] = {}
        for env in self._envs if "simulated" in self.parts else ():
            groups[env.partition("-")[0]] = [
                self._simulated(plan, env, kind, seed)
                for kind in self._kinds(env)
                for seed in range(self.seeds)
            ]
        if "sepsis" in self.parts and self.sepsis is not None:
            for size in _SEPSIS_EPISODES:
                source = storage.existing(self.sepsis)
                groups[f"sepsis, {size:,} episodes"] = self._exact(source, size, self.draws)
        if "tabular" in self.parts:
            groups["tabular"] = self._exact("tabular", _TABULAR_EPISODES, 2 * self.draws)
        if "idle" in self.parts:
            groups["idle"] = self._exact("idle", _TABULAR_EPISODES, 10 * self.draws)
        for task, runs in groups.items():
            found = Stage(tally, runs=runs)
            for draw, run in enumerate(runs):
                plan.record(run["gain"], method="improve", task=task, seed=draw, metric="gain")
            for metric in _TALLIED:
                plan.record(found[metric], method="improve", task=task, seed=None, metric=metric)
        plan.table(
            "The chosen policy's estimated gain", rows="task", columns="metric", metric="gain"
        )
        plan.table("Do the intervals hold?", rows="task", columns="metric", metric=_TALLIED)
        if "simulated" in self.parts:
            plan.table("Scores", rows="task", columns="method", metric="score")
            plan.table("CPU seconds", rows="task", columns="method", metric="seconds")

    def _simulated(self, plan: Plan, env: str, kind: Any, seed: int) -> Stage:
        sizes = {"steps": self.steps, "episodes": self._episodes(env)}
        run = Stage(in_simulator, log=self._log(env, kind), env=env, seed=seed, **sizes)
        self._record_log(plan, env, kind)
        self._record(plan, run, "improve", env, kind, seed=seed)
        for name in ("bc", "bail", "iql", "td3bc", "rebrac"):
            self._record(plan, run["pairs"][name], name, env, kind, seed=seed)
        labels: dict[str, Any] = {"task": task_name(env, kind), "seed": seed}
        plan.record(run["seconds"], method="improve", metric="seconds", **labels)
        return run

    def _exact(self, source: Path | str, episodes: int, count: int) -> list[Pending]:
        sizes = {"episodes": episodes, "steps": self.steps}
        return [Stage(in_tables, source=source, seed=seed, **sizes) for seed in range(count)]


def in_simulator(log: Episodes, env: str, steps: int | None, episodes: int, seed: int) -> Any:
    began = time.process_time()
    run = _improved(log, steps, seed)
    seconds, pairs = time.process_time() - began, run.result["candidates"]
    for name, policy in run.artifacts["candidates"].items():
        pairs[name] |= {
            "true": true_value(policy, env, Improve.gamma, episodes, seed),
            "estimate": pairs[name]["return_mean"],
            "return_mean": tacit.evaluate(policy, env, episodes, seed=seed).mean,
        }
    score = pairs[run.result["chosen"]]["return_mean"]
    return {**_choice(run), "pairs": pairs, "return_mean": score, "seconds": seconds}


def in_tables(source: Path | str, episodes: int, steps: int | None, seed: int) -> Any:
    is_sepsis = isinstance(source, Path)
    model = Model.sepsis(source) if is_sepsis else Model.random(seed, idle=source == "idle")
    run = _improved(model.log(episodes, seed), steps, seed)
    pairs = run.result["candidates"]
    for name, policy in run.artifacts["candidates"].items():
        true = model.value(policy, Improve.gamma)
        pairs[name] |= {"true": true, "estimate": pairs[name]["return_mean"]}
    return {**_choice(run), "pairs": pairs}


_TALLIED = [
    "pairs",
    "trusted",
    "covered",
    "widest",
    "widest share",
    "largest error",
    "gains claimed",
]


def tally(runs: list[dict[str, Any]]) -> dict[str, float]:
    """`covered` counts trusted pairs alone. The share and the error are of the true value."""
    pairs = [pair for run in runs for pair in run["pairs"].values() if "true" in pair]
    true, estimate, trusted = (
        np.array([pair[key] for pair in pairs]) for key in ("true", "estimate", "trusted")
    )
    low, high = np.array([pair["interval"] for pair in pairs]).T
    figures = (
        len(pairs),
        trusted.sum(),
        (trusted & (low <= true) & (true <= high)).sum(),
        (high - low).max(),
        ((high - low) / abs(true)).max(),
        abs(estimate / true - 1).max(),
        sum(run["improved"] for run in runs),
    )
    return dict(zip(_TALLIED, map(float, figures), strict=True))


def _choice(run: Run) -> dict[str, Any]:
    named = {key: run.result[key] for key in ("chosen", "improved")}
    return named | {"gain": run.result["estimate"]["gain"]}


def _improved(log: Episodes, steps: int | None, seed: int) -> Run:
    with warnings.catch_warnings(action="ignore", category=tacit.TacitWarning):
        return tacit.improve(log, steps=steps, seed=seed, progress=False)
