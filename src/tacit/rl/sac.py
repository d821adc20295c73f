"""Soft actor-critic (Haarnoja et al. 2018), and its form for choices (Christodoulou 2019)."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core import spaces, trees
from tacit.core.arrays import Array
from tacit.core.errors import SpaceError
from tacit.core.settings import setting
from tacit.core.trees import Tree
from tacit.data.buffer import Buffer
from tacit.data.transitions import Transitions
from tacit.nn.distributions import FORBIDDEN, Categorical
from tacit.nn.encoder import Encoder, Normaliser
from tacit.nn.heads import squashed
from tacit.nn.layers import Activation
from tacit.nn.policy import Policy
from tacit.nn.torsos import MLP, Actor
from tacit.rl import optimiser
from tacit.rl.algorithm import Algorithm, Cadence, Inputs, Metrics, Problem
from tacit.rl.critic import QCritic, polyak_update, td_target
from tacit.rl.replay import blank_step, default_capacity


class Outlook(NamedTuple):
    """For each state, what the policy can expect.

    Attributes:
        q: The value of its action.
        entropy: Its entropy, in nats. Continuous actions are measured with their bounds at ±1.
        most_entropy: That of a uniform choice among the legal actions. Zero for continuous ones.
        excess: The squared distance by which an action leaves its bounds.
    """

    q: Array
    entropy: Array
    most_entropy: Array
    excess: Array


def combinations(space: Space) -> int:
    return math.prod(spaces.choices(space)[1].tolist())  # type: ignore[arg-type]


def log_tanh_slope(codes: Array) -> Array:
    """log(1 − tanh² *u*), in a form that stays finite where tanh rounds to ±1."""
    return 2 * (math.log(2) - codes - jax.nn.softplus(-2 * codes))


def outlook(policy: Policy, critic: QCritic, observations: Tree, noise: Array) -> Outlook:
    """Exact for choices. For continuous actions, from the one draw that `noise` decides."""
    distribution, codec = policy.distribution(observations), policy.codec
    if isinstance(distribution, Categorical):
        return _enumerated(policy, distribution, critic, observations)
    codes = distribution.mean + jnp.exp(distribution.log_std) * noise
    entropy, drawn = -distribution.log_prob(codes), codec.decode(codes)
    nothing = jnp.zeros_like(entropy)
    if getattr(codec, "squash", False):
        entropy += log_tanh_slope(codes).sum(axis=1)
        return Outlook(critic(observations, drawn), entropy, nothing, nothing)
    # A policy from another learner is clipped, not squashed, and could earn entropy for nothing
    # beyond its bounds.
    box: Any = codec.space
    played = drawn.clip(box.low.astype("f4"), box.high.astype("f4"))
    excess = jnp.square(codes - codec.encode(played)).sum(axis=1)
    return Outlook(critic(observations, played), entropy, nothing, excess)


def _enumerated(
    policy: Policy, distribution: Categorical, critic: QCritic, observations: Tree
) -> Outlook:
    _, sizes = spaces.choices(policy.codec.space)
    codes = np.array(list(itertools.product(*map(range, sizes))), np.int32)
    log_probs = jax.vmap(distribution.log_prob, out_axes=1)(codes[:, None])
    rows = len(log_probs)
    values = critic(
        trees.tree_map(lambda leaf: jnp.repeat(leaf, len(codes), axis=0), observations),
        jnp.tile(policy.codec.decode(codes), (rows, *[1] * len(policy.action_space.shape or ()))),
    )
    q = (jnp.exp(log_probs) * values.reshape(rows, len(codes))).sum(axis=1)
    legal = (log_probs > FORBIDDEN / 2).sum(axis=1)
    return Outlook(q, distribution.entropy(), jnp.log(legal), jnp.zeros(rows))


Pay: TypeAlias = Callable[[Transitions], tuple[Array, Metrics]]
"""The rewards of replayed steps, and any figures about them."""

Guide: TypeAlias = Callable[[Policy, jax.Array], tuple[Array, Metrics]]
"""A further term of the policy's loss, given a key, and any figures about it."""

_MOST_COMBINATIONS = 256


class Learner(NamedTuple):
    """What a gradient update changes."""

    actor: Actor
    log_temperature: Array
    actor_moments: optimiser.Moments
    critics: tuple[MLP, ...]
    critic_moments: optimiser.Moments
    targets: tuple[MLP, ...]


class State(NamedTuple):
    policy: Policy
    critic: QCritic
    learner: Learner
    replay: Buffer
    rewards: Normaliser


