"""The network of a policy that keeps ceilings on its costs."""

from collections.abc import Sequence

from tacit.core.arrays import Array, namespace
from tacit.core.modules import storable
from tacit.nn.torsos import MLP, Actor

_PENALTY = 1e4
"""For each unit of risk over the tolerance. It outweighs any difference between two values."""


@storable("guarded")
class Guarded(Actor):
    """Takes the best action whose `risks` are all within `tolerance`, or else the least risky."""

    risks: tuple[MLP, ...]
    tolerance: Array

    def __call__(self, features: Array) -> tuple[Array, None]:
        risks = [risk(features) for risk in self.risks]
        return guarded(self.body(features), risks, self.tolerance), None


def guarded(scores: Array, risks: Sequence[Array], tolerance: Array) -> Array:
    """Scores whose highest follows `Guarded`'s rule. Each argument has a column for each action."""
    xp = namespace(scores)
    excess = xp.stack(risks).max(axis=0) - tolerance
    return xp.where(excess > 0, -_PENALTY * (1 + excess), scores)
