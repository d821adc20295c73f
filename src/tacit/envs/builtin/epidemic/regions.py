"""Regional tables. The one in `regions.csv` was fitted by Prague et al. (2020)."""

import importlib.resources
import math
import re
import unicodedata
from typing import Any, NamedTuple

from tacit.core import storage
from tacit.core.errors import DataError, SettingError
from tacit.core.storage import PathLike
from tacit.core.wording import shown
from tacit.data.formats import delimited, files
from tacit.data.tables.table import Table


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
    regions, found = dict[str, Region](), storage.existing(path)
    with files.naming(found):
        table = delimited.open_table(found)
        table.labels[:] = names = [_column(table, field) for field in Region._fields]
        rows = (row for chunk in table.read(names) for row in zip(*chunk.values(), strict=True))
        for index, row in enumerate(rows):
            region = _region(table, index, [str(cell).strip() for cell in row])
            if _key(region.region) in map(_key, regions):
                raise table.fault(index, "region", f"repeats {region.region}. Keep one of them")
            regions[region.region] = region
    if not regions:
        raise DataError(f"{path} has no region. Add a row for each, under its header.")
    return regions


def _column(table: Table, field: str) -> str:
    if len(names := [name for name in table.names if _key(name) == _key(field)]) != 1:
        raise DataError(
            f"There are {len(names)} columns called {field}. A regional table needs a header with "
            f"one each of: {', '.join(Region._fields)}."
        )
    return names[0]


def _region(table: Table, index: int, row: list[str]) -> Region:
    if not row[0]:
        raise table.fault(index, "region", "is empty. Give the region a name")
    numbers = []
    for name, cell in zip(Region._fields[1:], row[1:], strict=True):
        value = table.numbers(
            [re.sub(r"\D", "", cell) if _GROUPED.fullmatch(cell) else cell], name, index
        )
        least = _LEAST.get(name, -math.inf)
        if value.shape != (1,) or value.dtype == bool or not least <= value[0] < math.inf:
            wanted = f"a number of at least {least}" if name in _LEAST else "a number"
            raise table.fault(index, name, f"holds '{shown(cell)}'. Write {wanted}")
        numbers.append(float(value[0]))
    region = Region(row[0], *numbers)
    if region.E0_mean + 50 * region.I0 + region.H0 > region.population:
        raise DataError(
            f"In {table.locate(index)}, more people may start infected than {row[0]} has. Lower "
            "E0_mean, H0 or I0, each of whom stands for 30 to 50 infections."
        )
    return region


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name)).casefold()
