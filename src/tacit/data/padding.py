"""Spare rows, so that datasets of many sizes share their compiled code."""

import numpy as np

from tacit.core import trees
from tacit.core.trees import Tree
from tacit.data import frames

_CAPACITIES = 2**16, 2**18, 2**20
_CHEAP_BYTES = 64_000_000


def capacity(rows: Tree) -> int:
    """One of a few round sizes while that is cheap, and otherwise up to a quarter or 16 MB more."""
    leaves = trees.leaves(rows)
    count, width = len(leaves[0]), sum(frames.take(leaf, np.s_[:1]).nbytes for leaf in leaves) or 1
    for size in _CAPACITIES:
        if count <= size <= _CHEAP_BYTES / width:
            return size
    grain = 2 ** max(
        0, count.bit_length() - 3, min(12, (_CHEAP_BYTES // 4 // width).bit_length() - 1)
    )
    return -(-count // grain) * grain


def repeated(rows: Tree, size: int) -> Tree:
    """The rows over and over, until there are `size`."""
    return trees.tree_map(lambda leaf: frames.take(leaf, np.arange(size) % len(leaf)), rows)
