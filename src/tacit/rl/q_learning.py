"""What DQN and its goal-conditioned form share: their settings, their network and their update."""

import dataclasses
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete

from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.settings import MOST, Code, setting
from tacit.data.buffer import Buffer, default_capacity
from tacit.data.transitions import Transitions
from tacit.nn import FORBIDDEN, MLP, Architecture, Encoder, Head
from tacit.rl import optimiser
from tacit.rl.algorithm import Cadence, Learner, Problem
from tacit.rl.critic import polyak_update
from tacit.rl.optimiser import OptState, optimiser_setting

S = TypeVar("S")

_ADAPTATION = 0.02
"""The share of the way that the units move towards each round's targets."""
_TINY = 1e-9
_SHARPNESS = 100
"""A policy that is asked to draw its actions takes values in hundredths of their unit as logits."""
_GAP = 0.25
"""Actions differ by far less than states do, so the network's advantages count for this little."""


class ActionValues(Module):
    """Each objective's value of each action: a state's value plus an advantage (Wang et al. 2016).

    Each objective is learnt in units of its own `scale` around its own `mean`.
    """

    network: MLP
    mean: Array
    scale: Array
    actions: int = eqx.field(static=True)

    @classmethod
    def create(
        cls,
        encoder: Encoder,
        architecture: Architecture,
        rng: np.random.Generator,
        *,
        actions: int,
        objectives: int = 1,
        goal_size: int = 0,
    ) -> Self:
        network = architecture.build(encoder, objectives * (1 + actions), rng, 0.0, goal_size)
        return cls(network, np.zeros(objectives, "f4"), np.full(objectives, _TINY, "f4"), actions)

    def __call__(self, inputs: Array) -> Array:
        """Along the axes (row, objective, action)."""
        return self.mean[:, None] + self.scale[:, None] * self.standard(self.network, inputs)

    def standard(self, network: MLP, inputs: Array) -> Array:
        """The values under other weights, in the units that they are learnt in."""
        outputs = network.times(self._combination())(inputs)
        return outputs.reshape(len(inputs), -1, self.actions)

    def scores(self, inputs: Array, weights: Array) -> Array:
        """Logits that rank the actions as their weighted values do. Each row has its weights."""
        return (self._mixture(weights)[..., None] * self.standard(self.network, inputs)).sum(axis=1)

    def weighted(self, weights: Array) -> MLP:
        """The network that computes `scores` for these weights."""
        mixing = self._mixture(weights)[:, None, None] * np.eye(self.actions, dtype="f4")
        return self.network.times(self._combination() @ mixing.reshape(-1, self.actions))

    def in_units(self, mean: Array, scale: Array) -> Self:
        """The same values, learnt in other units (van Hasselt et al. 2016)."""
        is_state_value = np.arange(1 + self.actions) == 0
        factor = jnp.repeat(self.scale / scale, 1 + self.actions)
        shift = jnp.outer((self.mean - mean) / scale, is_state_value).ravel()
        return type(self)(self.network.rescaled(factor, shift), mean, scale, self.actions)

    def _mixture(self, weights: Array) -> Array:
        spreads = weights * self.scale
        return _SHARPNESS * spreads / spreads.sum(axis=-1, keepdims=True)

    def _combination(self) -> np.ndarray:
        """The matrix from each objective's state value and advantages to its action values."""
        one = np.vstack([np.ones(self.actions), _GAP * (np.eye(self.actions) - 1 / self.actions)])
        return np.kron(np.eye(len(self.scale)), one).astype(np.float32)


class Learning(NamedTuple):
    """Action values in training.

    Attributes:
        discounted: Each environment's recent rewards, summed.
        largest: The size of the largest such sum so far, for each objective.
    """

    online: ActionValues
    target: ActionValues
    opt_state: OptState
    discounted: Array
    largest: Array

    @classmethod
    def of(cls, fresh: ActionValues, envs: int, own_optimiser: Any) -> Self:
        discounted = np.zeros((envs, len(fresh.scale)), np.float32)
        opt_state = optimiser.init(fresh.network, own_optimiser)
        return cls(fresh, fresh, opt_state, discounted, fresh.scale)

    def adapted(self, batch: Transitions, targets: Array, gamma: Array) -> Self:
        """In units that follow the targets, within bounds that the real returns set.

        Unbounded, the units would grow with any overestimate, and so feed it.
        """
        discounted, sums = running_sums(self.discounted, batch, gamma)
        largest, old = jnp.maximum(self.largest, jnp.abs(sums).max(axis=(0, 1))), self.online
        shift = targets.mean(axis=0) - old.mean
        spread = (1 - _ADAPTATION) * old.scale**2 + _ADAPTATION * (targets.var(axis=0) + shift**2)
        units = old.mean + _ADAPTATION * shift, jnp.sqrt(spread).clip(largest / 100, largest / 5)
        online, target = old.in_units(*units), self.target.in_units(*units)
        return type(self)(online, target, self.opt_state, discounted, largest)


