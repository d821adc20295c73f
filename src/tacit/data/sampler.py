"""Stored episodes as an algorithm draws on them, inside compiled code."""

import dataclasses
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import numpy as np

from tacit.core import trees
from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module
from tacit.core.trees import Tree
from tacit.data import frames, padding
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions

frames.register()


class Sampler(Module):
    """Steps by their numbers. With history, each observation is the window that it ends.

    With chunks, each action is the chunk that it starts, which repeats an episode's last action.
    Both are gathered as they are asked for, and so take no more memory.

    Attributes:
        size: How many steps there are to draw.
        firsts: With history, the row at which each row's episode starts.
        chosen: The row of each step, if only some are drawn, or some more often.
        lasts: With chunks, the row at which each row's episode ends.
        stride: How many rows apart the steps of a window or a chunk lie.
        filled: If it is padded, how many rows are its own.
    """

    rows: Transitions
    size: Array
    history: int = eqx.field(static=True)
    firsts: Array | None
    chosen: Array | None = None
    chunk: int = eqx.field(static=True, default=1)
    lasts: Array | None = None
    stride: int = eqx.field(static=True, default=1)
    filled: Array | None = None

    @classmethod
    def of(
        cls, data: Episodes, history: int = 1, *, need_next: bool = False, chunk: int = 1
    ) -> Self:
        """With `need_next` it has next observations, and lacks the steps whose is unknown."""
        steps, firsts = data.transitions(need_next=need_next), None
        if history > 1:
            starts = np.roll(steps.ended, 1) * np.arange(steps.size, dtype=np.int32)
            firsts = np.maximum.accumulate(starts)
        rewards = None if steps.reward is None else steps.reward.astype(np.float32)
        rows = steps._replace(reward=rewards, truncated=None)
        lasts = None
        if chunk > 1:
            ends = np.flatnonzero(steps.ended).astype(np.int32)
            lasts = np.repeat(ends, np.diff(ends, prepend=-1))
        return cls(rows, np.int32(steps.size), history, firsts, None, chunk, lasts)

    def only(self, chosen: np.ndarray) -> Self:
        """Drawing from these rows alone, which may be listed more than once."""
        return dataclasses.replace(self, size=np.int32(len(chosen)), chosen=chosen.astype(np.int32))

    def rewarded(self, rewards: np.ndarray) -> Self:
        """With these rewards, one for each row."""
        return dataclasses.replace(self, rows=self.rows._replace(reward=rewards.astype(np.float32)))

    def strided(self, stride: int) -> Self:
        """As if time passed this many times as fast. Next observations stay as they are."""
        return dataclasses.replace(self, stride=stride)

    def padded(self) -> Self:
        """With spare rows, so that datasets of other sizes share their compiled code."""
        if self.filled is not None:
            return self
        own = {name: getattr(self, name) for name in ("rows", "firsts", "lasts")}
        parts = padding.repeated(own, padding.capacity(own))
        if self.chosen is not None:
            parts["chosen"] = padding.repeated(self.chosen, padding.capacity(self.chosen))
        return dataclasses.replace(self, **parts, filled=np.int32(self.rows.size))

    def draw(self, key: jax.Array, *shape: int) -> Array:
        """The numbers of steps drawn with replacement, in an array of this shape."""
        return jax.random.randint(key, shape, 0, self.size)

    def all(self, most: int | None = None) -> Transitions:
        """Every row once, chosen or not, or `most` of them evenly. Frames on disk stay there."""
        count = self.rows.size if self.filled is None else int(self.filled)
        gap = -(-count // (most or count or 1))
        if self.history == self.chunk == 1 and gap <= 1:
            return self.rows if self.filled is None else frames.take(self.rows, np.s_[:count])
        whole = dataclasses.replace(self, chosen=None)
        return whole._at(np.arange(0, count, max(1, gap)), frames.take)

    def __getitem__(self, numbers: Array) -> Transitions:
        def on_device(tree: Tree, rows: Array) -> Tree:
            return trees.tree_map(lambda leaf: frames.to_device(leaf)[rows], tree)

        return self._at(numbers, trees.take if namespace(numbers) is np else on_device)

    def _at(self, numbers: Array, take: Callable[[Tree, Array], Tree]) -> Transitions:
        xp = namespace(numbers)
        rows = numbers if self.chosen is None else take(self.chosen, numbers)
        steps: Transitions = take(self.rows, rows)
        if self.chunk > 1:
            leads = self.stride * np.arange(self.chunk)
            ahead = xp.minimum(rows[..., None] + leads, take(self.lasts, rows)[..., None])
            steps = steps._replace(action=take(self.rows.action, ahead))
        if self.history == 1:
            return steps
        first, lags = take(self.firsts, rows), self.stride * np.arange(self.history - 1, 0, -1)
        earlier = (take(self.rows.observation, xp.maximum(rows - lag, first)) for lag in lags)
        window = (*earlier, steps.observation)
        if steps.next_observation is not None:
            steps = steps._replace(next_observation=(*window[1:], steps.next_observation))
        return steps._replace(observation=window)
