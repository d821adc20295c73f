"""`tacit.run_study`."""

import contextlib
from pathlib import Path
from typing import Any

from tacit.core import locks, processes, storage
from tacit.core.errors import RunError, SettingError, require
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.report.study_page import MANIFEST
from tacit.runs import interrupts
from tacit.runs.progress import progress_bar
from tacit.studies import catalogue
from tacit.studies.artifacts import Cache
from tacit.studies.code import Code
from tacit.studies.executor import Executor, Local
from tacit.studies.graph import Graph
from tacit.studies.plan import Agenda, Plan, Study
from tacit.studies.results import Results, publish
from tacit.studies.runtime import Runtime
from tacit.studies.scheduler import Scheduler
from tacit.studies.tasks import Dispatcher, check_portable


def run_study(
    study: Study | PathLike,
    out: PathLike,
    *,
    workers: int | None = None,
    ray: str | None = None,
    quick: bool = False,
    allow_code: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Results:
    """Compute what `out` lacks of a study, and write its `results.csv` and `report.html`.

    A stage that fails gives a warning and an entry in `failures`. The others go on.

    Args:
        study: A study, the name of a shipped one, or the path of a TOML or Python file.
        out: The study's folder.
        workers: How many processes to run stages in. Default: one a core.
        ray: The address of a Ray cluster to run them on instead, or `"local"` to start one.
        quick: Use the study's small settings.
        allow_code: Let a TOML file name any function, with any arguments.
        progress: Show a progress bar, if standard error is a terminal.
        settings: Other values for the study's settings, such as `seeds=3`.
    """
    _check_placement(workers, ray)
    if not isinstance(study, Study):
        study = catalogue.load(study, allow_code=checked("allow_code", allow_code, bool))
    study = study.replace(**{**(study.quick if quick else {}), **settings})
    runtime = Runtime.for_workers(local=ray is None)
    agenda, graph, code = _prepare(study, runtime)
    folder, name = Path(out).expanduser(), catalogue.name_of(study)
    lock = locks.exclusive(folder, lambda: _check_free(folder, name))
    with lock, interrupts.deferred() as interrupted:
        storage.clear_leftovers(folder)
        storage.clear_leftovers(folder / "stages")
        cache, total = Cache(folder), len(graph.nodes)
        scheduler = Scheduler(graph, cache, Dispatcher(graph, cache, code, type(study).__module__))
        if not (folder / MANIFEST).exists():
            publish(study, agenda, code, scheduler, folder, quick=quick)  # Marks it as this one's.
        if len(scheduler.done) < total:
            with (
                contextlib.closing(_executor(code, runtime, workers, ray)) as executor,
                progress_bar("stages", total, len(scheduler.done), show=progress) as show,
            ):
                for _ in scheduler.run(executor):
                    show(len(scheduler.done), f"{len(scheduler.done):,} of {total:,}")
                    if interrupted.is_set():
                        break
        results = publish(study, agenda, code, scheduler, folder, quick=quick)
        if interrupted.is_set():
            raise KeyboardInterrupt(
                f"Interrupted with {len(scheduler.done):,} of {total:,} stages done. "
                "Run the study again to go on."
            )
        return results


def _prepare(study: Study, runtime: Runtime) -> tuple[Agenda, Graph, Code]:
    """Plan the study, and find whatever mistakes can be found without running it."""
    code = Code.of_tacit()
    with catalogue.located():
        study.plan(plan := Plan())
        agenda = Agenda.of(plan)
        graph = Graph(agenda.wanted, code.version + runtime.version)
    for node in graph.nodes.values():
        check_portable(node)
    return agenda, graph, code.with_own_modules()


def _check_placement(workers: int | None, ray: str | None) -> None:
    checked("workers", workers, int | None, at_least=1)
    if checked("ray", ray, str | None) is not None:
        if workers is not None:
            raise SettingError("Give --workers or --ray, not both. Ray runs a stage on each CPU.")
        require("ray", extra="ray")
    if processes.in_worker():
        raise SettingError('A worker can\'t run a study. Call it under if __name__ == "__main__".')


def _executor(code: Code, runtime: Runtime, workers: int | None, ray: str | None) -> Executor:
    if ray is None:
        return Local(code, runtime, workers or processes.cores())
    from tacit.studies.cluster import Cluster

    return Cluster(code, runtime, ray)


def _check_free(path: Path, name: str) -> None:
    if (path / MANIFEST).exists():
        if (other := storage.read_json(path / MANIFEST).get("name")) != name:
            raise RunError(f"{path} holds the study {other}, not {name}. Choose another --out.")
    elif path.exists() and any(p.name != "stages" for p in path.glob("[!.]*")):
        raise RunError(f"{path} holds other files, and no study. Choose an empty folder.")
