"""What GAIL, AIRL and DAC share: a learner whose steps are relabelled by a discriminator.

A terminated episode, the expert's or the learner's, passes into an absorbing state whose reward is
learnt like any other (Kostrikov et al. 2019). Otherwise the sign of the reward would decide
whether the learner tries to end its episodes, whatever the expert did. The absorbing state has no
features, so its logit is one learnt number, and it is never stored: each terminated step in a
minibatch counts as one more step there.
"""

import abc
import functools
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core import spaces, trees
from tacit.core.arrays import Array
from tacit.core.settings import MOST, Code, setting
from tacit.core.tracing import is_on
from tacit.data.buffer import Buffer, Reservoir
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.imitation.observing import Observing
from tacit.nn import MLP, Architecture, Encoder, Policy
from tacit.rl import Inputs, Metrics, Problem, optimiser
from tacit.rl.optimiser import OptState, optimiser_setting
from tacit.rl.ppo import PPO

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
    """`expert` has a live expert's newest steps. Stored ones come from the sampler.

    `action_encoder` reads `effects`.
    """

    learner: Any
    encoder: Encoder
    action_encoder: Encoder
    weights: Weights
    opt_state: OptState
    replay: Buffer
    reservoir: Reservoir
    expert: Buffer | None


class DiscriminatorBatch(NamedTuple):
    """Steps as the discriminator sees them. Each logit is its network's output less `offset`."""

    features: tuple[Array, ...]
    terminated: Array
    offset: Array


class RewardModel(Protocol):
    """The form of a discriminator, and of the reward that it gives. Any learner can maximise it."""

    needs_next: ClassVar[bool]

    def networks(
        self, architecture: Architecture, obs: Encoder, action: Encoder, rng: np.random.Generator
    ) -> tuple[MLP, ...]: ...

    def batch(self, state: State, policy: Policy, steps: Transitions) -> DiscriminatorBatch: ...

    def logits(self, networks: tuple[MLP, ...], batch: DiscriminatorBatch) -> Array:
        """The log-odds that each step is the expert's."""

    def rewards(self, logits: Array, offset: Array) -> Array: ...


def effects(encoder: Encoder, steps: Transitions) -> Array:
    """The steps' actions or, without those, how the observation's numbers changed.

    A change is small beside the observation, so it needs a scale of its own. A termination counts
    as none, since data seldom has the observation after it.
    """
    if steps.action is not None:
        return steps.action
    changes = encoder.numbers(steps.next_observation) - encoder.numbers(steps.observation)
    return changes * ~steps.terminated[:, None]


def logistic_loss(logits: Array, terminated: Array, absorbing_logit: Array) -> Array:
    """−E log σ(logit) over one side's steps and its absorbing ones. Positive means that side."""
    absorbed = terminated.mean()
    total = jax.nn.softplus(-logits).mean() + absorbed * jax.nn.softplus(-absorbing_logit)
    return total / (1 + absorbed)


