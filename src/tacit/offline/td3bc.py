"""TD3+BC (Fujimoto and Gu 2021), and its revision ReBRAC (Tarasov et al. 2023)."""

import dataclasses
from typing import ClassVar, NamedTuple, Self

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
from tacit.nn import MLP, Architecture, Params, Policy
from tacit.offline.learner import BLOCK, Bootstrapping, log_of
from tacit.rl import Metrics, OptState, Problem, QCritic, optimiser, polyak_update, td_target
from tacit.rl.optimiser import minibatches

_DELAY = 2
"""The critics' updates for each of the policy's."""
_STRONGEST_PULL = 0.8
"""So an action stays between the first and the ninth decile of the logged ones."""


class State(NamedTuple):
    clone: Clone
    critics: tuple[MLP, ...]
    opt_state: OptState
    target_actor: Params
    target: QCritic


def weighted_value(q: Array, alpha: float) -> Array:
    """λ*Q*, where λ is α over the mean size of *Q*, as in the paper."""
    size = jax.lax.stop_gradient(jnp.abs(q).mean())
    return alpha * q.mean() / jnp.where(size > 0, size, 1)


def pulls(slopes: Array, pull: Array) -> Array:
    """∂*Q*/∂*a*, scaled to a mean length of `pull`, whatever the rewards' level and scale.

    Against |π − *a*|, a pull of *p* moves an action from the median of the logged ones to their
    quantile (1 + *p*)/2.
    """
    size = jnp.linalg.norm(slopes, axis=1).mean()
    return (pull * slopes / jnp.where(size > 0, size, 1)).clip(-_STRONGEST_PULL, _STRONGEST_PULL)


def slopes(
    policy: Policy, critic: QCritic, steps: Transitions, codes: Array
) -> tuple[Array, Array]:
    """*Q* of the actions with these codes, and its slope in each."""

    def total(codes: Array) -> tuple[Array, Array]:
        q = critic(steps.observation, policy.head.decode(codes))
        return q.sum(), q

    # The critic never sees an action beyond the bounds, and cloning draws one back.
    bounded = policy.head.encode(spaces.clip(policy.action_space, policy.head.decode(codes)))
    found, q = jax.grad(total, has_aux=True)(bounded)
    return q, found


def _pull_setting(default: float) -> float:
    doc = "How far Q moves a typical action: 0 is the logged ones' median, and 1 their extreme."
    return setting(default, doc, at_least=0, at_most=1)


