"""What a policy was trained on, and how, so that it is never judged by its own training data."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np


@dataclasses.dataclass(frozen=True)
class Provenance:
    """Held as text and bytes, since JAX compares and hashes it.

    Attributes:
        episodes: A 32-bit checksum of each training episode. None if nobody kept them.
        recipe: As JSON, the algorithm's name, its settings and the steps. None unless those and
            the episodes are all that training took.
    """

    episodes: bytes | None = None
    recipe: str | None = None

    @classmethod
    def of(cls, checksums: np.ndarray | None, recipe: Mapping[str, Any] | None) -> Self:
        episodes = None if checksums is None else np.sort(checksums).astype("<u4").tobytes()
        return cls(episodes, None if recipe is None else json.dumps(recipe))

    @property
    def checksums(self) -> np.ndarray | None:
        return None if self.episodes is None else np.frombuffer(self.episodes, "<u4")

    def __repr__(self) -> str:
        count = "unknown" if self.checksums is None else f"{len(self.checksums):,}"
        return f"<Provenance: {count} episodes>"
