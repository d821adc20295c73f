"""The observation after each episode's last step, which a source may or may not have recorded."""

import numpy as np

from tacit.core import trees
from tacit.core.trees import Tree


def separate(observations: Tree, lengths: np.ndarray) -> tuple[Tree, Tree]:
    """Part the *T* + 1 observations of each episode into its first *T* and its last."""
    finals = np.cumsum(lengths + 1) - 1
    others = trees.tree_map(lambda leaf: np.delete(leaf, finals, axis=0), observations)
    return others, trees.take(observations, finals)


def padded(observations: Tree, lengths: np.ndarray, finals: Tree, known: np.ndarray) -> Tree:
    """The final observations, with each episode's last state standing in for one not `known`."""
    last = trees.take(observations, np.cumsum(lengths) - 1)

    def choose(final: np.ndarray, stand_in: np.ndarray) -> np.ndarray:
        return np.where(known.reshape(-1, *[1] * (final.ndim - 1)), final, stand_in)

    return last if finals is None else trees.tree_map(choose, finals, last)


def following(observations: Tree, lengths: np.ndarray, finals: Tree) -> Tree:
    """Each step's next observation."""
    last = np.cumsum(lengths) - 1

    def shifted(observed: np.ndarray, final: np.ndarray) -> np.ndarray:
        reached = np.concatenate([observed[1:], final[-1:]])
        reached[last] = final
        return reached

    return trees.tree_map(shifted, observations, finals)
