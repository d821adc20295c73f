"""The formats that episodes can be written in, and what each of them needs."""

import re
import typing
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from tacit.core import storage
from tacit.core.errors import DataError, SettingError
from tacit.core.schema import any_encoded
from tacit.core.wording import counted
from tacit.data.episodes import Episodes
from tacit.data.formats import arrow, delimited, hdf5, minari

Target: TypeAlias = Literal["tacit", "minari", "d4rl", "parquet", "csv", "tsv"]

_BY_SUFFIX: dict[str, Target] = {
    "": "tacit",
    ".tacit": "tacit",
    ".episodes": "tacit",
    ".hdf5": "d4rl",
    ".h5": "d4rl",
    ".parquet": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
}


def by_name(path: Path) -> Target:
    if re.search(r"-v\d+$", path.name):
        return "minari"
    if (target := _BY_SUFFIX.get(path.suffix.lower())) is None:
        raise SettingError(
            f"Tacit writes no {path.suffix} files. End the name in .tacit, .hdf5, .parquet, .csv, "
            f".tsv or, for Minari, -v0. Or give --to: {', '.join(typing.get_args(Target))}."
        )
    return target


def write(data: Episodes, path: Path, target: Target, *, fill: bool = False) -> list[str]:
    """Write the whole dataset or nothing. Returns notes on what the file doesn't keep as it was.

    With `fill`, what the format needs and the data lacks is made up. Without, that is an error.
    """
    if target == "tacit":
        data.save(path)
        return []
    if data.actions is None and target in ("minari", "d4rl"):
        raise DataError(f"The {target} format needs actions. Choose tacit, parquet or csv.")
    data, notes = _completed(data, target, fill)
    notes += ["It has no actions, so open it with --action none."] * (data.actions is None)
    if data.schema and any_encoded(data.schema.columns):
        notes.append("Categories are written as numbers. Only Tacit's own file keeps their words.")
    if data.propensities is not None:
        notes.append("The propensities are left out. Only Tacit's own file keeps them.")
    if data.end_assumed.any():
        notes.append("The assumed reasons for the episodes' ends are written as facts.")
    stated = [space is not None for space in (data.observation_space, data.action_space)]
    if target == "minari":
        notes += ["Minari needs spaces, so the inferred ones are written."] * (not all(stated))
        with storage.atomic_folder(path) as folder:
            minari.write(data, folder, minari.id_of(path))
        return notes
    with storage.atomic(path) as temporary:
        if target == "d4rl":
            hdf5.write(data, temporary)
        elif target == "parquet":
            arrow.write_parquet(data, temporary)
        else:
            delimited.write(data, temporary, "," if target == "csv" else "\t")
            notes += ["A text file has no place for the spaces."] * any(stated)
    return notes


def _completed(data: Episodes, target: Target, fill: bool) -> tuple[Episodes, list[str]]:
    """D4RL's layout may do without next observations, but it can't have only some."""
    lacks, notes, unknown = [], [], int(np.count_nonzero(~data.has_final))
    if data.rewards is None and target in ("minari", "d4rl"):
        lacks.append("rewards")
        notes.append("The rewards are made up: they are all zero.")
        data = data.replace(rewards=np.zeros(data.steps, np.float32))
    if unknown and (target == "minari" or (target == "d4rl" and unknown < len(data))):
        lacks.append(f"the last observation of {counted(unknown, 'episode')}")
        notes.append(f"Made up, by repeating the one before it: {lacks[-1]}.")
        data = data.replace(
            final_observations=data.padded_finals(), has_final=np.ones(len(data), bool)
        )
    elif unknown and target == "d4rl":
        notes.append("The data has no last observations, so next_observations is left out.")
    if lacks and not fill:
        raise DataError(
            f"The {target} format needs what the data lacks: {' and '.join(lacks)}. Choose tacit, "
            "parquet or csv, or add --fill to write zero rewards and repeated observations."
        )
    return data, notes
