"""Action chunks (Zhao et al. 2023): decide on several actions at once, and play them in turn."""

import dataclasses
from typing import Any, NoReturn, Self

import equinox as eqx
import jax
import numpy as np
from gymnasium.spaces import Box, MultiDiscrete, Space

from tacit.core import spaces, values
from tacit.core.arrays import Array, Randomness, namespace
from tacit.core.errors import SettingError
from tacit.core.trees import Tree
from tacit.nn.agent import FrameStack, where
from tacit.nn.heads import no_density
from tacit.nn.policy import Policy

NO_MASKS = (
    "A chunk's later actions could be illegal by their turn, so it can't heed an action mask. "
    "Train with --chunk 1."
)


def chunk_space(space: Any, chunk: int) -> Space:
    """The space of `chunk` actions along a leading axis."""
    if chunk == 1:
        return space

    def repeated(part: np.ndarray) -> np.ndarray:
        return np.stack([part.reshape(space.shape)] * chunk)

    if isinstance(space, Box):
        return Box(repeated(space.low), repeated(space.high), dtype=space.dtype.type)
    start, size = spaces.choices(space)
    return MultiDiscrete(repeated(size), start=repeated(start))


class ChunkedPolicy(Policy):
    """Its head gives a chunk, of which it plays `execute` actions before it looks again."""

    frozen: spaces.Frozen = eqx.field(static=True)
    execute: int = eqx.field(static=True)

    @classmethod
    def around(cls, planner: Policy, action_space: Space, execute: int) -> Self:
        parts = planner.encoder, planner.torso, planner.head
        return cls(*parts, spaces.Frozen(action_space), execute)

    @property
    def planner(self) -> Policy:
        return Policy(self.encoder, self.torso, self.head)

    @property
    def action_space(self) -> Space:
        return self.frozen.space

    @property
    def chunk(self) -> int:
        return int(self.head.space.shape[0])

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"chunk": self.chunk, "execute": self.execute}

    @property
    def memory(self) -> str | None:
        queue = f"plays {self.execute} actions for each decision" if self.execute > 1 else None
        return super().memory or queue

    def decide(self, obs: Tree, key: Randomness | None, deterministic: bool) -> Array:
        """The actions to play, along the second axis."""
        if spaces.action_mask(self.encoder.latest(obs), self.action_space) is not None:
            raise SettingError(NO_MASKS)
        return self.planner.decide(obs, key, deterministic)[:, : self.execute]

    def initial_state(self, copies: int) -> Tree:
        """The frames, the queue of actions, and how many of those are left."""
        queue = values.zeros(self.head.space, copies)[:, : self.execute]
        return super().initial_state(copies), queue, np.zeros(copies, np.int32)

    def step(
        self, state: Tree, obs: Tree, key: Randomness | None, deterministic: bool
    ) -> tuple[Tree, Array]:
        frames, queue, left = state
        frames, window = FrameStack(self.encoder.frozen).step(frames, obs)
        xp, due = namespace(left, *jax.tree.leaves(window)), left == 0

        def refilled() -> Array:
            return where(due, self.decide(window, key, deterministic).astype(queue.dtype), queue)

        if xp is not np:
            queue = jax.lax.cond(due.any(), refilled, lambda: queue)
        elif due.any():
            queue = refilled()
        left = xp.where(due, np.int32(self.execute), left) - np.int32(1)
        return (frames, xp.roll(queue, -1, axis=1), left), queue[:, 0]

    def mode(self, obs: Tree, key: Randomness | None = None) -> Array:
        return self.decide(obs, key, True)[:, 0]

    def sample(self, obs: Tree, key: Randomness) -> Array:
        return self.decide(obs, key, False)[:, 0]

    def given(self, features: Array, mask: Array | None) -> NoReturn:
        raise no_density("What you asked for", "chunked")

    def log_prob(self, obs: Tree, actions: Array) -> NoReturn:
        raise no_density("What you asked for", "chunked")

    def with_action_space(self, space: Space) -> Self:
        whole = spaces.Frozen(chunk_space(space, self.chunk))
        head = dataclasses.replace(self.head, frozen=whole)
        return dataclasses.replace(self, head=head, frozen=spaces.Frozen(space))
