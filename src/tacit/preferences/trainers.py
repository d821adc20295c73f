"""Rounds of questions between a learner's rounds, or about a log and before a learner from it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tacit.core import arrays, trees
from tacit.core.registry import ALGORITHMS
from tacit.data.episodes import Episodes
from tacit.envs.rollouts import as_episodes
from tacit.nn import Policy
from tacit.preferences.interview import Interview
from tacit.rl import Problem, Trainer, trainer
from tacit.rl.loop import Loop
from tacit.runs.driver import Driver
from tacit.runs.spec import RunSpec

_FIRST, _LAST, _THINNING = 0.05, 0.75, 1.5
_LEARNER_ROUNDS = 4


def schedule(count: int, rounds: int) -> list[int]:
    """After how many of the learner's rounds each round of questions comes. They thin out."""
    shares = _FIRST + (_LAST - _FIRST) * np.linspace(0, 1, count) ** _THINNING
    return [min(math.ceil(share * rounds), rounds - 1) for share in shares]


class SimulatorTrainer(Loop):
    """The learner goes on with today's reward until the next round of questions is due."""

    def start(self) -> None:
        self.rounds = max(self.rounds, 2)  # One to explore, and one to learn.
        super().start()
        try:
            self.sampler = Interview(self.algorithm, self.problem, self.seed, self.folder)
        except BaseException:
            super().close()
            raise
        given = [0] * ("answers" in self.problem.inputs)
        self._due = given + schedule(len(self.sampler.totals) - len(given), self.rounds)

    @classmethod
    def batches(cls, algorithm: Any, problem: Problem) -> bool:
        return False

    def advance(self, rounds: int) -> list[dict[str, float]]:
        """While it waits for answers, it finishes none."""
        while (held := int(self.state.fits)) < len(self._due) and self._due[held] <= self.done:
            if (model := self.sampler.hold(held, self.state.model, self._recent)) is None:
                return []
            model, fits = arrays.to_device((model, np.int32(held + 1)))
            self._carry = self._carry._replace(state=self.state._replace(model=model, fits=fits))
        return super().advance(min(rounds, [*self._due, self.rounds][held] - self.done))

    def close(self) -> None:
        super().close()
        if isinstance(self.sampler, Interview):
            self.sampler.close()

    def _recent(self) -> tuple[Episodes, Policy]:
        assert self.problem.env is not None
        recent, width = arrays.to_host(self.state.recent), len(self._carry.returns)
        newest = (recent.cursor + np.arange(-(recent.size // width) * width, 0)) % recent.capacity
        copies = [trees.take(recent.rows, rows) for rows in newest.reshape(-1, width).T]
        policy = arrays.to_host(self.algorithm.behaviour_policy(self.state))
        return as_episodes(self.problem.env, copies), policy


class LogTrainer(Trainer):
    """A round is one of questions. The last is a whole run of the learner, in its own folder."""

    scheduled = False

    def start(self) -> None:
        self._updates = self.rounds
        self._learner: Driver | None = None
        super().start()
        self.sampler = Interview(self.algorithm, self.problem, self.seed, self.folder)
        self.rounds = len(self.sampler.totals) + 1
        self.round_steps = math.ceil(self._updates / self.rounds)

    def advance(self, rounds: int) -> list[dict[str, float]]:
        """While it waits for answers or for the learner, it finishes none."""
        state, log = self._state, self.problem.data
        if self.done == self.rounds - 1:
            if not (learner := self._learning()).trainer.finished:
                learner.advance(_LEARNER_ROUNDS)
                self._state = state._replace(learner=learner.policy)
                return []
            self._state = state._replace(learner=learner.finish().policy)
        elif model := self.sampler.hold(self.done, state.model, lambda: (log, None)):
            self._state = state._replace(model=model, fits=np.int32(self.done + 1))
        else:
            return []
        self.done += 1
        return [{}]

    def snapshot(self) -> dict[str, np.ndarray]:
        if self._learner is not None and not self.finished:
            self._learner.checkpoint()
        return trainer.capture(self._state._replace(learner=None))

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        stored = arrays.to_host(trainer.restore(self._state._replace(learner=None), snapshot))
        self._state = stored._replace(learner=self._state.learner)
        self.done = min(done, self.rounds - 1)

    def close(self) -> None:
        if self._learner is not None:
            self._learner.close()
        self.sampler.close()

    def _learning(self) -> Driver:
        if self._learner is None:
            method, out = self.algorithm, self.folder and self.folder / "learner"
            shared = {"history": method.history, "network": method.network}
            spec = RunSpec.prepare(
                ALGORITHMS.find(method.log_learner)(**shared),
                data=self.problem.data,
                reward=method.reward(self._state),
                init=self.problem.init,
                steps=self._updates,
                seed=self.seed,
                estimate=False,
            )
            self._learner = Driver(spec, out, resume=out is not None, evaluations=0)
        return self._learner
