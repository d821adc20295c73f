"""The study `imitation`."""

import itertools
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

from tacit.core import seeds, storage
from tacit.core.errors import FileError, SettingError
from tacit.imitation.airl import AIRL
from tacit.imitation.bc import BC
from tacit.imitation.dac import DAC
from tacit.imitation.dagger import DAgger
from tacit.imitation.gail import GAIL
from tacit.rl.ppo import PPO
from tacit.studies import Plan, Stage, Study, setting, training
from tacit.studies.plan import record_curve, record_scores
from tacit.studies.shipped.experts import MUJOCO, expert_file, summarise
from tacit.studies.stage import Pending
from tacit.studies.stages import demonstrate, scoring

Part = Literal[
    "cartpole", "pendulum", "always-left", "acrobot", "labels", "mujoco", "hopper", "halfcheetah"
]
_WITH_EXPERTS = {"mujoco", "hopper", "halfcheetah"}

_ALWAYS_LEFT, _LABELS = "CartPole-v1, always left", "Pendulum-v1, few labels"
_EPISODE_STEPS = 200
"""The length of an episode of Pendulum."""

_MUJOCO_SEEDS, _MUJOCO_EPISODES = 3, 10
"""The episodes are those recorded from the expert, and those of each evaluation."""

_ENSEMBLE = BC(members=4, validation=0)
_GENTLE = GAIL(gradient_penalty=0.02, learner=PPO(gamma=0.97, learning_rate=3e-5))
_GENTLE_STEPS = 4_000_000
_ON_HOPPER: dict[str, Any] = {
    "gail": GAIL(),
    "airl": AIRL(),
    "dac": DAC(),
    "dac, no cloning": DAC(cloning=0),
}


