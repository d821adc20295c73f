"""A progress bar on standard error, if that is a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(
    title: str, total: int, start: int = 0, *, show: bool = True
) -> Iterator[Callable[[int, str], None]]:
    """Yield a function that takes the work done so far, and a few words on how it goes."""
    if not (show and sys.stderr.isatty()):
        yield lambda done, status: None
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[status]}", markup=False),
    )
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=total, completed=start, status="starting")
        marks: list[tuple[float, int]] = []

        def update(done: int, status: str) -> None:
            # The rate is measured from the first report, which leaves out compiling.
            marks[1:] = [(time.monotonic(), done)]
            (then, before), (now, _) = marks[0], marks[-1]
            rate = f"{(done - before) / (now - then):,.0f}/s  " if now > then else ""
            bar.update(task, completed=done, status=rate + status)

        yield update
