"""The likelihood of actions in a tabular task, under a soft planner whose reward is linear."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.envs.tabular.dynamics import Dynamics
from tacit.inverse.likelihood import ChoiceModel, Likelihood
from tacit.nn import Policy, Reward
from tacit.rl import Problem, exact, planning, tabular
from tacit.rl.planning import Backup


class Choices(ChoiceModel):
    """As in dynamic discrete choice (Rust 1987), where luck in the transitions shows no taste."""

    def __init__(
        self,
        problem: Problem,
        parts: Sequence[Problem],
        planner: Backup,
        gamma: float,
        stationary: bool,
    ) -> None:
        """Each of the `parts` has some episodes, and the task that they were recorded in."""
        assert problem.task is not None
        self._task, self._planner, self._gamma = problem.task.as_choices(), planner, gamma
        self._spaces: list[Any] = [problem.observation_space, problem.action_space]
        self.names, self.episodes, self._parts = problem.task.feature_names, 0, []
        for part in parts:
            data: Any = part.data
            task: Any = part.task
            episode = np.repeat(np.arange(len(data)), data.lengths)
            time = (np.arange(data.steps) - data.starts[episode]) * (not stationary)
            state, action = (
                data.observations - self._spaces[0].start,
                data.actions - self._spaces[1].start,
            )
            self._parts.append(
                (task.as_choices(), self.episodes + episode, np.stack([time, state, action]))
            )
            self.episodes += len(data)

    def likelihood(self, weights: np.ndarray, chosen: np.ndarray) -> Likelihood | None:
        total = Likelihood(0.0, 0 * weights, np.zeros((len(weights),) * 2), 0 * weights)
        for task, episode, steps in self._parts:
            if (rows := np.isin(episode, chosen)).any():
                total = total.plus(self._of_steps(weights, task, *steps[:, rows]))
        return total if np.isfinite(total.value) else None

    def _of_steps(
        self, weights: np.ndarray, task: Any, time: Array, state: Array, action: Array
    ) -> Likelihood:
        # Each state's choice at each time is worked out once, however often it was met.
        places, met = np.unique([time, state], axis=1, return_inverse=True)
        padded = np.resize(places.T, (max(64, 1 << (places.shape[1] - 1).bit_length()), 2)).T
        with exact.double_precision():
            found = _values(
                task.dynamics,
                task.features,
                weights,
                padded,
                self._planner,
                np.float64(self._gamma),
            )
            q, slopes = (np.asarray(part)[: places.shape[1]] for part in found)
        logs = q - np.logaddexp.reduce(q, axis=1, keepdims=True)
        shares = (np.exp(logs) * np.bincount(met)[:, None])[..., None]
        scores = slopes - np.einsum("na,nak->nk", np.exp(logs), slopes)[:, None]
        information = np.einsum("nak,nal->kl", shares * scores, scores)
        value, gradient = logs[met, action].sum(), scores[met, action].sum(axis=0)
        size = (shares * slopes**2).sum(axis=(0, 1))
        return Likelihood(float(value), gradient, information, size)

    def policy(self, weights: np.ndarray) -> Policy:
        with exact.double_precision():
            rewards = np.asarray(_rewards(self._task.dynamics, self._task.features, weights))
        _, policy = exact.solve(self._task, rewards, self._planner, self._gamma)
        return tabular.as_policy(policy[0], *self._spaces)

    def reward(self, weights: np.ndarray) -> Reward:
        rewards = np.asarray(self._task.features) @ weights
        return tabular.as_reward(rewards.T, self._task.dynamics, *self._spaces)


def _rewards(dynamics: Dynamics, features: Array, weights: Array) -> Array:
    if features.ndim == 2:
        return dynamics.action_rewards(features @ weights)
    return jnp.where(dynamics.terminal, 0, (features @ weights).T)


@eqx.filter_jit
def _values(
    dynamics: Dynamics,
    features: Array,
    weights: Array,
    places: Array,
    planner: Backup,
    gamma: float,
) -> tuple[Array, Array]:
    """Each action's Q at these times and states, and its slope in the weights."""
    time, state = places

    def at_places(weights: Array) -> Array:
        rewards = _rewards(dynamics, features, weights)

        def step(values: Array, _: None) -> tuple[Array, Array]:
            q = planning.action_values(dynamics, rewards, values, planner, gamma)
            return jax.nn.logsumexp(q, axis=0), q

        last = jnp.zeros(dynamics.shape[1])
        return jax.lax.scan(step, last, length=dynamics.horizon, reverse=True)[1][time, :, state]

    # One weight at a time, so that memory doesn't grow with their number.
    def along(direction: Array) -> tuple[Array, Array]:
        return jax.jvp(at_places, (weights,), (direction,))

    q, slopes = jax.lax.map(along, jnp.eye(len(weights)))
    return q[0], jnp.moveaxis(slopes, 0, -1)
