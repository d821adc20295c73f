"""More goals where a goal-conditioned agent's front has gaps.

Where a front is nearly straight, a narrow band of weights covers all of it, and evenly spread
goals leave it almost empty.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tacit.tradeoffs.goals import Goals

_AT_ONCE = 8


def midpoints(
    goals: Sequence[Goals], count: int, means_of: Callable[[Sequence[Goals]], np.ndarray]
) -> list[Goals]:
    """`count` goals, each halfway between two neighbours whose outcomes are among the furthest."""
    from scipy.sparse.csgraph import minimum_spanning_tree  # It is slow to import.

    known = [goal for goal in goals if not goal.limited.any()]
    if not count or len(known) < 2:
        return []
    means, added = means_of(known), list[Goals]()
    ranges = np.maximum(np.ptp(means, axis=0), 1e-30)
    while len(added) < count:
        weights = np.array([goal.weights for goal in known])
        distances = np.linalg.norm(weights[:, None] - weights, axis=2)
        first, second = minimum_spanning_tree(distances).nonzero()
        gaps = np.linalg.norm((means[first] - means[second]) / ranges, axis=1)
        widest = np.argsort(-gaps, kind="stable")[: min(_AT_ONCE, count - len(added))]
        halfway = (weights[first[widest]] + weights[second[widest]]) / 2
        new = [known[0]._replace(weights=row) for row in halfway]
        known, added, means = known + new, added + new, np.concatenate([means, means_of(new)])
    return added
