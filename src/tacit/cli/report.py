"""`tacit report`."""

import dataclasses
from collections.abc import Sequence

import tyro

from tacit.cli.parsing import parse
from tacit.core import storage
from tacit.core.errors import FileError
from tacit.report.run_page import draw_run
from tacit.report.study_page import MANIFEST, draw_study


@dataclasses.dataclass(frozen=True)
class Report:
    """Draw a folder's report.html again, from what the folder holds now."""

    folder: tyro.conf.Positional[str]
    """The folder of a run or a study, which need not have finished."""


def main(arguments: Sequence[str]) -> None:
    folder = storage.existing(parse(Report, "report", arguments).folder)
    if (folder / MANIFEST).is_file():
        print(draw_study(folder))
    elif (folder / "config.json").is_file():
        print(draw_run(folder))
    else:
        raise FileError(
            f"{folder} holds no run or study. Give a folder that `tacit train` or `tacit study` "
            "wrote."
        )
