"""The one place where a space's values become a network's inputs."""

import dataclasses
import itertools
import math
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, Space

from tacit.core import spaces, trees
from tacit.core.arrays import Array, namespace
from tacit.core.errors import SpaceError
from tacit.core.modules import Module
from tacit.core.tracing import is_on
from tacit.core.trees import Tree
from tacit.nn import images

_MOST_COLUMNS = 512

LIMIT = 10.0
"""Standardised columns are clipped at this many standard deviations."""

_RESOLUTION = float(np.finfo(np.float32).eps)
"""A column that spreads by less than this share of its size has moved by rounding alone."""


class Normaliser(Module):
    """Maps each column to `(x - mean) / scale`, clipped to `±limit` if there is one."""

    mean: Array
    scale: Array
    variance: Array
    count: Array
    limit: float | None = eqx.field(static=True)

    @classmethod
    def create(cls, size: int, limit: float | None = LIMIT) -> Self:
        """One that has had no rows, and leaves columns as they are."""
        return cls.fixed(np.zeros(size), np.ones(size), limit)

    @classmethod
    def fixed(cls, mean: Array, scale: Array, limit: float | None = None) -> Self:
        mean, scale = np.asarray(mean, np.float32), np.asarray(scale, np.float32)
        return cls(mean, scale, scale**2, np.zeros((), np.float32), limit)

    def __call__(self, rows: Array) -> Array:
        standard = (rows - self.mean) / self.scale
        return standard if self.limit is None else standard.clip(-self.limit, self.limit)

    def updated(self, rows: Array) -> Self:
        """With a batch of rows merged into the statistics (Chan et al. 1979)."""
        xp = namespace(rows)
        count = self.count + len(rows)
        share = len(rows) / count
        # Measuring from the first row keeps a constant column's variance at exactly zero.
        offsets = rows - rows[0]
        shift = rows[0] + offsets.mean(axis=0) - self.mean
        mean = self.mean + share * shift
        variance = (1 - share) * (self.variance + share * shift**2) + share * offsets.var(axis=0)
        # A column that never moved has no scale of its own. Its size stands in, so that the
        # network sees a small change when it does move a little.
        spread, size = xp.sqrt(variance), xp.abs(mean)
        scale = xp.where(spread > _RESOLUTION * size, spread, xp.maximum(size, 1))
        return dataclasses.replace(self, mean=mean, scale=scale, variance=variance, count=count)


