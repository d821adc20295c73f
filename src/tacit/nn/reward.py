"""A learnt reward, and its file."""

import dataclasses
import json
from typing import Any

import equinox as eqx
import numpy as np
from gymnasium.spaces import Space

from tacit.core import modules, spaces, values
from tacit.core.arrays import Array, namespace
from tacit.core.errors import SettingError
from tacit.core.schema import Schema
from tacit.core.storage import PathLike
from tacit.core.trees import Tree, leaves
from tacit.nn.encoder import Encoder
from tacit.nn.torsos import MLP


class Reward(modules.Module):
    """*r*(*s*, *a*), or *r*(*s*) if it has no action encoder.

    A step that terminates also earns `terminal`: the discounted value of the absorbing state
    that follows it. Without that, the reward's sign would decide whether ending is good.
    `gamma` is the discount of that value, where it is known. With `endings`, the absorbing state
    earns no more than the step that led to it, so that a crash isn't worth what a landing is.
    If it is a fitted sum of features, `fit` has the figures of that as JSON. If it learnt from a
    table, `schema` may have the names and categories of its columns.
    """

    encoder: Encoder
    action_encoder: Encoder | None
    network: MLP
    terminal: Array
    fit: str | None = eqx.field(static=True, default=None, kw_only=True)
    gamma: float | None = eqx.field(static=True, default=None, kw_only=True)
    schema: Schema | None = eqx.field(static=True, default=None, kw_only=True)
    endings: bool = eqx.field(static=True, default=False, kw_only=True)

    @property
    def weights(self) -> dict[str, dict[str, float | None]]:
        """Each feature's `value` and `standard_error`, which is None if the data can't tell it."""
        return dict(self._figure("weights") or {})

    @property
    def log_likelihood(self) -> float | None:
        """Of all the episodes that it was fitted to."""
        return self._figure("log_likelihood")

    @property
    def held_out_log_likelihood(self) -> float | None:
        """For each episode that another fit left out, on average."""
        return self._figure("held_out_log_likelihood")

    @property
    def history(self) -> int:
        return self.encoder.history

    def predict(self, observation: Any, action: Any = None, terminated: Any = False) -> Any:
        """The reward of one step, or of each in a batch. A state-only reward needs no action.

        If it was learnt with history, an observation is the tuple of the latest ones, oldest first.
        """
        batch, single = values.conform_one_or_many(self.encoder.space, observation, "observations")
        if self.action_encoder is not None:
            if action is None:
                raise SettingError("This reward depends on the action too. Give one.")
            action, _ = values.conform_one_or_many(self.action_encoder.space, action, "actions")
            if len(action) != (count := len(leaves(batch)[0])):
                raise SettingError(
                    f"Give an action for each observation: {count}, not {len(action)}."
                )
        rewards = self(batch, action, np.asarray(terminated))
        return float(rewards[0]) if single else rewards

    def for_discount(self, gamma: float | None) -> "Reward":
        """With the absorbing state valued as a learner with this discount values all others."""
        if not self.gamma or gamma is None or gamma in (self.gamma, 1):
            return self
        factor = gamma / (1 - gamma) * (1 - self.gamma) / self.gamma
        return dataclasses.replace(self, terminal=np.float32(factor) * self.terminal, gamma=gamma)

    def bare(self) -> "Reward":
        """Without what only describes it, which would make another program of the same code."""
        return dataclasses.replace(self, fit=None, gamma=self.gamma if self.endings else None)

    def save(self, path: PathLike) -> None:
        """Write the reward to a file that `tacit.load_reward` opens."""
        modules.save(self, path, "reward")

    def __call__(self, obs: Tree, actions: Array, terminated: Array) -> Array:
        rewards, terminal = self.of_steps(obs, actions), self.terminal
        if self.endings and self.gamma:
            terminal = namespace(rewards).minimum(terminal, self.gamma / (1 - self.gamma) * rewards)
        return rewards + terminated * terminal

    def of_steps(self, obs: Tree, actions: Array) -> Array:
        """Without what follows a termination."""
        features = self.encoder(obs)
        if self.action_encoder is not None:
            encoded = self.action_encoder(spaces.clip(self.action_encoder.space, actions))
            features = namespace(features).concatenate([features, encoded], axis=1)
        return self.network(features)[:, 0]

    def _figure(self, name: str) -> Any:
        return json.loads(self.fit or "{}").get(name)

    def check_fits(self, observation_space: Space, action_space: Space, where: str) -> None:
        for what, encoder, theirs in (
            ("observations", self.encoder, observation_space),
            ("actions", self.action_encoder, action_space),
        ):
            if encoder is not None and not spaces.holds(spaces.frame_space(encoder.space), theirs):
                raise spaces.misfit("reward", what, encoder.space, where, theirs)
