"""Tabular tasks that give logs, and the exact value of any policy that is fitted to one."""

import dataclasses
from typing import Self

import numpy as np
from gymnasium.spaces import Box, Discrete

from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.nn import Policy


@dataclasses.dataclass(frozen=True)
class Model:
    """A task, and whoever logs it.

    Attributes:
        transitions: By state, action and next state.
        rewards: Their means, in the same shape or one that broadcasts to it.
        noise: The deviation of the rewards around those.
        behaviour: The logger's probability of each action in each state.
        features: What is observed of each state, if not its number.
    """

    transitions: np.ndarray
    rewards: np.ndarray
    noise: float
    start: np.ndarray
    terminal: np.ndarray
    behaviour: np.ndarray
    time_limit: int
    features: np.ndarray | None = None

    @classmethod
    def sepsis(cls, path: PathLike) -> Self:
        """ICU-Sepsis (Choudhary, Gupta and Thomas 2024), with the clinicians as the logger."""
        with np.load(path) as tables:
            terminal = np.arange(len(tables["d_0"])) >= 713
            task = tables["tx_mat"], tables["r_mat"], 0, tables["d_0"], terminal
            return cls(*task, tables["expert_policy"], 500, tables["state_cluster_centers"])

    @classmethod
    def random(cls, seed: int, *, idle: bool = False) -> Self:
        """100 to 200 states, with 4 actions that each lead to one of 5. The logger tries all alike.

        Mean rewards are uniform from 0 to 1, and their noise is 1. If `idle`, the actions of a
        state are all the same.
        """
        rng = np.random.default_rng(seed)
        states, kinds = int(rng.integers(100, 201)), 1 if idle else 4
        reached = rng.random((states, kinds, states)).argsort(axis=-1) < 5
        chances = reached * rng.exponential(size=reached.shape)
        transitions = (chances / chances.sum(axis=-1, keepdims=True)).repeat(4 // kinds, axis=1)
        ends = np.full(states, 1 / states), np.zeros(states, bool)
        return cls(
            transitions, rng.random((states, kinds, 1)), 1, *ends, np.full((states, 4), 0.25), 50
        )

    def log(self, episodes: int, seed: int) -> Episodes:
        rng, rows = np.random.default_rng(seed), []

        def draw(chances: np.ndarray) -> np.ndarray:
            totals = chances.cumsum(axis=1)
            return np.asarray(
                (totals > rng.random((len(totals), 1)) * totals[:, -1:]).argmax(axis=1)
            )

        going, states = np.arange(episodes), draw(np.tile(self.start, (episodes, 1)))
        finals = states.copy()
        for _ in range(self.time_limit):
            actions = draw(self.behaviour[states])
            finals[going] = reached = draw(self.transitions[states, actions])
            rows.append((going, states, actions, reached))
            going, states = (each[~self.terminal[reached]] for each in (going, reached))
        episode, *columns = np.concatenate(rows, axis=1)
        states, actions, reached = np.array(columns)[:, np.argsort(episode, kind="stable")]
        means = np.broadcast_to(self.rewards, self.transitions.shape)[states, actions, reached]
        observed = self._observations
        return Episodes.from_lengths(
            observed[states],
            actions,
            means + self.noise * rng.standard_normal(len(means)),
            lengths=np.bincount(episode),
            terminated=self.terminal[finals],
            final_observations=observed[finals],
            observation_space=Discrete(len(observed))
            if self.features is None
            else Box(-np.inf, np.inf, observed.shape[1:]),
            action_space=Discrete(self.behaviour.shape[1]),
        )

    def value(self, policy: Policy, gamma: float) -> float:
        """With no time limit, which an estimate looks past too."""
        taken = np.arange(len(self.start)), policy.predict(self._observations)
        rewards = np.broadcast_to(self.rewards, self.transitions.shape)[taken]
        moves = self.transitions[taken] * ~self.terminal[:, None]
        values = np.linalg.solve(np.eye(len(moves)) - gamma * moves, (moves * rewards).sum(axis=1))
        return float(self.start @ values)

    @property
    def _observations(self) -> np.ndarray:
        return np.arange(len(self.start)) if self.features is None else self.features.astype("f4")
