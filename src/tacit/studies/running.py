"""`tacit.run_study`."""

import contextlib
from typing import Any

from tacit.core import processes
from tacit.core.errors import SettingError, require
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.report.study_page import MANIFEST
from tacit.runs import interrupts
from tacit.runs.progress import progress_bar
from tacit.studies import catalogue, loading, local
from tacit.studies.code import Code
from tacit.studies.executor import Executor
from tacit.studies.graph import Graph
from tacit.studies.plan import Agenda, Plan
from tacit.studies.results import Publisher, Results
from tacit.studies.scheduler import Scheduler
from tacit.studies.study import Study
from tacit.studies.study_folder import Cache, held
from tacit.studies.tasks import Dispatcher, check_portable


def run_study(
    study: Study | PathLike,
    out: PathLike,
    *,
    workers: int | None = None,
    ray: str | None = None,
    quick: bool = False,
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
        progress: Show a progress bar, if standard error is a terminal.
        settings: Other values for the study's settings, such as `seeds=3`.
    """
    _check_placement(workers, ray)
    if not isinstance(study, Study):
        study = loading.load(study)
    study = study.replace(**{**(study.quick if quick else {}), **settings})
    agenda, graph, code = _prepare(study)
    with held(out, catalogue.name_of(study)) as folder, interrupts.deferred() as interrupted:
        cache, total = Cache(folder), len(graph.nodes)
        scheduler = Scheduler(graph, cache, Dispatcher(graph, cache, code, type(study).__module__))
        publisher = Publisher(study, agenda, graph, code, folder, quick=quick)
        if not (folder / MANIFEST).exists():
            publisher.publish(scheduler)  # Marks the folder as this study's.
        if len(scheduler.done) < total:
            with (
                contextlib.closing(_executor(code, workers, ray)) as executor,
                progress_bar("stages", total, len(scheduler.done), show=progress) as show,
            ):
                for _ in scheduler.run(executor):
                    show(len(scheduler.done), f"{len(scheduler.done):,} of {total:,}")
                    if interrupted.is_set():
                        break
        results = publisher.publish(scheduler)
        if interrupted.is_set():
            raise KeyboardInterrupt(
                f"Interrupted with {len(scheduler.done):,} of {total:,} stages done. "
                "Run the study again to go on."
            )
        return results


def _prepare(study: Study) -> tuple[Agenda, Graph, Code]:
    """Plan the study, and find whatever mistakes can be found without running it."""
    code = Code.of_tacit()
    with loading.located():
        study.plan(plan := Plan())
        agenda = Agenda.of(plan)
        graph = Graph(agenda.wanted, code.version)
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


def _executor(code: Code, workers: int | None, ray: str | None) -> Executor:
    if ray is None:
        return local.Local(code, workers or processes.cores())
    from tacit.studies.cluster import Cluster

    return Cluster(code, ray)
