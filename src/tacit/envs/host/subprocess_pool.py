"""Copies of an environment in worker processes, each of which runs this module, without JAX.

Gymnasium's `AsyncVectorEnv` won't do. It takes a process for each copy, forks a parent that has
JAX's threads, and waits for ever on a copy that hangs.
"""

import contextlib
import faulthandler
import functools
import itertools
import multiprocessing
import os
import pickle
import select
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

import cloudpickle
import numpy as np

from tacit.core import processes, trees
from tacit.core.errors import EnvError, TacitError
from tacit.core.trees import Tree
from tacit.envs.host.guards import TICKS, Guard, WarnOnce, hung
from tacit.envs.host.simulators import Local, Outcome

_PARTING_SECONDS = 5
_SPIN_SECONDS = 5e-3
"""To wake an idle core takes as long as several steps, so both ends first wait awake."""


class Worker:
    def __init__(self, name: str, maker: bytes) -> None:
        self._name, self.busy, self.spin = name, False, 0.0
        self._connection, theirs = multiprocessing.Pipe()
        path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdout=2,  # What a simulator prints must stay out of --json's output.
                env={**os.environ, **processes.WORKER_ENVIRONMENT, "PYTHONPATH": path},
            )
        self._send((name, maker))

    def ask(self, group: int, method: str, *arguments: Any) -> None:
        self.busy = True
        self._send((group, method, arguments, self.spin))

    def answer(self, timeout: float | None) -> Any:
        ticks, ready = 0, _spin(self._connection, self.spin)
        try:
            while timeout and not (ready or self._connection.poll(timeout / TICKS)):
                if (ticks := ticks + 1) == TICKS:
                    raise hung(self._name, timeout)
            answer, warned = self._connection.recv()
        except (EOFError, ConnectionError):
            raise EnvError(f"{self._name} died: {processes.ending(self.stop())}.") from None
        self.busy = False
        for warning in warned:
            with WarnOnce():
                warnings.warn_explicit(*warning)
        if isinstance(answer, TacitError):
            raise answer
        return answer

    def stop(self) -> int:
        """End the process, by force if it doesn't leave by itself, and return its status."""
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5 if self.busy else _PARTING_SECONDS)
        self._process.kill()
        return self._process.wait()

    def _send(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # The answer will tell how it died.
            self._connection.send(message)


class _Here:
    """A worker's part, which this process plays while it would otherwise wait for the others."""

    busy = False

    def __init__(self, copies: Local) -> None:
        self._copies = copies

    def ask(self, group: int, method: str, *arguments: Any) -> None:
        self._call = functools.partial(getattr(self._copies, method), *arguments)

    def answer(self, timeout: float | None) -> Any:
        return self._call()


class SubprocessPool:
    """One environment's workers. They last as long as any `Remote` that uses them is open."""

    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self._groups: set[int] = set()
        self._numbers = itertools.count()

    def join(self, name: str, make: Callable[[], Any], size: int) -> int:
        """A new group's number, with at least `size` workers started."""
        if len(self.workers) < size:
            try:
                maker = cloudpickle.dumps(make)
            except Exception as error:
                raise EnvError(
                    f"The function that makes {name} can't be sent to a worker ({error}). Let it "
                    "open what it needs itself, or set workers=0."
                ) from error
            self.workers += [Worker(name, maker) for _ in range(size - len(self.workers))]
        for worker in self.workers:  # Without a core each, it would take time from the others.
            worker.spin = _SPIN_SECONDS * (len(self.workers) < processes.own_cores())
        self._groups.add(group := next(self._numbers))
        return group

    def leave(self, group: int) -> None:
        self._groups.discard(group)
        while self.workers and not self._groups:
            self.workers.pop().stop()


class Remote:
    """`count` copies, dealt in turn to `size` of the pool's workers, which step them at once.

    This process takes a share too, if it is `helping`.
    """

    def __init__(
        self,
        pool: SubprocessPool,
        name: str,
        make: Callable[[], Any],
        count: int,
        size: int,
        timeout: float | None,
        helping: bool = False,
    ) -> None:
        self._pool, self._group, self._timeout = pool, pool.join(name, make, size), timeout
        self._workers: list[Worker | _Here] = [*pool.workers[:size]]
        shares = [len(range(home, count, size + helping)) for home in range(size + helping)]
        try:
            for worker, share in zip(self._workers, shares[helping:], strict=True):
                worker.ask(self._group, "open", share)
            for worker in self._workers:  # Starting takes a time that is not the simulator's.
                worker.answer(timeout and max(timeout, 60))
            if helping:  # It comes first, so that it works before it waits for the others.
                self._workers.insert(0, _Here(Local(name, make, shares[0], timeout)))
        except BaseException:
            self.close()
            raise

    def reset(self, copies: np.ndarray, seeds: np.ndarray) -> Tree:
        return self._deal("reset", copies, seeds)

    def step(self, copies: np.ndarray, actions: np.ndarray) -> Outcome:
        return cast(Outcome, self._deal("step", copies, actions))

    def watch(self, copies: np.ndarray) -> None:
        self._deal("watch", copies)

    def successes(self, copies: np.ndarray) -> np.ndarray:
        return cast(np.ndarray, self._deal("successes", copies))

    def pace(self) -> float:
        self._workers[0].ask(self._group, "pace")
        return float(self._workers[0].answer(self._timeout))

    def close(self) -> None:
        for worker in self._workers:
            if not worker.busy:
                with contextlib.suppress(TacitError):  # It must not hide why the run ended.
                    worker.ask(self._group, "close")
                    worker.answer(_PARTING_SECONDS)
        self._pool.leave(self._group)

    def _deal(self, method: str, copies: np.ndarray, *given: np.ndarray) -> Tree:
        places, homes = np.divmod(copies, len(self._workers))
        shares = {home: np.flatnonzero(homes == home) for home in sorted(set(homes.tolist()))}
        for home, rows in shares.items():
            self._workers[home].ask(self._group, method, places[rows], *trees.take(given, rows))
        answers = trees.concatenate([self._workers[home].answer(self._timeout) for home in shares])
        return trees.take(answers, np.argsort(np.concatenate([*shares.values()])))


def _spin(connection: Connection, seconds: float) -> bool:
    """Whether a message comes within this time, which is not spent asleep."""
    poller, until = select.poll(), time.perf_counter() + seconds
    poller.register(connection, select.POLLIN)
    while not (ready := poller.poll(0)) and time.perf_counter() < until:
        os.sched_yield()
    return bool(ready)


def _serve(connection: Connection) -> None:
    """Answer each request with its result or error, and its warnings."""
    name, maker = connection.recv()
    groups: dict[int, Local] = {}
    warned: list[tuple[Any, ...]] = []

    def keep(message: Any, category: type, filename: str, lineno: int, *_: Any) -> None:
        known = (c for c in category.__mro__ if c.__module__ in ("builtins", TacitError.__module__))
        warned.append((str(message), next(known), filename, lineno))

    warnings.showwarning = keep  # type: ignore[assignment]
    while True:
        group, method, arguments, spin = connection.recv()
        answer: Any = None
        try:
            with Guard(name):
                if method == "open":
                    groups[group] = Local(name, pickle.loads(maker), *arguments)
                elif method == "close":
                    groups.pop(group).close()
                else:
                    answer = getattr(groups[group], method)(*arguments)
        except TacitError as error:
            answer = error
        connection.send((answer, warned))
        warned.clear()
        _spin(connection, spin)


if __name__ == "__main__":
    faulthandler.enable()
    for number in (signal.SIGINT, signal.SIGTERM):  # The run finishes its round, and then stops us.
        signal.signal(number, lambda *_: None)
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
