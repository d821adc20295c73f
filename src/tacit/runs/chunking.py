"""Taking runs to their end, in chunks that are short enough to show progress and heed Ctrl-C."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeAlias

from tacit.core import processes
from tacit.core.errors import EnvError
from tacit.rl.loop import advance_side_by_side, advance_together
from tacit.runs import interrupts
from tacit.runs.driver import Driver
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
) -> None:
    """Train one run, or several seeds: in `batched` calls, or in threads. Each has callbacks."""
    first, chunk, saved_at = drivers[0], 1, time.monotonic()

    def done() -> int:
        return sum(driver.trainer.done for driver in drivers)

    def steps() -> int:
        return sum(driver.trainer.steps_done for driver in drivers)

    def save() -> None:
        for driver in drivers:
            driver.checkpoint()

    total = len(drivers) * first.trainer.rounds * first.trainer.round_steps
    with (
        interrupts.deferred() as interrupted,
        ThreadPoolExecutor(len(drivers) + 1) as threads,
        progress_bar(first.config["algorithm"], total, steps(), show=progress) as show,
    ):
        has_spare_core = processes.cores() > 1 and not processes.in_worker()
        if has_spare_core and (rehearsal := first.rehearsal()):
            threads.submit(rehearsal)  # A fault that it meets is raised by the first evaluation.
        while not all(driver.trainer.finished for driver in drivers):
            began, before = time.monotonic(), done()
            try:
                found = _advance(drivers, chunk, None if batched else threads)
            except EnvError as error:
                save()
                raise EnvError(f"{error} {first.how_to_resume()}") from error.__cause__
            pace = (done() - before) / len(drivers) / (time.monotonic() - began + 1e-9)
            chunk = max(1, int(_CHUNK_SECONDS * pace))
            show(steps(), _status(first.score))
            try:
                for rows, own in zip(found, callbacks, strict=True):
                    for row in rows:
                        for callback in own:
                            callback(dict(row))
                if interrupted.is_set():
                    raise KeyboardInterrupt(f"Interrupted. {first.how_to_resume()}")
            except BaseException:
                save()
                raise
            if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                save()
                saved_at = time.monotonic()


def _status(score: Score | None) -> str:
    if score is None:
        return ""
    success = "" if score.success_rate is None else f", success {score.success_rate:.0%}"
    return f"return {score}{success}"


def _advance(
    drivers: Sequence[Driver], rounds: int, threads: Executor | None
) -> list[list[dict[str, Any]]]:
    going = [driver for driver in drivers if threads is None or not driver.trainer.finished]
    if len(going) == 1:
        return [driver.advance(rounds) if driver in going else [] for driver in drivers]
    loops: Any = [driver.trainer for driver in going]
    spans = [driver.span(rounds) for driver in going]
    with going[0].explaining():
        if threads is None:
            found = advance_together(loops, spans)
        else:
            found = advance_side_by_side(loops, spans, threads)
    rows = dict(zip(going, found, strict=True))
    return [driver.log(rows.get(driver, [])) for driver in drivers]
