"""Proximal policy optimisation (Schulman et al. 2017)."""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core import trees
from tacit.core.arrays import Array, in_blocks
from tacit.core.settings import MOST, Code, setting
from tacit.core.tracing import is_on
from tacit.core.trees import Tree
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.nn import MLP, Activation, Architecture, Distribution, Params, Policy
from tacit.rl import optimiser
from tacit.rl.algorithm import Cadence, Inputs, Metrics, Problem
from tacit.rl.critic import Critic, critic_network_setting
from tacit.rl.optimiser import OptState, optimiser_setting
from tacit.rl.returns import generalised_advantages
from tacit.rl.weighted import Weighted

_LEAST_STARTING_STD = 0.15
"""A clone of a steady expert has almost no spread, and PPO would neither explore nor stay put."""

_GENTLEST = 5e-5


class State(NamedTuple):
    policy: Policy
    critic: Critic
    opt_state: OptState
    rounds: Array


class Samples(NamedTuple):
    inputs: Tree
    """The features. Images stay bytes, so with those it is the observations."""
    mask: Array | None
    codes: Array
    log_probs: Array
    advantages: Array
    targets: Array


def features_of(policy: Policy, inputs: Tree) -> Array:
    return policy.encoder(inputs) if policy.encoder.images else inputs


def clipped_surrogate(log_ratios: Array, advantages: Array, clip: float) -> Array:
    """−mean(min(ρ·*A*, clip(ρ, 1 − ε, 1 + ε)·*A*)), the paper's *L*^CLIP as a loss."""
    ratios = jnp.exp(log_ratios)
    return -jnp.minimum(ratios * advantages, ratios.clip(1 - clip, 1 + clip) * advantages).mean()


