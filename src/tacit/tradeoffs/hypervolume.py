"""How much of the space of outcomes a set of points covers."""

from collections.abc import Sequence

import moocore
import numpy as np
from numpy.typing import ArrayLike

from tacit.core.objectives import Objective, signs


def hypervolume(amounts: ArrayLike, reference: ArrayLike, objectives: Sequence[Objective]) -> float:
    """The volume that is better than `reference`, and no better than one of the rows."""
    sign = signs(objectives)
    return float(moocore.hypervolume(amounts * sign, ref=reference * sign, maximise=True))


def share(amounts: ArrayLike, objectives: Sequence[Objective]) -> float | None:
    """The hypervolume as a share of the box from no cost to the reference, if there is that box."""
    reference = [objective.reference or 0 for objective in objectives]
    if min(reference) <= 0 or not all(objective.cost for objective in objectives):
        return None
    return hypervolume(amounts, reference, objectives) / float(np.prod(reference))


def dominated(amounts: np.ndarray, objectives: Sequence[Objective]) -> np.ndarray:
    """Whether another row is better in one objective, and no worse in any."""
    returns = amounts * signs(objectives)
    return ~moocore.is_nondominated(returns, maximise=True, keep_weakly=True)


def covers_more(new: np.ndarray, old: np.ndarray, objectives: Sequence[Objective]) -> bool:
    """Whether `new` has the larger hypervolume, or an equal one.

    An objective with no reference takes a point a tenth of its range beyond the worst of both.
    """
    sign = signs(objectives)
    returns = np.concatenate([new, old]) * sign
    beyond = sign * (returns.min(axis=0) - 0.1 * np.ptp(returns, axis=0) - 1e-6)
    pairs = zip(objectives, beyond, strict=True)
    reference = [edge if each.reference is None else each.reference for each, edge in pairs]
    return hypervolume(new, reference, objectives) >= hypervolume(old, reference, objectives)
