"""The recursive logit (Fosgerau, Frejinger and Karlström 2013), or maximum entropy on a graph.

A route's probability is exp(w·F)/Z. For one destination, the Z of all states solve Z = M·Z, where M
has exp(w·f) for each move, and Z is 1 on arrival. One factorisation of I − M serves all
destinations, each of which changes only a few of its rows.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from tacit.envs.tabular.graph import Graph

_SMALLEST = 1e-150
"""A Z below this could lose digits in a product."""


class Moves(NamedTuple):
    """A graph as states and the moves between them.

    The states are the nodes. With turns, a node is only where a trip starts, and each link is a
    further state: that of having just come along it.

    Attributes:
        node_of: Where each state is.
    """

    source: np.ndarray
    target: np.ndarray
    link: np.ndarray
    features: np.ndarray
    node_of: np.ndarray

    @classmethod
    def of(cls, graph: Graph) -> Self:
        (tails, heads), nodes, exits = graph.links.T, np.arange(len(graph.nodes)), graph.exits
        if not graph.turn_features.shape[1]:
            return cls(tails, heads, np.arange(len(tails)), graph.features, nodes)
        node_of, came_from = np.append(nodes, heads), np.append(np.full(len(nodes), -1), tails)
        source, action = np.nonzero(exits[node_of] >= 0)
        link = exits[node_of[source], action]
        rows = {turn: row for row, turn in enumerate(map(tuple, graph.turns.tolist()))}
        made = np.column_stack([came_from[source], tails[link], heads[link]]).tolist()
        padded = np.pad(graph.turn_features, [(0, 1), (0, 0)])
        turning = padded[[rows.get(tuple(turn), -1) for turn in made]]
        features = np.column_stack([graph.features[link], turning])
        return cls(source, len(nodes) + link, link, features, node_of)

    def matrix(self, entries: np.ndarray) -> sparse.csc_array:
        return sparse.csc_array((entries, (self.source, self.target)), (len(self.node_of),) * 2)

    def distances(self, lengths: np.ndarray, states: np.ndarray, *, to: bool) -> np.ndarray:
        """Along moves of finite length: `to` the nearest of the states, or from it."""
        order = np.lexsort((lengths, self.target, self.source))
        pairs = np.column_stack([self.source, self.target])[order]
        shortest = order[np.append(True, np.diff(pairs, axis=0).any(axis=1))]
        kept = shortest[np.isfinite(lengths[shortest])]
        ends = self.source[kept].astype("i4"), self.target[kept].astype("i4")
        graph = sparse.csr_array(
            (lengths[kept], ends[:: -1 if to else 1]), (len(self.node_of),) * 2
        )
        return np.asarray(csgraph.dijkstra(graph, indices=states, min_only=True))


class Journey:
    """All routes to one destination. Z is `values` times exp(`scale`), which keeps it in range."""

    def __init__(
        self,
        moves: Moves,
        odds: np.ndarray,
        factors: linalg.SuperLU,
        arrived: np.ndarray,
        scale: np.ndarray,
    ) -> None:
        self.moves, self.odds, self.scale = moves, odds, scale
        self._factors, self._arrived = factors, arrived
        self.destination = moves.node_of[arrived[0]]
        units = np.zeros((len(scale), len(arrived)))
        units[arrived, np.arange(len(arrived))] = 1
        # Walks that go on after arriving are taken out again (Woodbury's identity).
        walks = factors.solve(units)
        self._first = np.linalg.solve(walks[arrived].T, walks.T).T
        self.values = self._first.sum(axis=1)

    def log_values(self, states: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(self.values[states]) + self.scale[states])

    def onward(self, amounts: np.ndarray) -> np.ndarray:
        """For each state and column: Σ over its routes of exp(w·F) times the amounts on the way."""
        sums = self._factors.solve(amounts)
        return np.asarray(sums - self._first @ sums[self._arrived])

    def flows(self, origins: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How often so many trips are expected to make each move, as two factors.

        The second is the value of the state that it leads to.
        """
        sent = np.bincount(origins, counts / self.values[origins], len(self.values))
        sent[self._arrived] -= sent @ self._first
        reached = self._factors.solve(sent, "T")
        reached[self._arrived] = 0
        return reached[self.moves.source] * self.odds, self.values[self.moves.target]

    def probabilities(self, moves: np.ndarray) -> np.ndarray:
        """Of the moves with these numbers, in the states that they leave."""
        source, target = (
            self.values[ends[moves]] for ends in (self.moves.source, self.moves.target)
        )
        return np.asarray((self.odds[moves] * target / source).clip(0))


class NoSolutionError(Exception):
    """Some cycle is so cheap that routes would go round it for ever."""


def journeys(
    moves: Moves, weights: np.ndarray, destinations: Sequence[int], origins: Sequence[np.ndarray]
) -> Iterator[Journey]:
    """For each destination, which must be within reach of its `origins`, as states."""
    utilities, count = moves.features @ weights, len(moves.node_of)
    with np.errstate(over="ignore"):
        odds = np.exp(utilities)
    shared = _factorised(moves, odds)
    for destination, own in zip(destinations, origins, strict=True):
        arrived = np.flatnonzero(moves.node_of == destination)
        journey = shared and Journey(moves, odds, shared, arrived, np.zeros(count))
        if journey is None or not (journey.values[own] > _SMALLEST).all():
            journey = _alone(moves, utilities, arrived, own)
        yield journey


def _alone(
    moves: Moves, utilities: np.ndarray, arrived: np.ndarray, origins: np.ndarray
) -> Journey:
    """Slower, but blind to cycles that these trips can't take, and rescaled by the best route."""
    costs = np.where(np.isin(moves.source, arrived), np.inf, np.maximum(-utilities, 0))
    left = moves.distances(costs, arrived, to=True)
    is_live = np.isfinite(left + moves.distances(costs, origins, to=False))
    scale, kept = np.where(is_live, -left, 0), np.isfinite(costs)
    kept &= is_live[moves.source] & is_live[moves.target]
    with np.errstate(over="ignore"):
        odds = np.where(kept, np.exp(utilities + scale[moves.target] - scale[moves.source]), 0)
    if (factors := _factorised(moves, odds)) is None:
        raise NoSolutionError
    return Journey(moves, odds, factors, arrived, scale)


def _factorised(moves: Moves, odds: np.ndarray) -> linalg.SuperLU | None:
    """I − M, if its walks have a finite sum: then, and only then, all its pivots are positive."""
    if not odds.max() < 1 / _SMALLEST:
        return None
    system = sparse.eye_array(len(moves.node_of), format="csc") - moves.matrix(odds)
    try:
        factors = linalg.splu(system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    except RuntimeError:
        return None
    is_sound = (factors.U.diagonal() > 1e-9).all() and (factors.perm_r == factors.perm_c).all()
    return factors if is_sound else None
