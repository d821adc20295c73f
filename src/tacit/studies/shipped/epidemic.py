"""The study `epidemic`."""

import contextlib
import itertools
import typing
from typing import Any, ClassVar, Literal

import numpy as np

import tacit
from tacit.core import seeds
from tacit.core.errors import SettingError
from tacit.envs import factory
from tacit.envs.builtin.epidemic.regions import find_region
from tacit.envs.factory import objectives_of
from tacit.nn import Policy
from tacit.report import charts
from tacit.rl import Algorithm
from tacit.rl.dqn import DQN
from tacit.studies import Plan, Stage, Study, setting, training
from tacit.studies.shipped import lockdowns
from tacit.tradeoffs.front import Front, Point, dominated, share
from tacit.tradeoffs.goal_dqn import GoalDQN
from tacit.tradeoffs.measuring import front_seed
from tacit.tradeoffs.nsga2 import NSGA2

Method = Literal[
    "nsga2",
    "nsga2-published",
    "goal-dqn",
    "goal-dqn-constrained",
    "goal-dqn-published",
    "dqn",
    "rule-of-thumb",
    "hindsight",
]

_LEARNERS: dict[str, tuple[Algorithm[Any], int | None]] = {
    "nsga2": (NSGA2(), None),
    "nsga2-published": (NSGA2(hidden=(64,), trials=30), 15_600_000),
    "goal-dqn": (GoalDQN(), None),
    "goal-dqn-constrained": (GoalDQN(constrained=True), None),
    "goal-dqn-published": (GoalDQN(conditioned=False), None),
}
"""Each with its steps, if they aren't its default."""

_CEILINGS = [("deaths", 20_000), ("deaths", 40_000), ("gdp_loss", 40), ("gdp_loss", 80)]
_WEIGHTS = {"equal": (0.5, 0.5), "on the other cost": None}
_SHARE, _EVEN, _KEPT = "hypervolume share", "share without midpoints", "ceiling kept"
_RISK, _UNDER_A_CEILING = 0.05, ("nsga2", "goal-dqn-constrained")
_UNDER_CEILING = [_KEPT, "deaths", "gdp_loss"]


class EpidemicStudy(Study):
    """Deaths against GDP in an epidemic.

    Each week a policy chooses whether to lock down (Colas et al. 2021). A front is scored by its
    hypervolume below 70,000 deaths and 200 billion euros, as a share of that box. For one seed,
    every method is measured on the same epidemics. Only hindsight has seen them: it searches for
    each epidemic's own best plan, and shows about how much a policy could still gain.

    This is a research model, fitted to France in spring 2020, and no basis for public-health
    advice.
    """

    seeds: int = 3
    region: str = setting("IDF", "The region.")
    methods: tuple[Method, ...] = setting(typing.get_args(Method), "The methods and baselines.")
    episodes: int = setting(1000, "Epidemics on which each point is measured.", at_least=1)
    steps: int | None = setting(None, "Steps of each run. Default: the method's own.", at_least=1)
    dqns: int = setting(6, "Separate DQNs, at evenly spaced weights.", at_least=2)
    tries: int = setting(4000, "Plans that hindsight tries for each epidemic.", at_least=2)

    quick: ClassVar = {
        "seeds": 1,
        "methods": ("nsga2", "rule-of-thumb", "hindsight"),
        "episodes": 32,
        "steps": 2_000_000,
        "tries": 500,
    }

    def plan(self, plan: Plan) -> None:
        env = f"tacit/Epidemic-v0,region={find_region(self.region).region}"
        stages = {(m, s): self._stage(m, env, s) for s in range(self.seeds) for m in self.methods}
        for (method, seed), stage in stages.items():
            labels: dict[str, Any] = {"method": method, "task": self.region, "seed": seed}
            plan.record(stage["share"], metric=_SHARE, **labels)
            if method.startswith("goal-dqn"):
                plan.record(stage["even"], metric=_EVEN, **labels)
            if method in _UNDER_A_CEILING:
                for (index, case), metric in itertools.product(enumerate(_cases()), _UNDER_CEILING):
                    plan.record(stage["ceilings"][index][metric], metric=metric, **labels, **case)
        plan.table("Hypervolume", columns="metric", metric=[_SHARE, _EVEN])
        first = {method: stages[method, 0]["means"] for method in self.methods}
        plan.charts("The fronts of seed 0", Stage(draw, fronts=first, env=env))
        if set(_UNDER_A_CEILING) & set(self.methods):
            plan.table(
                "Ceilings",
                rows=["ceiling", "weights", "method"],
                columns="metric",
                metric=_UNDER_CEILING,
                caption="The share of epidemics that end within the ceiling, and the mean costs.",
            )

    def _stage(self, method: Method, env: str, seed: int) -> Stage:
        common = {"env": env, "episodes": self.episodes, "seed": seed}
        if method == "rule-of-thumb":
            return Stage.verbatim(baseline, search=lockdowns.rule_of_thumb, **common)
        if method == "hindsight":
            return Stage.verbatim(baseline, search=lockdowns.hindsight, tries=self.tries, **common)
        if method == "dqn":
            learners = (DQN(weights=(1 - b, b)) for b in np.linspace(0, 1, self.dqns).tolist())
            runs = (training(dqn, env, steps=self.steps, episodes=1, seed=seed) for dqn in learners)
            return Stage.verbatim(measure, policies=[run["policy"] for run in runs], **common)
        algorithm, steps = _LEARNERS[method]
        return Stage.verbatim(learn, algorithm=algorithm, steps=self.steps or steps, **common)


