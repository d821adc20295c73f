"""Named arrays: one row a step, or one entry an episode. D4RL and stable-baselines write them."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tacit.core.errors import DataError
from tacit.core.wording import counted
from tacit.data import frames, images
from tacit.data.episodes import Episodes
from tacit.data.frames import Frames
from tacit.data.tables import probing, roles
from tacit.data.tables.assembly import assemble
from tacit.data.tables.roles import Hints, Roles
from tacit.data.tables.table import Table, flatten, transpose


class OnDemand(Mapping[str, Any]):
    """Arrays of these shapes, each of which is loaded when it is first asked for."""

    def __init__(self, shapes: Mapping[str, Any], load: Callable[[str], Any]) -> None:
        self._shapes, self._load = shapes, functools.cache(load)

    def __getitem__(self, name: str) -> Any:
        return self._load(str(name))

    def shape(self, name: str) -> Any:
        return self._shapes[name]

    def __contains__(self, name: object) -> bool:
        return name in self._shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)


def read(
    arrays: Mapping[str, Any],
    hints: Hints,
    format: str,
    *,
    flat: bool = False,
    notes: Sequence[str] = (),
    stopped: bool = False,
) -> Episodes:
    """Only the arrays that have a role are asked for, so `arrays` may read them on demand.

    `flat` says that the first axis is known to count steps, whatever the shapes suggest. `notes`
    and `stopped` are as for a `Table`, and reading an array may add to the notes.
    """
    meant = {name: roles.meaning(name).role for name in arrays}
    opaque = dict.fromkeys(name for name, role in meant.items() if role in ("obs", "next_obs"))
    is_plain = isinstance(arrays, OnDemand)  # Any other's observations may hold dicts.
    known = {} if is_plain else dict(flatten({name: arrays[name] for name in opaque}))
    names = [*(opaque if is_plain else known), *(name for name in arrays if name not in opaque)]
    chosen, found = roles.assign(names, hints), list[str]()
    sample = functools.partial(_sample, arrays, known, chosen["obs"])
    chosen = probing.refined(
        chosen, Table(format, names, lambda _: [], notes=found, sample=sample), hints
    )
    used = {name for group in chosen.values() for name in group}
    columns = dict(flatten({name: known[name] if name in known else arrays[name] for name in used}))
    lengths = None
    for name, role in meant.items():
        if role in ("lengths", "ends") and "episode" not in chosen and name not in used:
            given = np.asarray(arrays[name]).astype(np.int64).ravel()
            if len(given) != len(columns[chosen[roles.counting(chosen)][0]]) or given.all():
                lengths = given if role == "lengths" else np.diff(given, prepend=0)
                found.append(f"Episodes are split by '{name}'.")
                names.remove(name)
    if not flat and holds_episodes(columns, chosen):
        chosen.pop(probing.FOUND, None)
        columns, lengths = _unrolled(columns, chosen, lengths)
        found.append(f"The first axis is taken to count episodes: {len(lengths):,} of them.")
        chosen = {role: group for role, group in chosen.items() if group[0] in columns}
    table = Table(format, names, lambda _: [columns], notes=[*notes, *found], stopped=stopped)
    return assemble(table, hints, lengths, chosen)


def read_episodes(
    episodes: Sequence[Mapping[str, Any]], hints: Hints, format: str, notes: Sequence[str] = ()
) -> Episodes:
    """From the named arrays of each episode."""
    columns = transpose([dict(flatten(episode)) for episode in episodes])
    first = Table.of(format, {name: entries[0] for name, entries in columns.items()})
    chosen = probing.refined(roles.assign(list(columns), hints), first, hints)
    chosen.pop(probing.FOUND, None)  # The episodes' ends are known.
    steps, lengths = _unrolled(columns, chosen, None)
    table = Table(format, list(columns), lambda _: [steps], notes=[*notes, *first.notes])
    kept = {role: group for role, group in chosen.items() if group[0] in steps}
    return assemble(table, hints, lengths, kept)


def _sample(
    arrays: Mapping[str, Any], known: Mapping[str, Any], obs: list[str], names: Sequence[str]
) -> dict[str, Any]:
    """Those of the arrays that could stand for the observation's. A file's others stay unread."""
    columns = {name: known[name] if name in known else arrays[name] for name in obs}
    shapes = {column.shape for column in columns.values() if isinstance(column, np.ndarray)}
    shapes = {shape for shape in shapes if not images.is_camera(shape[1:])}
    for name in (name for name in names if name not in columns and name in arrays):
        if not hasattr(arrays, "shape") or arrays.shape(name) in shapes:
            columns[name] = arrays[name]
    return columns


def holds_episodes(columns: Mapping[str, Any], chosen: Roles) -> bool:
    """Whether each entry of the columns is an episode's array, and not a step's value."""
    if "action" not in chosen:
        return _holds_observed_episodes(columns, chosen)
    if not all(_size(columns[chosen[role][0]]) for role in ("obs", "action")):
        return False
    firsts = {role: columns[names[0]][0] for role, names in chosen.items()}
    if (steps := _size(firsts["action"])) is None or _size(firsts["obs"]) not in (steps, steps + 1):
        return False
    actions = columns[chosen["action"][0]]
    scalars = [_size(firsts[role]) for role in ("reward", *roles.FLAGS) if role in firsts]
    if not any(scalars) and _size(firsts["obs"]) == steps + 1 > 2 and "reward" not in firsts:
        scalars = [steps] if isinstance(actions, list) else scalars  # One flag an episode.
    if "reward" in firsts and scalars[0] != steps:
        return False
    is_ragged = isinstance(actions, list) and _size(actions[-1]) != steps
    if is_ragged and _size(columns[chosen["obs"][0]][-1]) != _size(firsts["obs"]):
        return True
    has_vectors = bool(steps) and _size(firsts["obs"][0]) is not None
    if steps <= 1 or not has_vectors:
        return steps > 1 and "reward" in firsts and scalars.count(steps) > 1
    return steps in scalars or (not scalars and (np.ndim(firsts["action"]) > 1 or steps >= 10))


def _holds_observed_episodes(columns: Mapping[str, Any], chosen: Roles) -> bool:
    """Without actions: each entry is a table of vectors, and nothing shows it to be one step's."""
    entries = columns[chosen["obs"][0]]
    if not (_size(entries) and (rows := _size(entries[0]))):
        return False
    if rows != _size(entries[-1]):
        return True
    sizes = [_size(columns[chosen[r][0]][0]) for r in ("reward", *roles.FLAGS) if r in chosen]
    if sizes:
        return rows > 2 and bool({rows, rows - 1} & set(sizes))
    return rows >= 10 and np.ndim(entries[0]) == 2 and not images.is_image(np.asarray(entries[:1]))


