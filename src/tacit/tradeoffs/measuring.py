"""What a run with several objectives has besides: a front at its end, and the best on the way."""

import contextlib
import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import arrays, seeds
from tacit.core.errors import FileError, TacitWarning
from tacit.core.objectives import shares
from tacit.core.stacks import alike
from tacit.envs.agents import player
from tacit.envs.factory import EnvFactory
from tacit.envs.rollouts import CAP
from tacit.envs.trials import EpisodeTrace, stories
from tacit.rl.algorithm import Algorithm
from tacit.rl.dqn import DQN
from tacit.runs.spec import RunSpec
from tacit.tradeoffs import explorer
from tacit.tradeoffs.front import BEST, FINAL, Front, load_front
from tacit.tradeoffs.goal_dqn import GoalDQN
from tacit.tradeoffs.goals import GoalAgent, Goals, sobol_goals
from tacit.tradeoffs.hypervolume import covers_more
from tacit.tradeoffs.midpoints import midpoints
from tacit.tradeoffs.nsga2 import NSGA2

_ROUGH_HOST_POINTS = 16
"""On the host, a whole front at each evaluation would take more steps than training does."""

_STORIES, _LONGEST_STORY = 4, 1000


def interim(job: RunSpec, state: Any, folder: Path | None) -> dict[str, float]:
    """Measure a rough front, keep it if it is the best so far, and return its metrics."""
    algorithm, env = job.algorithm, job.problem.env
    if env is None or not _has_front(algorithm):
        return {}
    if isinstance(algorithm, GoalDQN):
        points = _ROUGH_HOST_POINTS if env.compiled is None else algorithm.points
        algorithm = algorithm.replace(points=min(points, algorithm.points), midpoints=0)
    elif isinstance(algorithm, NSGA2) and env.compiled is None:  # The fittest come first.
        algorithm = algorithm.replace(population=min(_ROUGH_HOST_POINTS, algorithm.population))
    with warnings.catch_warnings(action="ignore", category=TacitWarning):
        seed = seeds.derive(job.seed, "interim")
        front = _measure(algorithm, state, env, _rough_episodes(env), seed)
    if folder is not None and not _is_beaten(front, folder / BEST):
        front.save(folder / BEST)
    return {} if front.share is None else {"hypervolume_share": front.share}


def final(job: RunSpec, state: Any, folder: Path | None, episodes: int | None) -> Front | None:
    """The front, on episodes that played no part in choosing it. A folder gets its stories too."""
    if (env := job.problem.env) is None or not _has_front(job.algorithm):
        return None
    front = _measure(job.algorithm, state, env, episodes, front_seed(job.seed))
    if folder is not None:
        front.save(folder / FINAL)
        told = _stories(front, env, front_seed(job.seed))
        explorer.write_stories(folder, told, front.objectives, env)
    return front


def front_seed(seed: int) -> int:
    """Decides the episodes of a run's front, so that runs with one seed can be compared."""
    return seeds.derive(seed, "front")


def summary(front: Front | None) -> dict[str, Any]:
    """For `result.json`."""
    if front is None:
        return {}
    counts = {"points": len(front.points), "undominated": int((~front.dominated).sum())}
    return {"front": {**counts, "episodes": front.episodes, "hypervolume_share": front.share}}


def _has_front(algorithm: Algorithm[Any]) -> bool:
    return algorithm.inputs.objectives or (isinstance(algorithm, DQN) and bool(algorithm.weights))


def _measure(
    algorithm: Algorithm[Any], state: Any, env: EnvFactory, episodes: int | None, seed: int
) -> Front:
    if isinstance(algorithm, GoalDQN):
        agent = arrays.to_host(state.agent)
        return Front.of_agent(agent, _goals(algorithm, agent, env, seed), env, episodes, seed)
    if isinstance(algorithm, NSGA2):
        return Front.measure(algorithm.survivors(state), env, episodes, seed=seed)
    assert isinstance(algorithm, DQN)
    front = Front.measure([arrays.to_host(algorithm.policy(state))], env, episodes, seed=seed)
    weights = tuple(shares(algorithm.weights, front.objectives).tolist())
    point = dataclasses.replace(front.points[0], weights=weights)
    return dataclasses.replace(front, points=(point,))


def _goals(algorithm: GoalDQN, agent: GoalAgent, env: EnvFactory, seed: int) -> list[Goals]:
    def means_of(goals: Sequence[Goals]) -> np.ndarray:
        elsewhere = seeds.derive(seed, "midpoints")
        return Front.measure(map(agent.at, goals), env, _rough_episodes(env), seed=elsewhere).means

    goals = sobol_goals(algorithm.points, len(agent.objectives), algorithm.constrained)
    return goals + midpoints(goals, algorithm.midpoints, means_of)


def _stories(front: Front, env: EnvFactory, seed: int) -> list[list[EpisodeTrace]]:
    """The first of the episodes that each point was measured on."""
    episodes, steps = min(_STORIES, front.episodes), min(env.time_limit or CAP, _LONGEST_STORY)
    told = dict[int, list[EpisodeTrace]]()
    for places, stack in alike([player(point.policy, env) for point in front.points]):
        told.update(zip(places, stories(env, stack, episodes, seed, steps), strict=True))
    return [told[place] for place in sorted(told)]


def _rough_episodes(env: EnvFactory) -> int:
    return 1 if env.compiled is None else 32


def _is_beaten(front: Front, rival: Path) -> bool:
    with contextlib.suppress(FileError):
        return not covers_more(front.means, load_front(rival).means, front.objectives)
    return False
