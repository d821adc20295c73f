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
from tacit.data import padding
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.nn import MLP, Architecture
from tacit.offline import threads
from tacit.offline.learner import critic_for, discount_setting
from tacit.rl import OptState, QCritic, optimiser, td_target
from tacit.rl.critic import critic_network_setting
from tacit.rl.optimiser import minibatches, optimiser_setting

_TOLERANCE = 0.01
"""Iterations go on until the discount has shrunk the first guess's error to this share."""

_FEWEST_ITERATIONS = 100
LARGE_LOG = 60_000
"""From so many steps on, a policy loses little by learning from only a part of them."""


class _Task(NamedTuple):
    """Logged steps, each with the policy's action in the next state, and the values' bounds."""

    steps: Sampler
    next_actions: Array
    gamma: Array
    least: Array
    most: Array


def folds_setting(doc: str) -> int | None:
    return setting(None, doc, at_least=2, at_most=20)


class FQE(Settings):
    """Fitted Q evaluation: learn a policy's Q function from a log, by repeated regression."""

    gamma: float = discount_setting()
    folds: int | None = folds_setting(
        "Refits of a policy that is judged by its own training log. Default: 4, or 2 from "
        f"{LARGE_LOG:,} steps on."
    )
    iterations: int | None = setting(
        None, "Regressions, each of which looks one step further. Default: by gamma.", at_least=1
    )
    updates: int | None = setting(
        None,
        "Gradient updates in each. Default: 4 to 20, by the log's size.",
        at_least=1,
        at_most=MOST,
    )
    batch: int = setting(256, "Steps in each gradient update.", at_least=1, at_most=MOST)
    learning_rate: float = setting(2e-3, "Adam's step size at the start.", above=0)
    hidden: tuple[int, ...] = setting((128, 128), "Widths of the hidden layers.", at_least=1)
    critic_network: Code = critic_network_setting()
    optimiser: Code = optimiser_setting()

    def resolve(self, data: Episodes) -> Self:
        needed = math.log(_TOLERANCE) / math.log(self.gamma) if 0 < self.gamma < 1 else math.inf
        if data.terminated.all() or not self.gamma:  # A better policy may last longer.
            needed = min(needed, 3 * np.quantile(data.lengths, 0.99) * bool(self.gamma))
        return self.fill(
            iterations=max(math.ceil(needed), _FEWEST_ITERATIONS),
            updates=4 * min(1 + data.steps // 4096, 5),
            folds=4 if data.steps < LARGE_LOG else 2,
        )

    def first_guess(
        self, data: Episodes, history: int, rng: np.random.Generator, *, layer_norm: bool = False
    ) -> QCritic:
        architecture = Architecture(self.hidden, network=self.critic_network, layer_norm=layer_norm)
        return critic_for(data, history, self.gamma, architecture, 1, rng)

    def fit(
        self,
        critic: QCritic,
        steps: Sampler,
        next_actions: Array,
        rng: np.random.Generator,
        report: Callable[[], None],
    ) -> QCritic:
        """The Q function of a policy that would take `next_actions` after the rows of `steps`.

        The policy enters through its actions alone, so any two share their compiled code.
        `report` is called after each iteration.
        """
        assert self.iterations is not None
        numbers = np.array([self.gamma, *self.value_bounds(steps.rows)], np.float32)
        steps = steps.padded()
        task = _Task(steps, padding.repeated(next_actions, steps.rows.size), *numbers)
        opt_state = optimiser.init(critic.networks, self.optimiser)
        task, critic, opt_state = jax.device_put((task, critic, opt_state))
        for done in range(self.iterations):
            rate = np.float32(self.learning_rate * (1 - done / self.iterations))
            shape, key = (self.updates, self.batch), seeds.draw_key(rng)
            critic, opt_state = _regress(shape, critic, opt_state, task, key, rate)
            report()
            threads.heed_stop()
        return arrays.to_host(critic)

    def value_bounds(self, steps: Transitions) -> tuple[float, float]:
        """The least and the most that any policy can earn from rewards like these."""
        ending, going = (steps.reward[steps.terminated == ends] for ends in (True, False))
        last = [ending.min(), ending.max()] if len(ending) else []
        each = [going.min(), going.max()] if len(going) else []
        if self.gamma < 1:
            extremes = [*last, *(reward / (1 - self.gamma) for reward in each)]
        else:
            extremes = [*last, *(end + r * self.iterations for end in last for r in each)]
        return float(min(extremes)), float(max(extremes))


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
    chosen: Array = task.steps.chosen
    steps, next_actions = task.steps[drawn], task.next_actions[chosen[drawn]]
    # Without the bounds, errors at actions that the log lacks could feed on each other for ever.
    next_values = critic(steps.next_observation, next_actions).clip(task.least, task.most)
    targets = td_target(steps.reward, next_values, steps.terminated, task.gamma)
    rows = minibatches((critic.inputs(steps.observation, steps.action), targets), shape[0])
    networks, opt_state, _ = optimiser.descend(loss, critic.networks, opt_state, rows, rate=rate)
    return critic.using(networks), opt_state
