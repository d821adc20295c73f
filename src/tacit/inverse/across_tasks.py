"""Multi-task maximum entropy IRL, and its pooled baseline (Gleave and Habryka 2018)."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from tacit.core.errors import SettingError
from tacit.core.settings import setting
from tacit.data.episodes import Episodes
from tacit.inverse import demonstrations
from tacit.inverse.matching import AcrossTasks, State, task_of
from tacit.nn import Policy, Reward
from tacit.rl import Problem, exact, tabular

_PRECISIONS = (0.3, 1.0, 3.0, 10.0)
"""The priors to choose from, as inverse variances of a state's reward.

They stop at 10 because a few related tasks that happen to agree don't show that the next one will,
and beyond that a single demonstration can no longer overrule them.
"""

_UNTESTED_PRECISION = 3.0
"""With one related task, there is none to hold out."""

_REHEARSALS = 12


def divergence(policy: np.ndarray, imitation: np.ndarray, visits: np.ndarray) -> float:
    """Σₛ visits(*s*)·KL(policy(· | *s*) ‖ imitation(· | *s*))."""
    tiny = np.finfo(np.float32).tiny
    surprise = np.log(policy + tiny) - np.log(imitation + tiny)
    return float((policy * surprise).sum(axis=0) @ visits)


class PopulationIRL(AcrossTasks):
    """Population IRL: infer a new task's reward from one demonstration and related tasks."""

    regularisation: float | None = setting(
        None,
        "λ, the pull towards the related tasks' mean reward. Default: chosen on those tasks.",
        at_least=0,
    )

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        rewards = [self._reward_of(related, problem) for related in problem.inputs["related"]]
        strength = self.regularisation
        if strength is None:
            strength = self._chosen_strength(rewards, problem, rng)
        return self.start(problem, problem.data, np.mean(rewards, axis=0), strength)

    def mean_reward(self, state: State) -> np.ndarray:
        """That of the related tasks, towards which the new task's is pulled."""
        return np.asarray(state.inference.value.prior)

    def handed_over(self, result: Mapping[str, Any], policy: Policy) -> tuple[Self, Policy | None]:
        """The method and the first policy for a new task, after a run on related ones alone."""
        return self.replace(regularisation=result["regularisation"]), None

    def _reward_of(self, related: Episodes | Reward, problem: Problem) -> np.ndarray:
        if isinstance(related, Reward):
            return tabular.state_rewards(related, problem.observation_space)
        return self.infer(self.start(problem, related))

    def _chosen_strength(
        self, rewards: Sequence[np.ndarray], problem: Problem, rng: np.random.Generator
    ) -> float:
        """The λ that best recovers a related task from the others and one demonstration."""
        unit = self.unit_prior(task_of(problem))
        if len(rewards) == 1:
            return _UNTESTED_PRECISION * unit
        strengths = unit * np.array(_PRECISIONS)
        errors = []
        for held_out in np.resize(rng.permutation(len(rewards)), _REHEARSALS).tolist():
            prior = np.delete(rewards, held_out, 0).mean(0)
            errors.append(self._rehearse(rewards[held_out], prior, strengths, problem, rng))
        return float(strengths[np.mean(errors, axis=0).argmin()])

    def _rehearse(
        self,
        truth: np.ndarray,
        prior: np.ndarray,
        strengths: np.ndarray,
        problem: Problem,
        rng: np.random.Generator,
    ) -> list[float]:
        """How far from the expert of `truth` each λ ends, from one simulated demonstration."""
        task = task_of(problem)
        expert = self.probabilities(task.dynamics, truth)
        shown = demonstrations.simulate(task, expert, rng)
        visited = exact.occupancy(task, expert, self.gamma)
        found = (self.infer(self.start(problem, shown, prior, strength)) for strength in strengths)
        return [divergence(expert, self.probabilities(task.dynamics, r), visited) for r in found]


class PooledIRL(AcrossTasks):
    """Pooled IRL: one reward from the demonstrations of all tasks together, as a baseline."""

    def resolve(self, problem: Problem) -> Self:
        if not all(isinstance(related, Episodes) for related in problem.inputs["related"]):
            raise SettingError("PooledIRL needs demonstrations. Give rewards to population-irl.")
        return super().resolve(problem)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        given = problem.data, *problem.inputs["related"]
        parts = [part for part in given if isinstance(part, Episodes)]
        return self.start(problem, Episodes.concatenate(parts), regularisation=self.regularisation)