def running_sums(before: Array, batch: Transitions, gamma: float = 1) -> tuple[Array, Array]:
    """Each environment's sum of its episode's rewards: after the round, and at each step of it."""

    def add(total: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        reward, ended = step
        total = gamma * total + reward
        return jnp.where(ended[:, None], 0, total), total

    width = batch.ended.shape[1]  # A user's one instance stands in for all the copies.
    after, sums = jax.lax.scan(add, before[:width], (batch.reward, batch.ended))
    return jnp.asarray(before).at[:width].set(after), sums


def legal(scores: Array, mask: Array | None) -> Array:
    return scores if mask is None else jnp.where(mask != 0, scores, FORBIDDEN)


def of_action(table: Array, codes: Array) -> Array:
    """For each row, the entries of its action. Actions lie along the last axis."""
    chosen = codes.reshape(-1, *[1] * (table.ndim - 1)) == jnp.arange(table.shape[-1])
    return jnp.where(chosen, table, 0).sum(axis=-1)


class QLearner(Learner[S]):
    """Double Q-learning from a replay buffer."""

    envs: int | None = setting(
        None, "Environments that run side by side. Default: 128 if compiled, else 4.", at_least=1
    )
    horizon: int = setting(4, "Steps of each environment in a round.", at_least=1, at_most=MOST)
    updates: int = setting(8, "Gradient updates in a round.", at_least=1, at_most=MOST)
    batch: int = setting(256, "Steps in each gradient update.", at_least=1, at_most=MOST)
    replay: int | None = setting(
        None, "Steps that the buffer holds. Default: 200,000, or what fits in 512 MB.", at_least=1
    )
    learning_rate: float = setting(2e-3, "Adam's step size at the start.", above=0)
    anneal: bool = setting(True, "Lower the step size linearly to zero over the run.")
    gamma: float | None = setting(
        None,
        "The discount. Default: 0.99, or 1 if the environment declares a finite horizon.",
        at_least=0,
        at_most=1,
    )
    epsilon: float = setting(0.1, "The chance of a random action.", at_least=0, at_most=1)
    exploration: float = setting(
        0.3, "The share of the run in which that chance falls from 1.", at_least=0, at_most=1
    )
    target_lag: int | None = setting(
        None, "Updates by which the target trails. Default: 50 if compiled, else 200.", at_least=1
    )
    hidden: tuple[int, ...] = setting((64, 64), "Widths of the hidden layers.", at_least=1)
    optimiser: Code = optimiser_setting()

    off_policy: ClassVar = True
    action_spaces: ClassVar = (Discrete,)
    compiled_steps: ClassVar[int]
    host_steps: ClassVar = 50_000
    metrics: ClassVar[dict[str, str]] = {
        "value_loss": "The action values' squared error, in the units that they are learnt in.",
        "epsilon": "The chance of a random action.",
    }

    def resolve(self, problem: Problem) -> Self:
        if problem.init is not None:
            raise SettingError(
                f"{type(self).__name__} can't start from a policy, which holds no action values. "
                "Leave out --init."
            )
        compiled = None if problem.env is None else problem.env.compiled
        gamma = 1.0 if compiled is not None and compiled.finite_horizon else 0.99
        lag = 200 if compiled is None else 50
        envs, replay = self.cadence(problem).envs, default_capacity(problem.blank_step(1))
        return self.fill(envs=envs, gamma=gamma, target_lag=lag, replay=replay)

    def cadence(self, problem: Problem) -> Cadence:
        env = problem.env
        compiled = env is not None and env.compiled is not None
        steps, envs = (self.compiled_steps, 128) if compiled else (self.host_steps, 4)
        given = self.envs if env is None or env.vector is None else env.vector.num_envs
        return Cadence(steps, self.horizon, given or envs)

    def empty_replay(self, like: Any) -> Buffer:
        assert self.replay is not None
        return Buffer.empty(like, self.replay)

    def epsilon_at(self, progress: Array) -> Array:
        falling = jnp.maximum(0, 1 - progress / jnp.maximum(self.exploration, 1e-9))
        return self.epsilon + (1 - self.epsilon) * falling

    def rate(self, progress: Array) -> Array:
        return self.learning_rate * (1 - progress * self.anneal)

    def explore(
        self, scores: Array, mask: Array | None, head: Head, chance: Array, key: jax.Array
    ) -> Array:
        """The legal action with the highest score, or by chance any legal one."""
        draws = jax.random.uniform(key, (len(scores), 1 + scores.shape[1]))
        scores = jnp.where(draws[:, :1] < chance, draws[:, 1:], scores)
        return head.decode(legal(scores, mask).argmax(axis=1)[:, None])

    def fit(
        self, learning: Learning, inputs: Array, codes: Array, targets: Array, progress: Array
    ) -> tuple[Learning, Array]:
        """A round's updates towards `targets`, which have a column for each objective."""
        online, target, opt_state, *_ = learning

        def loss(network: MLP, rows: tuple[Array, Array, Array]) -> Array:
            inputs, codes, targets = rows
            return ((of_action(online.standard(network, inputs), codes) - targets) ** 2).mean()

        standard = (targets - online.mean) / online.scale
        minibatches = optimiser.minibatches((inputs, codes, standard), self.updates)
        network, opt_state, error = optimiser.descend(
            loss, online.network, opt_state, minibatches, rate=self.rate(progress)
        )
        online = dataclasses.replace(online, network=network)
        target = self.polyak(target, online)
        return learning._replace(online=online, target=target, opt_state=opt_state), error

    def polyak(self, target: Any, online: Any) -> Any:
        assert self.target_lag is not None
        return polyak_update(target, online, 1 / self.target_lag, self.updates)
