"""`tacit inspect`."""

import dataclasses
import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path

from tacit.cli import terminal
from tacit.cli.data import Paths, Reading
from tacit.cli.parsing import parse
from tacit.core.errors import FileError, SettingError
from tacit.data.summary import Summary
from tacit.report.dataset import draw_dataset


@dataclasses.dataclass(frozen=True, kw_only=True)
class Inspect(Reading):
    """Show what a file of episodes holds, and every guess that was made in reading it."""

    paths: Paths
    """Files, folders or ids of local Minari datasets, which are read as one dataset."""
    report: str | None = None
    """Also draw the data as a page, in this HTML file."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Inspect, "inspect", arguments)
    if not options.paths:
        raise SettingError("Give the file to inspect: tacit inspect PATH.")
    if options.report and not _may_hold_page(Path(options.report).expanduser()):
        raise FileError(f"{options.report} exists and is not a page. Give --report another name.")
    data = options.load(options.paths)
    summary = Summary.of(data)
    if options.report:
        draw_dataset(data, summary, ", ".join(Path(p).name for p in options.paths), options.report)
    if options.json:
        terminal.print_json(summary.to_dict())
        return
    terminal.print_rows([*summary.rows(), *[("report", options.report)] * bool(options.report)])
    for heading, lines in (("Guesses", summary.guesses), ("Warnings", summary.warnings)):
        if lines:
            print(f"\n{heading}", *map(_bullet, lines), sep="\n")


def _may_hold_page(path: Path) -> bool:
    """Whether writing there can lose nothing but an earlier page."""
    if not path.is_file() or not path.stat().st_size:
        return True
    with path.open("rb") as file:
        return file.read(9).lower() == b"<!doctype"


def _bullet(text: str) -> str:
    width = shutil.get_terminal_size((10_000, 0)).columns
    return textwrap.fill(
        text, width, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
    )
