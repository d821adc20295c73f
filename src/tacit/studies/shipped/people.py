"""The study `people`."""

import itertools
import time
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

import numpy as np

import tacit
from tacit.core import storage
from tacit.core.errors import FileError, SettingError
from tacit.imitation.bc import BC
from tacit.imitation.flow_bc import FlowBC
from tacit.studies import Plan, Stage, Study, setting, stages, training
from tacit.studies.plan import record_scores, record_success
from tacit.studies.shipped.experts import MUJOCO, expert_file

Part = Literal["state", "keypoints", "paper", "pixels", "door", "mujoco"]

_METHODS: dict[str, Any] = {"flow-bc": FlowBC(), "bc": BC()}
_PUSH_T = "gym_pusht:gym_pusht/PushT-v0"
_KEYPOINTS = f"{_PUSH_T},obs_type=environment_state_agent_pos"
_TASKS: dict[str, tuple[str, Any]] = {
    "state": (_PUSH_T, "state"),
    "keypoints": (_KEYPOINTS, "state"),
    "paper": (_KEYPOINTS, "state"),
    "pixels": (f"{_PUSH_T},obs_type=pixels_agent_pos", {"pixels": "img", "agent_pos": "state[:2]"}),
    "door": ("gymnasium_robotics:AdroitHandDoor-v1", None),
}
"""Each part's environment, and what it reads as the observation."""
_CORNERS = np.array(
    [(-60, 0), (60, 0), (60, 30), (-60, 30), (-15, 30), (15, 30), (15, 120), (-15, 120)]
)
"""Of the T's two bars, in its own frame and in the environment's order."""
_PAPERS_DEMONSTRATIONS, _MORE_STEPS, _MUJOCO_EPISODES = 90, 60_000, 10


class People(Study):
    """Cloning people: `flow-bc` beside `bc`, in Push-T and Adroit's door.

    Both have their default settings, and the final policy is scored. Push-T's score is "max
    reward". The part mujoco has machine experts instead.
    """

    seeds: int = setting(3, "How many seeds each experiment has. Pixels have one.", at_least=1)
    data: str | None = setting(
        None,
        "A folder with Diffusion Policy's pusht.zarr and DAPG's adroit_door.pickle. "
        "Without it, only the part mujoco can run.",
    )
    experts: str | None = setting(
        None,
        "A folder with the policies hopper.npz, walker2d.npz and halfcheetah.npz. "
        "Without it, the part mujoco is left out.",
    )
    parts: tuple[Part, ...] = setting(get_args(Part), "The experiments to run.")
    steps: int | None = setting(
        None,
        f"Updates of every run. Default: each method's own, and {_MORE_STEPS:,} for keypoints.",
        at_least=1,
    )
    episodes: int = setting(200, "Episodes in each evaluation.", at_least=1)

    quick: ClassVar = {"seeds": 1, "parts": ("state", "paper"), "steps": 200, "episodes": 2}

    def plan(self, plan: Plan) -> None:
        of_people = [part for part in self.parts if part != "mujoco" and self.data is not None]
        of_machines = self.experts is not None and "mujoco" in self.parts
        if not (of_people or of_machines):
            raise SettingError("This study needs demonstrations. Give --data, or --experts.")
        for seed, part in itertools.product(range(self.seeds), of_people):
            if part != "pixels" or seed == 0:
                self._clone_people(plan, part, seed)
        if of_people:
            plan.table("Highest reward", metric="max reward")
            plan.table("Success rate", metric="success rate")
            plan.table("CPU seconds, with the evaluation", metric="seconds")
        if of_machines:
            for seed, env in itertools.product(range(self.seeds), MUJOCO):
                self._clone_machine(plan, env, seed)
            plan.table("From machine experts", metric="return", task=list(MUJOCO))

    def _clone_people(self, plan: Plan, part: str, seed: int) -> None:
        options: dict[str, Any] = {"steps": self.steps, "episodes": self.episodes, "seed": seed}
        if part == "keypoints":
            options["steps"] = self.steps or _MORE_STEPS
        path = self._file("adroit_door.pickle" if part == "door" else "pusht.zarr")
        for name in _METHODS if part in ("state", "door") else ["flow-bc"]:
            run = Stage.verbatim(
                on_people, algorithm=_METHODS[name], path=path, part=part, **options
            )
            record_success(plan, run, name, part, seed)
            plan.record(run["cpu"], method=name, task=part, seed=seed, metric="seconds")

    def _clone_machine(self, plan: Plan, env: str, seed: int) -> None:
        assert self.experts is not None
        few, expert = min(self.episodes, _MUJOCO_EPISODES), expert_file(self.experts, env)
        data = Stage(stages.demonstrate, expert=expert, env=env, episodes=few, seed=seed)
        for name, method in _METHODS.items():
            run = training(method, env, data=data, steps=self.steps, episodes=few, seed=seed)
            record_scores(plan, run, name, env, seed)

    def _file(self, name: str) -> Path:
        assert self.data is not None
        if not (path := storage.existing(self.data) / name).exists():
            raise FileError(f"{self.data} holds no {name}. Add it, or choose other --parts.")
        return path


def on_people(algorithm: Any, path: Path, part: str, **options: Any) -> dict[str, Any]:
    """It loads its own data, as frames on disk can't pass from one stage to another."""
    env, obs = _TASKS[part]
    start, data = time.process_time(), tacit.load(path, obs=obs)
    if env == _KEYPOINTS:
        data = data[: _PAPERS_DEMONSTRATIONS if part == "paper" else None]
        data = data.replace(observations=keypoints(data.observations))
    return stages.train(algorithm, env, data=data, **options) | {"cpu": time.process_time() - start}


def keypoints(states: np.ndarray) -> dict[str, np.ndarray]:
    """What the environment observes, from the pusher's x and y and the T's x, y and angle."""
    place, turn = states[:, 2:4] @ [1, 1j], np.exp(1j * states[:, 4])
    corners = place[:, None] + turn[:, None] * (_CORNERS @ [1, 1j])
    pairs = np.stack([corners.real, corners.imag], axis=-1)
    return {"agent_pos": states[:, :2], "environment_state": pairs.reshape(len(states), -1)}
