"""What the methods that learn from a log share, and what a log can't tell them."""

import abc
import warnings
from typing import Any, ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core import spaces
from tacit.core.arrays import Array
from tacit.core.errors import DataError, SettingError, TacitWarning
from tacit.core.settings import Code, checked, setting
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.imitation.cloning import Cloning
from tacit.nn import Activation, Architecture, Encoder, Policy
from tacit.offline.monte_carlo import continued_returns
from tacit.rl import Cadence, Input, Inputs, Metrics, Problem, QCritic
from tacit.rl.critic import critic_network_setting, target_rate_setting

S = TypeVar("S")

ROUND = 100
"""The updates in a round."""
BLOCK = 10
"""The updates that share their target networks, so that one pass computes all their targets."""

UPDATES = 20_000
"""The updates in a run, by default."""

_MOST_FINAL_STD = 0.1

ESTIMATE = Input(
    "estimate",
    "After learning, estimate the policy's return from the log.",
    lambda given, problem: checked("estimate", given, bool),
    decides=False,
)


class OfflineAlgorithm(Cloning[S]):
    learning_rate: float = setting(1e-3, "Adam's step size at the start.", above=0)
    hidden: tuple[int, ...] = setting((128, 128), "Widths of the hidden layers.", at_least=1)
    activation: Activation = setting("relu", "The activation of the policy's hidden layers.")

    median: bool = setting(
        True,
        "Of continuous actions, clone the median and not the mean. Stray actions and clipping at "
        "the bounds don't shift it.",
    )

    inputs: ClassVar = Inputs(data=True, reward=True, own=(ESTIMATE,))
    sections: ClassVar = ("learning", "log")

    @abc.abstractmethod
    def learnt(self, state: S) -> Policy:
        """The policy as it is being trained."""

    def resolve(self, problem: Problem) -> Self:
        check_log(log_of(problem), type(self).__name__)
        check_discount(log_of(problem), getattr(self, "gamma", 0))
        return self

    def cadence(self, problem: Problem) -> Cadence:
        return Cadence(steps=UPDATES, horizon=ROUND)

    def loss(self, policy: Policy, steps: Transitions, key: Any) -> Array:
        loss = policy.absolute_error if self.median else policy.loss
        return loss(steps.observation, steps.action)

    def policy(self, state: S) -> Policy:
        """With a narrow spread.

        Any spread that cloning fits is the noise of whatever made the log. A learner that went on
        from it would see the policy fail as the log did, and unlearn what was gained here.
        """
        return self.learnt(state).with_std(most=_MOST_FINAL_STD)


def log_of(problem: Problem) -> Episodes:
    assert problem.data is not None
    return problem.data


def time_limit(problem: Problem) -> int:
    """The environment's, or else the length of the log's longest episode."""
    return (problem.env and problem.env.time_limit) or int(log_of(problem).lengths.max())


def check_log(data: Episodes, reader: str) -> None:
    """Raise if `reader` can't use the log, and warn if it has little to go on."""
    if data.rewards is None:
        raise DataError(
            f"{reader} needs rewards, and the data has none. If a column holds them, name it with "
            "--reward (reward= of tacit.load)."
        )
    if data.rewards.ndim > 1:
        raise DataError(
            f"{reader} needs one reward a step, and the data has {data.rewards[0].size}. "
            "Weight them, or name one column with --reward."
        )
    if (chances := data.propensities) is not None:
        most = np.inf if isinstance(data.spaces()[1], Box) else 1 + 1e-6
        if len(bad := chances[~((chances > 0) & (chances < most))]):
            raise DataError(
                f"A propensity is {bad[0]:g}. Give the probability of each action that was taken, "
                "above 0 and at most 1, or of a continuous one its density."
            )
    for doubt in filter(None, (_about_episodes(data), _about_rewards(data, data.rewards))):
        warnings.warn(doubt, TacitWarning, stacklevel=2)


def discount_setting() -> float:
    return setting(
        0.99, "The discount. It can be 1 if all episodes terminate.", at_least=0, at_most=1
    )


def check_discount(data: Episodes, gamma: float) -> None:
    if gamma == 1 and (cut := int(data.truncated.sum())):
        raise SettingError(
            f"gamma can be 1 only if all episodes terminate, and {cut:,} of {len(data):,} were cut "
            "short. Lower it, or if they did end, say so with --terminated."
        )


def bootstrappable(data: Episodes, history: int, reader: str) -> Sampler:
    """The steps whose outcome is known."""
    if not (steps := Sampler.of(data, history, need_next=True)).size:
        raise DataError(
            f"{reader} needs next observations, and no step of the data has one. "
            "Record them, or use BAIL."
        )
    return steps


def _about_episodes(data: Episodes) -> str | None:
    if len(data) > 1:
        return None
    if data.terminated[0]:
        return (
            "The log has one episode only. There is no better or worse one to compare it with, so "
            "expect little more than a copy of it, and values that hold for its start alone."
        )
    return (
        f"The log has no episode ends, so its {data.steps:,} steps count as one episode that was "
        "cut short. If the system was ever reset, mark where with --episode, --terminated or "
        "--truncated: otherwise an action gets credit for the rewards after a reset."
    )


def _about_rewards(data: Episodes, rewards: np.ndarray) -> str | None:
    if rewards.min() < rewards.max():
        return None
    if rewards[0] and data.terminated.any():
        better = "longer" if rewards[0] > 0 else "shorter"
        meaning = f"so all that it can teach is that {better} episodes are better."
    else:
        meaning = "so it shows no action to be better than another. BC will do as well."
    return f"The log's rewards are constant, at {float(rewards[0]):g} a step, {meaning}"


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
    windows, typical = Sampler.of(data, history).all().observation, continued_returns(data, gamma)
    obs = Encoder.create(spaces.with_history(obs_space, history)).updated(windows)
    action = Encoder.create(action_space).updated(data.actions)
    return QCritic.create(obs, action, architecture, rng, count=count, typical=typical)


class Bootstrapping(OfflineAlgorithm[S]):
    """What IQL and TD3+BC share: twin Q critics, which learn by temporal differences."""

    gamma: float = discount_setting()
    target_rate: float = target_rate_setting(0.02)
    critic_network: Code = critic_network_setting()

    has_critics: ClassVar = True

    @abc.abstractmethod
    def block(self, state: S, log: Sampler, key: jax.Array, rate: Array) -> tuple[S, Metrics]:
        """`BLOCK` updates with this step size, and one move of the target networks."""

    def update(
        self, state: S, batch: Sampler, key: jax.Array, progress: Array
    ) -> tuple[S, Metrics]:
        rate, keys = self.learning_rate * (1 - progress), jax.random.split(key, ROUND // BLOCK)
        state, metrics = jax.lax.scan(lambda s, key: self.block(s, batch, key, rate), state, keys)
        return state, jax.tree.map(jnp.mean, metrics)

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Sampler:
        return bootstrappable(log_of(problem), problem.history, type(self).__name__).padded()

    @property
    def critic_architecture(self) -> Architecture:
        return Architecture(self.hidden, network=self.critic_network)

    def twin_critics(self, problem: Problem, rng: np.random.Generator) -> QCritic:
        data, architecture = log_of(problem), self.critic_architecture
        return critic_for(data, problem.history, self.gamma, architecture, 2, rng)
