"""Checks that users' numbers fit a space, and the types that they have from there on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space, Tuple

from tacit.core import spaces
from tacit.core.errors import DataError, SpaceError
from tacit.core.trees import Tree, concatenate, named_leaves

_LARGEST = float(np.finfo(np.float32).max)


def working_dtype(space: Space) -> type:
    """Choices are 32-bit integers, images stay bytes, and all else is in single precision."""
    if not isinstance(space, Box):
        return np.int32
    return np.uint8 if space.dtype == np.uint8 else np.float32


def as_numbers(values: Any, name: str) -> np.ndarray:
    """`values` as a rectangular array of real numbers, copied only if they aren't one."""
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = np.array(array.tolist())
    except ValueError:
        raise DataError(f"The rows of {name} differ in length. Make them all alike.") from None
    if array.dtype.kind not in "biuf":
        raise DataError(f"Only real numbers can stand in {name}, which holds {array.dtype}.")
    return array


def all_finite(array: np.ndarray) -> bool:
    """Whether no number is NaN, or infinite in single precision."""
    if array.dtype.kind != "f" or not array.size:
        return True
    if array.flags.c_contiguous and array.itemsize >= 4:
        with np.errstate(all="ignore"):  # One pass settles all but huge numbers.
            if float(np.vdot(array, array)) < _LARGEST**2:
                return True
    return float(array.min()) >= -_LARGEST and float(array.max()) <= _LARGEST


def first_fault(array: np.ndarray) -> tuple[int, int, str]:
    """The row and column of the first number that fails `all_finite`, and what is wrong there."""
    table = array.reshape(len(array), -1)
    bad = ~(np.abs(table) <= np.float32(_LARGEST))
    row, column = divmod(int(bad.argmax()), bad.shape[1])
    value = table[row, column]
    fault = "is infinite in single precision" if np.isfinite(value) else "is not finite"
    return row, column, f"holds {value}, which {fault}"


def check_finite(values: Tree, name: str) -> None:
    """Raise at the first number that is NaN, or infinite in single precision."""
    for path, array in named_leaves(values, name):
        if not all_finite(array):
            row, column, fault = first_fault(array)
            raise DataError(
                f"In {path}, row {row}, column {column} (counted from 0) {fault}. Correct it."
            )


def conform(space: Space, values: Tree, name: str) -> Tree:
    """A batch of `space`'s values in their working types, or an error that says what is off."""
    if isinstance(space, Dict | Tuple):
        found = {
            key: conform(space[key], _part(space, values, key, name), f"{name}[{key!r}]")
            for key in spaces.keys(space)
        }
        return found if isinstance(space, Dict) else tuple(found.values())
    if isinstance(values, Mapping):
        raise SpaceError(
            f"There are keys ({', '.join(map(str, values))}) in {name}, "
            f"but the space is {spaces.describe(space)}."
        )
    array, shape = as_numbers(values, name), space.shape or ()
    if array.ndim == 0 or _squeezed(array.shape[1:]) != _squeezed(shape):
        raise SpaceError(
            f"Each of the {name} has shape {array.shape[1:]}, but the space is "
            f"{spaces.describe(space)}, with shape {shape}."
        )
    array = array.reshape(len(array), *shape)
    check_finite(array, name)
    if not isinstance(space, Box):
        _check_choices(space, array, name)
    elif space.dtype == np.uint8 and array.dtype != np.uint8:
        _check_whole(array, 0, 256, f"{name}, which must be bytes")
    return array.astype(working_dtype(space), copy=False)


def conform_one_or_many(space: Space, values: Tree, name: str) -> tuple[Tree, bool]:
    """`conform` for a single value or a batch. Also says whether it was a single one."""
    if _lists_values(space, values):
        named = {f"{name}[{index}]": value for index, value in enumerate(values)}
        rows = [conform(space, _batch_of_one(space, v, path), path) for path, v in named.items()]
        return concatenate(rows), False
    inner, first, path = space, values, name
    while isinstance(inner, Dict | Tuple):
        key = spaces.keys(inner)[0]
        first = _part(inner, first, key, path)
        inner, path = inner[key], f"{path}[{key!r}]"
    single = isinstance(first, Mapping) or _is_single(inner, as_numbers(first, path))
    return conform(space, _batch_of_one(space, values, name) if single else values, name), single


