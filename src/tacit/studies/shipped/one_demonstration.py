"""The study `one-demonstration`."""

import itertools
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from tacit.core.errors import SettingError
from tacit.imitation.dac import DAC
from tacit.rl.sac import SAC
from tacit.studies import Plan, Stage, Study, setting, training
from tacit.studies.plan import record_curve, record_scores
from tacit.studies.shipped.experts import MUJOCO, expert_file, summarise
from tacit.studies.stages import demonstrate

Part = Literal["actions", "observations", "reward", "sparse"]

_IMITATORS = {"actions": DAC(), "observations": DAC(actions=False)}
_NAMES = {"actions": "dac", "observations": "dac, no actions"}
_WALKER, _CAR = "Walker2d-v5", "MountainCarContinuous-v0"
_EVALUATIONS, _COMPARED, _DRIVES = 20, 5, 5


class OneDemonstration(Study):
    """DAC from one demonstration, with and without its actions, and the SAC that it stands on.

    Both have their default settings, and the final policy is scored. Each seed has its own
    demonstration.
    """

    seeds: int = setting(3, "How many seeds each experiment has.", at_least=1)
    experts: str | None = setting(
        None,
        "A folder with the policies hopper.npz, walker2d.npz and halfcheetah.npz. "
        "Without it, the parts actions and observations are left out.",
    )
    parts: tuple[Part, ...] = setting(get_args(Part), "The experiments to run.")
    steps: int | None = setting(None, "Steps of every run. Default: each method's own.", at_least=1)
    episodes: int = setting(10, "Episodes in each evaluation.", at_least=1)

    quick: ClassVar = {"seeds": 1, "parts": ("sparse",), "steps": 1024, "episodes": 2}

    def plan(self, plan: Plan) -> None:
        imitating = [part for part in self.parts if part in _IMITATORS]
        if self.experts is not None and imitating:
            for seed, env, part in itertools.product(range(self.seeds), MUJOCO, imitating):
                self._imitate(plan, self.experts, part, env, seed)
            plan.table("Share of the demonstration's return", metric="share")
            plan.table(
                "Steadiness",
                metric="steadiness",
                caption=f"The mean of the last {_COMPARED} evaluations over that of the best.",
            )
            plan.curves("Return by steps taken", x="step", metric="interim return")
        elif {*self.parts} <= {*_IMITATORS}:
            raise SettingError("The demonstrations come from experts. Give --experts.")

        for seed in range(self.seeds):
            if "reward" in self.parts:
                record_scores(plan, self._train(SAC(), _WALKER, seed), "sac", _WALKER, seed)
            if "sparse" in self.parts:
                drives = Stage(demonstrate, expert=swing, env=_CAR, episodes=_DRIVES, seed=seed)
                for name, data in {"sac": None, "sac --data": drives}.items():
                    record_scores(plan, self._train(SAC(), _CAR, seed, data=data), name, _CAR, seed)
        if {"reward", "sparse"} & {*self.parts}:
            plan.table("With the reward", metric="return", method=["sac", "sac --data"])

    def _imitate(self, plan: Plan, experts: str, part: str, env: str, seed: int) -> None:
        data = Stage(demonstrate, expert=expert_file(experts, env), env=env, episodes=1, seed=seed)
        run = self._train(_IMITATORS[part], env, seed, data=data, evaluations=_EVALUATIONS)
        shown = Stage(summarise, data=data)["return_mean"]
        figures = Stage(held, returns=run["curve"]["return"], shown=shown)
        labels: dict[str, Any] = {"method": _NAMES[part], "task": env, "seed": seed}
        record_scores(plan, run, *labels.values())
        record_curve(plan, run, **labels)
        for metric in ("share", "steadiness"):
            plan.record(figures[metric], metric=metric, **labels)

    def _train(self, method: Any, env: str, seed: int, **options: Any) -> Stage:
        return training(method, env, seed=seed, steps=self.steps, episodes=self.episodes, **options)


def held(returns: list[float], shown: float) -> dict[str, float]:
    """How much of the demonstration's return a curve ends with, and how much of its own best."""
    last, best = np.mean(returns[-_COMPARED:]), np.mean(sorted(returns)[-_COMPARED:])
    return {"share": returns[-1] / shown, "steadiness": float(last / best)}


def swing(observation: np.ndarray) -> np.ndarray:
    """Push the car the way that it is moving."""
    return np.where(observation[1:] < 0, -1, 1).astype(np.float32)
