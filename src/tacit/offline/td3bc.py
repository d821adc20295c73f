"""TD3+BC (Fujimoto and Gu 2021)."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core import spaces, trees
from tacit.core.arrays import Array, in_blocks
from tacit.core.settings import setting
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.imitation.cloning import Clone
from tacit.nn import MLP, Params, Policy
from tacit.offline.learner import BLOCK, Bootstrapping
from tacit.rl import Metrics, OptState, Problem, QCritic, optimiser, polyak_update, td_target
from tacit.rl.optimiser import minibatches

_DELAY = 2
"""The critics' updates for each of the policy's."""


class State(NamedTuple):
    clone: Clone
    critics: tuple[MLP, ...]
    opt_state: OptState
    target_actor: Params
    target: QCritic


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
        clone = self.new_clone(problem, problem.steps().all(), rng)
        critic = self.twin_critics(problem, rng)
        opt_state = optimiser.init(critic.networks, self.optimiser)
        return State(clone, critic.networks, opt_state, clone.policy.params, critic)

    def block(
        self, state: State, log: Sampler, key: jax.Array, rate: Array
    ) -> tuple[State, Metrics]:
        row_key, noise_key = jax.random.split(key)
        target, steps = state.target, log[log.draw(row_key, BLOCK * self.batch)]

        def loss(critics: tuple[MLP, ...], minibatch: tuple[Array, Array]) -> Array:
            return target.using(critics).loss(*minibatch)

        noise = jax.random.normal(noise_key, steps.action.shape)
        targets = in_blocks(lambda rows: self._targets(state, *rows), (steps, noise), self.batch)
        rows = (target.inputs(steps.observation, steps.action), targets)
        critics, opt_state, q_loss = optimiser.descend(
            loss, state.critics, state.opt_state, minibatches(rows, BLOCK), rate=rate
        )
        delayed = trees.take(minibatches(steps, BLOCK), np.s_[::_DELAY])
        clone, metrics = self._update_actor(state.clone, target.using(critics[:1]), delayed, rate)
        old, new = (state.target_actor, target.networks), (clone.policy.params, critics)
        target_actor, target_critics = polyak_update(old, new, self.target_rate, BLOCK // _DELAY)
        state = State(clone, critics, opt_state, target_actor, target.using(target_critics))
        return state, {"q_loss": q_loss, **metrics}

    def learnt(self, state: State) -> Policy:
        return state.clone.policy

    def _targets(self, state: State, steps: Transitions, noise: Array) -> Array:
        policy = state.clone.policy.with_params(state.target_actor)
        space, head = policy.action_space, policy.head
        noise = (self.target_noise * noise).clip(-self.noise_limit, self.noise_limit)
        chosen = spaces.clip(space, policy.mode(steps.next_observation))
        noisy = head.decode(head.encode(chosen) + noise.reshape(len(noise), -1))
        next_values = state.target(steps.next_observation, spaces.clip(space, noisy))
        return td_target(steps.reward, next_values, steps.terminated, self.gamma)

    def _update_actor(
        self, clone: Clone, critic: QCritic, steps: Transitions, rate: Array
    ) -> tuple[Clone, Metrics]:
        policy, opt_state = clone

        def loss(params: Params, steps: Transitions) -> tuple[Array, Metrics]:
            # The critic never sees an action beyond the bounds, and cloning draws one back.
            chosen = policy.with_params(params).mode(steps.observation)
            q = critic(steps.observation, spaces.clip(policy.action_space, chosen))
            misses = policy.head.encode(chosen) - policy.head.encode(steps.action)
            metrics = {"q": q.mean(), "cloning_error": (misses**2).mean()}
            return policy_loss(q, misses, self.alpha), metrics

        params, opt_state, metrics = optimiser.descend(
            loss, policy.params, opt_state, steps, rate=rate, weight_decay=self.weight_decay
        )
        return Clone(policy.with_params(params), opt_state), metrics
