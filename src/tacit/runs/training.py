"""`tacit.train`."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from tacit.core.policy import Policy
from tacit.core.reward import Reward
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.envs.games.partners import Partners
from tacit.envs.players import PolicyLike
from tacit.envs.source import EnvLike
from tacit.rl.algorithm import Algorithm
from tacit.runs.driver import Driver, Run
from tacit.runs.job import Job
from tacit.runs.opening import Related


def train(
    algorithm: Algorithm[Any],
    env: EnvLike | None = None,
    data: Episodes | PathLike | None = None,
    *,
    steps: int | None = None,
    seed: int = 0,
    init: Policy | PathLike | None = None,
    expert: PolicyLike | None = None,
    expert_env: EnvLike | None = None,
    reward: Reward | PathLike | None = None,
    related: Sequence[Related] | None = None,
    returns: ArrayLike | PathLike | None = None,
    partners: Partners | None = None,
    seat: int = 1,
    workers: int | None = None,
    timeout: float = 120,
    out: PathLike | None = None,
    resume: bool = False,
    episodes: int | None = None,
    evaluations: int = 20,
    estimate: bool | None = None,
    record: PathLike | None = None,
    callback: Callable[[dict[str, Any]], None] | None = None,
    progress: bool = True,
) -> Run:
    """Train a policy.

    Args:
        algorithm: The method with its settings, such as `tacit.GAIL()`.
        env: A Gymnasium id, environment or function that makes one, or a compiled environment.
            A tabular task may be given as its file, and a game as a PettingZoo environment.
            A method that needs none uses it only for its spaces and for scores.
        data: Episodes, or the path of a file of them.
        steps: Environment steps, or gradient updates for a method that needs no environment.
            They are rounded up to whole rounds. Each algorithm has a default.
        seed: Decides the whole run.
        init: A policy to start from, its file, or a run folder.
        expert: A live expert: a policy, its file, or a function from an observation to an action.
        expert_env: Where the live expert acts, if not in `env`.
        reward: A learnt reward, or its file, to train on in place of the environment's.
        related: For a method that learns across tasks, one entry for each other task: its
            episodes, or the reward that was inferred from them, or the path of either.
        returns: For BAIL, the return from each step of `data`, or a file of them.
        partners: If `env` is a game for two, who takes the other seat: a script, a policy, a
            self-play pool, the path of either, a function, or a list of those.
        seat: The learner's seat at the game, 1 or 2.
        workers: Processes that step a Gymnasium simulator; 0 steps it in this one. Default: as
            many as pay.
        timeout: Seconds after which a simulator's step counts as hung; 0 waits for ever.
        out: The folder for checkpoints, metrics and the report. Without it nothing is written.
        resume: Continue the run in `out` if there is one, and otherwise start it.
        episodes: Episodes in the final evaluation. Default: 100 if compiled, else 10.
        evaluations: How often the policy is scored along the way, for the learning curve.
        estimate: After learning from a log, estimate the policy's return from that log, as
            `tacit.estimate` does. Default: if there is a folder for the report.
        record: A file in which to keep every step that the learner takes, as a log.
        callback: Is given each row of metrics. If it raises, the run is saved and stops.
        progress: Show a progress bar, if standard error is a terminal.
    """
    job = Job.prepare(
        algorithm,
        env,
        data,
        steps=steps,
        seed=seed,
        init=init,
        expert=expert,
        expert_env=expert_env,
        reward=reward,
        related=related,
        returns=returns,
        partners=partners,
        seat=seat,
        workers=workers,
        timeout=timeout,
    )
    with Driver(
        job,
        out,
        resume=resume,
        episodes=episodes,
        evaluations=evaluations,
        estimate=estimate,
        record=record,
    ) as driver:
        return driver.run(callback=callback, progress=progress)
