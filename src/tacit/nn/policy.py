"""The policy that every algorithm returns, and its file."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core import modules, spaces, values
from tacit.core.arrays import Array, Randomness
from tacit.core.spaces import misfit
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.nn import guarded, modular, pool
from tacit.nn.distributions import Distribution, Gaussian
from tacit.nn.encoder import Encoder
from tacit.nn.heads import Codec, action_mask, codec_for, likeliest_codes
from tacit.nn.layers import Activation
from tacit.nn.torsos import MLP, Actor

_VARIANTS = (guarded, modular, pool)
"""The homes of what may stand in for an `Actor` or an `Encoder`, and so be named by a file."""


@modules.storable("policy")
class Policy(modules.Module):
    """Maps observations to actions. It carries its own normaliser and action bounds."""

    encoder: Encoder
    network: Actor
    codec: Codec

    @classmethod
    def create(
        cls,
        observation_space: Space,
        action_space: Space,
        hidden: Sequence[int],
        rng: np.random.Generator,
        *,
        activation: Activation = "tanh",
        log_std: float = 0.0,
        examples: tuple[Tree, np.ndarray] | None = None,
    ) -> Self:
        """An untrained policy, whose actions are close to uniform or centred in their bounds.

        `examples` of observations and actions set the normaliser, and unbounded actions' scale.
        """
        encoder, codec = Encoder.create(observation_space), codec_for(action_space)
        if examples is not None:
            encoder, codec = encoder.updated(examples[0]), codec_for(action_space, examples[1])
        sizes = [encoder.size, *hidden, codec.outputs]
        body = MLP.create(sizes, rng, activation, 0.01, encoder.images)
        spread = np.full(codec.outputs, log_std, "f4") if isinstance(codec.space, Box) else None
        return cls(encoder, Actor(body, spread), codec)

    @property
    def observation_space(self) -> Space:
        return self.encoder.space

    @property
    def action_space(self) -> Space:
        space: Space = self.codec.space
        return space

    def predict(
        self,
        observation: Any,
        *,
        deterministic: bool = True,
        seed: int | np.random.Generator | None = None,
    ) -> Any:
        """The action for one observation, or the actions for a batch, as NumPy values.

        Args:
            observation: A value of the observation space, or several along a leading axis.
            deterministic: Take the most likely action, instead of drawing one.
            seed: Decides the draw. Pass one generator to every call to get a repeatable series.
        """
        batch, single = values.conform_one_or_many(
            self.observation_space, observation, "observations"
        )
        chosen = (
            self.mode(batch) if deterministic else self.sample(batch, np.random.default_rng(seed))
        )
        actions = spaces.deliver(self.action_space, chosen)
        if not single:
            return actions
        return actions[0, ...] if isinstance(self.action_space, Box) else actions[0]

    def save(self, path: PathLike) -> None:
        """Write the policy to a file that `tacit.load_policy` opens."""
        modules.save(self, path)

    def mode(self, observations: Tree) -> Array:
        return self.codec.decode(self.distribution(observations).mode())

    def sample(self, observations: Tree, source: Randomness) -> Array:
        return self.codec.decode(self.distribution(observations).sample(source))

    def distribution(self, observations: Tree) -> Distribution:
        return self.given(self.network, self.encoder(observations), self.mask(observations))

    def played_log_prob(self, observations: Tree, actions: Array) -> Array:
        """The log-probability that an environment gets these actions, once they are clipped."""
        distribution = self.distribution(observations)
        codes = likeliest_codes(self.codec, actions, distribution)
        if not isinstance(distribution, Gaussian):
            return distribution.log_prob(codes)
        low, high = (
            side.ravel().astype("f4") for side in (self.codec.space.low, self.codec.space.high)
        )
        rows = actions.reshape(codes.shape)
        return distribution.censored_log_prob(codes, rows <= low, rows >= high)

    def given(self, network: Actor, features: Array, mask: Array | None) -> Distribution:
        """The distribution under other weights, for observations that are already encoded."""
        codec: Any = self.codec
        distribution: Distribution = codec.distribution(*network(features), mask)
        return distribution

    def mask(self, observations: Tree) -> Array | None:
        return action_mask(observations, self.action_space)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def fitted_to(
        self, observation_space: Space, action_space: Space, where: str, *, widen: bool = False
    ) -> Self:
        """The same behaviour within another's action bounds, or an error if the spaces differ.

        With `widen`, for a policy that is to learn on, it can take every action of that space.
        """
        own: Any = self.action_space
        if not spaces.holds(self.observation_space, observation_space):
            raise misfit("policy", "observations", self.observation_space, where, observation_space)
        both_boxes = isinstance(own, Box) and isinstance(action_space, Box)
        fits = spaces.holds(action_space, own) and (both_boxes or own.shape == action_space.shape)
        if not fits or (widen and not spaces.holds(own, action_space)):
            raise misfit("policy", "actions", own, where, action_space)
        if not both_boxes:
            return self
        if not widen:
            bounds = np.reshape([own.low, own.high], (2, *(action_space.shape or ())))
            low, high = spaces.deliver(action_space, bounds)
            action_space = Box(np.asarray(low), np.asarray(high), dtype=low.dtype.type)
        frozen = spaces.Frozen(action_space)
        return self.replace(codec=dataclasses.replace(self.codec, frozen=frozen))
