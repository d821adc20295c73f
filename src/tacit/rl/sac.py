"""Soft actor-critic (Haarnoja et al. 2018), and its form for choices (Christodoulou 2019)."""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core import spaces, trees
from tacit.core.arrays import Array
from tacit.core.errors import DataError, SpaceError, TacitWarning
from tacit.core.settings import MOST, Code, setting
from tacit.core.tracing import is_on
from tacit.core.trees import Tree
from tacit.data.buffer import Buffer, default_capacity
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.nn import FORBIDDEN, MLP, Activation, Architecture, Encoder, Params, Policy
from tacit.nn.distributions import Categorical
from tacit.nn.encoder import Normaliser
from tacit.rl import optimiser
from tacit.rl.algorithm import Cadence, Inputs, Metrics, Problem, RewardFn
from tacit.rl.critic import (
    QCritic,
    critic_network_setting,
    polyak_update,
    target_rate_setting,
    td_target,
)
from tacit.rl.optimiser import OptState, optimiser_setting
from tacit.rl.returns import n_step_transitions
from tacit.rl.weighted import Weighted

Penalty: TypeAlias = Callable[[Policy, jax.Array], tuple[Array, Metrics]]
"""A further term of the policy's loss, given a key, and any figures about it."""

_MOST_COMBINATIONS = 256


class SoftValue(NamedTuple):
    """For each state, the parts of *V*(*s*) = E[*Q*(*s*, *a*) − α·log π(*a* | *s*)].

    Attributes:
        entropy: In nats. Continuous actions are measured with their bounds at ±1.
        most_entropy: That of a uniform choice among the legal actions. Zero for continuous ones.
        excess: The squared distance by which an action leaves its bounds.
    """

    q: Array
    entropy: Array
    most_entropy: Array
    excess: Array


def soft_value(policy: Policy, critic: QCritic, obs: Tree, noise: Array) -> SoftValue:
    """Exact for choices. For continuous actions, from the one draw that `noise` decides."""
    distribution, head = policy.distribution(obs), policy.head
    if isinstance(distribution, Categorical):
        return _enumerated(policy, distribution, critic, obs)
    codes, log_prob = distribution.rsample(noise)
    # A policy from another learner is clipped, not squashed, and could earn entropy for nothing
    # beyond its bounds.
    action = head.decode(codes).clip(head.space.low.astype("f4"), head.space.high.astype("f4"))
    excess = jnp.square(codes - head.encode(action)).sum(axis=1)
    return SoftValue(critic(obs, action), -log_prob, jnp.zeros_like(log_prob), excess)


def _enumerated(policy: Policy, distribution: Categorical, critic: QCritic, obs: Tree) -> SoftValue:
    _, sizes = spaces.choices(policy.head.space)
    codes = np.array(list(itertools.product(*map(range, sizes))), np.int32)
    log_probs = jax.vmap(distribution.log_prob, out_axes=1)(codes[:, None])
    rows = len(log_probs)
    values = critic(
        trees.tree_map(lambda leaf: jnp.repeat(leaf, len(codes), axis=0), obs),
        jnp.tile(policy.head.decode(codes), (rows, *[1] * len(policy.action_space.shape or ()))),
    )
    q = (jnp.exp(log_probs) * values.reshape(rows, len(codes))).sum(axis=1)
    legal = (log_probs > FORBIDDEN / 2).sum(axis=1)
    return SoftValue(q, distribution.entropy(), jnp.log(legal), jnp.zeros(rows))


class Networks(NamedTuple):
    """What a gradient update changes."""

    actor: Params
    log_temperature: Array
    actor_opt_state: OptState
    critics: tuple[MLP, ...]
    critic_opt_state: OptState
    targets: tuple[MLP, ...]
    average: Params | None = None


class State(NamedTuple):
    policy: Policy
    critic: QCritic
    networks: Networks
    replay: Buffer
    rewards: Normaliser