class Imitation(Study):
    """BC, DAgger, GAIL, AIRL and DAC.

    Every method has its default settings, unless its name says otherwise. Its final policy is
    scored on the environment's own reward, which it never saw. "ppo on airl's reward" is a fresh
    learner on AIRL's saved reward.
    """

    data: str | None = setting(
        None,
        "A folder with the imitation library's cartpole_final.npz and pendulum_final.npz. "
        "Default: record PPO experts instead.",
    )
    experts: str | None = setting(
        None,
        "A folder with the policies hopper.npz, walker2d.npz and halfcheetah.npz. "
        "Without it, the parts mujoco, hopper and halfcheetah are left out.",
    )
    parts: tuple[Part, ...] = setting(get_args(Part), "The experiments to run.")
    demonstrations: int = setting(50, "Episodes recorded from each expert.", at_least=1)
    labels: tuple[int, ...] = setting(
        (200, 400, 800, 1600, 3200, 6400), "The label budgets of DAgger and BC.", at_least=1
    )
    steps: int | None = setting(
        None, "Steps of every run, apart from DAgger's. Default: each method's own.", at_least=1
    )
    episodes: int = setting(100, "Episodes in each evaluation.", at_least=1)

    quick: ClassVar = {
        "seeds": 1,
        "parts": ("always-left", "labels"),
        "demonstrations": 10,
        "labels": (200, 400),
        "steps": 2048,
        "episodes": 10,
    }

    def plan(self, plan: Plan) -> None:
        for seed in range(self.seeds):
            if "cartpole" in self.parts:
                self._compare(plan, "CartPole-v1", "cartpole_final.npz", seed)
            if "pendulum" in self.parts:
                airl = self._compare(plan, "Pendulum-v1", "pendulum_final.npz", seed)
                fresh = self._train(PPO(), "Pendulum-v1", seed, reward=airl["reward"])
                record_scores(plan, fresh, "ppo on airl's reward", "Pendulum-v1", seed)
            if "always-left" in self.parts:
                self._end_early(plan, _ALWAYS_LEFT, "CartPole-v1", always_left, seed)
            if "acrobot" in self.parts:
                expert = self._expert(env := "Acrobot-v1", seed)
                self._end_early(plan, env, env, expert, seed)
            if "labels" in self.parts:
                self._sweep_labels(plan, "Pendulum-v1", seed)
        if self.experts is not None:
            self._walk(plan, self.experts)
        elif {*self.parts} <= _WITH_EXPERTS:
            raise SettingError("The parts in MuJoCo need their experts. Give --experts.")
        self._report(plan)

    def _walk(self, plan: Plan, experts: str) -> None:
        for env, seed in itertools.product(MUJOCO, range(min(self.seeds, _MUJOCO_SEEDS))):
            compared = "hopper" in self.parts and (env, seed) == ("Hopper-v5", 0)
            continued = "halfcheetah" in self.parts and env == "HalfCheetah-v5"
            if not (compared or continued or "mujoco" in self.parts):
                continue
            expert = expert_file(experts, env)
            scored = scoring(expert, env, episodes=self._few, seed=seed)
            record_scores(plan, scored, "expert", env, seed)
            data = Stage(demonstrate, expert=expert, env=env, episodes=self._few, seed=seed)
            given: dict[str, Any] = {"data": data, "episodes": self._few}
            record_scores(plan, clone := self._train(BC(), env, seed, **given), "bc", env, seed)
            if "mujoco" in self.parts:
                run = self._train(_ENSEMBLE, env, seed, **given)
                record_scores(plan, run, "bc, 4 members", env, seed)
            if compared:
                self._compare_on(plan, env, expert, data)
            if continued:
                given |= {"init": clone["policy"], "steps": self.steps or _GENTLE_STEPS}
                run = self._train(_GENTLE, env, seed, **given)
                record_scores(plan, run, "gentle gail from bc", env, seed)

    def _compare_on(self, plan: Plan, env: str, expert: Path, data: Stage) -> None:
        asked = self._train(DAgger(), env, 0, expert=expert, episodes=self._few)
        record_scores(plan, asked, "dagger", env, 0)
        for name, method in _ON_HOPPER.items():
            points = 20 * method.inputs.env
            run = self._train(method, env, 0, data=data, episodes=self._few, evaluations=points)
            record_scores(plan, run, name, env, 0)
            if points:
                record_curve(plan, run, method=name, task=env, seed=0)

    @property
    def _few(self) -> int:
        return min(self.episodes, _MUJOCO_EPISODES)

    def _compare(self, plan: Plan, env: str, file: str, seed: int) -> Stage:
        data: Path | Stage
        if self.data is None:
            data = self._demonstrations(plan, env, env, self._expert(env, seed), seed)
        else:
            if not (data := storage.existing(self.data) / file).is_file():
                raise FileError(f"{self.data} holds no {file}. Add it, or leave out --data.")
            if seed == 0:  # The file's returns are the same for every seed.
                record_scores(plan, Stage(summarise, data=data), "expert", env, None)
        for name, method in {"bc": BC(), "gail": GAIL(), "airl": AIRL()}.items():
            record_scores(plan, run := self._train(method, env, seed, data=data), name, env, seed)
        return run

    def _end_early(self, plan: Plan, task: str, env: str, expert: Any, seed: int) -> None:
        data = self._demonstrations(plan, task, env, expert, seed)
        record_scores(plan, self._train(GAIL(), env, seed, data=data), "gail", task, seed)

    def _sweep_labels(self, plan: Plan, env: str, seed: int) -> None:
        if odd := [labels for labels in self.labels if labels % _EPISODE_STEPS]:
            raise SettingError(f"Labels come in episodes of {_EPISODE_STEPS}, so not {odd[0]}.")
        expert = self._expert(env, seed)
        self._score(plan, _LABELS, env, expert, seed)
        for labels in self.labels:
            count = labels // _EPISODE_STEPS
            data = Stage(demonstrate, expert=expert, env=env, episodes=count, seed=seed)
            cloned = self._train(BC(), env, seed, data=data)
            asked = self._train(DAgger(), env, seed, expert=expert, steps=labels)
            record_scores(plan, cloned, "bc", _LABELS, seed, labels=labels)
            record_scores(plan, asked, "dagger", _LABELS, seed, labels=labels)

    def _expert(self, env: str, seed: int) -> Pending:
        """It has a seed of its own, so that no learner starts from the network that it did."""
        return self._train(PPO(), env, seeds.derive(seed, "expert"))["policy"]

    def _demonstrations(self, plan: Plan, task: str, env: str, expert: Any, seed: int) -> Stage:
        self._score(plan, task, env, expert, seed)
        return Stage(demonstrate, expert=expert, env=env, episodes=self.demonstrations, seed=seed)

    def _score(self, plan: Plan, task: str, env: str, expert: Any, seed: int) -> None:
        scored = scoring(expert, env, episodes=self.episodes, seed=seed)
        record_scores(plan, scored, "expert", task, seed)

    def _train(self, method: Any, env: str, seed: int, **options: Any) -> Stage:
        options = {"steps": self.steps, "episodes": self.episodes, **options}
        return training(method, env, seed=seed, **options)

    def _report(self, plan: Plan) -> None:
        if {"cartpole", "pendulum"} & {*self.parts}:
            plan.table("From demonstrations", metric="return", task=["CartPole-v1", "Pendulum-v1"])
        if {"always-left", "acrobot"} & {*self.parts}:
            plan.table(
                "Experts that end their episodes early",
                columns=["task", "metric"],
                task=[_ALWAYS_LEFT, "Acrobot-v1"],
                caption="A learnt reward that is always positive would teach survival here.",
            )
        if self.experts is not None and _WITH_EXPERTS & {*self.parts}:
            plan.table(f"From {self._few} demonstrations", metric="return", task=list(MUJOCO))
        if self.experts is not None and "hopper" in self.parts:
            plan.curves("Return by steps taken", x="step", log_x=True, metric="interim return")
        if "labels" in self.parts:
            chosen: dict[str, Any] = {"metric": "return", "task": _LABELS}
            plan.curves("DAgger against BC", x="labels", log_x=True, **chosen)
            plan.table("Return by label budget", rows="labels", columns="method", **chosen)


def always_left(observation: Any) -> int:
    return 0
