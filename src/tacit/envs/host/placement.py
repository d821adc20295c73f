"""Where an environment's copies run. That changes a run's speed, and never its result."""

import contextlib
import functools
import os

from tacit.core import processes
from tacit.envs.factory import EnvFactory
from tacit.envs.host.simulators import Local, Simulators
from tacit.envs.host.subprocess_pool import Remote
from tacit.envs.host.vector import Vector

_LEAST_SHARE = 0.5e-3
"""The seconds of stepping that make a message to one more worker worth its cost."""


def open_simulators(source: EnvFactory, count: int, *, briefly: bool = False) -> Simulators:
    """If they are needed only `briefly`, no workers are started just to gain time."""
    if source.vector is not None:
        return Vector(source)
    local = functools.partial(Local, source.name, source.make, borrowed=source.borrowed)
    remote = functools.partial(Remote, source.crew, source.name, source.make)

    def opened(count: int, workers: int) -> Local | Remote:
        if workers := min(workers, count):
            return remote(count, workers, source.timeout)
        return local(count, source.timeout)

    if source.workers is not None:
        return opened(count, source.workers)
    if not source.portable or os.name != "posix" or processes.in_worker():
        return opened(count, 0)
    least, most = int(source.isolated), min(count, processes.cores())
    if briefly or most == 1:
        return opened(count, max(least, len(source.crew.workers)))
    with contextlib.closing(opened(1, least)) as trial:
        paying = min(most, int(count * trial.pace() / _LEAST_SHARE))
        return opened(count, paying if paying > 1 else least)
