"""What can be said exactly of a run in a tabular task, whichever algorithm it used."""

from pathlib import Path
from typing import Any

import numpy as np

from tacit.core.policy import Policy
from tacit.core.reward import Reward
from tacit.inverse.population import PopulationIRL
from tacit.report import maps
from tacit.rl import exact, tables
from tacit.rl.algorithm import Problem
from tacit.runs.job import Job


def exact_figures(problem: Problem, policy: Policy) -> dict[str, float]:
    """For `result.json`: the policy's value when it draws its actions, and the best there is."""
    if problem.task is None or not problem.task.rewarded:
        return {}
    table = tables.action_probabilities(policy, problem.observation_space, problem.action_space)
    _, best = exact.solve(problem.task, problem.task.step_rewards)
    return {
        "exact_return": exact.value(problem.task, table),
        "optimal_return": exact.value(problem.task, best),
    }


def draw(folder: Path, job: Job, state: Any, policy: Policy, reward: Reward | None) -> None:
    """Give the folder heat maps of the true and the inferred reward, and of the data."""
    problem = job.problem
    if (task := problem.task) is None:
        return
    seen: Any = problem.observation_space
    table = tables.action_probabilities(policy, seen, problem.action_space)
    own, drawn = "With this run's policy.", []
    if task.rewarded:
        truth = maps.true_rewards(task)
        if reward is None:
            drawn.append(maps.reward_map("True reward", task, truth, table, own))
        else:
            best = exact.solve(task, task.step_rewards)[1][0]
            drawn.append(maps.reward_map("True reward", task, truth, best, "With its best policy."))
    if reward is not None:
        inferred = tables.state_rewards(reward, seen)
        drawn.append(maps.reward_map("Inferred reward", task, inferred, table, own))
    if isinstance(job.algorithm, PopulationIRL) and problem.data is not None:
        mean, pull = job.algorithm.mean_reward(state), "The inferred reward is pulled towards it."
        drawn.append(maps.reward_map("Related tasks' mean reward", task, mean, None, pull))
    if (data := problem.data) is not None:
        visited = np.append(
            data.observations, data.final_observations[data.terminated & data.has_final]
        )
        counts = np.bincount(visited - seen.start, minlength=seen.n)
        drawn.append(maps.visit_map("Demonstrated visits", task, counts, "On a logarithmic scale."))
    maps.write_maps(folder, task, drawn)
