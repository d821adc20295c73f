"""An ensemble of rewards, fitted to comparisons as Christiano et al. (2017) do.

After a termination comes an absorbing state, whose reward is learnt like any other. A clip that
ends early earns that for as long as the other goes on. Otherwise the reward's offset, which no
other comparison can show, would decide whether the learner tries to stay alive.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import trees
from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module
from tacit.core.schema import Schema
from tacit.core.settings import MOST, Code, setting
from tacit.core.stacks import stacked
from tacit.core.tracing import TracedSettings
from tacit.nn import MLP, Architecture, Encoder, Ensemble, Reward
from tacit.nn.torsos import each
from tacit.preferences.clips import Clips
from tacit.rl import OptState, Problem, optimiser

_SHARPNESS = 10.0
"""The log-odds for a clip that earns 1 more on every step, so that rewards come out near ±1."""
_ABSORBING_GAIN = 10.0
"""Lets the absorbing state's one weight move its reward as fast as a network moves the others."""
_BLOCK = 20
"""The updates in one compiled call."""


class Weights(NamedTuple):
    """Both have a leading axis for the ensemble's members."""

    networks: MLP
    absorbing: Array


class RewardModel(Module):
    """`scale` brings the rewards to a size of 1. It is 0 until the first fit."""

    encoder: Encoder
    action_encoder: Encoder
    weights: Weights
    opt_state: OptState
    scale: Array
    schema: Schema | None = eqx.field(static=True)

    def rewards(self, clips: Clips, noise: float = 0, key: Any = None) -> Array:
        """Each member's reward for each step. The members are the first axis."""
        shape, size = clips.present.shape, clips.present.size
        obs, action = trees.tree_map(lambda x: x.reshape(size, *x.shape[len(shape) :]), clips[:2])
        features = [
            self.encoder.perturbed(self.encoder(obs), key, 0, noise),
            self.action_encoder(action),
        ]
        rows = namespace(*features).concatenate(features, axis=1)
        return each(self.weights.networks, rows).reshape(-1, *shape)

    def returns(self, rewards: Array, present: Array) -> Array:
        """Each clip's sum in log-odds, less what the absorbing state would earn in its place."""
        absorbing = _ABSORBING_GAIN * self.weights.absorbing.reshape(-1, *[1] * present.ndim)
        return _SHARPNESS * ((rewards - absorbing) * present).mean(axis=-1)

    def reward(self) -> Reward:
        """The members' mean. The absorbing state earns 0, so it suits any discount."""
        shift = -_ABSORBING_GAIN * self.weights.absorbing.mean()
        network = MLP.around(Ensemble(self.weights.networks), 1)
        network = network.rescaled(self.scale, self.scale * shift)
        return Reward(self.encoder, self.action_encoder, network, np.float32(0), schema=self.schema)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


def preference_loss(logits: Array, answers: Array, error_rate: float) -> Array:
    """The cross-entropy of *P*(first wins) = ε + (1 − 2ε)·σ(logit). An answer is 1, 0 or ½.

    With a floor ε, an answer that contradicts all the others costs at most −log ε.
    """
    first, second = (
        error_rate + (1 - 2 * error_rate) * jax.nn.sigmoid(x) for x in (logits, -logits)
    )
    return -answers * jnp.log(first + 1e-12) - (1 - answers) * jnp.log(second + 1e-12)


def held_out_by(numbers: Array, members: int) -> Array:
    """Which member never learns from each answer, so that it can judge that one fairly."""
    return numbers % members


@eqx.filter_jit
def clip_returns(model: RewardModel, clips: Clips) -> Array:
    return model.returns(model.rewards(clips), clips.present)


class BradleyTerry(TracedSettings):
    """How the reward is fitted."""

    members: int = setting(4, "The rewards in the ensemble.", at_least=2, at_most=64)
    hidden: tuple[int, ...] = setting((64, 64), "Widths of each reward's layers.", at_least=1)
    learning_rate: float = setting(2e-3, "The rewards' step size.", above=0)
    updates: int = setting(4, "The rewards' updates for each answer.", at_least=1, at_most=MOST)
    batch: int = setting(16, "Comparisons in each of those.", at_least=1, at_most=MOST)
    error_rate: float = setting(
        0.05, "The least chance that the model gives to either answer.", at_least=0, below=0.5
    )
    penalty: float = setting(0.1, "The weight of the squared rewards in the loss.", at_least=0)
    noise: float = setting(
        0.2, "Noise on the standardised observations that the rewards learn from.", at_least=0
    )
    reward_network: Code = setting(
        None, "Each reward's network, if your own: make(inputs, outputs, key)."
    )

    def create(self, problem: Problem, rng: np.random.Generator) -> RewardModel:
        obs, action = map(Encoder.create, (problem.observation_space, problem.action_space))
        architecture = Architecture(self.hidden, network=self.reward_network)
        members = [architecture.build(obs, 1, rng, 0.1, action.size) for _ in range(self.members)]
        weights = Weights(stacked(members), np.zeros(self.members, np.float32))
        return RewardModel(
            obs, action, weights, optimiser.init(weights), np.float32(0), problem.schema
        )

    def fit(
        self,
        model: RewardModel,
        pairs: Clips,
        answers: np.ndarray,
        new: int,
        rng: np.random.Generator,
    ) -> RewardModel:
        """Go on from `model`. An answer is NaN if it was skipped, and the last `new` are new."""
        if not len(usable := np.flatnonzero(~np.isnan(answers))):
            return model
        obs, action = trees.take(pairs[:2], pairs.present)
        model = model.replace(
            encoder=model.encoder.updated(obs), action_encoder=model.action_encoder.updated(action)
        )
        for _ in range(2 + self.updates * new // _BLOCK):
            rows = rng.choice(usable, (_BLOCK, self.batch))
            learns = held_out_by(rows, self.members)[:, None] != np.arange(self.members)[:, None]
            minibatches = trees.take(pairs, rows), answers[rows], learns
            model = _descend(self, model, minibatches, jax.random.key(rng.integers(2**31)))
        model = jax.tree.map(np.asarray, model).replace(scale=np.float32(1))
        some = rng.integers(len(action), size=4096)
        size = np.sqrt(np.square(model.reward()(trees.take(obs, some), action[some], 0)).mean())
        return model.replace(scale=np.float32(1 / (size or 1)))


@eqx.filter_jit
def _descend(how: BradleyTerry, model: RewardModel, minibatches: Any, key: Array) -> RewardModel:
    def loss(weights: Weights, minibatch: Any) -> Array:
        (pairs, answers, learns), key = minibatch
        own = model.replace(weights=weights)
        rewards = own.rewards(pairs, how.noise, key)
        # Only steps that one clip lacks bear on the absorbing state. Adam would take the rounding
        # error of the others for a gradient.
        both = pairs.present.all(axis=1, keepdims=True)
        returns = own.returns(rewards, pairs.present & ~both)
        returns += _SHARPNESS * (rewards * both).mean(axis=-1)
        losses = preference_loss(returns[..., 0] - returns[..., 1], answers, how.error_rate)
        losses += how.penalty * jnp.square(rewards).mean(axis=(2, 3))
        return (losses * learns).mean(axis=1).sum()

    rows = minibatches, jax.random.split(key, _BLOCK)
    weights, opt_state, _ = optimiser.descend(
        loss, model.weights, model.opt_state, rows, rate=how.learning_rate
    )
    return model.replace(weights=weights, opt_state=opt_state)