class Encoder(Module):
    """Maps a batch of values to rows: images, normalised Box parts, and then choices, one-hot.

    An `action_mask` is left out, as it limits the choice and is no input to it. Of a window, Box
    parts enter as the latest frame and the differences between frames, each at its own scale: a
    speed is then as plain to see as a position.

    Attributes:
        flat: Images and masks are parts like any other, as networks from elsewhere expect.
        floats: Floats can be images too.
        side: Images are shrunk until they are no larger, to be read as keypoints.
        angles: The columns of the Box parts that enter as a sine and a cosine.
    """

    frozen: spaces.Frozen = eqx.field(static=True)
    normaliser: Normaliser
    flat: bool = eqx.field(static=True, default=True)
    floats: bool = eqx.field(static=True, default=False)
    side: int | None = eqx.field(static=True, default=None)
    angles: tuple[int, ...] = eqx.field(static=True, default=())

    @classmethod
    def create(cls, space: Space) -> Self:
        blank = cls(spaces.Frozen(space), Normaliser.create(0), flat=False, floats=True)
        width = blank.history * sum(_width(part) for part, _ in blank._parts().boxes)
        return dataclasses.replace(blank, normaliser=Normaliser.create(width))

    def with_angles(self, frames: Tree, starts: np.ndarray) -> Self:
        """A new encoder that knows which columns wrap round, in episodes that start at these rows.

        Those stay within one turn, and leap by nearly all of it but hardly ever by half.
        """
        if not (boxes := self._parts(frames).boxes) or len(boxes[0][1]) == len(starts):
            return self
        rows = _flattened(boxes)
        leaps = np.abs(np.delete(np.diff(rows, axis=0), starts[1:] - 1, axis=0)) / (2 * np.pi)
        halfway = (abs(leaps - 0.5) < 0.25).mean(axis=0)
        wraps = (np.ptp(rows, axis=0) < 6.3) & (leaps > 0.95).any(axis=0) & (halfway < 0.02)
        angles = tuple(np.flatnonzero(wraps).tolist())
        normaliser = Normaliser.create(self.history * (rows.shape[1] + len(angles)))
        return dataclasses.replace(self, normaliser=normaliser, angles=angles)

    @property
    def space(self) -> Space:
        return self.frozen.space

    @property
    def history(self) -> int:
        return spaces.history_of(self.space)

    @property
    def size(self) -> int:
        parts = self._parts()
        numbers = self.history * sum(_width(part) for part, _ in (*parts.boxes, *parts.choices))
        return numbers + self.history * len(self.angles) + sum(map(math.prod, self.images))

    @property
    def images(self) -> list[tuple[int, int, int]]:
        """The shapes of the images that the rows start with. A window's frames are channels."""
        shapes = (images.shape_of(part, self.side) for part, _ in self._parts().images)
        return [(height, width, self.history * channels) for height, width, channels in shapes]

    def __call__(self, values: Tree) -> Array:
        frames = [self._parts(frame) for frame in spaces.frames(self.space, values)]
        pictures = zip(*(frame.images for frame in frames), strict=True)
        columns = [
            images.as_rows(own[0][0], [rows for _, rows in own], self.side) for own in pictures
        ]
        return _join(columns + self._numbers(frames))

    def numbers(self, values: Tree) -> Array:
        """The columns after the images, which are not read."""
        frames = [self._parts(frame) for frame in spaces.frames(self.space, values)]
        none = np.zeros((len(trees.leaves(values)[0]), 0), np.float32)
        return _join(self._numbers(frames) or [none])

    def check_images(self, space: Space, where: str) -> None:
        """Raise if that space's images are on another scale, which their shape doesn't show."""
        frame = spaces.frame_space(self.space)
        for own, other in spaces.parts(frame, space) if self.images else ():
            if (
                own.dtype.kind == "f"
                and self._is_image(own)
                and (white := other.high.flat[0]) in {1, 255} - {own.high.flat[0]}
            ):
                raise SpaceError(
                    f"The policy's images run up to {own.high.flat[0]:g}, but those of {where} up "
                    f"to {white:g}. Rescale them with a wrapper, or train with that --env."
                )

    def shrinks(self, part: Any) -> bool:
        return self._is_image(part) and images.factor(part, self.side) > 1

    def perturbed(self, rows: Array, key: jax.Array, shift: float, noise: float) -> Array:
        """Its own rows, with each image shifted, and with noise on the normalised numbers."""
        sizes = [*map(math.prod, self.images), len(self.normaliser.mean)]
        if not (is_on(noise) or (shift and self.images)):
            return rows
        *pictures, boxes, choices = jnp.split(rows, np.cumsum(sizes).tolist(), axis=1)
        *keys, last = jax.random.split(key, len(sizes))
        parts = zip(pictures, self.images, keys, strict=True)
        moved = [images.shifted(*part, shift) for part in parts]
        noisy = boxes + noise * jax.random.normal(last, boxes.shape, boxes.dtype)
        return jnp.concatenate([*moved, noisy, choices], axis=1)

    def latest(self, values: Tree) -> Tree:
        frame = spaces.frames(self.space, values)[-1]
        return values._replace(observation=frame) if isinstance(values, spaces.Masked) else frame

    def updated(self, values: Tree) -> Self:
        """With a batch of values merged into the normaliser."""
        frames = [self._parts(frame) for frame in spaces.frames(self.space, values)]
        if not frames[0].boxes:
            return self
        normaliser = self.normaliser.updated(_with_differences(frames, self.angles))
        return dataclasses.replace(self, normaliser=normaliser)

    def _numbers(self, frames: "list[_Parts]") -> list[Array]:
        boxes = [self.normaliser(_with_differences(frames, self.angles))] if frames[0].boxes else []
        return boxes + [_indicators(*part) for frame in frames for part in frame.choices]

    def _is_image(self, part: Space) -> bool:
        return not self.flat and images.height_axis(part, self.floats) is not None

    def _parts(self, frame: Tree = None) -> "_Parts":
        found, space = _Parts([], [], []), spaces.frame_space(self.space)
        masked = not self.flat and isinstance(space, Dict) and len(space) > 1
        for part, value in spaces.parts(space, frame, but="action_mask" if masked else None):
            if not isinstance(part, Box):
                found.choices.append((part, value))
            else:
                (found.images if self._is_image(part) else found.boxes).append((part, value))
        return found


