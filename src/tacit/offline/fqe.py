"""Fitted Q evaluation (Le, Voloshin and Yue 2019)."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from tacit.core import arrays, seeds
from tacit.core.arrays import Array
from tacit.core.settings import MOST, Code, Settings, setting
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.nn import MLP, Architecture
from tacit.offline.learner import critic_for
from tacit.rl import OptState, QCritic, optimiser, td_target
from tacit.rl.critic import critic_network_setting
from tacit.rl.optimiser import minibatches, optimiser_setting

_TOLERANCE = 0.01
"""Iterations go on until the discount has shrunk the first guess's error to this share."""

_FEWEST_ITERATIONS = 100


class _Task(NamedTuple):
    """Logged steps, each with the policy's action in the next state, and the values' bounds."""

    steps: Sampler
    next_actions: Array
    gamma: Array
    least: Array
    most: Array


class FQE(Settings):
    """Fitted Q evaluation: learn a policy's Q function from a log, by repeated regression."""

    gamma: float = setting(0.99, "The discount.", at_least=0, below=1)
    iterations: int | None = setting(
        None, "Regressions, each of which looks one step further. Default: by gamma.", at_least=1
    )
    updates: int | None = setting(
        None,
        "Gradient updates in each. Default: 8 to 40, by the log's size.",
        at_least=1,
        at_most=MOST,
    )
    batch: int = setting(256, "Steps in each gradient update.", at_least=1, at_most=MOST)
    learning_rate: float = setting(2e-3, "Adam's step size at the start.", above=0)
    hidden: tuple[int, ...] = setting((128, 128), "Widths of the hidden layers.", at_least=1)
    critic_network: Code = critic_network_setting()
    optimiser: Code = optimiser_setting()

    def resolve(self, data: Episodes) -> Self:
        needed = math.ceil(math.log(_TOLERANCE) / math.log(self.gamma)) if self.gamma else 1
        updates = 8 * min(1 + data.steps // 4096, 5)
        return self.fill(iterations=max(needed, _FEWEST_ITERATIONS), updates=updates)

    def fit(
        self,
        data: Episodes,
        steps: Sampler,
        next_actions: Array,
        seed: int,
        report: Callable[[int], None],
    ) -> QCritic:
        """The Q function of a policy that would take `next_actions` after the log's `steps`.

        The policy enters through its actions alone, so any two share their compiled code.
        `report` is told how many iterations are done.
        """
        assert self.iterations is not None
        rng = np.random.default_rng(seed)
        architecture = Architecture(self.hidden, network=self.critic_network)
        critic = critic_for(data, steps.history, self.gamma, architecture, 1, rng)
        numbers = np.array([self.gamma, *value_bounds(steps.rows, self.gamma)], np.float32)
        steps = steps.padded()
        task = _Task(steps, np.resize(next_actions, steps.rows.action.shape), *numbers)
        opt_state = optimiser.init(critic.networks, self.optimiser)
        task, critic, opt_state = jax.device_put((task, critic, opt_state))
        for done in range(self.iterations):
            rate = np.float32(self.learning_rate * (1 - done / self.iterations))
            shape, key = (self.updates, self.batch), seeds.draw_key(rng)
            critic, opt_state = _regress(shape, critic, opt_state, task, key, rate)
            report(done + 1)
        return arrays.to_host(critic)


def value_bounds(steps: Transitions, gamma: float) -> tuple[float, float]:
    """The least and the most that any policy can earn from rewards like these."""
    rewards = [steps.reward.min(), steps.reward.max()]
    extremes = [reward / (1 - gamma) for reward in rewards]
    if steps.terminated.any():
        extremes += rewards
    return min(extremes), max(extremes)


def drift(critic: QCritic, steps: Transitions, next_actions: Array, gamma: float) -> float:
    """About how far more iterations would move the values: the mean error, made at every step."""
    next_values = critic(steps.next_observation, next_actions).clip(*value_bounds(steps, gamma))
    targets = td_target(steps.reward, next_values, steps.terminated, gamma)
    return float((targets - critic(steps.observation, steps.action)).mean() / (1 - gamma))


@functools.partial(jax.jit, static_argnums=0)
def _regress(
    shape: tuple[int, int],
    critic: QCritic,
    opt_state: OptState,
    task: _Task,
    key: Array,
    rate: Array,
) -> tuple[QCritic, OptState]:
    def loss(networks: tuple[MLP, ...], minibatch: Any) -> Array:
        return critic.using(networks).loss(*minibatch)

    drawn = task.steps.draw(arrays.as_key(key), math.prod(shape))
    steps, next_actions = task.steps[drawn], task.next_actions[drawn]
    # Without the bounds, errors at actions that the log lacks could feed on each other for ever.
    next_values = critic(steps.next_observation, next_actions).clip(task.least, task.most)
    targets = td_target(steps.reward, next_values, steps.terminated, task.gamma)
    rows = minibatches((critic.inputs(steps.observation, steps.action), targets), shape[0])
    networks, opt_state, _ = optimiser.descend(loss, critic.networks, opt_state, rows, rate=rate)
    return critic.using(networks), opt_state
