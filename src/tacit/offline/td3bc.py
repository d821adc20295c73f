"""TD3+BC (Fujimoto and Gu 2021)."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core import spaces, trees
from tacit.core.arrays import Array, in_blocks
from tacit.core.settings import setting
from tacit.data.buffer import Buffer
from tacit.data.transitions import Transitions
from tacit.imitation.cloning import Clone, Examples
from tacit.nn.policy import Policy
from tacit.nn.torsos import MLP, Actor
from tacit.offline.bootstrapping import BLOCK, Bootstrapping, critic_for
from tacit.offline.learner import log_of, minibatches
from tacit.rl import optimiser
from tacit.rl.algorithm import Constant, Metrics, Problem
from tacit.rl.critic import QCritic, polyak_update, td_target

_DELAY = 2
"""The critics' updates for each of the policy's."""


class State(NamedTuple):
    clone: Clone
    critics: tuple[MLP, ...]
    moments: optimiser.Moments
    target_actor: Actor
    target: QCritic
    steps: Constant[Buffer]


def policy_loss(q: Array, misses: Array, alpha: float) -> Array:
    """−λ*Q* + (π − *a*)², where λ is α over the mean size of *Q*."""
    size = jax.lax.stop_gradient(jnp.abs(q).mean())
    return -alpha * q.mean() / jnp.where(size > 0, size, 1) + (misses**2).mean()


class TD3BC(Bootstrapping[State]):
    """TD3+BC: climb a learnt Q function, while staying near the logged actions."""

    alpha: float = setting(2.5, "The weight of Q against cloning.", at_least=0)
    target_noise: float = setting(
        0.2, "The deviation of noise on target actions, where ±1 spans the bounds.", at_least=0
    )
    noise_limit: float = setting(0.5, "That noise is clipped to this size.", at_least=0)

    action_spaces: ClassVar = (Box,)
    metrics: ClassVar = {
        "q_loss": "The critics' squared error, as a share of the variance of the log's returns.",
        "q": "The mean value of the policy's actions. If it keeps growing, lower alpha.",
        "cloning_error": "The mean squared distance from the logged actions.",
    }

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        data = log_of(problem)
        clone = self.new_clone(problem, Examples.of(data), rng)
        critic = critic_for(data, self.gamma, self.hidden, 2, rng)
        return State(
            clone,
            critic.networks,
            optimiser.fresh_moments(critic.networks),
            clone.policy.network,
            critic,
            Constant(self.buffer_of(data)),
        )

    def block(self, state: State, key: jax.Array, rate: Array) -> tuple[State, Metrics]:
        row_key, noise_key = jax.random.split(key)
        target, log = state.target, state.steps.value
        steps = log[log.draw(row_key, BLOCK * self.batch)]
        examples = Examples(steps.observation, steps.action)

        def loss(critics: tuple[MLP, ...], minibatch: tuple[Array, Array]) -> tuple[Array, Array]:
            value = target.using(critics).loss(*minibatch)
            return value, value

        noise = jax.random.normal(noise_key, steps.action.shape)
        targets = in_blocks(lambda rows: self._targets(state, *rows), (steps, noise), self.batch)
        rows = (target.inputs(*examples), targets)
        critics, moments, q_loss = optimiser.descend(
            loss, state.critics, state.moments, minibatches(rows, BLOCK), rate=rate
        )
        delayed = trees.take(minibatches(examples, BLOCK), np.s_[::_DELAY])
        clone, metrics = self._climb(state.clone, target.using(critics[:1]), delayed, rate)
        target_actor, target_critics = polyak_update(
            (state.target_actor, target.networks),
            (clone.policy.network, critics),
            self.target_rate,
            BLOCK // _DELAY,
        )
        target = target.using(target_critics)
        state = State(clone, critics, moments, target_actor, target, state.steps)
        return state, {"q_loss": q_loss, **metrics}

    def learnt(self, state: State) -> Policy:
        return state.clone.policy

    def _targets(self, state: State, steps: Transitions, noise: Array) -> Array:
        policy = state.clone.policy.replace(network=state.target_actor)
        space = policy.action_space
        noise = (self.target_noise * noise).clip(-self.noise_limit, self.noise_limit)
        chosen = spaces.clip(space, policy.mode(steps.next_observation))
        chosen = spaces.clip(space, chosen + _radius(policy) * noise)
        next_values = state.target(steps.next_observation, chosen)
        return td_target(steps.reward, next_values, steps.terminated, self.gamma)

    def _climb(
        self, clone: Clone, critic: QCritic, examples: Examples, rate: Array
    ) -> tuple[Clone, Metrics]:
        def loss(network: Actor, examples: Examples) -> tuple[Array, Metrics]:
            # The critic never sees an action beyond the bounds, and cloning draws one back.
            chosen = clone.policy.replace(network=network).mode(examples.observation)
            q = critic(examples.observation, spaces.clip(clone.policy.action_space, chosen))
            misses = (chosen - examples.action) / _radius(clone.policy)
            metrics = {"q": q.mean(), "cloning_error": (misses**2).mean()}
            return policy_loss(q, misses, self.alpha), metrics

        network, moments, metrics = optimiser.descend(
            loss,
            clone.policy.network,
            clone.moments,
            examples,
            rate=rate,
            weight_decay=self.weight_decay,
        )
        return Clone(clone.policy.replace(network=network), moments), metrics


def _radius(policy: Policy) -> Array:
    codec: Any = policy.codec
    return codec.radius.reshape(codec.space.shape)