class SAC(Algorithm[State]):
    """Soft actor-critic: learn from a reward, off-policy, in few steps."""

    envs: int = setting(4, "Environments that run side by side.", at_least=1)
    horizon: int = setting(16, "Steps of each environment in a round.", at_least=1)
    updates: int = setting(32, "The critics' gradient updates in a round.", at_least=1)
    delay: int = setting(2, "The critics' updates for each of the policy's.", at_least=1)
    batch: int = setting(256, "Steps in each gradient update.", at_least=1)
    replay: int | None = setting(
        None, "The newest steps that are kept. Default: 200,000, or what fits 512 MB.", at_least=1
    )
    learning_rate: float = setting(1e-3, "Adam's step size at the start.", above=0)
    anneal: bool = setting(True, "Lower the step size linearly to zero over the run.")
    gamma: float = setting(0.99, "The discount.", at_least=0, below=1)
    target_rate: float = setting(
        0.01, "The share of the way that target networks move in an update.", above=0, at_most=1
    )
    temperature: float = setting(
        0.1, "The entropy's weight at the start, for rewards of size 1. It is then learnt.", above=0
    )
    entropy: float | None = setting(
        None,
        "The entropy to aim for: nats for each continuous component, or a share of the most that "
        "the choices allow. Default: −1, or 0.4.",
    )
    hidden: tuple[int, ...] = setting((128, 128), "Widths of the hidden layers.", at_least=1)
    activation: Activation = setting("relu", "The activation of the policy's hidden layers.")
    normalise: bool | None = setting(
        None, "Keep adapting the policy's normaliser. Default: unless started from a policy."
    )
    warmup: int | None = setting(
        None,
        "Steps in which only the critics learn. Default: 500, or 5,000 if started from a policy.",
        at_least=0,
    )

    inputs: ClassVar = Inputs(env=True, reward=True)
    metrics: ClassVar = {
        "q_loss": "The critics' squared error, in units of the rewards' size.",
        "q": "The mean value of the policy's actions, in the same units.",
        "entropy": "The policy's entropy, in nats.",
        "temperature": "The entropy's weight.",
    }

    def resolve(self, problem: Problem) -> Self:
        played, started = problem.action_space, problem.init is not None
        if not isinstance(played, Box) and combinations(played) > _MOST_COMBINATIONS:
            raise SpaceError(
                f"SAC weighs every action, and {spaces.describe(played)} has more than "
                f"{_MOST_COMBINATIONS} of them. Use PPO, or GAIL in place of DAC."
            )
        return self.fill(
            replay=default_capacity(_blank(problem)),
            entropy=-1.0 if isinstance(played, Box) else 0.4,
            normalise=not started,
            warmup=5000 if started else 500,
        )

    def cadence(self, problem: Problem) -> Cadence:
        return Cadence(steps=100_000, horizon=self.horizon, envs=self.envs)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        assert self.replay is not None
        policy = problem.init or self._new_policy(problem, rng)
        if isinstance(policy.network, Actor):
            policy = policy.replace(network=policy.network.with_varying_spread())
        seen, played = map(Encoder.create, (problem.observation_space, problem.action_space))
        critic = QCritic.create(seen, played, self.hidden, rng, count=2, typical=np.zeros(1))
        log_temperature = np.float32(math.log(self.temperature))
        learner = Learner(
            policy.network,
            log_temperature,
            optimiser.fresh_moments((policy.network, log_temperature)),
            critic.networks,
            optimiser.fresh_moments(critic.networks),
            critic.networks,
        )
        replay = Buffer.empty(_blank(problem), self.replay)
        # The networks live in `learner` alone.
        return State(
            policy.replace(network=None), critic.using(()), learner, replay, Normaliser.create(1)
        )

    def update(
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        state = self.remember(state, batch)
        size = jnp.sqrt(state.rewards.mean**2 + state.rewards.variance)
        unit = jnp.where(size > 0, size, 1)
        return self.learn(state, key, progress, lambda steps: (steps.reward / unit, {}))

    def policy(self, state: State) -> Policy:
        return state.policy.replace(network=state.learner.actor)

    def remember(self, state: State, batch: Transitions) -> State:
        """With a round's steps in the replay buffer and the normalisers. They may lack rewards."""
        steps, policy, critic = batch.flattened(), state.policy, state.critic
        steps = steps._replace(
            action=spaces.clip(policy.action_space, steps.action),
            reward=jnp.zeros(steps.size) if steps.reward is None else steps.reward,
            truncated=None,
        )
        if self.normalise:
            policy = policy.replace(encoder=policy.encoder.updated(steps.observation))
        critic = dataclasses.replace(
            critic,
            encoder=critic.encoder.updated(steps.observation),
            action_encoder=critic.action_encoder.updated(steps.action),
        )
        rewards = state.rewards.updated(steps.reward[:, None])
        return State(policy, critic, state.learner, state.replay.add(steps), rewards)

    def learn(
        self, state: State, key: jax.Array, progress: Array, pay: Pay, guide: Guide | None = None
    ) -> tuple[State, Metrics]:
        """A round's updates, on replayed steps whose rewards `pay` decides."""
        rate = self.learning_rate * (1 - progress * self.anneal)
        actor_rate = rate * (state.rewards.count > self.warmup)

        def turn(learner: Learner, draws: tuple[Array, ...]) -> tuple[Learner, Metrics]:
            rows, noise, keys = draws
            steps = state.replay[rows]
            rewards, paid = pay(steps.flattened())
            steps = steps._replace(reward=rewards.reshape(rows.shape))
            learner, q_loss = self._fit_critics(state, learner, (steps, noise[1:]), rate)
            first = (trees.take(steps.observation, np.s_[:1]), noise[:1], keys)
            learner, metrics = self._fit_actor(state, learner, first, actor_rate, guide)
            return learner, {"q_loss": q_loss, **metrics, **paid}

        keys, turns = jax.random.split(key, 3), math.ceil(self.updates / self.delay)
        width = state.policy.codec.outputs if isinstance(state.policy.action_space, Box) else 0
        draws = (
            state.replay.draw(keys[0], turns, self.delay, self.batch),
            jax.random.normal(keys[1], (turns, 1 + self.delay, self.batch, width)),
            jax.random.split(keys[2], (turns, 1)),
        )
        learner, metrics = jax.lax.scan(turn, state.learner, draws)
        return state._replace(learner=learner), jax.tree.map(jnp.mean, metrics)

    def _fit_critics(
        self, state: State, learner: Learner, minibatches: Tree, rate: Array
    ) -> tuple[Learner, Array]:
        policy, critic = self.policy(state._replace(learner=learner)), state.critic

        def loss(critics: tuple[MLP, ...], minibatch: Tree) -> tuple[Array, Array]:
            steps, noise = minibatch
            ahead = outlook(policy, critic.using(learner.targets), steps.next_observation, noise)
            soft = ahead.q + jnp.exp(learner.log_temperature) * ahead.entropy
            targets = td_target(steps.reward, soft, steps.terminated, self.gamma)
            inputs = critic.inputs(steps.observation, steps.action)
            value = critic.using(critics).loss(inputs, targets)
            return value, value

        critics, moments, q_loss = optimiser.descend(
            loss, learner.critics, learner.critic_moments, minibatches, rate=rate
        )
        targets = polyak_update(learner.targets, critics, self.target_rate, self.delay)
        return learner._replace(critics=critics, critic_moments=moments, targets=targets), q_loss

    def _fit_actor(
        self, state: State, learner: Learner, minibatches: Tree, rate: Array, guide: Guide | None
    ) -> tuple[Learner, Metrics]:
        critic, codec = state.critic.using(learner.critics), state.policy.codec

        def loss(weights: tuple[Actor, Array], minibatch: Tree) -> tuple[Array, Metrics]:
            assert self.entropy is not None
            (actor, log_temperature), (seen, noise, key) = weights, minibatch
            policy = state.policy.replace(network=actor)
            q, entropy, most, excess = map(jnp.mean, outlook(policy, critic, seen, noise))
            aim = self.entropy * (codec.outputs if isinstance(codec.space, Box) else most)
            temperature = jax.lax.stop_gradient(jnp.exp(log_temperature))
            total, guided = (0, {}) if guide is None else guide(policy, key)
            total += excess - q - temperature * entropy
            total += log_temperature * jax.lax.stop_gradient(entropy - aim)
            return total, {"q": q, "entropy": entropy, "temperature": temperature, **guided}

        weights = (learner.actor, learner.log_temperature)
        (actor, log_temperature), moments, metrics = optimiser.descend(
            loss, weights, learner.actor_moments, minibatches, rate=rate
        )
        changed = {"actor": actor, "log_temperature": log_temperature, "actor_moments": moments}
        return learner._replace(**changed), metrics

    def _new_policy(self, problem: Problem, rng: np.random.Generator) -> Policy:
        both = (problem.observation_space, problem.action_space)
        policy = Policy.create(*both, self.hidden, rng, activation=self.activation)
        return policy.replace(codec=squashed(policy.codec))


def _blank(problem: Problem) -> Transitions:
    return blank_step(problem)._replace(truncated=None)