class SAC(Weighted[State]):
    """Soft actor-critic: learn from a reward, off-policy, in few steps.

    Given data with rewards, it draws half of each minibatch from that.
    """

    envs: int = setting(4, "Environments that run side by side.", at_least=1)
    horizon: int = setting(16, "Steps of each environment in a round.", at_least=1, at_most=MOST)
    updates: int = setting(
        64, "The critics' gradient updates in a round.", at_least=1, at_most=MOST
    )
    delay: int = setting(
        2, "The critics' updates for each of the policy's.", at_least=1, at_most=MOST
    )
    batch: int = setting(128, "Steps in each gradient update.", at_least=1, at_most=MOST)
    replay: int | None = setting(
        None, "The newest steps that are kept. Default: 200,000, or what fits 512 MB.", at_least=1
    )
    learning_rate: float = setting(1e-3, "Adam's step size at the start.", above=0)
    anneal: bool = setting(True, "Lower the step size linearly to zero over the run.")
    gamma: float = setting(0.99, "The discount.", at_least=0, below=1)
    n_step: int = setting(3, "Steps of real rewards in a critic's target.", at_least=1, at_most=64)
    target_rate: float = target_rate_setting(0.03)
    averaging: float = setting(
        0.02,
        "The policy that is scored and saved has the mean weights of about this last share of the "
        "run so far.",
        at_least=0,
        at_most=1,
    )
    temperature: float = setting(
        0.1, "The entropy's weight at the start, for rewards of size 1. It is then learnt.", above=0
    )
    entropy: float | None = setting(
        None,
        "The entropy to aim for: nats for each continuous component, or a share of the most that "
        "the choices allow. Default: 0 (−1 under an imitator or with goals), or 0.4.",
    )
    hidden: tuple[int, ...] = setting((128, 128), "Widths of the hidden layers.", at_least=1)
    activation: Activation = setting("relu", "The activation of the policy's hidden layers.")
    layer_norm: bool = setting(True, "Standardise the critics' hidden layers.")
    normalise: bool | None = setting(
        None, "Keep adapting the policy's normaliser. Default: unless started from a policy."
    )
    warmup: int | None = setting(
        None,
        "Steps in which only the critics learn. Default: 500, or 5,000 if started from a policy.",
        at_least=0,
    )
    overlap: bool = setting(
        False,
        "Step Gymnasium simulators while the learner updates, with a policy that is one round old.",
    )
    critic_network: Code = critic_network_setting()
    optimiser: Code = optimiser_setting()

    inputs: ClassVar = Inputs(env=True, reward=True, optional_data=True)
    off_policy: ClassVar = True
    metrics: ClassVar = {
        "q_loss": "The critics' squared error, in units of the rewards' size.",
        "q": "The mean value of the policy's actions, in the same units.",
        "entropy": "The policy's entropy, in nats.",
        "temperature": "The entropy's weight.",
    }

    @property
    def overlaps(self) -> bool:
        return self.overlap

    def resolve(self, problem: Problem) -> Self:
        action_space, started = problem.action_space, problem.init is not None
        sizes = [] if isinstance(action_space, Box) else spaces.choices(action_space)[1].tolist()  # type: ignore[arg-type]
        if math.prod(sizes) > _MOST_COMBINATIONS:
            raise SpaceError(
                f"SAC weighs every action, and {spaces.describe(action_space)} has more than "
                f"{_MOST_COMBINATIONS} of them. Use PPO, or GAIL in place of DAC."
            )
        return self.overruled(problem, critics=True).fill(
            replay=default_capacity(_blank(problem)),
            entropy=0.0 if isinstance(action_space, Box) else 0.4,
            normalise=not started,
            warmup=5000 if started else 500,
        )

    def for_learnt_reward(self, problem: Problem) -> Self:
        # More noise would by itself tell the learner's steps from the expert's.
        return self.fill(entropy=-1.0) if isinstance(problem.action_space, Box) else self

    def cadence(self, problem: Problem) -> Cadence:
        return Cadence(steps=100_000, horizon=self.horizon, envs=self.envs)

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Sampler | None:
        if (data := problem.data) is None:
            return None
        steps = problem.steps(need_next=True)
        if (reward := problem.reward) is not None:
            own = Sampler.of(data, reward.history, need_next=True).all()
            steps = steps.rewarded(reward(own.observation, own.action, own.terminated))
        elif (factors := problem.weights) is not None:
            if data.rewards is None or data.rewards.shape[1:] != factors.shape:
                raise DataError(
                    f"SAC replays the data, and so needs {len(factors)} rewards for each of its "
                    "steps, one for each weight. Name those columns with --reward."
                )
            steps = steps.rewarded(steps.all().reward @ factors)
        elif data.rewards is None or data.rewards.ndim > 1:
            raise DataError(
                "SAC replays the data, and so needs one reward for each of its steps. Name that "
                "column with --reward, or use PPO, which needs none."
            )
        elif (
            lost := data.rewards[(data.starts + data.lengths - 1)]
        ).max() > steps.rows.reward.max():
            warnings.warn(
                f"The data's highest reward, {lost.max():.3g}, is left out: it is on the last step "
                "of an episode that was cut short. If the task ended there, say so with "
                "--terminated or --done.",
                TacitWarning,
                stacklevel=2,
            )
        return steps.padded()

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        return self.first_state(
            problem, Encoder.create(problem.observation_space), _blank(problem), rng
        )

    def first_state(
        self, problem: Problem, encoder: Encoder, row: Tree, rng: np.random.Generator
    ) -> State:
        """The networks read what `encoder` gives, and the replay holds rows like this one."""
        assert self.replay is not None
        options = {"activation": self.activation, "squash": True, "state_dependent_std": True}
        policy = problem.init or self.new_policy(
            problem, self.hidden, rng, encoder=encoder, **options
        )
        policy = policy.with_state_dependent_std()
        log_temperature = np.float32(math.log(self.temperature))
        architecture = Architecture(self.hidden, "relu", self.critic_network, self.layer_norm)
        action = Encoder.create(problem.action_space)
        critic = QCritic.create(encoder, action, architecture, rng, count=2, typical=np.zeros(1))
        actor, critics = (policy.params, log_temperature), critic.networks
        actor_opt, critic_opt = (optimiser.init(part, self.optimiser) for part in (actor, critics))
        average = policy.params if self.averaging else None
        networks = Networks(*actor, actor_opt, critics, critic_opt, critics, average)
        # The weights live in `networks` alone.
        bare = policy.with_params(Params(None, None)), critic.using(())  # type: ignore[arg-type]
        replay = Buffer.empty(row, self.replay)
        return State(*bare, networks, replay, Normaliser.create(1))

    def update(
        self,
        state: State,
        batch: Any,
        key: jax.Array,
        progress: Array,
        penalty: Penalty | None = None,
    ) -> tuple[State, Metrics]:
        batch, shown = (batch, None) if isinstance(batch, Transitions) else batch
        state = self.remember(state, batch)
        if shown is not None:
            steps = shown[shown.draw(jax.random.fold_in(key, 1), batch.size)]
            state = self.adapted(state, _as_replayed(state, steps))
        size = jnp.sqrt(state.rewards.mean**2 + state.rewards.variance)
        unit = jnp.where(size > 0, size, 1)

        def scaled(steps: Transitions) -> tuple[Array, Metrics]:
            return steps.reward / unit, {}

        return self.learn(state, batch, key, progress, scaled, penalty, shown)

    def update_with(
        self, reward_fn: RewardFn, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        """Every old step is learnt from again, with today's reward."""
        return self.learn(self.remember(state, batch), batch, key, progress, reward_fn)

    def behaviour_policy(self, state: State) -> Policy:
        return state.policy.with_params(state.networks.actor)

    def policy(self, state: State) -> Policy:
        return state.policy.with_params(state.networks.average or state.networks.actor)

    def remember(self, state: State, batch: Transitions) -> State:
        """With a round's steps in the replay buffer and the normalisers. They may lack rewards."""
        steps = _as_replayed(state, batch.flattened())
        return self.adapted(state, steps)._replace(replay=state.replay.add(steps))

    def adapted(self, state: State, steps: Transitions) -> State:
        """With these steps in the normalisers."""
        policy, critic = state.policy, state.critic
        if self.normalise:
            policy = policy.replace(encoder=policy.encoder.updated(steps.observation))
        critic = dataclasses.replace(
            critic,
            encoder=critic.encoder.updated(steps.observation),
            action_encoder=critic.action_encoder.updated(steps.action),
        )
        rewards = state.rewards.updated(steps.reward.reshape(steps.size, -1))
        return state._replace(policy=policy, critic=critic, rewards=rewards)

    def learn(
        self,
        state: State,
        rollout: Transitions,
        key: jax.Array,
        progress: Array,
        reward_fn: RewardFn,
        penalty: Penalty | None = None,
        shown: Sampler | None = None,
    ) -> tuple[State, Metrics]:
        """A round's updates, on replayed steps whose rewards `reward_fn` decides.

        `rollout` is remembered already, and its width says how the replay interleaves episodes.
        Half of each minibatch comes from the stored steps `shown`, if any (Ball et al. 2023).
        """
        # The normalisers have seen a stored step for each of the learner's own.
        taken = state.rewards.count / (1 if shown is None else 2)
        rate = self.learning_rate * (1 - progress * self.anneal)
        actor_rate = rate * (taken > self.warmup)

        def turn(networks: Networks, draws: tuple[Array, ...]) -> tuple[Networks, Metrics]:
            rows, shown_rows, noise, keys = draws
            steps = self._onwards(state.replay, rows, rollout.terminated.shape[1])
            if shown is not None:
                more = _as_replayed(state, self._onwards(shown, shown_rows, 1))
                steps = trees.tree_map(lambda *sides: jnp.concatenate(sides, axis=2), steps, more)
            rewards, figures = reward_fn(steps.flattened())
            steps = steps._replace(reward=rewards.reshape(steps.terminated.shape))
            steps, discounts = jax.vmap(n_step_transitions, (0, None))(steps, self.gamma)
            minibatches = steps, discounts, noise[1:]
            networks, q_loss = self._fit_critics(state, networks, minibatches, rate)
            first = (trees.take(steps.observation, np.s_[:1]), noise[:1], keys)
            networks, metrics = self._fit_actor(state, networks, first, actor_rate, penalty)
            return networks, {"q_loss": q_loss, **metrics, **figures}

        keys, turns = jax.random.split(key, 3), math.ceil(self.updates / self.delay)
        width = _components(state.policy.action_space)
        half = 0 if shown is None else self.batch // 2
        draws = (
            state.replay.draw(keys[0], turns, self.delay, self.batch - half),
            shown and shown.draw(jax.random.fold_in(keys[0], 1), turns, self.delay, half),
            jax.random.normal(keys[1], (turns, 1 + self.delay, self.batch, width)),
            jax.random.split(keys[2], (turns, 1)),
        )
        networks, metrics = jax.lax.scan(turn, state.networks, draws)
        if is_on(self.averaging):
            share = rollout.size / (self.averaging * taken)
            average = polyak_update(networks.average, networks.actor, jnp.minimum(share, 1), 1)
            networks = networks._replace(average=average)
        return state._replace(networks=networks), jax.tree.map(jnp.mean, metrics)

    def _onwards(self, stored: Buffer | Sampler, rows: Array, stride: int) -> Transitions:
        """The steps at these rows, and on a new second axis those that may follow them."""
        return stored[(rows[:, None] + stride * np.arange(self.n_step)[:, None]) % stored.size]

    def _fit_critics(
        self, state: State, networks: Networks, minibatches: Tree, rate: Array
    ) -> tuple[Networks, Array]:
        policy, critic = state.policy.with_params(networks.actor), state.critic
        target = critic.using(networks.targets)

        def loss(critics: tuple[MLP, ...], minibatch: Tree) -> Array:
            steps, discounts, noise = minibatch
            ahead = soft_value(policy, target, steps.next_observation, noise)
            soft = ahead.q + jnp.exp(networks.log_temperature) * ahead.entropy
            targets = td_target(steps.reward, soft, steps.terminated, discounts)
            inputs = critic.inputs(steps.observation, steps.action)
            return critic.using(critics).loss(inputs, targets)

        critics, opt_state, q_loss = optimiser.descend(
            loss, networks.critics, networks.critic_opt_state, minibatches, rate=rate
        )
        targets = polyak_update(networks.targets, critics, self.target_rate, self.delay)
        networks = networks._replace(critics=critics, critic_opt_state=opt_state, targets=targets)
        return networks, q_loss

    def _fit_actor(
        self, state: State, networks: Networks, batches: Tree, rate: Array, penalty: Penalty | None
    ) -> tuple[Networks, Metrics]:
        critic, width = state.critic.using(networks.critics), _components(state.policy.action_space)

        def loss(weights: tuple[Params, Array], minibatch: Tree) -> tuple[Array, Metrics]:
            assert self.entropy is not None
            (actor, log_temperature), (obs, noise, key) = weights, minibatch
            policy = state.policy.with_params(actor)
            q, entropy, most, excess = map(jnp.mean, soft_value(policy, critic, obs, noise))
            aim = self.entropy * (width or most)
            temperature = jax.lax.stop_gradient(jnp.exp(log_temperature))
            total, figures = (0, {}) if penalty is None else penalty(policy, key)
            total += excess - q - temperature * entropy
            total += log_temperature * jax.lax.stop_gradient(entropy - aim)
            return total, {"q": q, "entropy": entropy, "temperature": temperature, **figures}

        weights = (networks.actor, networks.log_temperature)
        (actor, log_temperature), opt_state, metrics = optimiser.descend(
            loss, weights, networks.actor_opt_state, batches, rate=rate
        )
        changed = {"actor": actor, "log_temperature": log_temperature, "actor_opt_state": opt_state}
        return networks._replace(**changed), metrics


def _as_replayed(state: State, steps: Transitions) -> Transitions:
    """In the form of the replay's rows. Data has no action masks, and may have no rewards."""
    shape, kept = steps.terminated.shape, state.replay.rows.observation
    steps = steps._replace(
        action=spaces.clip(state.policy.action_space, steps.action),
        reward=jnp.zeros(shape) if steps.reward is None else steps.reward,
        truncated=None,
    )
    if not isinstance(kept, spaces.Masked) or isinstance(steps.observation, spaces.Masked):
        return steps
    every = jnp.ones((*shape, kept.action_mask.shape[1]), bool)
    return steps._replace(
        observation=spaces.Masked(steps.observation, every),
        next_observation=spaces.Masked(steps.next_observation, every),
    )


def _components(action_space: Space) -> int:
    """How many continuous numbers an action has."""
    return action_space.low.size if isinstance(action_space, Box) else 0


def _blank(problem: Problem) -> Transitions:
    return problem.blank_step()._replace(truncated=None)
