"""Steps as learners see them."""

import math
from typing import Any, NamedTuple

from tacit.core.spaces import unmasked
from tacit.core.trees import Tree, tree_map


class Transitions(NamedTuple):
    """Steps along one leading axis, or along two (time, environment) as a rollout gives them.

    `next_observation` is the state that the step really led to, never a reset's. A step that both
    terminates and reaches the time limit is `terminated` and not `truncated`. A part that is
    unknown, or withheld from a method, is None.
    """

    observation: Tree
    action: Any
    reward: Any
    next_observation: Tree
    terminated: Any
    truncated: Any

    @property
    def size(self) -> int:
        return math.prod(self.terminated.shape)

    @property
    def ended(self) -> Any:
        return self.terminated | self.truncated

    def unmasked(self) -> "Transitions":
        """Without any action masks that came beside the observations, as data holds steps."""
        obs, next_obs = unmasked(self.observation), unmasked(self.next_observation)
        return self._replace(observation=obs, next_observation=next_obs)

    def flattened(self) -> "Transitions":
        """With the time and environment axes merged."""
        axes, size = self.terminated.ndim, self.size
        flat: Transitions = tree_map(lambda leaf: leaf.reshape(size, *leaf.shape[axes:]), self)
        return flat