class PPO(Weighted[State]):
    """Proximal policy optimisation: learn from a reward, on-policy.

    Given demonstrations, it also clones them, with a weight that fades from 1 to 0 over the first
    half of the run (Rajeswaran et al. 2018).
    """

    envs: int = setting(16, "Environments that run side by side (n_envs).", at_least=1)
    horizon: int = setting(
        128, "Steps of each environment in a round (n_steps).", at_least=1, at_most=MOST
    )
    epochs: int = setting(
        4, "Passes over each round's steps (n_epochs).", at_least=1, at_most=10_000
    )
    minibatch: int = setting(
        256, "Steps in each gradient update (batch_size).", at_least=1, at_most=MOST
    )
    learning_rate: float | None = setting(
        None,
        "Adam's step size at the start. Default: 0.001. It is 0.0004 for discrete actions when a "
        "discriminator sets the reward. Started from a policy, it is 0.0002 for one or two "
        "continuous actions, and 0.00005 for more.",
        above=0,
    )
    anneal: bool = setting(True, "Lower the step size linearly to zero over the run.")
    gamma: float = setting(0.99, "The discount.", at_least=0, at_most=1)
    gae_lambda: float = setting(0.95, "GAE's trade of bias for variance.", at_least=0, at_most=1)
    clip: float = setting(
        0.2, "How far an action's probability ratio may leave 1 (clip_range).", above=0
    )
    entropy: float | None = setting(
        None,
        "The weight of the entropy bonus (ent_coef). Default: 0.01 for discrete actions, and 0 for "
        "continuous ones or when a discriminator sets the reward.",
        at_least=0,
    )
    max_grad_norm: float = setting(1.0, "Gradients are clipped to this length.", above=0)
    hidden: tuple[int, ...] = setting((64, 64), "Widths of the hidden layers.", at_least=1)
    activation: Activation = setting("tanh", "The hidden layers' activation.")
    initial_std: float = setting(
        0.6, "Spread of continuous actions at the start, where ±1 spans the bounds.", above=0
    )
    normalise: bool | None = setting(
        None, "Keep adapting the observation normaliser. Default: unless started from a policy."
    )
    warmup: int | None = setting(
        None,
        "Rounds in which only the critic learns; the policy then eases in over as many. "
        "Default: 10 if started from a policy, else 0.",
        at_least=0,
    )
    critic_network: Code = critic_network_setting()
    optimiser: Code = optimiser_setting()

    inputs: ClassVar = Inputs(env=True, reward=True, optional_data=True)
    metrics: ClassVar = {
        "value_loss": "The critic's squared error, as a share of the returns' variance.",
        "entropy": "The policy's entropy, in nats.",
        "kl": "How far the round moved the policy: an estimate of the KL divergence.",
    }

    def resolve(self, problem: Problem) -> Self:
        started = problem.init is not None
        continuous = isinstance(problem.action_space, Box)
        entropy, rate = 0.0 if continuous else 0.01, 1e-3
        if started and continuous:
            # Full steps lose fine control, and a body's gait is hard to find again.
            rate = _GENTLEST if problem.has_joints else 2e-4
        return self.overruled(problem, critics=True).fill(
            learning_rate=rate, entropy=entropy, normalise=not started, warmup=10 if started else 0
        )

    def notes(self, problem: Problem) -> tuple[str, ...]:
        if not (problem.init and problem.has_joints and self.learning_rate == _GENTLEST):
            return ()
        return (f"The starting policy has joints, so the step size is only {_GENTLEST:.5f}.",)

    def for_learnt_reward(self, problem: Problem) -> Self:
        # A policy over choices changes quickly, and would outrun a discriminator.
        rate = None if isinstance(problem.action_space, Box) else 4e-4
        return self.fill(entropy=0.0, learning_rate=rate)

    def cadence(self, problem: Problem) -> Cadence:
        return Cadence(steps=500_000, horizon=self.horizon, envs=self.envs)

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Sampler | None:
        return None if problem.data is None else problem.steps().padded()

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        if problem.init is not None:
            return self.first_state(problem.init.with_std(least=_LEAST_STARTING_STD), rng)
        options = {"activation": self.activation, "log_std": math.log(self.initial_std)}
        return self.first_state(self.new_policy(problem, self.hidden, rng, **options), rng)

    def first_state(self, policy: Policy, rng: np.random.Generator) -> State:
        critic = Critic.create(policy.encoder, self.critic_architecture, rng)
        opt_state = optimiser.init((policy.params, critic.network), self.optimiser)
        return State(policy, critic, opt_state, np.int32(0))

    @property
    def critic_architecture(self) -> Architecture:
        return Architecture(self.hidden, self.activation, self.critic_network)

    def update(
        self, state: State, batch: Any, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        batch, shown = (batch, None) if isinstance(batch, Transitions) else batch
        policy, cloning = state.policy, jnp.maximum(0, 1 - 2 * progress)
        critic, samples = self._samples(state, batch)

        def loss(networks: tuple[Params, MLP], rows: tuple[Array, Array]) -> Array:
            total, _ = self._loss(policy, networks, trees.take(samples, rows[0]))
            if shown is not None:
                steps, actor = shown[rows[1]], policy.with_params(networks[0])
                total += cloning * actor.error(steps.observation, steps.action).mean()
            return total

        weights = policy.params, critic.network
        rate = self.learning_rate * (1 - progress * self.anneal)
        rows = optimiser.shuffled(key, batch.size, self.epochs, self.minibatch)
        shown_rows: Array = shown and shown.draw(jax.random.fold_in(key, 1), *rows.shape)
        both = rows, shown_rows
        (actor, values), opt_state, _ = optimiser.descend(
            loss, weights, state.opt_state, both, rate=rate, max_norm=self.max_grad_norm
        )
        if self.warmup:
            share = jnp.clip((state.rounds + 1) / self.warmup - 1, 0, 1)
            actor = jax.tree.map(lambda old, new: old + share * (new - old), policy.params, actor)
        probe = trees.take(samples, optimiser.shuffled(key, batch.size, 1, 512)[0])
        _, metrics = self._loss(policy, (actor, values), probe)

        encoder = policy.encoder
        if self.normalise:
            encoder = encoder.updated(batch.flattened().observation)
            if shown is not None:  # The demonstrations go where the learner may not yet.
                encoder = encoder.updated(shown[shown_rows[0]].observation)
        policy = policy.with_params(actor).replace(encoder=encoder)
        critic = dataclasses.replace(critic, network=values)
        return State(policy, critic, opt_state, state.rounds + 1), metrics

    def policy(self, state: State) -> Policy:
        return state.policy

    def _samples(self, state: State, batch: Transitions) -> tuple[Critic, Samples]:
        """The round's steps as the loss needs them, and the critic in units that suit them."""
        policy, steps, shape = state.policy, batch.flattened(), batch.terminated.shape
        inputs = steps.observation if policy.encoder.images else policy.encoder(steps.observation)
        mask = policy.mask(steps.observation)

        def evaluate(rows: tuple[Array, ...]) -> tuple[Array, ...]:
            inputs, mask, actions, next_obs = rows
            features = features_of(policy, inputs)
            distribution, codes = policy.given(features, mask), policy.head.encode(actions)
            values = state.critic(features), state.critic(policy.encoder(next_obs))
            return codes, distribution.log_prob(codes), *values

        rows = inputs, mask, steps.action, steps.next_observation
        codes, log_probs, values, next_values = in_blocks(evaluate, rows)
        in_time = values.reshape(shape), next_values.reshape(shape)
        advantages = generalised_advantages(
            batch.reward, *in_time, batch.terminated, batch.truncated, self.gamma, self.gae_lambda
        ).ravel()
        critic = state.critic.adapted(values, values + advantages)
        spread = advantages.std() + 1e-4 * critic.scale
        if is_on(self.entropy):
            # Until a sparse goal is found, every reward is the same and the advantages are the
            # critic's noise. Scaled up to 1, that would outweigh the bonus and end all exploring.
            spread = jnp.maximum(spread, jnp.abs(batch.reward).mean())
        targets = critic.standardise(values + advantages)
        advantages = (advantages - advantages.mean()) / spread
        return critic, Samples(inputs, mask, codes, log_probs, advantages, targets)

    def _loss(
        self, policy: Policy, networks: tuple[Params, MLP], samples: Samples
    ) -> tuple[Array, Metrics]:
        (actor, values), features = networks, features_of(policy, samples.inputs)
        distribution = policy.with_params(actor).given(features, samples.mask)
        return self._objective(distribution, values(features)[:, 0], samples)

    def _objective(
        self, distribution: Distribution, values: Array, samples: Samples
    ) -> tuple[Array, Metrics]:
        log_ratios = distribution.log_prob(samples.codes) - samples.log_probs
        value_loss = ((values - samples.targets) ** 2).mean()
        entropy = distribution.entropy().mean()
        total = clipped_surrogate(log_ratios, samples.advantages, self.clip) + 0.5 * value_loss
        if is_on(self.entropy):
            total -= self.entropy * entropy
        kl = (jnp.expm1(log_ratios) - log_ratios).mean()
        return total, {"value_loss": value_loss, "entropy": entropy, "kl": kl}
