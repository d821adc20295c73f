"""What GAIL, AIRL and DAC share: a learner whose steps are relabelled by a discriminator.

A terminated episode, the expert's or the learner's, passes into an absorbing state whose reward is
learnt like any other (Kostrikov et al. 2019). Otherwise the sign of the reward would decide
whether the learner tries to end its episodes, whatever the expert did. The absorbing state has no
features, so its logit is one learnt number, and it is never stored: each terminated step in a
minibatch counts as one more step there.
"""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core import spaces, trees
from tacit.core.arrays import Array
from tacit.core.errors import DataError, SettingError
from tacit.core.settings import setting
from tacit.data.buffer import Buffer, Reservoir
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.nn.encoder import Encoder
from tacit.nn.policy import Policy
from tacit.nn.torsos import MLP
from tacit.rl import optimiser
from tacit.rl.algorithm import Algorithm, Cadence, Constant, Inputs, Metrics, Problem
from tacit.rl.ppo import PPO
from tacit.rl.replay import blank_step

ABSORBING_GAIN = 10.0
"""Lets the absorbing state's one weight move its logit as fast as a whole network moves others."""

DISCRIMINATOR_METRICS = {
    "discriminator_loss": "The logistic loss. At log 2 ≈ 0.69 the sides can't be told apart.",
    "expert_accuracy": "The share of the expert's steps that are taken for the expert's.",
    "learner_accuracy": "The share of the learner's steps that are taken for the learner's.",
    "learnt_reward": "The mean learnt reward of the learner's steps.",
    "absorbing_reward": "The learnt reward of a step after an episode has terminated.",
}


class Weights(NamedTuple):
    networks: tuple[MLP, ...]
    absorbing: Array


class State(NamedTuple):
    learner: Any
    encoder: Encoder
    action_encoder: Encoder
    weights: Weights
    moments: optimiser.Moments
    replay: Buffer
    history: Reservoir
    expert: Constant[Buffer] | Buffer


class Evidence(NamedTuple):
    """Steps as the discriminator sees them. Each logit is its network's output less `offset`."""

    features: tuple[Array, ...]
    terminated: Array
    offset: Array


def logistic_loss(logits: Array, terminated: Array, absorbing_logit: Array) -> Array:
    """The loss on one side's steps, given logits that are positive for that side."""
    absorbed = terminated.mean()
    total = jax.nn.softplus(-logits).mean() + absorbed * jax.nn.softplus(-absorbing_logit)
    return total / (1 + absorbed)


