"""Workers on a Ray cluster. Its nodes need Tacit's dependencies, and are sent everything else."""

import atexit
import contextlib
import functools
import logging
import os
import signal
import site
import socket
import tempfile
import urllib.parse
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants

from tacit.core import processes
from tacit.core.errors import SettingError
from tacit.studies.code import Code
from tacit.studies.executor import WorkerLostError
from tacit.studies.runtime import Runtime

_CONNECT_SECONDS = 10


class Cluster:
    """Runs each task on one CPU. A connection that the program has is left open."""

    def __init__(self, code: Code, runtime: Runtime, address: str) -> None:
        variables = code.worker_variables() | runtime.variables
        self._running: set[Any] = set()
        home = None
        with contextlib.ExitStack() as stack:
            if not ray.is_initialized():
                stack.callback(ray.shutdown)
                if address == "local":
                    home = str(Path.home())
                    with isolated():
                        _connect(address, num_cpus=processes.cores(), include_dashboard=False)
                else:
                    _check_reachable(address)
                    _connect(address)
            as_task = ray.remote(num_cpus=1, max_retries=0, runtime_env={"env_vars": variables})
            self._remote: Any = as_task(_entry_point(home))
            self._sources = ray.put(code.sources)
            self._resources = stack.pop_all()

    @property
    def slots(self) -> int:
        """Twice the CPUs, as a cluster that scales grows only for tasks that wait."""
        return 2 * max(1, int(ray.cluster_resources().get("CPU", 0)))

    def submit(self, task: bytes) -> Future[bytes]:
        reply = Future[bytes]()
        self._running.add(ref := self._remote.remote(self._sources, task))
        ref.future().add_done_callback(functools.partial(self._forward, ref, reply))
        return reply

    def close(self) -> None:
        with self._resources:
            for ref in list(self._running):
                ray.cancel(ref, force=True)

    def _forward(self, ref: Any, reply: Future[bytes], outcome: Future[bytes]) -> None:
        self._running.discard(ref)
        if (error := outcome.exception()) is None:
            reply.set_result(outcome.result())
        else:
            cause = str(getattr(error, "cause", error)).strip().split(". ")[0].rstrip(".")
            reply.set_exception(WorkerLostError(f'Ray said "{cause}"'))


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """A Ray that starts in this block stays on the loopback interface and calls no other host.

    Even with its usage statistics off, Ray asks three clouds' metadata services where it is,
    unless a file in the home folder tells it. So it gets a home of its own, with that file.
    """
    variables = {
        "HOME": _home().name,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # Or some clusters report that they don't report.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this means loopback only.
    }
    if (token := Path.home() / ".ray" / "auth_token").is_file():  # Ray's usual one still holds.
        variables["RAY_AUTH_TOKEN_PATH"] = os.environ.get("RAY_AUTH_TOKEN_PATH", str(token))
    before, clustered = dict(os.environ), ray_constants.ENABLE_RAY_CLUSTER
    os.environ.update(variables)
    ray_constants.ENABLE_RAY_CLUSTER = False  # Its variable was read when Ray was imported.
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
        ray_constants.ENABLE_RAY_CLUSTER = clustered


@functools.cache
def _home() -> tempfile.TemporaryDirectory[str]:
    """One for the process, as Ray goes on using the token that it first makes there."""
    home = tempfile.TemporaryDirectory(prefix="tacit-")
    atexit.register(home.cleanup)
    Path(home.name, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return home


def _entry_point(home: str | None) -> Any:
    """A local function is sent whole, so a worker can run it without importing a Tacit."""

    def tacit_stage(sources: Any, task: bytes) -> Any:
        if home is not None:  # Stages get the user's home, and not the one of `isolated`.
            os.environ["HOME"] = home
        namespace: dict[str, Any] = {"__name__": "bootstrap"}
        exec(sources["tacit.studies.bootstrap"][1], namespace)
        return namespace["perform"](sources, task)

    return tacit_stage


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    if address == "auto":
        return
    try:
        url = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
        if not url.hostname or not (url.port or url.scheme):
            raise ValueError("it needs a host and a port")
        socket.create_connection((url.hostname, url.port or 10001), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise _unreachable(address, getattr(error, "strerror", None) or error) from error


def _connect(address: str, **options: Any) -> None:
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, **options)
    except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
        raise _unreachable(address, error) from error
    finally:
        if signal.getsignal(signal.SIGTERM) is not on_terminate:  # Ray's would exit at once.
            signal.signal(signal.SIGTERM, on_terminate)


def _unreachable(address: str, cause: object) -> SettingError:
    return SettingError(
        f"Can't use the Ray cluster at {address!r}: {str(cause).strip().rstrip('.')}. Give the "
        "HOST:PORT that `ray start --head` printed, or `auto`, or `local` to start one."
    )
