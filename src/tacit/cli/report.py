"""`tacit report`."""

import dataclasses
from collections.abc import Sequence

import tyro

from tacit.cli import terminal
from tacit.core import storage
from tacit.core.errors import FileError
from tacit.report.run import draw_run


@dataclasses.dataclass(frozen=True)
class Report:
    """Draw a folder's report.html again, from what the folder holds now."""

    folder: tyro.conf.Positional[str]
    """A run's folder. The run need not have finished."""


def main(arguments: Sequence[str]) -> None:
    folder = storage.existing(terminal.parse(Report, "report", arguments).folder)
    if not (folder / "config.json").is_file():
        raise FileError(f"{folder} holds no run. Give the folder that `tacit train` wrote.")
    print(draw_run(folder))