def _size(value: Any) -> int | None:
    sized = isinstance(value, list | tuple | Frames) or (
        isinstance(value, np.ndarray) and value.ndim
    )
    return len(value) if sized else None


def _unrolled(
    columns: Mapping[str, Any], chosen: Roles, lengths: np.ndarray | None
) -> tuple[dict[str, Any], np.ndarray]:
    """The episodes' arrays end to end, and their steps. `lengths` cuts off any padding."""
    sized = [role for role, names in chosen.items() if _size(columns[names[0]][0]) is not None]
    counting = "action" if "action" in chosen else roles.counting([*sized, "obs"])
    counter = columns[chosen[counting][0]]
    sizes = np.array([_size(entry) or 0 for entry in counter])
    is_grid = lengths is None and isinstance(counter, np.ndarray)
    lengths = sizes if lengths is None else lengths
    if len(lengths) != len(sizes) or lengths.min() < 1 or (lengths > sizes).any():
        raise DataError("An episode has no actions, or fewer than its length says. Leave it out.")
    steps = {}
    for role, names in chosen.items():
        for name in () if role == "episode" else names:
            entries = columns[name]
            if role in roles.FLAGS and _size(entries[0]) is None:  # One flag for a whole episode.
                entries = [
                    (np.arange(size) == length - 1) & bool(flag)
                    for flag, size, length in zip(entries, sizes, lengths, strict=True)
                ]
            spare = int(role == "obs" and _size(entries[0]) == sizes[0] + 1)
            _check_sizes(name, entries, sizes, spare)
            parts = [entry[: n + spare] for entry, n in zip(entries, lengths, strict=True)]
            if (
                is_grid
                and role in roles.FLAGS
                and role != "start"
                and np.any(np.array(parts)[:, :-1])
            ):
                raise DataError(
                    f"'{name}' has two leading axes, with flags in mid-row, so they could be time "
                    "and environment, or padded episodes. Give one row for each step, or add an "
                    "array called episode_lengths."
                )
            steps[name] = joined(parts)
    return steps, lengths


def _check_sizes(name: str, entries: Any, sizes: np.ndarray, spare: int) -> None:
    if len(entries) != len(sizes):
        raise DataError(f"{name} has {len(entries)} episodes, and the actions have {len(sizes)}.")
    for index, (entry, size) in enumerate(zip(entries, sizes, strict=True)):
        if _size(entry) != size + spare:
            raise DataError(
                f"Episode {index} (counted from 0) has {counted(_size(entry) or 0, 'row')} in "
                f"{name} for {counted(size, 'action')}, where {size + spare:,} should be."
            )


def joined(parts: list[Any]) -> Any:
    """Columns end to end: an array if they are alike, and otherwise their cells."""
    are_arrays = all(isinstance(part, np.ndarray | Frames) for part in parts)
    if are_arrays and len({part.shape[1:] for part in parts}) == 1:
        return frames.concatenate(parts)
    return [cell for part in parts for cell in part]
