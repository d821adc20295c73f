"""The flags that say how to read a data file. Every command that reads one takes them."""

import dataclasses

import tacit


@dataclasses.dataclass(frozen=True)
class DataFlags:
    """How to read the data."""

    def load(self, paths: tuple[str, ...]) -> tacit.Episodes:
        return tacit.Episodes.concatenate([tacit.load(path) for path in paths])
