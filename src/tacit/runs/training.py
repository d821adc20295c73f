"""`tacit.train` and `tacit.train_seeds`.

They take a run to its end in chunks that are short enough to show progress and heed Ctrl-C.
"""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from tacit.compat import migrations
from tacit.core import compilation, storage
from tacit.core.errors import SettingError, require
from tacit.core.objectives import Objective
from tacit.core.registry import ALGORITHMS
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.data import memory
from tacit.data.episodes import Episodes
from tacit.envs.agents import PolicyLike
from tacit.envs.factory import EnvLike
from tacit.envs.games.partners import Partners
from tacit.nn import Policy, Reward
from tacit.report.run_page import read_config
from tacit.rl import Algorithm
from tacit.runs.chunking import Callback, conclude, drive
from tacit.runs.driver import Driver, Run
from tacit.runs.spec import RunSpec

A = TypeVar("A", bound=Algorithm[Any])

_HOW = (
    "resume",
    "keep_every",
    "episodes",
    "evaluations",
    "record",
    "tensorboard",
    "callback",
    "progress",
)
"""The arguments of `train` that say how to drive a run, and not what it is."""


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
    related: Sequence[Episodes | Reward | PathLike | tuple[Any, EnvLike]] | None = None,
    returns: ArrayLike | PathLike | None = None,
    partners: Partners | None = None,
    seat: int = 1,
    objectives: Sequence[Objective | str] | None = None,
    workers: int | None = None,
    timeout: float = 120,
    out: PathLike | None = None,
    resume: bool = False,
    episodes: int | None = None,
    evaluations: int = 20,
    keep_every: int | None = None,
    estimate: bool | None = None,
    record: PathLike | None = None,
    tensorboard: bool = False,
    callback: Callback | None = None,
    progress: bool = True,
    **inputs: Any,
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
            episodes, or the reward that was inferred from them, or the path of either. Episodes
            from other dynamics come as a pair, `(episodes, env)`.
        returns: For BAIL, the return from each step of `data`, or a file of them.
        partners: If `env` is a game, who takes the other seats: a script, a policy, a
            self-play pool, the path of either, a function, or a list of those.
        seat: The learner's seat at the game, from 1.
        objectives: For a vector reward, a name or an `Objective` for each of its numbers.
        workers: Processes that step a Gymnasium simulator; 0 steps it in this one. Default: as
            many as speed it up.
        timeout: Seconds after which a simulator's step counts as hung; 0 waits for ever.
        out: The folder for checkpoints, metrics and the report. Without it nothing is written.
        resume: Continue the run in `out` if there is one, and otherwise start it. Settings and
            `steps` that are left unset take the values that it had.
        episodes: Episodes in the final evaluation. Default: 100 if compiled, else 10.
        evaluations: How often the policy is scored along the way, for the learning curve.
        keep_every: Keep the policy after every so many steps, in the folder `policies` of `out`.
        estimate: After learning from a log, estimate the policy's return from that log, as
            `tacit.estimate` does. Default: if there is a folder for the report.
        record: A file in which to keep every step that the learner takes, as a log.
        tensorboard: Log the metrics for TensorBoard too, in the folder `tensorboard` of `out`.
        callback: Is given each row of metrics. If it raises, the run is saved and stops.
        progress: Show a progress bar, if standard error is a terminal.
        inputs: Any other input that the algorithm declares.
    """
    given = dict(locals())
    options = {name: given.pop(name) for name in _HOW}
    specs = planned(**given.pop("inputs"), **given, resume=resume)
    return train_all(specs, **options)[0]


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
    """Train several seeds of one run, on all cores. The other arguments are those of `train`.

    Args:
        seeds: How many, counting from `seed`. Each has the folder `seed-N` in `out`.
        batched: Train them in one compiled call. That rounds differently, so a seed's bits differ
            from those that it has alone. Default: on an accelerator, if the run is compiled.
    """
    how = {name: options.pop(name) for name in _HOW if name in options}
    count, resume = checked("seeds", seeds, int, at_least=1), how.get("resume", False)
    specs = planned(algorithm, env=env, data=data, out=out, seeds=count, resume=resume, **options)
    return train_all(specs, batched=batched, **how)


def planned(
    algorithm: Algorithm[Any],
    *,
    out: PathLike | None,
    resume: bool,
    seeds: int | None = None,
    seed: int = 0,
    **given: Any,
) -> list[tuple[RunSpec, PathLike | None]]:
    """A run with its folder, or with `seeds`, that many from `seed` on."""
    numbers = range(checked("seed", seed, int, at_least=0), seed + (seeds or 1))
    folders = [out if None in (out, seeds) else Path(out or "", f"seed-{n}") for n in numbers]
    if resume and folders[0] is not None:
        algorithm, steps = as_stored(algorithm, folders[0])
        given["steps"] = given.get("steps") or steps
    spec = RunSpec.prepare(algorithm, seed=seed, **given)
    return [(spec.with_seed(n), folder) for n, folder in zip(numbers, folders, strict=True)]


def as_stored(algorithm: A, folder: PathLike) -> tuple[A, int | None]:
    """With what the caller left unset as the folder's run has it, and that run's length."""
    stored = read_config(Path(folder).expanduser())
    if not stored or stored["algorithm"] != ALGORITHMS.name_of(type(algorithm)):
        return algorithm, None
    unset = algorithm.unset(migrations.settings(stored["settings"], algorithm.to_dict()))
    plain = {name: unset[name] for name in unset.keys() - algorithm.code()}
    return algorithm.replace(**plain), stored["steps"]


def train_all(
    specs: Sequence[tuple[RunSpec, PathLike | None]],
    *,
    batched: bool | None = None,
    tensorboard: bool = False,
    callback: Callback | None = None,
    progress: bool = True,
    **options: Any,
) -> list[Run]:
    """Each run, in its folder. They differ only in their seeds. `options` are for `Driver`."""
    if checked("tensorboard", tensorboard, bool):
        if specs[0][1] is None:
            raise SettingError("TensorBoard's logs go in the run's folder. Name one with out=.")
        _tensorboardx()
    if len(specs) > 1 and options.get("record") is not None:
        raise SettingError("A recording is of one run. Leave out --record, or --seeds.")
    first = specs[0][0]
    compiles = first.trainer.batches(first.algorithm, first.problem)
    if batched and not compiles:
        raise SettingError("Only runs in a compiled environment batch. Leave out --batched.")
    if checked("batched", batched, bool | None) is None:
        batched = jax.default_backend() != "cpu" and compiles
    # A callback's rows don't name their seed.
    most = compilation.threads() if callback is None and len(specs) > 1 else 1
    runs, waiting = [], collections.deque(specs)
    while waiting:
        with contextlib.ExitStack() as stack:
            drivers, free = list[Driver](), memory.available()
            while waiting and (batched or not drivers or _has_room(drivers, most, free)):
                drivers.append(stack.enter_context(Driver(*waiting.popleft(), **options)))
            callbacks = [[] if callback is None else [callback] for _ in drivers]
            for driver, own in zip(drivers, callbacks, strict=True):
                if tensorboard and driver.path is not None:
                    step = driver.trainer.steps_done + 1
                    board = _logging_to_tensorboard(driver.path / "tensorboard", step)
                    own.insert(0, stack.enter_context(board))
            diverged = drive(drivers, callbacks, progress=progress, batched=bool(batched))
            runs += conclude([each for each in drivers if each not in diverged], progress=progress)
            for error in diverged.values():
                raise error
    return runs


def _has_room(drivers: Sequence[Driver], most: int, free_before: float) -> bool:
    """For one more seed beside these. A checkpoint takes as much memory again as its run."""
    fits = memory.available() >= free_before / 2
    return len(drivers) < most and drivers[0].trainer.shares_cores and fits


def _tensorboardx() -> Any:
    return require("tensorboardX", extra="tensorboard")


@contextlib.contextmanager
def _logging_to_tensorboard(folder: Path, first_step: int) -> Iterator[Callback]:
    """A callback that logs each row. What the folder has from `first_step` on is superseded."""
    try:
        writer = _tensorboardx().SummaryWriter(str(folder), purge_step=first_step, flush_secs=5)
    except OSError as error:
        raise storage.write_error(folder, error) from error

    def log(row: dict[str, Any]) -> None:
        step = row.pop("step")
        for name, value in row.items():
            for index, number in np.ndenumerate(value):  # A vector reward has one an objective.
                writer.add_scalar("/".join(map(str, (name, *index))), number, step)

    with writer:
        yield log
