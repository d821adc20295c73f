"""Regional tables. The one in `regions.csv` was fitted by Prague et al. (2020)."""

import csv
import importlib.resources
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tacit.core import storage
from tacit.core.errors import DataError, FileError, SettingError
from tacit.core.storage import PathLike
from tacit.data.formats import dialect, text
from tacit.data.tables import cells
from tacit.data.wording import counted, shown


class Region(NamedTuple):
    """A row of the table. `beta1` to `beta4` change log b at each further level of lockdown."""

    region: str
    population: float
    icu_beds: float
    b0_mean: float
    Dq_mean: float
    E0_mean: float
    I0: float
    H0: float
    beta1: float
    beta2: float
    beta3: float
    beta4: float

    @property
    def betas(self) -> tuple[float, ...]:
        return self[-4:]


_LEAST = {
    "population": 1,
    "icu_beds": 0,
    "b0_mean": 0.01,
    "Dq_mean": 0.25,  # A shorter time makes two Runge-Kutta steps a day diverge.
    "E0_mean": 1,
    "I0": 0,
    "H0": 0,
}
_GROUPED = re.compile(r"[1-9]\d{0,2}(([\s']\d{3})+|(,\d{3}){2,}|(\.\d{3}){2,})")
"""A whole number whose marks can't be decimal ones."""


def find_region(name: Any, table: PathLike | None = None) -> Region:
    """A region by its name, in capitals or not."""
    regions = read_regions(table)
    if matches := [region for known, region in regions.items() if _key(known) == _key(str(name))]:
        return matches[0]
    where = "" if table is None else f" in {table}"
    raise SettingError(f"There is no region {name!r}{where}. Choose from: {', '.join(regions)}.")


def read_regions(path: PathLike | None = None) -> dict[str, Region]:
    """Each region of a CSV file by its name. Without a file, the twelve of mainland France."""
    if path is None:
        with importlib.resources.as_file(importlib.resources.files(__package__)) as folder:
            return read_regions(folder / "regions.csv")
    found, regions = storage.existing(path), dict[str, Region]()
    with storage.damaged(found):
        if text.encoding(found) is None:
            raise FileError(f"{path} is not a text file. Save the regional table as CSV.")
        for line, row, decimal in _rows(found):
            region = _region(row, decimal, f"In line {line} of {path}")
            if _key(region.region) in map(_key, regions):
                raise DataError(f"Line {line} of {path} repeats {region.region}. Keep one of them.")
            regions[region.region] = region
    if not regions:
        raise DataError(f"{path} has no region. Add a row for each, under its header.")
    return regions


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str], str]]:
    """Each row's line, its cells by their columns, and the file's decimal mark."""
    lines = list(text.lines(path))
    found = dialect.sniff(lines)
    names = list(map(_key, found.names))
    for column in Region._fields:
        if (count := names.count(_key(column))) != 1:
            raise DataError(
                f"{path} has {counted(count, 'column')} called {column}. A regional table needs "
                f"a header with one each of: {', '.join(Region._fields)}."
            )
    body = dialect.regular("".join(lines[found.skip :]).encode(), found.separator, False)
    reader = csv.reader(
        io.StringIO(body.decode()), delimiter=found.separator, skipinitialspace=True
    )
    for row in reader:
        line, row = found.skip + reader.line_num, [cell.strip(" \t\xa0\x1a") for cell in row]
        if not any(row) or dialect.is_comment(row[0]):
            continue
        if any(row[len(names) :]) or not all(n.startswith("unnamed") for n in names[len(row) :]):
            raise DataError(
                f"Line {line} of {path} has {counted(len(row), 'cell')}, and there are "
                f"{len(names)} columns. Correct it."
            )
        yield line, {name: row[names.index(_key(name))] for name in Region._fields}, found.decimal


def _region(row: dict[str, str], decimal: str, where: str) -> Region:
    if not row["region"]:
        raise DataError(f"{where}, the region has no name. Give it one.")
    numbers = [_number(name, row[name], decimal, where) for name in Region._fields[1:]]
    region = Region(row["region"], *numbers)
    if region.E0_mean + 50 * region.I0 + region.H0 > region.population:
        raise DataError(
            f"{where}, more people may start infected than {region.region} has. Lower E0_mean, "
            "H0 or I0, each of whom stands for 30 to 50 infections."
        )
    return region


def _number(name: str, cell: str, decimal: str, where: str) -> float:
    grouped = _GROUPED.fullmatch(cell)
    try:
        value = cells.numbers([re.sub(r"\D", "", cell) if grouped else cell], decimal)
    except cells.CellError as error:
        raise DataError(f"{where}, {name} {error.args[1]}.") from None
    least = _LEAST.get(name, -math.inf)
    if value.shape != (1,) or value.dtype == bool or not least <= value[0] < math.inf:
        wanted = f"a number of at least {least}" if name in _LEAST else "a number"
        raise DataError(f"{where}, {name} holds '{shown(cell)}'. Write {wanted}.")
    return float(value[0])


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name)).casefold()
