"""Columns that change too little beside their size for single precision, which networks use."""

import warnings

import numpy as np

from tacit.core import trees
from tacit.core.errors import TacitWarning
from tacit.data import images
from tacit.data.episodes import Episodes

_COARSEST = 0.01
"""A column suffers if neighbouring numbers lie further apart than this share of its range."""


def warn_of_columns(data: Episodes) -> None:
    for kind, values in (("observations", data.observations), ("actions", data.actions)):
        for name, leaf in trees.named_leaves(values, kind):
            if not images.is_image(leaf):
                _warn_if_coarse(name, leaf.min(axis=0).ravel(), leaf.max(axis=0).ravel())


def _warn_if_coarse(name: str, least: np.ndarray, most: np.ndarray) -> None:
    """Given each column's extremes."""
    least, most = least.astype(np.float64), most.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = np.spacing(np.maximum(abs(least), abs(most)).astype(np.float32))
    for column in np.flatnonzero((least < most) & (gaps > _COARSEST * (most - least)))[:3]:
        warnings.warn(
            f"Column {column} of the {name} (counted from 0) lies between {least[column]:.15g} and "
            f"{most[column]:.15g}, where a network can't tell apart numbers that are closer than "
            f"{gaps[column]:.2g}. If it matters, subtract {least[column]:.15g} from it.",
            TacitWarning,
            stacklevel=2,
        )