def learn(
    algorithm: Algorithm[Any], env: str, steps: int | None, episodes: int, seed: int
) -> dict[str, Any]:
    options: dict[str, Any] = {"steps": steps, "episodes": episodes, "seed": seed}
    front = tacit.train(algorithm, env, **options, evaluations=0, progress=False).front
    assert front is not None
    found = _scored(front.means, env)
    if isinstance(algorithm, GoalDQN):
        found["even"] = share(front.means[: algorithm.points], front.objectives)
    if isinstance(algorithm, NSGA2) or (front.agent is not None and front.agent.constrained):
        found["ceilings"] = _ceilings(front, env, episodes, seed)
    return found


def measure(policies: list[Policy], env: str, episodes: int, seed: int) -> dict[str, Any]:
    return _scored(Front.measure(policies, env, episodes, seed=front_seed(seed)).means, env)


def baseline(search: Any, env: str, episodes: int, seed: int, **options: Any) -> dict[str, Any]:
    return _scored(search(factory.resolve(env), episodes, front_seed(seed), **options), env)


def draw(fronts: dict[str, np.ndarray], env: str) -> charts.Chart:
    deaths, gdp_loss = objectives_of(factory.resolve(env))
    ordered = {method: means[means[:, 1].argsort()] for method, means in fronts.items()}
    curves = [
        charts.Line(method, means[:, 1], means[:, 0], markers=method != "hindsight")
        for method, means in ordered.items()
    ]
    return charts.lines("", curves, x_label=gdp_loss.label, y_label=deaths.label)


def _scored(means: np.ndarray, env: str) -> dict[str, Any]:
    objectives = objectives_of(factory.resolve(env))
    undominated = means[~dominated(means, objectives)]
    return {"means": undominated, "share": share(means, objectives)}


def _cases() -> list[dict[str, Any]]:
    return [{"ceiling": f"{n} {most:,}", "weights": w} for n, most in _CEILINGS for w in _WEIGHTS]


def _ceilings(front: Front, env: str, episodes: int, seed: int) -> list[dict[str, float]]:
    """For each of `_cases`, how often the agent kept the ceiling, and what that cost."""
    asked = [(name, most, weights) for name, most in _CEILINGS for weights in _WEIGHTS.values()]

    def pick(name: str, most: float, weights: Any) -> Point:
        limits: dict[str, Any] = {"at_most": {name: most}, "risk": _RISK}
        if front.agent is not None:
            return front.answer(env, weights, episodes=episodes, seed=seed, **limits)
        with contextlib.suppress(SettingError):
            return front.best(weights, **limits)
        return front.nearest({name: 0})

    policies = [pick(*case).policy for case in asked]
    points = Front.measure(policies, env, episodes, seed=seeds.derive(seed, "ceilings")).points
    return [
        {
            _KEPT: (point.totals[:, front.names.index(name)] <= most).mean(),
            **dict(zip(front.names, point.mean, strict=True)),
        }
        for (name, most, _), point in zip(asked, points, strict=True)
    ]
