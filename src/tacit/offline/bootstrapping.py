"""What IQL and TD3+BC share: twin Q critics, which learn from the log by temporal differences."""

import abc
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.data.buffer import Buffer
from tacit.data.episodes import Episodes
from tacit.nn.encoder import Encoder
from tacit.offline.checks import bootstrappable
from tacit.offline.learner import ROUND, OfflineAlgorithm
from tacit.offline.monte_carlo import continued_returns
from tacit.rl.algorithm import Metrics
from tacit.rl.critic import QCritic

S = TypeVar("S")

BLOCK = 10
"""The updates that share their target networks, so that one pass computes all their targets."""


def critic_for(
    data: Episodes, gamma: float, hidden: tuple[int, ...], count: int, rng: np.random.Generator
) -> QCritic:
    """Critics in the units of the log's own returns, which spares them the climb from zero."""
    seen, played = data.spaces()
    return QCritic.create(
        Encoder.create(seen).updated(data.observations),
        Encoder.create(played).updated(data.actions),
        hidden,
        rng,
        count=count,
        typical=continued_returns(data, gamma),
    )


class Bootstrapping(OfflineAlgorithm[S]):
    gamma: float = setting(0.99, "The discount.", at_least=0, below=1)
    target_rate: float = setting(
        0.02, "The share of the way that target networks move in an update.", above=0, at_most=1
    )

    @abc.abstractmethod
    def block(self, state: S, key: jax.Array, rate: Array) -> tuple[S, Metrics]:
        """`BLOCK` updates with this step size, and one move of the target networks."""

    def update(self, state: S, batch: None, key: jax.Array, progress: Array) -> tuple[S, Metrics]:
        rate, keys = self.learning_rate * (1 - progress), jax.random.split(key, ROUND // BLOCK)
        state, metrics = jax.lax.scan(lambda state, key: self.block(state, key, rate), state, keys)
        return state, jax.tree.map(jnp.mean, metrics)

    def buffer_of(self, data: Episodes) -> Buffer:
        return Buffer.of(bootstrappable(data, type(self).__name__), padded=True)
