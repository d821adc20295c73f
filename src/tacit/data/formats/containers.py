"""Whatever a pickle, a JSON file or a Python program holds: steps, episodes, arrays or a frame."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from tacit.core import cells, trees
from tacit.core.errors import DataError
from tacit.data import splitting
from tacit.data.episodes import Episodes
from tacit.data.formats import arrow, named_arrays, replay_buffers
from tacit.data.tables import roles
from tacit.data.tables.assembly import assemble
from tacit.data.tables.roles import Hints
from tacit.data.tables.table import Column, Table, flatten, transpose

_SAMPLE = 500
_NEXT_PLACES = ("3", "2", "1", "4", "5")
"""Where in a tuple people put the next observation, the usual place first."""

_LIBRARIES = {"pandas": "pandas frame", "polars": "Polars frame", "pyarrow": "Arrow table"}


def read(content: Any, hints: Hints, format: str, **details: Any) -> Episodes:
    """`details` describe the table, if the content turns out to be one row a step."""
    if library := _library(content):
        return _read_frame(content, library, hints)
    if isinstance(content, np.ndarray):
        if content.dtype != object:
            return _read_array(np.asarray(content), hints, format)
        content = content.tolist()
    if replay_buffers.recognises(attributes := getattr(content, "__dict__", {})):
        content = attributes
    if isinstance(content, Mapping):
        if replay_buffers.recognises(content):
            return replay_buffers.read(content, hints)
        content = replay_buffers.filled(content)
        inner = [value for value in content.values() if _holds_records(value)]
        if len(inner) == 1 and not any(roles.meaning(str(k)).role == "obs" for k in content):
            return read(inner[0], hints, format)  # As in {"env": ..., "steps": [...]}.
        return named_arrays.read(dict(flatten(content)), hints, format)
    if not isinstance(content, list | tuple | deque):
        raise DataError(f"This is a {type(content).__name__}, not steps, episodes or arrays.")
    if not (rows := list(content)):
        raise DataError("There are no steps here. Give one row for each step.")
    if roles.without_actions(hints) and "obs" not in hints and _holds_tables(rows):
        return named_arrays.read_episodes([{"obs": row} for row in rows], hints, format)
    if _holds_fields(rows):
        columns: Any = {str(index): field for index, field in enumerate(rows)}
        return named_arrays.read(columns, {**_positions(columns, hints), **hints}, format)
    lengths = None
    if all(isinstance(row, list | deque) and _holds_records(row) for row in rows):
        lengths, rows = [len(row) for row in rows], [step for row in rows for step in row]
    if hasattr(rows[0], "_asdict") or hasattr(rows[0], "__dataclass_fields__"):
        rows = [row._asdict() if hasattr(row, "_asdict") else vars(row) for row in rows]
    is_named = isinstance(rows[0], Mapping)
    _check_rows(rows, is_named, Table.of(format, {}, **details))
    columns = transpose(rows) if is_named else dict(enumerate(map(list, zip(*rows, strict=True))))
    table = Table.of(format, columns, **details)
    (flat,) = table.read(table.names)
    if is_named and {"obs", "acts", "infos", "terminal"} <= rows[0].keys():  # `imitation`'s.
        hints = hints if hints.keys() & set(roles.FLAGS) else {"done": "terminal", **hints}
    hints = hints if is_named else {**_positions(flat, hints), **hints}
    if lengths is None and named_arrays.holds_episodes(flat, roles.assign(table.names, hints)):
        episodes: Any = rows if is_named else [dict(enumerate(row)) for row in rows]
        return named_arrays.read_episodes(episodes, hints, format)
    return assemble(table, hints, lengths)


def _holds_records(value: Any) -> bool:
    """Whether this is a list of steps or episodes, as against one step's fields."""
    if not isinstance(value, list | deque) or not value:
        return False
    first = value[0]
    if isinstance(first, Mapping):
        return isinstance(value[-1], Mapping)
    return isinstance(first, tuple) and all(
        isinstance(row, tuple) and len(row) == len(first) for row in value
    )


def _holds_fields(parts: list[Any]) -> bool:
    """Whether these are a whole array for each field, as in `(observations, actions)`."""
    if not all(isinstance(part, np.ndarray) and part.ndim for part in parts):
        return False
    return len({len(part) for part in parts}) == 1 < len({part.shape for part in parts})


def _holds_tables(parts: list[Any]) -> bool:
    """Whether these are arrays with rows of one shape, as episodes of observations are."""
    if not all(isinstance(part, np.ndarray) and part.ndim > 1 for part in parts):
        return False
    return len({part.shape[1:] for part in parts}) == 1


def _check_rows(rows: list[Any], is_named: bool, table: Table) -> None:
    kinds: Any = Mapping if is_named else list | tuple | np.ndarray
    for index, row in enumerate(rows):
        if not isinstance(row, kinds) or (not is_named and len(row) != len(rows[0])):
            found = f"{len(row)} fields" if isinstance(row, kinds) else f"a {type(row).__name__}"
            raise DataError(
                f"In {table.locate(index)} there is {found}. Each step needs the same fields, "
                "such as (observation, action, reward, next observation, done)."
            )


