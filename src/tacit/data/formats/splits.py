"""The subsets of episodes that a file names, such as `train` and `valid`."""

from collections.abc import Collection, Mapping
from typing import Any

from tacit.core.errors import DataError
from tacit.core.wording import counted, listed, shown


def chosen(
    named: Mapping[str, Collection[Any]], split: str | None, every: Any, notes: list[str]
) -> Any:
    """The episodes of `split`, or without one `every` episode. A note tells of the choice."""
    sizes = listed(
        f"{name} ({counted(len(members), 'episode')})" for name, members in named.items()
    )
    if split is None:
        if any(len(members) < len(every) for members in named.values()):
            notes.append(f"All episodes are read. To read one split, give --split: {sizes}.")
        return every
    if not named:
        raise unsplit(split)
    if not len(named.get(split, ())):
        raise DataError(f"No episodes are in a split '{shown(split)}'. The splits are: {sizes}.")
    notes.append(f"Only the split '{shown(split)}' is read, of: {sizes}.")
    return named[split]


def unsplit(split: str) -> DataError:
    return DataError(
        f"--split asks for '{shown(split)}', and this data names no splits, as robomimic's and "
        "LeRobot's can. Leave it out."
    )
