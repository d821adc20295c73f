"""Taking runs to their end, in chunks that are short enough to show progress and heed Ctrl-C."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeAlias

from tacit.core import compilation
from tacit.core.errors import DivergedError, EnvError
from tacit.rl.loop import advance_side_by_side, advance_together
from tacit.runs import interrupts
from tacit.runs.driver import Driver, Run
from tacit.runs.progress import progress_bar
from tacit.runs.score import Score

Callback: TypeAlias = Callable[[dict[str, Any]], None]

_CHUNK_SECONDS = 0.5
_CHECKPOINT_SECONDS = 10.0


def drive(
    drivers: Sequence[Driver],
    callbacks: Sequence[Sequence[Callback]],
    *,
    progress: bool,
    batched: bool = False,
) -> dict[Driver, DivergedError]:
    """Train one run, or several seeds: in `batched` calls, or in threads. Each has callbacks.

    They end with a checkpoint. A seed that diverges stops no other: it is returned, with its error.
    """
    first, chunk, saved_at = drivers[0], 1, time.monotonic()
    sound, diverged = dict(zip(drivers, callbacks, strict=True)), dict[Driver, DivergedError]()

    @contextlib.contextmanager
    def unless_diverged(driver: Driver) -> Iterator[None]:
        try:
            yield
        except DivergedError as error:
            diverged[driver] = error
            del sound[driver]

    def done() -> int:
        return sum(driver.trainer.done for driver in drivers)

    def steps() -> int:
        return sum(driver.trainer.steps_done for driver in drivers)

    def save() -> None:
        for driver in list(sound):
            with unless_diverged(driver):
                driver.checkpoint()

    total = len(drivers) * first.trainer.rounds * first.trainer.round_steps
    with (
        interrupts.deferred() as interrupted,
        ThreadPoolExecutor(len(drivers) + 1) as threads,
        progress_bar(first.config["algorithm"], total, steps(), show=progress) as show,
    ):
        if compilation.threads() > 1 and (rehearsal := first.rehearsal()):
            threads.submit(rehearsal)  # A fault that it meets is raised by the first evaluation.
        while unfinished := [driver for driver in sound if not driver.trainer.finished]:
            going, rows = list(sound) if batched else unfinished, {}
            began, before = time.monotonic(), done()
            try:
                found = _advance(going, chunk, None if batched else threads)
                for driver, result in zip(going, found, strict=True):
                    with unless_diverged(driver):
                        with driver.explaining():
                            metrics = result()
                        rows[driver] = driver.log(metrics)
            except EnvError as error:
                save()
                raise EnvError(f"{error} {first.how_to_resume()}") from error.__cause__
            pace = (done() - before) / len(going) / (time.monotonic() - began + 1e-9)
            chunk = max(1, int(_CHUNK_SECONDS * pace))
            show(steps(), _status(first.score))
            try:
                for driver, own in rows.items():
                    for row in own:
                        for callback in sound[driver]:
                            callback(dict(row))
            except BaseException:
                save()
                raise
            if interrupted.is_set():
                break
            if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                save()
                saved_at = time.monotonic()
        save()
    if interrupted.is_set():
        raise KeyboardInterrupt(_interruption(first))
    return diverged


def conclude(drivers: Sequence[Driver], *, progress: bool) -> list[Run]:
    """Score the runs that `drive` has saved. That can take as long as training did."""
    runs = []
    for driver in drivers:
        with interrupts.at_once(_interruption(driver)):
            runs.append(driver.conclude(progress=progress))
    return runs


def _interruption(driver: Driver) -> str:
    return f"Interrupted. {driver.how_to_resume()}"


def _status(score: Score | None) -> str:
    if score is None:
        return ""
    success = "" if score.success_rate is None else f", success {score.success_rate:.0%}"
    return f"return {score}{success}"


def _advance(
    drivers: Sequence[Driver], rounds: int, threads: Executor | None
) -> list[Callable[[], list[dict[str, float]]]]:
    """For each, a function that gives the metrics of its next rounds, or raises its own error."""
    trainers: Any = [driver.trainer for driver in drivers]
    spans = [driver.span(rounds) for driver in drivers]
    if len(drivers) == 1:
        return [functools.partial(trainers[0].advance, *spans)]
    with drivers[0].explaining():
        if threads is None:
            return [metrics.copy for metrics in advance_together(trainers, spans)]
        return [ended.result for ended in advance_side_by_side(trainers, spans, threads)]
