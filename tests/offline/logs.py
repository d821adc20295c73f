"""Tiny logs whose right answers are known, and settings that are quick on them."""

import numpy as np
from gymnasium.spaces import Discrete

from tacit import FQE, Episodes
from tacit.core import registry

SMALL = FQE(gamma=0.9, hidden=(16,), batch=64, learning_rate=0.01)
QUICK = {
    "hidden": (16,),
    "batch": 64,
    "learning_rate": 0.01,
    "check_every": 50,
    "updates": 500,
    "gamma": 0.9,
}


def quick(name, **changes):
    algorithm = registry.find(name)()
    paths = {path: path.rpartition(".")[2] for path in algorithm.to_dict()}
    shrunk = {path: QUICK[key] for path, key in paths.items() if key in QUICK}
    return algorithm.replace(**shrunk | changes)


def bandit():
    """512 episodes of one step. State 0 wants the action −2 and state 1 wants 2; each action is
    as common as any other, and earns minus its distance from the one that is wanted."""
    states, actions = np.tile([0.0, 1], 256), np.tile(np.repeat([-2, -0.5, 0.5, 2], 2), 64)
    return Episodes.from_lengths(
        states[:, None],
        actions[:, None],
        -np.abs(4 * states - 2 - actions),
        lengths=np.ones(512),
        terminated=True,
        final_observations=states[:, None],
    )


def lottery(seed, episodes=600):
    """Episodes of one step, in 60 states with 4 actions. Every reward is mere noise around 0."""
    rng = np.random.default_rng(seed)
    return Episodes.from_lengths(
        rng.integers(60, size=episodes),
        rng.integers(4, size=episodes),
        rng.standard_normal(episodes),
        lengths=np.ones(episodes),
        terminated=True,
        observation_space=Discrete(60),
        action_space=Discrete(4),
    )


def fork():
    """Episodes of two steps. Action 0 earns 0.1 at once. Action 1, in a third of them, leads to
    state 1, where any action earns 1."""
    first = np.arange(300) % 3 == 0
    states = np.stack([np.zeros(300), np.where(first, 1, -1)], axis=1)
    actions = np.stack([first, np.arange(300) % 2], axis=1)
    rewards = np.stack([0.1 * ~first, first], axis=1)
    return Episodes.from_lengths(
        states.reshape(-1, 1), actions.ravel(), rewards.ravel(), lengths=[2] * 300, terminated=True
    )
