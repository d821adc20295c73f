"""`tacit convert`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from tacit.cli import outputs, terminal
from tacit.cli.data import Paths, Reading
from tacit.cli.parsing import Switch, parse
from tacit.core.errors import FileError, SettingError
from tacit.core.wording import counted
from tacit.data.formats import files, minari, targets
from tacit.data.formats.targets import Target


@dataclasses.dataclass(frozen=True, kw_only=True)
class Convert(Reading):
    """Write episodes in another format: tacit convert PATH OUT."""

    paths: Paths
    """The files, folders or Minari ids to read as one dataset, and last the one to write."""
    to: Target | None = None
    """The format. Default: by OUT's ending (.tacit, .hdf5, .parquet, .csv, .tsv; Minari's -v0)."""
    fill: Switch = False
    """Where the format needs them, make up rewards (zero) and last observations (repeated)."""
    overwrite: Switch = False
    """Replace OUT if it exists."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Convert, "convert", arguments)
    if len(options.paths) < 2:
        raise SettingError("Give what to read and what to write: tacit convert PATH OUT.")
    *paths, name = options.paths
    out = Path(name).expanduser()
    target = options.to or targets.by_name(out)
    given = dataclasses.astuple(options.reading)
    flagged = [Path(text) for text in given if text and isinstance(text, str)]
    _check_free(out, [*map(files.locate, paths), *flagged], target, options.overwrite)
    data = options.load(paths)
    notes = [*data.guesses(), *targets.write(data, out, target, fill=options.fill)]
    if options.json:
        counts = {"episodes": len(data), "steps": data.steps}
        terminal.print_json({"file": name, "format": target, **counts, "notes": notes})
        return
    for note in notes:
        terminal.note(note)
    written = f"{counted(len(data), 'episode')}, {counted(data.steps, 'step')}"
    terminal.print_rows([("wrote", written), ("format", target), ("file", name)])


def _check_free(out: Path, inputs: Sequence[Path], target: Target, overwrite: bool) -> None:
    place = out.resolve()
    for given in (path.resolve() for path in inputs):
        within = place.is_relative_to(minari.find(given) or given)
        if given.exists() and (within or given.is_relative_to(place)):
            raise FileError(f"Writing {out} would change the input {given}. Choose another name.")
    if out.is_dir() and not (target == "minari" and minari.find(out) == out / "data"):
        raise FileError(f"{out} is a folder, which convert won't replace. Give a new name in it.")
    outputs.check_free(out, overwrite=overwrite)
