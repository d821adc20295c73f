"""The study `meta-airl`."""

from typing import ClassVar, Literal

from tacit.imitation.airl import AIRL
from tacit.inverse.meta_airl import MetaAIRL
from tacit.rl.ppo import PPO
from tacit.studies import Plan, Study, setting
from tacit.studies.five_steps import RETRAINED, RETURN, FiveSteps, Method

Car = Literal["left-target", "right-target"]

_LEARNER = PPO(initial_std=1.0)
"""A car that explores more timidly may never find a flag."""


class MetaAIRLStudy(Study):
    """Meta-AIRL against plain AIRL.

    Two mountain cars share a valley, and want the flag on opposite sides. Meta-AIRL learns where
    its reward should start from n demonstrations of both, and then adapts to m others of one.
    Plain AIRL has those m alone. Both rewards see only the state (Gleave and Habryka 2018).
    """

    seeds: int = 3
    cars: tuple[Car, ...] = setting(("left-target", "right-target"), "The cars' tasks.")
    methods: tuple[Literal["meta-airl", "airl"], ...] = setting(
        ("meta-airl", "airl"), "The methods that the cars use."
    )
    m: tuple[int, ...] = setting((1, 5, 100), "Demonstrations of the test car.", at_least=1)
    n: int = setting(100, "Demonstrations of each car in meta-learning.", at_least=1)
    steps: int = setting(204_800, "Steps of each run on one car.", at_least=1)
    meta_steps: int = setting(1_024_000, "Steps of meta-learning.", at_least=1)
    reachers: tuple[int, ...] = setting((0,), "Reacher's tasks, for plain AIRL.", at_least=0)
    reacher_m: int = setting(100, "Demonstrations of each of Reacher's tasks.", at_least=1)
    reacher_steps: int = setting(102_400, "Steps of each run on Reacher.", at_least=1)

    quick: ClassVar = {
        "seeds": 1,
        "cars": ("left-target",),
        "methods": ("meta-airl",),
        "m": (1,),
        "n": 1,
        "steps": 40_960,
        "meta_steps": 40_960,
        "reachers": (),
    }

    def plan(self, plan: Plan) -> None:
        if self.cars:
            self._cars(plan)
        if self.reachers:
            self._reachers(plan)

    def _cars(self, plan: Plan) -> None:
        airl = AIRL(state_only=True, learner=_LEARNER)
        methods = {
            "meta-airl": Method(MetaAIRL(airl=airl), self.steps, self.meta_steps),
            "airl": Method(airl, self.steps),
        }
        experiment = FiveSteps(
            tasks={car: f"tacit/MountainCarGoals-v0,task={car}" for car in self.cars},
            tests=dict.fromkeys(self.cars, self.cars),
            expert=Method(_LEARNER, self.steps),
            methods={name: methods[name] for name in self.methods},
            learner=Method(_LEARNER, self.steps),
            m=self.m,
            n=[self.n],
            gamma=0.99,
        )
        for seed in range(self.seeds):
            experiment.plan(plan, seed)
        plan.curves("The methods' policies", x="m", log_x=True, metric=RETURN, task=self.cars)
        plan.curves("PPO on their rewards", x="m", log_x=True, metric=RETRAINED, task=self.cars)
        plan.table("The cars", rows=["task", "method", "m"], columns="metric", task=self.cars)

    def _reachers(self, plan: Plan) -> None:
        tasks = {f"reacher {task}": f"tacit/ReacherGoal-v0,task={task}" for task in self.reachers}
        experiment = FiveSteps(
            tasks=tasks,
            tests=dict.fromkeys(tasks, ()),
            expert=Method(PPO(), self.reacher_steps),
            methods={"airl": Method(AIRL(), self.reacher_steps)},
            learner=Method(PPO(), self.reacher_steps),
            m=[self.reacher_m],
            gamma=0.95,
        )
        for seed in range(self.seeds):
            experiment.plan(plan, seed)
        plan.table("AIRL on Reacher", columns=["metric", "task"], task=list(tasks))