class TD3BC(Bootstrapping[State]):
    """TD3+BC: climb a learnt Q function, while staying near the logged actions."""

    pull: float = _pull_setting(0.4)
    alpha: float | None = setting(
        None,
        "In place of `pull`, the paper's weight of Q against cloning, such as 2.5.",
        at_least=0,
    )
    median: bool | None = setting(  # type: ignore[assignment]
        None, "Stay near the logged actions' median, and not their mean. Default: without `alpha`."
    )
    target_noise: float = setting(
        0.2, "The deviation of noise on target actions, where ±1 spans the bounds.", at_least=0
    )
    noise_limit: float = setting(0.5, "That noise is clipped to this size.", at_least=0)

    action_spaces: ClassVar = (Box,)
    metrics: ClassVar = {
        "q_loss": "The critics' squared error, as a share of the variance of the log's returns.",
        "q": "The mean value of the policy's actions. If it keeps growing, lower pull or alpha.",
        "cloning_error": "The mean squared distance from the logged actions.",
    }

    def resolve(self, problem: Problem) -> Self:
        return super().resolve(problem).fill(median=self.alpha is None)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        clone = self.new_clone(problem, problem.steps().all(), rng)
        critic = self.twin_critics(problem, rng)
        opt_state = optimiser.init(critic.networks, self.optimiser)
        return State(clone, critic.networks, opt_state, clone.policy.params, critic)

    def block(
        self, state: State, log: Sampler, key: jax.Array, rate: Array
    ) -> tuple[State, Metrics]:
        row_key, noise_key = jax.random.split(key)
        target, drawn = state.target, log.draw(row_key, BLOCK * self.batch)

        def loss(critics: tuple[MLP, ...], minibatch: tuple[Array, Array]) -> Array:
            return target.using(critics).loss(*minibatch)

        def next_values(rows: tuple[Transitions, Array]) -> tuple[Array, Array]:
            actions = self._target_actions(state, *rows)
            return target(rows[0].next_observation, actions), actions

        steps = log[drawn]
        noise = jax.random.normal(noise_key, steps.action.shape)
        values, actions = in_blocks(next_values, (steps, noise), self.batch)
        values -= self.penalty(state, log, drawn, actions)
        targets = td_target(steps.reward, values, steps.terminated, self.gamma)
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

    def penalty(self, state: State, log: Sampler, drawn: Array, next_actions: Array) -> Array:
        """What is taken off the values of the `next_actions` after the `drawn` steps."""
        return 0.0

    def learnt(self, state: State) -> Policy:
        return state.clone.policy

    def _target_actions(self, state: State, steps: Transitions, noise: Array) -> Array:
        policy = state.clone.policy.with_params(state.target_actor)
        space, head = policy.action_space, policy.head
        noise = (self.target_noise * noise).clip(-self.noise_limit, self.noise_limit)
        chosen = spaces.clip(space, policy.mode(steps.next_observation))
        return spaces.clip(space, head.decode(head.encode(chosen) + noise.reshape(len(noise), -1)))

    def _update_actor(
        self, clone: Clone, critic: QCritic, steps: Transitions, rate: Array
    ) -> tuple[Clone, Metrics]:
        policy, opt_state = clone

        def loss(params: Params, steps: Transitions) -> tuple[Array, Metrics]:
            chosen = policy.with_params(params).mode(steps.observation)
            codes = policy.head.encode(chosen)
            if self.alpha is None:
                values, rising = slopes(policy, critic, steps, jax.lax.stop_gradient(codes))
                # Where one action decides the whole value, the paper pulls hard too.
                decisive = jnp.linalg.norm(rising, axis=1).mean() > jnp.abs(values).mean()
                gain = (pulls(rising, jnp.where(decisive, 1, self.pull)) * codes).mean()
            else:
                values = critic(steps.observation, spaces.clip(policy.action_space, chosen))
                gain = weighted_value(values, self.alpha)
            misses = codes - policy.head.encode(steps.action)
            cloning = jnp.abs(misses) if self.median else misses**2
            return cloning.mean() - gain, {"q": values.mean(), "cloning_error": (misses**2).mean()}

        params, opt_state, metrics = optimiser.descend(
            loss, policy.params, opt_state, steps, rate=rate, weight_decay=self.weight_decay
        )
        return Clone(policy.with_params(params), opt_state), metrics


class ReBRAC(TD3BC):
    """ReBRAC: TD3+BC whose critics are normalised, and think less of actions far from the log's."""

    pull: float = _pull_setting(0.6)
    critic_penalty: float = setting(
        0.1,
        "What a next action loses for its squared distance from the logged one, in units of Q's "
        "slope.",
        at_least=0,
    )

    @property
    def critic_architecture(self) -> Architecture:
        return dataclasses.replace(super().critic_architecture, layer_norm=True)

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Sampler:
        """It knows where episodes end, and so can give each step's next action too."""
        steps = Sampler.of(log_of(problem), problem.history, need_next=True, chunk=2)
        return dataclasses.replace(super().sampler(problem, rng), lasts=steps.padded().lasts)

    def penalty(self, state: State, log: Sampler, drawn: Array, next_actions: Array) -> Array:
        policy, some = state.clone.policy, log[drawn[: self.batch]]
        _, rising = slopes(policy, state.target, some, policy.head.encode(some.action))
        logged = dataclasses.replace(log, chunk=2)[drawn].action[:, 1]
        misses = policy.head.encode(next_actions) - policy.head.encode(logged)
        return self.critic_penalty * jnp.abs(rising).mean() * (misses**2).sum(axis=1)
