"""What a dataset holds, and what looks wrong with it."""

import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core import spaces, trees
from tacit.core.wording import counted, listed, shown
from tacit.data import frames, images
from tacit.data.episodes import Episodes

_SPREAD = {"mean": np.mean, "std": np.std, "min": np.min, "median": np.median, "max": np.max}


@dataclasses.dataclass(frozen=True)
class Summary:
    format: str
    observation_space: Space
    action_space: Space | None
    lengths: np.ndarray
    returns: np.ndarray | None
    terminated: int
    guesses: list[str]
    warnings: list[str]

    @classmethod
    def of(cls, data: Episodes) -> Self:
        warnings = [*_constant_columns(data), *_actions_out_of_range(data), *_duplicates(data)]
        obs_space, action_space = data.spaces()
        return cls(
            format=data.format,
            observation_space=obs_space,
            action_space=None if data.actions is None else action_space,
            lengths=data.lengths,
            returns=data.returns,
            terminated=int(data.terminated.sum()),
            guesses=data.guesses(),
            warnings=warnings,
        )

    @property
    def truncated(self) -> int:
        return len(self.lengths) - self.terminated

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it. With several rewards a step, each figure of the returns is a list."""
        actions = self.action_space
        spreads = {
            f"{name}_{figure}": None if sample is None else compute(sample, axis=0).tolist()  # type: ignore[operator]
            for name, sample in (("return", self.returns), ("length", self.lengths))
            for figure, compute in _SPREAD.items()
        }
        return {
            "format": self.format,
            "episodes": len(self.lengths),
            "steps": int(self.lengths.sum()),
            "terminated": self.terminated,
            "truncated": self.truncated,
            **spreads,
            "observation_space": spaces.to_json(self.observation_space),
            "action_space": None if actions is None else spaces.to_json(actions),
            "guesses": self.guesses,
            "warnings": self.warnings,
        }

    def rows(self) -> list[tuple[str, str]]:
        """Names and values, for people."""
        actions = self.action_space
        ends = f"{self.terminated:,} terminated, {self.truncated:,} truncated"
        returns = [(name, _spread(sample)) for name, sample in self.named_returns()]
        return [
            ("format", self.format),
            ("observations", shown(spaces.describe(self.observation_space), 500)),
            ("actions", "none" if actions is None else spaces.describe(actions)),
            ("episodes", f"{len(self.lengths):,}: {ends}"),
            ("steps", f"{self.lengths.sum():,}"),
            *(returns or [("return", "unknown: there are no rewards")]),
            ("length", _spread(self.lengths)),
        ]

    def named_returns(self) -> list[tuple[str, np.ndarray]]:
        return [] if self.returns is None else list(named_columns(self.returns, "return"))


def named_columns(tree: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each column but those of images, under a name such as `observations['angle'][1]`."""
    for path, leaf in trees.named_leaves(tree, name):
        for index in () if images.is_image(leaf) else np.ndindex(leaf.shape[1:]):
            yield _indexed(path, index), leaf[(slice(None), *index)]


def _indexed(path: str, index: Any) -> str:
    return path + "".join(f"[{i}]" for i in index)


def _spread(sample: np.ndarray) -> str:
    low, middle, high = np.quantile(sample, [0, 0.5, 1])
    usual = f"{sample.mean():.5g} ± {sample.std():.5g}"
    return f"{usual}, from {low:.5g} to {high:.5g}, median {middle:.5g}"


def _constant_columns(data: Episodes) -> Iterator[str]:
    for name in ("observations", "actions") if data.steps > 1 else ():
        constant = [
            _indexed(path, index)
            for path, leaf in trees.named_leaves(getattr(data, name), name)
            if not images.is_image(leaf)
            for index in np.argwhere(leaf.min(axis=0) == leaf.max(axis=0))
        ]
        if constant:
            yield f"Constant columns, which teach nothing: {listed(constant, 6)}."


def _actions_out_of_range(data: Episodes) -> Iterator[str]:
    if data.actions is None or not isinstance(space := data.action_space, spaces.ARRAY_SPACES):
        return
    if isinstance(space, Box):
        low, high = (side.astype(np.float32).ravel() for side in (space.low, space.high))
    else:
        low, size = spaces.choices(space)
        high = low + size - 1
    actions = data.actions.reshape(data.steps, -1).astype(np.float32, copy=False)
    if len(outside := np.flatnonzero(((actions < low) | (actions > high)).any(axis=1))):
        yield (
            f"Actions are out of the range of {spaces.describe(space)} in "
            f"{counted(len(outside), 'step')}, first in step {outside[0]} (counted from 0). "
            f"They run from {actions.min():.4g} to {actions.max():.4g}."
        )


def _duplicates(data: Episodes) -> Iterator[str]:
    leaves = trees.leaves((data.observations, data.actions, data.rewards))
    first: dict[bytes, int] = {}
    copies = []
    for index, (start, length) in enumerate(zip(data.starts, data.lengths, strict=True)):
        digest = hashlib.sha256()
        for leaf in leaves:
            for piece in frames.pieces(leaf[start : start + length]):
                digest.update(piece.tobytes())
        if (original := first.setdefault(digest.digest(), index)) != index:
            copies.append(f"{index} repeats {original}")
    if copies:
        yield f"Duplicate episodes, {len(copies):,} in all (counted from 0): {listed(copies, 6)}."
