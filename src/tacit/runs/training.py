"""`tacit.train` and `tacit.train_seeds`."""

import contextlib
import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from numpy.typing import ArrayLike

from tacit.core.errors import SettingError, suggest
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.envs.agents import PolicyLike
from tacit.envs.factory import EnvLike
from tacit.envs.games.partners import Partners
from tacit.envs.rollouts import compiles
from tacit.imitation.dagger import DAgger
from tacit.nn.policy import Policy
from tacit.nn.reward import Reward
from tacit.rl.algorithm import Algorithm
from tacit.runs import tensorboard as boards
from tacit.runs.chunking import Callback, drive
from tacit.runs.driver import Driver
from tacit.runs.request import Related, Request
from tacit.runs.run import Run
from tacit.runs.spec import RunSpec
from tacit.tradeoffs.nsga2 import NSGA2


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
    tensorboard: bool = False,
    callback: Callback | None = None,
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
        tensorboard: Log the metrics for TensorBoard too, in the folder `tensorboard` of `out`.
        callback: Is given each row of metrics. If it raises, the run is saved and stops.
        progress: Show a progress bar, if standard error is a terminal.
    """
    job, options = _prepared(locals())
    return train_jobs([(job, out)], **options)[0]


def train_seeds(
    algorithm: Algorithm[Any],
    env: EnvLike | None = None,
    data: Episodes | PathLike | None = None,
    *,
    seeds: int,
    batched: bool | None = None,
    out: PathLike | None = None,
    **options: Any,
) -> list[Run]:
    """Train several seeds of one run. The other arguments are those of `train`.

    Args:
        seeds: How many, counting from `seed`. Each has the folder `seed-N` in `out`.
        batched: Train them in one compiled call, and not one after another. That rounds
            differently, so a seed's bits differ from those that it has alone. Default: on an
            accelerator, if the run is compiled.
    """
    accepted = inspect.signature(train).parameters
    for name in options.keys() - accepted.keys():
        raise SettingError(f"train has no argument {name!r}. {suggest(name, accepted)}")
    job, options = _prepared({"algorithm": algorithm, "env": env, "data": data, **options})
    return train_jobs(seeded(job, seeds, out), batched=batched, **options)


def _prepared(arguments: Mapping[str, Any]) -> tuple[RunSpec, dict[str, Any]]:
    """The job that `train`'s arguments make, and those of them that say how to drive it."""
    request = {name: value for name, value in arguments.items() if name in Request._fields}
    options = {name: value for name, value in arguments.items() if name not in (*request, "out")}
    return RunSpec.prepare(**request), options


def seeded(job: RunSpec, count: int, out: PathLike | None) -> list[tuple[RunSpec, PathLike | None]]:
    """The job with each of `count` seeds from its own on, and the folder for that seed."""
    numbers = range(job.seed, job.seed + checked("seeds", count, int, at_least=1))
    return [
        (job.with_seed(seed), None if out is None else Path(out, f"seed-{seed}"))
        for seed in numbers
    ]


def train_jobs(
    jobs: Sequence[tuple[RunSpec, PathLike | None]],
    *,
    batched: bool | None = None,
    tensorboard: bool = False,
    callback: Callback | None = None,
    progress: bool = True,
    **options: Any,
) -> list[Run]:
    """Each job, in its folder. They differ only in their seeds. `options` are for `Driver`."""
    if checked("tensorboard", tensorboard, bool):
        if jobs[0][1] is None:
            raise SettingError("TensorBoard's logs go in the run's folder. Name one with out=.")
        boards.library()
    if len(jobs) > 1 and options.get("record") is not None:
        raise SettingError("A recording is of one run. Leave out --record, or --seeds.")
    if batched and not _compiles(jobs[0][0]):
        raise SettingError("Only runs in a compiled environment batch. Leave out --batched.")
    if checked("batched", batched, bool | None) is None:
        batched = jax.default_backend() != "cpu" and _compiles(jobs[0][0])
    runs = []
    for group in [jobs] if batched else [[job] for job in jobs]:
        with contextlib.ExitStack() as stack:
            drivers = [stack.enter_context(Driver(*job, **options)) for job in group]
            callbacks = [[] if callback is None else [callback] for _ in drivers]
            for driver, own in zip(drivers, callbacks, strict=True):
                if tensorboard and driver.path is not None:
                    step = driver.trainer.done * driver.trainer.round_steps + 1
                    board = boards.writing(driver.path / "tensorboard", step)
                    own.insert(0, stack.enter_context(board))
            drive(drivers, callbacks, progress=progress)
            runs += [driver.finish(progress=progress) for driver in drivers]
    return runs


def _compiles(job: RunSpec) -> bool:
    """Whether every round is one compiled call, whose arrays have one shape for every seed."""
    inputs, env = job.algorithm.inputs, job.problem.env
    if isinstance(job.algorithm, DAgger | NSGA2) or not inputs.env or env is None:
        return False
    live = job.demonstrator
    return env.compiled is not None and (live is None or compiles(live.env, live.player))
