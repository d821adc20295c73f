"""The study `few-shot-jungle`."""

from typing import Any, ClassVar, Literal, get_args

import tacit
from tacit.envs import factory
from tacit.envs.tabular.toy_text import tabulate
from tacit.inverse import heat_maps
from tacit.inverse.across_tasks import PooledIRL, PopulationIRL
from tacit.inverse.matching import MCEIRL
from tacit.nn import Reward
from tacit.report.charts import Chart
from tacit.rl import tabular
from tacit.rl.value_iteration import ValueIteration
from tacit.studies import Plan, Stage, Study, setting
from tacit.studies.five_steps import RETRAINED, RETURN, FiveSteps, Method

Taste = Literal["soda", "water", "both"]

_TASTES = get_args(Taste)
_METHODS = _POPULATION, _SINGLE, _POOLED = "population-irl", "mce-irl", "pooled-irl"


class FewShotJungle(Study):
    """A new task's reward from a few demonstrations.

    Three experts cross the same jungle, and like soda, water or both. Each taste in turn is the
    test task, with m demonstrations of its own and n of each of the other two. The experts plan
    with causal entropy. Every return is exact, and on the true reward (Gleave and Habryka 2018).
    """

    size: Literal["9x9", "4x4"] = setting("9x9", "The jungle's map.")
    tastes: tuple[Taste, ...] = setting(_TASTES, "The test tasks.")
    m: tuple[int, ...] = setting(
        (0, 1, 2, 5, 10, 20, 50, 100), "Demonstrations of the test task.", at_least=0
    )
    n: tuple[int, ...] = setting((1000,), "Demonstrations of each training task.", at_least=1)
    lambdas: tuple[float, ...] = setting(
        (0.0001, 0.01, 1.0), "Fixed values of λ to compare with the chosen one.", at_least=0
    )

    quick: ClassVar = {"seeds": 1, "tastes": ("soda",), "m": (0, 1), "n": (100,), "lambdas": ()}

    def plan(self, plan: Plan) -> None:
        fixed = {f"{_POPULATION}, λ={x:g}": PopulationIRL(regularisation=x) for x in self.lambdas}
        methods = {_POPULATION: PopulationIRL(), _SINGLE: MCEIRL(), _POOLED: PooledIRL(), **fixed}
        experiment = FiveSteps(
            tasks={likes: f"tacit/Jungle-v0,size={self.size},likes={likes}" for likes in _TASTES},
            tests={taste: [other for other in _TASTES if other != taste] for taste in self.tastes},
            expert=Method(ValueIteration(backup="causal")),
            methods={name: Method(algorithm) for name, algorithm in methods.items()},
            learner=Method(ValueIteration()),
            m=self.m,
            n=self.n,
            gamma=1.0,
            episodes=10,
        )
        for seed in range(self.seeds):
            experiment.plan(plan, seed)
        for task in self.tastes:
            best = Stage(optimal_return, env=experiment.tasks[task])
            plan.record(best, method="optimal", task=task, seed=None, metric=RETRAINED)
        self._report(plan, list(fixed))
        if fewest := min(filter(None, self.m), default=0):
            self._choices(plan, experiment, fewest)

    def _report(self, plan: Plan, fixed: list[str]) -> None:
        shown: dict[str, Any] = {"x": "m", "log_x": True, "lines": ["method", "n"][: len(self.n)]}
        compared: dict[str, Any] = {"metric": RETRAINED, "method": [*_METHODS, "optimal"]}
        plan.curves("Value iteration on the inferred reward", **compared, **shown)
        plan.table("The same in figures", rows=["method", "n", "m"], **compared)
        if fixed:
            compared["method"] = [_POPULATION, *fixed, "optimal"]
            plan.curves("The choice of λ, over all tastes", panels=[], **compared, **shown)
        plan.curves(
            "The methods' own policies",
            metric=RETURN,
            method=[*_METHODS, "expert"],
            caption="They draw their actions as the expert does, so its return is theirs to match.",
            **shown,
        )

    def _choices(self, plan: Plan, experiment: FiveSteps, m: int) -> None:
        """The λ that each seed chose, and the first seed's rewards."""
        n, drawn = max(self.n), []
        for task in self.tastes:
            runs = [experiment.run(_POPULATION, task, seed, m, n) for seed in range(self.seeds)]
            for seed, run in enumerate(runs):
                labels: dict[str, Any] = {"method": _POPULATION, "task": task, "seed": seed}
                plan.record(run["regularisation"], metric="chosen λ", n=n, **labels)
            rewards = {
                _POPULATION: runs[0]["reward"],
                _SINGLE: experiment.run(_SINGLE, task, 0, m)["reward"],
            }
            drawn.append(Stage(reward_maps, task=task, env=experiment.tasks[task], rewards=rewards))
        plan.table("The λ chosen on the training tasks", metric="chosen λ")
        caption = "Seed 0. The arrows are the best policy for each reward, and a square is staying."
        plan.charts(f"Rewards inferred with m = {m}", *drawn, caption=caption)


def optimal_return(env: str) -> float | None:
    return tacit.plan(env).expected_return


def reward_maps(task: str, env: str, rewards: dict[str, Reward]) -> list[Chart]:
    jungle = tabulate(factory.resolve(env))
    each = {name: tabular.state_rewards(r, jungle.observation_space) for name, r in rewards.items()}
    return [
        heat_maps.reward_map(
            f"{task}: {name}", jungle, own, tacit.plan(jungle, reward=own).probabilities[0].T
        )
        for name, own in {"true reward": heat_maps.true_rewards(jungle), **each}.items()
    ]
