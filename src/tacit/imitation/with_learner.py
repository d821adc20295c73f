"""What the methods share that turn demonstrations into a reward, and have a learner maximise it."""

from typing import Any, Self, TypeVar

import jax

from tacit.core import spaces
from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.settings import setting
from tacit.core.trees import Tree
from tacit.nn import Policy
from tacit.rl import Cadence, Learner, NeuralAlgorithm, Problem
from tacit.rl.ppo import PPO

S = TypeVar("S")


class WithLearner(NeuralAlgorithm[S]):
    """Its state has the learner's as `learner`."""

    learner: Learner = setting(PPO(gamma=0.95), "The learner that maximises the learnt reward.")

    @property
    def gamma(self) -> float:
        return 0.0 if self.learner.gamma is None else self.learner.gamma

    def metric_docs(self) -> dict[str, str]:
        return {**self.metrics, **self.learner.metrics}

    def resolve(self, problem: Problem) -> Self:
        learner, name = self.learner, type(self.learner).__name__
        if learner.vector_rewards == "only" or not learner.takes("reward"):
            raise SettingError(f"{name} can't maximise a learnt reward. Use PPO, SAC or DQN.")
        if not isinstance(problem.action_space, learner.action_spaces):
            raise SettingError(f"{name} can't act in {spaces.describe(problem.action_space)}.")
        resolved = self.replace(learner=learner.for_learnt_reward(problem).resolve(problem))
        if resolved.gamma == 1:
            raise SettingError("learner.gamma must be below 1: the absorbing state never ends.")
        return resolved

    def notes(self, problem: Problem) -> tuple[str, ...]:
        return super().notes(problem) + self.learner.notes(problem)

    def cadence(self, problem: Problem) -> Cadence:
        cadence = self.learner.cadence(problem)
        return cadence if self.learner.off_policy else cadence._replace(steps=800_000)

    def act(self, state: Any, obs: Tree, key: jax.Array) -> Array:
        return self.learner.act(state.learner, obs, key)

    def behaviour_policy(self, state: Any) -> Policy:
        return self.learner.behaviour_policy(state.learner)

    @property
    def only_samples(self) -> bool:
        return type(self).act is WithLearner.act and self.learner.only_samples

    @property
    def overlaps(self) -> bool:
        return self.learner.overlaps

    def policy(self, state: Any) -> Policy:
        return self.learner.policy(state.learner)

    def value_after_end(self, absorbing_reward: Array) -> Array:
        """Of the absorbing state that follows a termination, as the step before it counts it."""
        return self.gamma / (1 - self.gamma) * absorbing_reward
