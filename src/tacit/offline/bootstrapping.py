"""What IQL and TD3+BC share: twin Q critics, which learn from the log by temporal differences."""

import abc
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import spaces
from tacit.core.arrays import Array
from tacit.core.settings import Code, setting
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.nn.encoder import Encoder
from tacit.nn.torsos import Architecture
from tacit.offline.learner import ROUND, OfflineAlgorithm, bootstrappable, log_of
from tacit.offline.monte_carlo import continued_returns
from tacit.rl.algorithm import Metrics, Problem, critic_network_setting
from tacit.rl.critic import QCritic

S = TypeVar("S")

BLOCK = 10
"""The updates that share their target networks, so that one pass computes all their targets."""


def critic_for(
    data: Episodes,
    history: int,
    gamma: float,
    architecture: Architecture,
    count: int,
    rng: np.random.Generator,
) -> QCritic:
    """Critics in the units of the log's own returns, which spares them the climb from zero."""
    obs_space, action_space = data.spaces()
    windows = Sampler.of(data, history).all().observation
    return QCritic.create(
        Encoder.create(spaces.with_history(obs_space, history)).updated(windows),
        Encoder.create(action_space).updated(data.actions),
        architecture,
        rng,
        count=count,
        typical=continued_returns(data, gamma),
    )


class Bootstrapping(OfflineAlgorithm[S]):
    gamma: float = setting(0.99, "The discount.", at_least=0, below=1)
    target_rate: float = setting(
        0.02,
        "The share of the way that target networks move in an update (tau).",
        above=0,
        at_most=1,
    )
    critic_network: Code = critic_network_setting()

    @abc.abstractmethod
    def block(self, state: S, log: Sampler, key: jax.Array, rate: Array) -> tuple[S, Metrics]:
        """`BLOCK` updates with this step size, and one move of the target networks."""

    def update(
        self, state: S, batch: Sampler, key: jax.Array, progress: Array
    ) -> tuple[S, Metrics]:
        rate, keys = self.learning_rate * (1 - progress), jax.random.split(key, ROUND // BLOCK)
        state, metrics = jax.lax.scan(
            lambda state, key: self.block(state, batch, key, rate), state, keys
        )
        return state, jax.tree.map(jnp.mean, metrics)

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Sampler:
        return bootstrappable(log_of(problem), problem.history, type(self).__name__).padded()

    @property
    def critic_architecture(self) -> Architecture:
        return Architecture(self.hidden, network=self.critic_network)

    def twin_critics(self, problem: Problem, rng: np.random.Generator) -> QCritic:
        return critic_for(
            log_of(problem), problem.history, self.gamma, self.critic_architecture, 2, rng
        )