class _Parts(NamedTuple):
    """Spaces, each with its values."""

    images: list[tuple[Box, Array]]
    boxes: list[tuple[Box, Array]]
    choices: list[tuple[Space, Array]]


def _with_differences(frames: list[_Parts], angles: tuple[int, ...]) -> Array:
    rows = [_on_circle(_flattened(frame.boxes), angles) for frame in frames]
    return _join([rows[-1], *(new - old for old, new in itertools.pairwise(rows))])


def _on_circle(rows: Array, angles: tuple[int, ...]) -> Array:
    if not angles:
        return rows
    xp, edges = namespace(rows), itertools.pairwise([-1, *angles, rows.shape[1]])
    turned = _join([rows[:, column : column + 1] for column in angles])
    return _join(
        [*(rows[:, a + 1 : b] for a, b in edges if a + 1 < b), xp.sin(turned), xp.cos(turned)]
    )


def _flattened(boxes: list[tuple[Box, Array]]) -> Array:
    return _join([rows.reshape(len(rows), _width(box)).astype(np.float32) for box, rows in boxes])


def _width(space: Space) -> int:
    if isinstance(space, Box | MultiBinary):
        return math.prod(space.shape)
    return int(spaces.choices(space)[1].sum())  # type: ignore[arg-type]


def _indicators(space: Space, values: Array) -> Array:
    start, size = spaces.choices(space)  # type: ignore[arg-type]
    rows = values.reshape(len(values), len(size))
    if not isinstance(space, MultiBinary):
        options = [low + np.arange(n, dtype=np.int32) for low, n in zip(start, size, strict=True)]
        rows = _join([rows[:, i, None] == option for i, option in enumerate(options)])
    return rows.astype(np.float32)


def _join(columns: list[Array]) -> Array:
    return columns[0] if len(columns) == 1 else namespace(columns[0]).concatenate(columns, axis=1)


class ColumnEncoder(Encoder):
    """Reads only these `columns` of a vector."""

    columns: tuple[int, ...] = eqx.field(static=True, default=())

    @classmethod
    def of(cls, space: Space, columns: tuple[int, ...]) -> Self:
        normaliser = Normaliser.create(spaces.history_of(space) * len(columns))
        return cls(spaces.Frozen(space), normaliser, columns=columns)

    def _parts(self, frame: Tree = None) -> _Parts:
        rows = None if frame is None else _join([frame[:, i : i + 1] for i in self.columns])
        return _Parts([], [(Box(-np.inf, np.inf, (len(self.columns),)), rows)], [])


class WholeNumberEncoder(Encoder):
    """Also gives each entry of a small Box of whole numbers one-hot.

    Neighbouring states may have unrelated values, which a network is slow to fit from one number.
    """

    @property
    def size(self) -> int:
        parts: list[Any] = [part for part, _ in spaces.parts(self.space) if _options(part)]
        return super().size + sum(part.low.size * _options(part) for part in parts)

    def __call__(self, values: Tree) -> Array:
        columns = [super().__call__(values)]
        for part, value in spaces.parts(self.space, spaces.unmasked(values)):
            if count := _options(part):
                options = (part.low.reshape(-1, 1) + np.arange(count)).astype(np.float32)
                matches = value.reshape(len(value), -1, 1) == options
                columns.append(matches.reshape(len(value), -1).astype(np.float32))
        return _join(columns)


def _options(space: Space) -> int:
    """How many values the widest entry of a small Box of whole numbers has, and otherwise 0."""
    if not (isinstance(space, Box) and space.dtype.kind in "iu" and space.low.size):
        return 0
    count = (space.high.astype(float) - space.low).max() + 1
    return int(count) if count * space.low.size <= _MOST_COLUMNS else 0