class Adversarial(Observing[State]):
    hidden: tuple[int, ...] = setting((32, 32), "Widths of the discriminator's layers.", at_least=1)
    learning_rate: float = setting(1e-3, "The discriminator's step size.", above=0)
    updates: int = setting(8, "The discriminator's updates in a round.", at_least=1, at_most=MOST)
    batch: int = setting(
        256, "Steps from each side in a discriminator update.", at_least=1, at_most=MOST
    )
    replay: int = setting(4096, "The newest steps kept from each live side.", at_least=1)
    memory: float | None = setting(
        None,
        "The share of the learner's side that comes from the whole run, and not from the newest "
        "steps. It keeps the reward low where the learner once went wrong. Default: 0.6, or 0 for "
        "AIRL's preset for joints.",
        at_least=0,
        below=1,
    )
    gradient_penalty: float = setting(
        0.2, "The weight of the penalty on the logit's slope in its inputs.", at_least=0
    )
    reward_network: Code = setting(
        None, "The discriminator's network, if your own: make(inputs, outputs, key)."
    )
    optimiser: Code = optimiser_setting()

    inputs: ClassVar = Inputs(env=True, data=True, expert=True)
    sections: ClassVar[tuple[str, ...]] = ("learning",)
    static_settings: ClassVar[tuple[str, ...]] = ("memory",)
    metrics: ClassVar = {**DISCRIMINATOR_METRICS, **PPO.metrics}

    @property
    @abc.abstractmethod
    def reward_model(self) -> RewardModel: ...

    def resolve(self, problem: Problem) -> Self:
        return super().resolve(problem).fill(memory=0.6)

    def sampler(self, problem: Problem, rng: Any = None) -> Sampler | None:
        return None if problem.data is None else problem.steps(need_next=self.needs_next).padded()

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        model, action_encoder = self.reward_model, Encoder.create(problem.action_space)
        encoder, blank = self.encoder(problem), self.kept(problem.blank_step(), action_encoder)
        replay = Buffer.empty(blank, self.replay)
        if not self.actions:
            action_encoder = Encoder.create(Box(-np.inf, np.inf, effects(encoder, blank).shape[1:]))
        if problem.data is not None:
            shown = problem.steps(need_next=self.needs_next).all()
            encoder = encoder.updated(shown.observation)
        architecture = Architecture(self.hidden, network=self.reward_network)
        weights = Weights(model.networks(architecture, encoder, action_encoder, rng), np.float32(0))
        learner = self.learner.init(problem, rng)
        opt_state = optimiser.init(weights, self.optimiser)
        buffers = replay, Reservoir.empty(replay.rows), replay if problem.data is None else None
        return State(learner, encoder, action_encoder, weights, opt_state, *buffers)

    def watch(self, state: State, demonstrations: Transitions) -> State:
        assert state.expert is not None
        steps = self.kept(demonstrations.flattened(), state.action_encoder)
        return state._replace(expert=state.expert.add(steps))

    def update(
        self, state: State, batch: Any, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        batch, shown = batch if state.expert is None else (batch, state.expert)
        learner_key, sample_key, reservoir_key, discriminator_key = jax.random.split(key, 4)
        steps = self.kept(batch.flattened(), state.action_encoder)
        learner, metrics = self.update_generator(state, batch, shown, learner_key, progress)

        if steps.size > self.replay:
            steps = trees.take(steps, optimiser.shuffled(sample_key, steps.size, 1, steps.size)[0])
        state = state._replace(
            learner=learner,
            replay=state.replay.add(steps),
            encoder=state.encoder.updated(steps.observation),
            action_encoder=state.action_encoder.updated(effects(state.encoder, steps)),
        )
        if self.memory:
            state = state._replace(reservoir=state.reservoir.add(steps, reservoir_key))
        state, figures = self.update_discriminator(
            state, shown, state.replay, discriminator_key, self.updates, self.memory or 0
        )
        return state, {**metrics, **figures}

    def update_generator(
        self, state: State, batch: Transitions, shown: Any, key: jax.Array, progress: Array
    ) -> tuple[Any, Metrics]:
        """The learner after a round on the learnt reward."""
        reward_fn = functools.partial(self.relabel, state)
        return self.learner.update_with(reward_fn, state.learner, batch, key, progress)

    def relabel(self, state: State, steps: Transitions) -> tuple[Array, Metrics]:
        """Each step's learnt reward. One that terminates also earns all that follows the end."""
        model, batch = self.reward_model, self.encoded(state, steps)
        rewards = model.rewards(model.logits(state.weights.networks, batch), batch.offset)
        absorbing = model.rewards(absorbing_logit(state.weights), jnp.mean(batch.offset))
        after = self.value_after_end(self.reward_after_end(absorbing, rewards))
        total = rewards + steps.terminated * after
        return total, {"learnt_reward": rewards.mean(), "absorbing_reward": absorbing}

    def reward_after_end(self, absorbing: Array, last: Array) -> Array:
        """What each step earns after a termination on a step with the reward `last`."""
        return absorbing

    @property
    def needs_next(self) -> bool:
        return self.reward_model.needs_next or not self.actions

    def kept(self, steps: Transitions, action_encoder: Encoder) -> Transitions:
        """What the discriminator may know of steps. It sees actions as the environment did."""
        steps = steps.unmasked()  # Demonstrations have no masks, which would tell the sides apart.
        return steps._replace(
            action=spaces.clip(action_encoder.space, steps.action) if self.actions else None,
            reward=None,
            next_observation=steps.next_observation if self.needs_next else None,
            truncated=None,
        )

    def encoded(self, state: State, steps: Transitions) -> DiscriminatorBatch:
        steps = self.kept(steps, state.action_encoder)
        return self.reward_model.batch(state, self.policy(state), steps)

    def update_discriminator(
        self, state: State, shown: Any, own: Any, key: jax.Array, updates: int, memory: float = 0
    ) -> tuple[State, Metrics]:
        """On minibatches that are half the expert's steps, `shown`, and half the learner's."""
        old, sides = int(memory * self.batch), (shown, own, state.reservoir.buffer)

        def loss(weights: Weights, rows: tuple[Array, ...]) -> tuple[Array, Metrics]:
            drawn = [side[chosen] for side, chosen in zip(sides, rows, strict=True)]
            drawn = [self.kept(steps, state.action_encoder) for steps in drawn]
            both = drawn[0], trees.tree_map(lambda *parts: jnp.concatenate(parts), *drawn[1:])
            expert, learner = (self.reward_model.batch(state, self.policy(state), s) for s in both)
            total, metrics = self.discriminator_loss(weights, expert, learner)
            if is_on(self.gradient_penalty):
                slopes = (self._squared_slope(weights, side) for side in (expert, learner))
                total += self.gradient_penalty * sum(slopes) / 2
            return total, metrics

        sizes = (self.batch, self.batch - old, old)
        draws = zip(sides, jax.random.split(key, 3), sizes, strict=True)
        rows = tuple(side.draw(k, updates, size) for side, k, size in draws)
        weights, opt_state, metrics = optimiser.descend(
            loss, state.weights, state.opt_state, rows, rate=self.learning_rate
        )
        return state._replace(weights=weights, opt_state=opt_state), metrics

    def discriminator_loss(
        self, weights: Weights, expert: DiscriminatorBatch, learner: DiscriminatorBatch
    ) -> tuple[Array, Metrics]:
        """−½·(E_expert log *D* + E_learner log(1 − *D*)), and the accuracies."""
        absorbing, model = absorbing_logit(weights), self.reward_model
        of_expert, of_learner = (model.logits(weights.networks, side) for side in (expert, learner))
        expert_loss = logistic_loss(of_expert, expert.terminated, absorbing)
        loss = (expert_loss + logistic_loss(-of_learner, learner.terminated, -absorbing)) / 2
        return loss, {
            "discriminator_loss": loss,
            "expert_accuracy": (of_expert > 0).mean(),
            "learner_accuracy": (of_learner < 0).mean(),
        }

    def _squared_slope(self, weights: Weights, batch: DiscriminatorBatch) -> Array:
        def total(features: tuple[Array, ...]) -> Array:
            moved = batch._replace(features=features)
            return self.reward_model.logits(weights.networks, moved).sum()

        slopes = jax.grad(total)(batch.features)
        return sum(jnp.square(slope).sum(axis=1).mean() for slope in slopes)


def absorbing_logit(weights: Weights) -> Array:
    return ABSORBING_GAIN * weights.absorbing
