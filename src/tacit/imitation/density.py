"""A reward from a kernel density estimate of the demonstrations."""

import dataclasses
import math
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import numpy as np

from tacit.core import arrays, spaces
from tacit.core.arrays import Array, namespace
from tacit.core.errors import SettingError, SpaceError
from tacit.core.settings import setting
from tacit.data import padding
from tacit.data.transitions import Transitions
from tacit.imitation.observing import Observing
from tacit.nn import MLP, Encoder, Reward
from tacit.nn.encoder import LIMIT
from tacit.nn.torsos import Torso
from tacit.rl import Inputs, Metrics, Problem
from tacit.rl.algorithm import Constant
from tacit.rl.ppo import PPO

_MOST_POINTS = 2048
"""Each reward is a sum over the points, so of more steps only this many are kept, evenly."""


class KernelDensity(Torso):
    """log (1/*n*)·Σᵢ N(*x*; *x*ᵢ, *h*²·I), for the `bandwidth` *h* and the first *n* `points`.

    *n* is `count`, if the points are padded.
    """

    points: Array
    bandwidth: Array
    count: Array | None = None

    def __call__(self, rows: Array) -> Array:
        xp, points = namespace(rows), self.points / self.bandwidth
        rows = rows / self.bandwidth
        offsets, count = (points**2).sum(axis=1) / 2, self.count
        if count is None:
            count = np.float32(len(points))
        else:
            offsets = xp.where(xp.arange(len(points)) < count, offsets, np.inf)
        logits = rows @ points.T - offsets
        most = logits.max(axis=1, keepdims=True)
        mean = most + xp.log(xp.exp(logits - most).sum(axis=1, keepdims=True) / count)
        return mean - (rows**2).sum(axis=1, keepdims=True) / 2 + self.log_peak

    @property
    def log_peak(self) -> Array:
        """Of one kernel, at its centre."""
        log = namespace(self.bandwidth).log
        return -self.points.shape[1] * (log(self.bandwidth) + math.log(2 * math.pi) / 2)


class State(NamedTuple):
    learner: Any
    reward: Constant[Reward]


class Density(Observing[State]):
    """A fixed reward: the log-density of the demonstrations, by Gaussian kernels.

    What follows a termination earns as much as the best demonstrated step if the expert's episodes
    terminate too, and otherwise as little as a step that is as far off as an encoder can say.
    """

    bandwidth: float = setting(0.5, "The kernels' width, in standard deviations.", above=0)
    of: Literal["states", "actions", "pairs"] | None = setting(
        None,
        "Whose density: of s, of (s, a) or of (s, s′). The last gives no reward file. Default: "
        "actions, or states if there are none.",
    )

    inputs: ClassVar = Inputs(env=True, data=True)
    sections: ClassVar = ("learning",)
    metrics: ClassVar = {"learnt_reward": "The mean reward of the learner's steps.", **PPO.metrics}

    def resolve(self, problem: Problem) -> Self:
        resolved = super().resolve(problem)
        if self.of == "actions" and not resolved.actions:
            raise SettingError("There are no actions to take the density of. Leave out --of.")
        if resolved.encoder(problem).images:
            raise SpaceError("A kernel density says little of images. Use GAIL or DAC.")
        return resolved.fill(of="actions" if resolved.actions else "states")

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        assert problem.data is not None
        steps = problem.steps(need_next=self.of == "pairs").all(_MOST_POINTS)
        encoder, action_encoder = self.encoder(problem).updated(steps.observation), None
        if self.of == "actions":
            action_encoder = Encoder.create(problem.action_space).updated(steps.action)
        points = self._features(encoder, action_encoder, steps)
        padded = padding.repeated(points, _MOST_POINTS)
        density = KernelDensity(padded, np.float32(self.bandwidth), np.float32(len(points)))
        far = density.log_peak - points.shape[1] * (LIMIT / self.bandwidth) ** 2 / 2
        sought = problem.data.terminated.mean()
        absorbing = sought * density(points).max() + (1 - sought) * far
        terminal = np.float32(self.value_after_end(absorbing))
        reward = Reward(encoder, action_encoder, MLP.around(density, 1), terminal)
        return State(self.learner.init(problem, rng), Constant(reward))

    def update(
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        reward = state.reward.value

        def relabel(steps: Transitions) -> tuple[Array, Metrics]:
            features = self._features(reward.encoder, reward.action_encoder, steps)
            rewards = reward.network(features)[:, 0]
            return rewards + steps.terminated * reward.terminal, {"learnt_reward": rewards.mean()}

        learner, metrics = self.learner.update_with(relabel, state.learner, batch, key, progress)
        return state._replace(learner=learner), metrics

    def reward(self, state: State) -> Reward | None:
        padded: Any = arrays.to_host(state.reward.value.network.base)  # JAX compiles a slice.
        density = KernelDensity(padded.points[: int(padded.count)], padded.bandwidth)
        network = MLP.around(density, 1)
        reward = dataclasses.replace(state.reward.value, network=network, gamma=self.gamma)
        return None if self.of == "pairs" else reward

    def _features(self, encoder: Encoder, actions: Encoder | None, steps: Transitions) -> Array:
        parts = [first := encoder(steps.observation)]
        xp = namespace(first)
        if actions is not None:
            parts.append(actions(spaces.clip(actions.space, steps.action)))
        if self.of == "pairs":  # Data seldom has the observation after a termination.
            following = encoder(steps.next_observation)
            parts.append(xp.where(steps.terminated[:, None], first, following))
        return xp.concatenate(parts, axis=1)