def conform_mask(actions: Any, mask: Any, rows: int) -> np.ndarray:
    """The action masks of one observation or a batch. A tuple has a part for each choice."""
    size = 0 if isinstance(actions, Box) else int(spaces.choices(actions)[1].sum())
    array = as_numbers(np.hstack(mask) if isinstance(mask, tuple) else mask, "an action mask")
    flags = array.astype(bool)
    if not size or array.size != rows * size or (flags != array).any():
        raise SpaceError(
            f"An action mask must have a 0 or a 1 for each value of a discrete action, and "
            f"{np.array2string(array, threshold=12)} doesn't fit {spaces.describe(actions)}."
        )
    return flags.reshape(rows, size)


def _lists_values(space: Space, values: Tree) -> bool:
    """Whether this is a list of dicts or tuples, each a whole value of a Dict or Tuple space."""
    if not (isinstance(space, Dict | Tuple) and isinstance(values, list) and values):
        return False
    return all(isinstance(v, Mapping if isinstance(space, Dict) else tuple) for v in values)


def _is_single(space: Space, array: np.ndarray) -> bool:
    is_column = space.shape == (1,) and array.size > 1
    return array.ndim <= len(space.shape or ()) and not is_column


def _batch_of_one(space: Space, value: Tree, name: str) -> Tree:
    if not isinstance(space, Dict | Tuple):
        return value if isinstance(value, Mapping) else as_numbers(value, name)[None]
    found = {
        key: _batch_of_one(space[key], _part(space, value, key, name), name)
        for key in spaces.keys(space)
    }
    return found if isinstance(space, Dict) else tuple(found.values())


def _part(space: Dict | Tuple, values: Tree, key: Any, name: str) -> Tree:
    if isinstance(space, Dict):
        if isinstance(values, Mapping) and key in values:
            return values[key]
        raise SpaceError(f"The key {key!r} is missing from {name}: the space is {_line(space)}")
    if isinstance(values, tuple | list) and len(values) == len(space):
        return values[key]
    if isinstance(values, np.ndarray) and values.shape[-1:] == (len(space),):
        return values[..., key]  # A tuple of scalars, stored as columns.
    raise SpaceError(f"There must be {len(space)} parts in {name}: the space is {_line(space)}")


def _line(space: Space) -> str:
    return f"{spaces.describe(space)}."


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _check_choices(space: Any, array: np.ndarray, name: str) -> None:
    start, size = spaces.choices(space)
    _check_whole(array, start, start + size, f"{name}, which must be in {spaces.describe(space)}")


def _check_whole(array: np.ndarray, start: Any, stop: Any, what: str) -> None:
    table = array.reshape(len(array), int(np.prod(array.shape[1:])))
    bad = (table < start) | (table >= stop)
    if table.dtype.kind == "f":
        bad |= table != np.rint(table)
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        raise SpaceError(
            f"In {what}, row {row}, column {column} (counted from 0) holds {table[row, column]}."
        )


def zeros(space: Space, rows: int) -> Tree:
    """A batch of zeros with the structure, shapes and working types of `space`'s values."""
    if isinstance(space, Dict):
        return {key: zeros(space[key], rows) for key in spaces.keys(space)}
    if isinstance(space, Tuple):
        return tuple(zeros(part, rows) for part in space)
    return np.zeros((rows, *(space.shape or ())), working_dtype(space))


def native(space: Space, value: Tree) -> Any:
    """A copy of one value as an environment gives it, which is how `space.contains` expects it."""
    if isinstance(space, Dict):
        return {key: native(space[key], value[key]) for key in space}
    if isinstance(space, Tuple):
        return tuple(map(native, space, value))
    return int(value) if isinstance(space, Discrete) else np.array(value, space.dtype)
