"""Running a graph: each stage as soon as its inputs are there, and on past those that fail."""

import collections
import graphlib
import heapq
import pickle
import warnings
from collections.abc import Iterator
from concurrent import futures
from typing import NamedTuple

from tacit.core.errors import TacitError, TacitWarning
from tacit.studies.artifacts import Cache
from tacit.studies.executor import Executor, WorkerLostError
from tacit.studies.graph import Graph
from tacit.studies.tasks import Dispatcher, Reply

_ATTEMPTS = 3
"""A stage whose worker dies is given to another, this often in all. One that raises is not, as it
would only raise again."""

_TICK_SECONDS = 0.2


class Failure(NamedTuple):
    stage: str
    error: str
    traceback: str = ""


class Scheduler:
    """Knows which stages are `done`, which `failed`, and how many were `reused`."""

    def __init__(self, graph: Graph, cache: Cache, dispatcher: Dispatcher) -> None:
        self.graph, self.cache, self._nodes = graph, cache, graph.nodes
        self._dispatcher = dispatcher
        self.done = {key for key in graph.nodes if key in cache}
        self.failed: dict[str, Failure] = {}
        self.reused = len(self.done)
        self._attempts = collections.Counter[str]()
        self._warned: set[str] = set()

    def run(self, executor: Executor) -> Iterator[None]:
        """Yield a few times a second, until no stage is left that can run."""
        waiting = {
            k: node.inputs - self.done for k, node in self._nodes.items() if k not in self.done
        }
        order = graphlib.TopologicalSorter(waiting)
        order.prepare()
        ranks = self._ranks()
        ready: list[tuple[tuple[int, int], str]] = []
        running: dict[futures.Future[bytes], str] = {}
        while True:
            for key in order.get_ready():
                heapq.heappush(ready, (ranks[key], key))
            while ready and len(running) < executor.slots:
                _, key = heapq.heappop(ready)
                try:
                    task = self._dispatcher.task(self._nodes[key])
                except TacitError as error:
                    self._fail(key, str(error))
                else:
                    running[executor.submit(task)] = key
            if not running:
                return
            for future in futures.wait(running, _TICK_SECONDS, futures.FIRST_COMPLETED).done:
                self._settle(key := running.pop(future), future)
                if key in self.done:
                    order.done(key)
                elif key not in self.failed:
                    heapq.heappush(ready, (ranks[key], key))
            yield

    def _ranks(self) -> dict[str, tuple[int, int]]:
        """Stages with the longest chains after them go first, so that no core idles at the end."""
        after = dict.fromkeys(self._nodes, 0)
        for key, node in reversed(self._nodes.items()):
            for earlier in node.inputs:
                after[earlier] = max(after[earlier], after[key] + 1)
        return {key: (-after[key], position) for position, key in enumerate(self._nodes)}

    def _settle(self, key: str, future: futures.Future[bytes]) -> None:
        self._attempts[key] += 1
        name = self._nodes[key].stage.name
        try:
            reply: Reply = pickle.loads(future.result())
        except WorkerLostError as lost:
            if self._attempts[key] < _ATTEMPTS:
                self._warn(f"{name} lost its worker: {lost}. It runs again.")
            else:
                self._fail(key, f"Its worker died {_ATTEMPTS} times. The last time, {lost}.")
            return
        for message in reply.warnings:
            if message not in self._warned:  # Every seed would say the same.
                self._warned.add(message)
                self._warn(f"In {name}: {message}")
        if reply.error is not None:
            self._fail(key, reply.error, reply.traceback)
            return
        self.cache.put(key, reply.files)
        self.done.add(key)

    def _fail(self, key: str, error: str, traceback: str = "") -> None:
        self.failed[key] = Failure(self._nodes[key].stage.name, error, traceback)
        self._warn(f"{self.failed[key].stage} failed: {error}")

    def _warn(self, message: str) -> None:
        warnings.warn(message, TacitWarning, stacklevel=2)
