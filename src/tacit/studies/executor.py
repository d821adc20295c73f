"""What the scheduler needs of a place to run stages."""

from concurrent.futures import Future
from typing import Protocol


class WorkerLostError(Exception):
    """A worker died before it answered. The message says how."""


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many errands it should be given at a time."""

    def submit(self, errand: bytes) -> Future[bytes]:
        """The future holds the worker's reply, or a `WorkerLostError`."""

    def close(self) -> None:
        """Abandon the errands that are running, and leave no process behind."""
