"""The loop for tasks that take turns, each in a simulator of its own."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from tacit.core import arrays, seeds
from tacit.envs.host.host_vec import HostVecEnv
from tacit.inverse.related import Elsewhere, all_episodes
from tacit.rl import Problem, trainer
from tacit.rl.loop import Loop


class TaskLoop(Loop):
    """A round is in the simulator of the state's `task`. The others' episodes wait meanwhile."""

    cannot_record = "acts in several tasks. Use `tacit collect` instead"

    def start(self) -> None:
        super().start()
        self._collectors, self._sides, self._elsewhere = [], [], dict[int, HostVecEnv]()
        with contextlib.ExitStack() as stack:
            stack.callback(self.close)
            for task, data in enumerate(all_episodes(self.problem)):
                if data is self.problem.data:
                    break
                env: Any = data.env if isinstance(data, Elsewhere) else self.problem.env
                self._collectors.append(collector := self._collector(env, None))
                if isinstance(collector.envs, HostVecEnv):
                    self._elsewhere[task], self.path = collector.envs, "host"
                side = collector.start(seeds.key(self.seed, "task", task))
                self._sides.append(arrays.to_device((side, np.zeros(collector.envs.width, "f4"))))
            stack.pop_all()

    @classmethod
    def batches(cls, algorithm: Any, problem: Problem) -> bool:
        return False

    def advance(self, rounds: int) -> list[dict[str, float]]:
        if (task := int(self.state.task)) == len(self._collectors):
            return [self._round(self._plan)]
        own, (side, returns) = self._carry, self._sides[task]
        self._carry = own._replace(learner=side, returns=returns)
        try:
            return [self._round(self._plan._replace(learner=self._collectors[task]))]
        finally:
            self._sides[task] = self._carry.learner, self._carry.returns
            self._carry = own._replace(state=self.state)

    def snapshot(self) -> dict[str, np.ndarray]:
        found = super().snapshot() | trainer.capture(self._waiting)
        for task, envs in self._elsewhere.items():
            found |= {f"task-{task}/{key}": value for key, value in envs.snapshot().items()}
        return found

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        super().restore(done, snapshot)
        stored = trainer.restore(self._waiting, snapshot)["learner.envs.waiting"]
        for task, envs in self._elsewhere.items():
            if not envs.restore({k.removeprefix(f"task-{task}/"): v for k, v in snapshot.items()}):
                stored[task] = self._sides[task]
        self._sides = stored

    def close(self) -> None:
        super().close()
        for envs in getattr(self, "_elsewhere", {}).values():
            envs.close()

    @property
    def _waiting(self) -> dict[str, Any]:
        return {"learner.envs.waiting": self._sides}
