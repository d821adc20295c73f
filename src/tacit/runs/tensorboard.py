"""Metrics for TensorBoard."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import storage
from tacit.core.errors import require
from tacit.runs.chunking import Callback


def library() -> Any:
    return require("tensorboardX", extra="tensorboard")


@contextlib.contextmanager
def writing(folder: Path, first_step: int) -> Iterator[Callback]:
    """A callback that logs each row. What the folder has from `first_step` on is superseded."""
    try:
        writer = library().SummaryWriter(str(folder), purge_step=first_step, flush_secs=5)
    except OSError as error:
        raise storage.write_error(folder, error) from error

    def log(row: dict[str, Any]) -> None:
        step = row.pop("step")
        for name, value in row.items():
            for index, number in np.ndenumerate(value):  # A vector reward has one an objective.
                writer.add_scalar("/".join(map(str, (name, *index))), number, step)

    with writer:
        yield log
