"""Implicit Q-learning (Kostrikov, Nair and Levine 2022)."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.imitation.cloning import weighted_mean
from tacit.nn import LEAST_CLONED_STD, MLP, Params, Policy
from tacit.offline.learner import BLOCK, Bootstrapping, log_of
from tacit.rl import Metrics, OptState, Problem, QCritic, optimiser, polyak_update, td_target
from tacit.rl.optimiser import minibatches


class Weights(NamedTuple):
    actor: Params
    critics: tuple[MLP, ...]
    value: MLP


class State(NamedTuple):
    policy: Policy
    critics: tuple[MLP, ...]
    value: MLP
    target: QCritic
    opt_state: OptState
    reward_scale: Array


def expectile_loss(shortfalls: Array, expectile: float) -> Array:
    """mean(|τ − 1(*u* < 0)|·*u*²), the paper's *L*₂^τ, for shortfalls *u* = *Q* − *V*."""
    return (jnp.where(shortfalls > 0, expectile, 1 - expectile) * shortfalls**2).mean()


def advantage_weights(advantages: Array, temperature: float, most: float) -> Array:
    """min(exp(β·*A*), `most`), as in advantage-weighted regression."""
    return jnp.exp(jnp.minimum(temperature * advantages, jnp.log(most)))


def reward_scale(data: Episodes) -> float:
    """The paper's: the best episode then earns 1 a step more than the worst.

    Where all episodes earn the same, the rewards' own range stands in.
    """
    assert data.returns is not None
    assert data.rewards is not None
    gap = np.ptp(data.returns) / data.lengths.max()
    rewards = data.rewards.astype(np.float64)
    return 1 / float(gap or np.ptp(rewards) or abs(rewards[0]) or 1)


class IQL(Bootstrapping[State]):
    """IQL: learn the value of the log's better actions, and clone each by its advantage."""

    expectile: float = setting(
        0.7, "How far a state's value leans to its best actions: 0.5 is the mean.", above=0, below=1
    )
    sharpness: float = setting(
        1.0, "How sharply advantages weigh the actions, in units of their own spread.", at_least=0
    )
    temperature: float | None = setting(
        None,
        "In place of `sharpness`, the paper's β, such as 3. Its unit is the range of the returns.",
        at_least=0,
    )
    max_weight: float = setting(100.0, "The most that an action can weigh.", at_least=1)

    metrics: ClassVar = {
        "loss": "The weighted cloning loss of the logged actions.",
        "q_loss": "The critics' squared error, as a share of the variance of the log's returns.",
        "value_loss": "The state value's expectile loss, in the same units.",
        "q": "The mean value of the logged actions.",
        "weight": "The mean weight of the logged actions.",
    }

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        policy = self.new_clone(problem, problem.steps().all(), rng).policy
        critic = self.twin_critics(problem, rng)
        value = self.critic_architecture.build(critic.encoder, 1, rng, 0.01)
        opt_state = optimiser.init(Weights(policy.params, critic.networks, value), self.optimiser)
        scale = np.float32(reward_scale(log_of(problem)))
        return State(policy, critic.networks, value, critic, opt_state, scale)

    def block(
        self, state: State, log: Sampler, key: jax.Array, rate: Array
    ) -> tuple[State, Metrics]:
        policy, target = state.policy, state.target
        steps = log[log.draw(key, BLOCK * self.batch)]

        def value_of(network: MLP, obs: Any) -> Array:
            return target.mean + target.scale * network(target.encoder(obs))[:, 0]

        def loss(weights: Weights, minibatch: tuple[Any, ...]) -> tuple[Array, Metrics]:
            steps, q, q_target = minibatch
            advantages = q - value_of(weights.value, steps.observation)
            emphasis = self._weights(jax.lax.stop_gradient(advantages), state.reward_scale)
            inputs = target.inputs(steps.observation, steps.action)
            losses = {
                "loss": weighted_mean(
                    self.loss(policy.with_params(weights.actor), steps, None), emphasis
                ),
                "q_loss": target.using(weights.critics).loss(inputs, q_target),
                "value_loss": expectile_loss(advantages / target.scale, self.expectile),
            }
            return sum(losses.values()), {**losses, "weight": emphasis.mean()}

        q = target(steps.observation, steps.action)
        next_values = value_of(state.value, steps.next_observation)
        q_target = td_target(steps.reward, next_values, steps.terminated, self.gamma)
        weights = Weights(policy.params, state.critics, state.value)
        rows = minibatches((steps, q, q_target), BLOCK)
        (actor, critics, value), opt_state, metrics = optimiser.descend(
            loss, weights, state.opt_state, rows, rate=rate, weight_decay=self.weight_decay
        )
        target = target.using(polyak_update(target.networks, critics, self.target_rate, BLOCK))
        policy = policy.with_params(actor).with_std(least=LEAST_CLONED_STD)
        state = State(policy, critics, value, target, opt_state, state.reward_scale)
        return state, {**metrics, "q": q.mean()}

    def _weights(self, advantages: Array, scale: Array) -> Array:
        if self.temperature is not None:
            return advantage_weights(advantages * scale, self.temperature, self.max_weight)
        centred = advantages - advantages.mean()
        return advantage_weights(centred / (centred.std() + 1e-30), self.sharpness, self.max_weight)

    def learnt(self, state: State) -> Policy:
        return state.policy