def _read_array(array: np.ndarray, hints: Hints, format: str) -> Episodes:
    if array.dtype.names:
        return named_arrays.read({name: array[name] for name in array.dtype.names}, hints, format)
    if array.ndim > 3 and roles.without_actions(hints):
        return named_arrays.read({"obs": array}, hints, format)
    if array.ndim not in (1, 2, 3) or not array.size:
        raise DataError(
            f"An array of shape {array.shape} is neither (step, column) nor (episode, step, "
            "column). If it holds observations, give the actions' file with --action."
        )
    rows = array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
    table = Table.of(format, dict(enumerate(rows.T)))
    if array.ndim < 3:
        return assemble(table, hints)
    table.notes.append("The array's axes are taken as episode, step and column.")
    return assemble(table, hints, np.full(len(array), array.shape[1]))


def _positions(columns: Mapping[str, Any], hints: Hints) -> Hints:
    """The roles of a tuple's fields.

    The observation is first, and the next observation is the field that follows it. The others
    are the action, the reward and the flags, in that order.
    """
    if {"obs", "action"} <= hints.keys() and len(columns) > 7:
        return {}
    taken = {
        n for role, hint in roles.selectors(hints) for n in roles.select(list(columns), hint, role)
    }
    fields: dict[str, dict[str, np.ndarray]] = {}
    for name, column in columns.items():
        try:
            sample = cells.numbers(column[:_SAMPLE])
        except cells.CellError:
            try:  # A field that starts well is meant to be read. Its fault is told later.
                sample = cells.numbers(column[:1])
            except cells.CellError:
                continue
        field, _, path = name.partition("/")
        fields.setdefault(field, {})[path] = sample
    if "0" not in fields or len(fields) > 7:
        return {"obs": "0", "action": "1"} if 2 <= len(columns) <= 7 else {}
    obs = fields.pop("0")
    found: dict[str, Any] = {"obs": "0"}
    if following := _following(obs, fields):
        found["next_obs"] = following
    rest = [name for name in fields if name not in (following, *taken) and "" in fields[name]]
    if rest and "action" not in hints:
        found["action"] = rest.pop(0)
    elif rest and roles.without_actions(hints):  # The field may still be there.
        return found
    if rest and "reward" not in hints and fields[rest[0]][""].dtype != bool:
        found["reward"] = rest.pop(0)
    flags = [name for name in rest if np.isin(fields[name][""], (0, 1)).all()]
    if not hints.keys() & set(roles.FLAGS):
        found |= zip(
            ["terminated", "truncated"] if len(flags) == 2 else ["done"], flags, strict=False
        )
    is_flat_row = not following and obs.get("", np.zeros((0, 0))).ndim == 1 and len(fields) > 1
    return {} if is_flat_row else {r: name for r, name in found.items() if name not in taken}


def _following(obs: Mapping[str, np.ndarray], fields: Mapping[str, Any]) -> str | None:
    """The field that most often is the following row's observation, or else looks like one."""

    def form(field: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {key: part.shape[1:] or part.dtype.kind for key, part in field.items()}

    def share_broken(name: str) -> float:
        rows = min(len(leaf) for leaf in trees.leaves((obs, fields[name])))
        broken = splitting.breaks(*trees.take((obs, fields[name]), slice(rows)))
        return len(broken) / (rows - 1) if rows > 1 else 1

    alike = [name for name in _NEXT_PLACES if name in fields and form(fields[name]) == form(obs)]
    if alike and share_broken(best := min(alike, key=share_broken)) < 0.5:
        return best
    has_flag = any(part.dtype == bool for part in trees.leaves(dict(fields)))
    if "" in obs and obs[""].ndim == 1 and not has_flag:  # A row of numbers, in any order.
        return None
    # The buffer is shuffled, or its episodes are short. Field 1 of a short tuple is the action.
    return next((name for name in alike if name != "1" or len(fields) > 3), None)


def _read_frame(frame: Any, library: str, hints: Hints) -> Episodes:
    """Neither pandas nor Polars is imported: whoever has a frame has its library."""
    if library == "pyarrow":
        return arrow.read_table(frame, hints, _LIBRARIES[library])
    if library == "polars":
        frame = frame.collect() if hasattr(frame, "collect") else frame
        series = [(part.name, part) for part in frame.get_columns()]
    else:
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        series = [(_name(name), part) for name, part in frame.items()]
    columns = [leaf for name, part in series for leaf in flatten({name: _column(part)})]
    names = [name for name, _ in columns]
    return assemble(Table(_LIBRARIES[library], names, lambda _: [dict(columns)]), hints)


def _library(content: Any) -> str | None:
    if not hasattr(type(content), "columns"):
        return None
    packages = (cls.__module__.partition(".")[0] for cls in type(content).__mro__)
    return next((package for package in packages if package in _LIBRARIES), None)


def _name(label: Any) -> str:
    """A label of several levels, such as ("obs", 0), reads as `obs_0`."""
    return "_".join(map(str, label)).strip("_") if isinstance(label, tuple) else str(label)


def _column(series: Any) -> Column:
    if str(series.dtype).startswith("Struct") or getattr(series.dtype, "time_zone", None):
        return list(series.to_list())
    array = series.to_numpy()
    if array.dtype.kind in "biuf":
        return np.array(array)  # A later change to the frame must not reach the episodes.
    missing = series.isna() if hasattr(series, "isna") else series.is_null()
    return [None if gone else cell for cell, gone in zip(array, missing, strict=True)]
