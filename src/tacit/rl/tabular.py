"""Between a planner's tables, shaped (actions, states), and ordinary policies and rewards."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from tacit.core import spaces
from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.envs.tabular.dynamics import Dynamics
from tacit.nn import FORBIDDEN, MLP, CategoricalHead, Encoder, Policy, Reward

_ROWS = 512
"""States are encoded one-hot, so all of them at once would take the square of their number."""


def as_policy(probabilities: Array, obs_space: Space, action_space: Space) -> Policy:
    with np.errstate(divide="ignore"):
        logits = np.maximum(np.log(np.asarray(probabilities)), FORBIDDEN)
    head = CategoricalHead(spaces.Frozen(action_space))
    return Policy(Encoder.create(obs_space), _linear(logits.T), head)


def as_reward(rewards: Array, dynamics: Dynamics, obs_space: Space, action_space: Space) -> Reward:
    """From a table, or from a reward for each state, as `dynamics.action_rewards` counts that.

    A `Reward` can't see the next state, so that of a terminal one is given in expectation, by the
    action that may lead there. Each action has a pair of rectifiers that only it switches on.
    """
    rewards, nothing = np.asarray(rewards), np.float32(0)
    if rewards.ndim == 2:
        rewards, arrivals = np.zeros(rewards.shape[1]), rewards
    elif not dynamics.terminal.any():
        return Reward(Encoder.create(obs_space), None, _linear(rewards[:, None]), nothing)
    else:
        arrivals = np.where(dynamics.terminal, 0, dynamics.expect(dynamics.terminal * rewards))
    parts = np.vstack([arrivals, rewards]).T
    switches = np.abs(arrivals).max() * np.eye(len(arrivals), len(arrivals) + 1)
    first = np.block([[parts, -parts], [switches, switches]])
    closed, signs = -np.tile(switches.sum(axis=0), 2), np.repeat([[1], [-1]], parts.shape[1], 0)
    network = MLP(_single(first, signs), _single(closed, np.zeros(1)), "relu")
    return Reward(Encoder.create(obs_space), Encoder.create(action_space), network, nothing)


def action_probabilities(policy: Policy, obs_space: Space, action_space: Space) -> np.ndarray:
    _check_no_history(policy)
    distribution: Any = policy.distribution
    logits = _each_state(lambda states: distribution(states).logits[:, 0], obs_space).T
    odds = np.exp(logits - logits.max(axis=0))
    table = np.zeros((len(_values(action_space)), odds.shape[1]))
    table[_values(policy.action_space) - _values(action_space)[0]] = odds / odds.sum(axis=0)
    return table


def step_rewards(
    reward: Reward, dynamics: Dynamics, obs_space: Space, action_space: Space
) -> np.ndarray:
    """What each action in each state is expected to earn under `reward`."""
    _check_no_history(reward)

    def rewards(action: int) -> np.ndarray:
        return _each_state(lambda obs: reward(obs, np.full_like(obs, action), False), obs_space)

    table = np.array([rewards(action) for action in _values(action_space)])
    ending = np.asarray(dynamics.expect(dynamics.terminal * 1.0))
    return np.where(dynamics.terminal, 0, table + ending * reward.terminal)


def state_rewards(reward: Reward, obs_space: Space) -> np.ndarray:
    """Each state's own reward: the network's output when it is shown no action."""
    _check_no_history(reward)
    blank = 0 if reward.action_encoder is None else reward.action_encoder.size

    def rewards(states: np.ndarray) -> Array:
        return reward.network(np.pad(reward.encoder(states), [(0, 0), (0, blank)]))[:, 0]

    return _each_state(rewards, obs_space)


def _check_no_history(given: Policy | Reward) -> None:
    if given.history > 1:
        name = type(given).__name__.lower()
        raise SettingError(
            f"A {name} with history has no table, so nothing is exact. Play it instead."
        )


def _each_state(function: Callable[[np.ndarray], Array], obs_space: Space) -> np.ndarray:
    states = _values(obs_space)
    parts = [function(states[first : first + _ROWS]) for first in range(0, len(states), _ROWS)]
    return np.concatenate(parts, dtype=np.float64)


def _values(space: Any) -> np.ndarray:
    return np.arange(space.start, space.start + space.n, dtype=np.int32)


def _linear(weights: np.ndarray) -> MLP:
    return MLP(_single(weights), _single(np.zeros(weights.shape[1])), "relu")


def _single(*arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(np.ascontiguousarray(array, np.float32) for array in arrays)