class Adversarial(Algorithm[State]):
    learner: PPO = setting(PPO(gamma=0.95), "The learner that maximises the learnt reward.")
    hidden: tuple[int, ...] = setting((32, 32), "Widths of the discriminator's layers.", at_least=1)
    learning_rate: float = setting(1e-3, "The discriminator's step size.", above=0)
    updates: int = setting(8, "The discriminator's updates in a round.", at_least=1)
    batch: int = setting(256, "Steps from each side in a discriminator update.", at_least=1)
    replay: int = setting(4096, "The newest steps kept from each live side.", at_least=1)
    memory: float | None = setting(
        None,
        "The share of the learner's side that comes from the whole run, and not from the newest "
        "steps. It keeps the reward low where the learner once went wrong. Default: 0.6, or 0 for "
        "AIRL with three or more continuous actions.",
        at_least=0,
        below=1,
    )
    gradient_penalty: float = setting(
        0.2, "The weight of the penalty on the logit's slope in its inputs.", at_least=0
    )

    inputs: ClassVar = Inputs(env=True, data=True, expert=True)
    metrics: ClassVar = {**DISCRIMINATOR_METRICS, **PPO.metrics}
    needs_next: ClassVar[bool]

    @abc.abstractmethod
    def networks(self, seen: Encoder, played: int, rng: np.random.Generator) -> tuple[MLP, ...]:
        """New networks, given the observations' encoder and the width of an encoded action."""

    @abc.abstractmethod
    def evidence(self, state: State, steps: Transitions) -> Evidence: ...

    @abc.abstractmethod
    def logits(self, networks: tuple[MLP, ...], evidence: Evidence) -> Array:
        """The log-odds that each step is the expert's."""

    @abc.abstractmethod
    def pay(self, logits: Array, offset: Array) -> Array:
        """The learner's reward for a step with this logit."""

    def resolve(self, problem: Problem) -> Self:
        if self.learner.gamma == 1:
            raise SettingError("learner.gamma must be below 1: the absorbing state never ends.")
        return self.replace(learner=self.learner_for(problem).resolve(problem)).fill(memory=0.6)

    def learner_for(self, problem: Problem) -> Algorithm[Any]:
        """With the defaults that suit a learnt reward."""
        learner = self.learner.fill(entropy=0.0)
        if isinstance(problem.action_space, Box):
            return learner
        # A policy over choices changes quickly, and would outrun the discriminator.
        return learner.fill(learning_rate=4e-4)

    def cadence(self, problem: Problem) -> Cadence:
        return self.learner.cadence(problem)._replace(steps=800_000)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        encoder = Encoder.create(problem.observation_space)
        action_encoder = Encoder.create(problem.action_space)
        replay = Buffer.empty(self.kept(blank_step(problem), action_encoder), self.replay)
        expert: Constant[Buffer] | Buffer = replay
        if problem.data is not None:
            expert = Constant(self.buffer_of(problem.data, action_encoder))
            encoder = encoder.updated(
                trees.take(expert.value.rows.observation, slice(expert.value.size))
            )
        weights = Weights(self.networks(encoder, action_encoder.size, rng), np.float32(0))
        return State(
            self.learner.init(problem, rng),
            encoder,
            action_encoder,
            weights,
            optimiser.fresh_moments(weights),
            replay,
            Reservoir.empty(replay.rows),
            expert,
        )

    def watch(self, state: State, demonstrations: Transitions) -> State:
        steps = self.kept(demonstrations.flattened(), state.action_encoder)
        return state._replace(expert=demonstrated(state).add(steps))

    def update(
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        learner_key, sample_key, history_key, discriminator_key = jax.random.split(key, 4)
        steps = self.kept(batch.flattened(), state.action_encoder)
        learner, metrics = self.teach(state, batch, learner_key, progress)

        if steps.size > self.replay:
            steps = trees.take(steps, optimiser.shuffled(sample_key, steps.size, 1, steps.size)[0])
        state = state._replace(learner=learner, replay=state.replay.add(steps))
        if self.memory:
            state = state._replace(history=state.history.add(steps, history_key))
        state = self.adapt(state, steps)
        state, judged = self.discriminate(
            state, state.replay, discriminator_key, self.updates, self.memory or 0
        )
        return state, {**metrics, **judged}

    def teach(
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[Any, Metrics]:
        """The learner after a round on the learnt reward."""
        paid, rewarded = self.relabel(state, batch.flattened())
        relabelled = batch._replace(reward=paid.reshape(batch.terminated.shape))
        learner, metrics = self.learner.update(state.learner, relabelled, key, progress)
        return learner, {**metrics, **rewarded}

    def relabel(self, state: State, steps: Transitions) -> tuple[Array, Metrics]:
        """Each step's learnt reward. One that terminates also earns all that follows the end."""
        evidence = self.evidence(state, self.kept(steps, state.action_encoder))
        rewards = self.pay(self.logits(state.weights.networks, evidence), evidence.offset)
        absorbing = self.pay(absorbing_logit(state.weights), jnp.mean(evidence.offset))
        paid = rewards + steps.terminated * self.value_after_end(absorbing)
        return paid, {"learnt_reward": rewards.mean(), "absorbing_reward": absorbing}

    def policy(self, state: State) -> Policy:
        return self.learner.policy(state.learner)

    def value_after_end(self, absorbing_reward: Array) -> Array:
        return self.learner.gamma / (1 - self.learner.gamma) * absorbing_reward

    def kept(self, steps: Transitions, action_encoder: Encoder) -> Transitions:
        """What the discriminator may know of steps. It sees actions as the environment did."""
        return steps._replace(
            action=spaces.clip(action_encoder.space, steps.action),
            reward=None,
            next_observation=steps.next_observation if self.needs_next else None,
            truncated=None,
        )

    def buffer_of(self, data: Episodes, action_encoder: Encoder) -> Buffer:
        steps = data.transitions(need_next=self.needs_next)
        if not steps.size:
            raise DataError(
                f"{type(self).__name__} needs next observations, and no step of the data has one. "
                "Record them, or use GAIL or BC."
            )
        return Buffer.of(self.kept(steps, action_encoder), padded=True)

    def adapt(self, state: State, steps: Transitions) -> State:
        """Merge the learner's steps into the discriminator's normalisers."""
        return state._replace(
            encoder=state.encoder.updated(steps.observation),
            action_encoder=state.action_encoder.updated(steps.action),
        )

    def discriminate(
        self, state: State, learner_steps: Buffer, key: jax.Array, updates: int, memory: float = 0
    ) -> tuple[State, Metrics]:
        """Train the discriminator alone, on minibatches that are half the expert's."""
        old = int(memory * self.batch)
        sources = (demonstrated(state), learner_steps, state.history.buffer)

        def loss(weights: Weights, rows: tuple[Array, ...]) -> tuple[Array, Metrics]:
            shown, *played = (source[r] for source, r in zip(sources, rows, strict=True))
            played = trees.tree_map(lambda *parts: jnp.concatenate(parts), *played)
            expert, learner = self.evidence(state, shown), self.evidence(state, played)
            total, metrics = self.judge(weights, expert, learner)
            if self.gradient_penalty:
                slopes = (self._squared_slope(weights, side) for side in (expert, learner))
                total += self.gradient_penalty * sum(slopes) / 2
            return total, metrics

        draws = zip(
            sources, jax.random.split(key, 3), (self.batch, self.batch - old, old), strict=True
        )
        rows = tuple(source.draw(k, updates, size) for source, k, size in draws)
        weights, moments, metrics = optimiser.descend(
            loss, state.weights, state.moments, rows, rate=self.learning_rate
        )
        return state._replace(weights=weights, moments=moments), metrics

    def judge(self, weights: Weights, expert: Evidence, learner: Evidence) -> tuple[Array, Metrics]:
        """The discriminator's loss and accuracies on these steps."""
        absorbing = absorbing_logit(weights)
        of_expert, of_learner = (self.logits(weights.networks, side) for side in (expert, learner))
        loss = (
            logistic_loss(of_expert, expert.terminated, absorbing)
            + logistic_loss(-of_learner, learner.terminated, -absorbing)
        ) / 2
        return loss, {
            "discriminator_loss": loss,
            "expert_accuracy": (of_expert > 0).mean(),
            "learner_accuracy": (of_learner < 0).mean(),
        }

    def _squared_slope(self, weights: Weights, evidence: Evidence) -> Array:
        def total(features: tuple[Array, ...]) -> Array:
            return self.logits(weights.networks, evidence._replace(features=features)).sum()

        slopes = jax.grad(total)(evidence.features)
        return sum(jnp.square(slope).sum(axis=1).mean() for slope in slopes)


def demonstrated(state: State) -> Buffer:
    return state.expert.value if isinstance(state.expert, Constant) else state.expert


def absorbing_logit(weights: Weights) -> Array:
    return ABSORBING_GAIN * weights.absorbing
