"""Columns in which a network, with its single precision and its one scale, can see too little."""

import numpy as np

from tacit.core import trees
from tacit.core.wording import warn
from tacit.data import images
from tacit.data.episodes import Episodes

_COARSEST = 0.01
"""A column suffers if neighbouring numbers lie further apart than this share of its range."""
_ROUNDING = 1e-13
"""A range below this share of a column's size is only the rounding of double precision."""
_WIDEST = 1e17
"""Beyond this, a sum of squares can overflow."""
_OUTLYING = 1000
_MOST_NUMBERS, _MOST_NAMED = 2**20, 3


def warn_of_columns(data: Episodes) -> None:
    for kind, values in (("observations", data.observations), ("actions", data.actions)):
        for name, leaf in trees.named_leaves(values, kind):
            if leaf.dtype.itemsize > 1 and not images.is_image(leaf):
                rows = leaf.reshape(len(leaf), -1)
                least, most = (side.astype(np.float64) for side in (rows.min(0), rows.max(0)))
                warn_if_coarse(name, least, most)
                _warn_if_stretched(name, least, most, rows[:: 1 + rows.size // _MOST_NUMBERS])


def warn_if_coarse(name: str, least: np.ndarray, most: np.ndarray) -> None:
    """Given each column's extremes."""
    with np.errstate(over="ignore", invalid="ignore"):
        size, span = np.maximum(abs(least), abs(most)), most - least
        gaps = np.spacing(size.astype(np.float32))
    is_coarse = (span > _ROUNDING * size) & (gaps > _COARSEST * span)
    for column in np.flatnonzero(is_coarse)[:_MOST_NAMED]:
        warn(
            f"{_range_of(name, column, least, most)}, where a network can't tell apart numbers "
            f"that are closer than {gaps[column]:.2g}. If it matters, subtract "
            f"{least[column]:.15g} from it."
        )


def _warn_if_stretched(name: str, least: np.ndarray, most: np.ndarray, rows: np.ndarray) -> None:
    for column in np.flatnonzero(most - least > _WIDEST)[:_MOST_NAMED]:
        warn(f"{_range_of(name, column, least, most)}, too far apart. Give it in a larger unit.")
    low, first, third, high = np.quantile(rows.astype(np.float64), [0.005, 0.25, 0.75, 0.995], 0)
    is_stretched = (third > first) & (most - least > _OUTLYING * (high - low))
    for column in np.flatnonzero(is_stretched)[:_MOST_NAMED]:
        warn(
            f"{_range_of(name, column, least, most)}, but 99% of it between {low[column]:.3g} and "
            f"{high[column]:.3g}, which a network will hardly tell apart. If the far values mark "
            "missing ones, leave those episodes out."
        )


def _range_of(name: str, column: int, least: np.ndarray, most: np.ndarray) -> str:
    return (
        f"Column {column} of the {name} (counted from 0) lies between {least[column]:.15g} and "
        f"{most[column]:.15g}"
    )
