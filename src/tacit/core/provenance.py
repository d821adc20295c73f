"""What a policy was trained on, and how, so that it is never judged by its own training data."""

import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Provenance:
    """All are equal, so that JAX takes policies from different logs for trees of one structure.

    Attributes:
        episodes: A checksum of each training episode. None if nobody kept them.
        windows: Checksums of some runs of steps, wherever their episodes begin and end.
        steps: How many there were in all.
        recipe: The algorithm's name, its settings and its updates. None unless those and the
            episodes are all that training took.
    """

    episodes: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)
    windows: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)
    steps: int = dataclasses.field(default=0, compare=False)
    recipe: dict[str, Any] | None = dataclasses.field(default=None, compare=False, repr=False)
