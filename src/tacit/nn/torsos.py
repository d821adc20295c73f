"""Torsos: networks from rows of features to rows of outputs. The built-in ones run under NumPy."""

import abc
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import numpy as np

from tacit.core.arrays import Array, namespace
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.stacks import member
from tacit.nn import layers
from tacit.nn.encoder import Encoder
from tacit.nn.images import Convolutions
from tacit.nn.keypoints import Keypoints
from tacit.nn.layers import Activation
from tacit.nn.user_networks import MakeNetwork, UserNetwork

_WIDEST, _MOST_WEIGHTS = 65_536, 100_000_000


class Torso(Module):
    @abc.abstractmethod
    def __call__(self, rows: Array) -> Array: ...

    @property
    def settings(self) -> dict[str, Any]:
        """Those of an algorithm's settings that would build it, if any would."""
        return {}

    def for_partner(self, identity: int | None) -> Self:
        """As it plays with this partner. With None, it no longer tells its partners apart."""
        return self


class MLP(Torso):
    """Layers `x @ weight + bias`, with the activation between them.

    Attributes:
        stems: If the rows start with images, each passes through one of these first.
        base: Another network, whose outputs the layers read in place of the rows.
    """

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activation: Activation = eqx.field(static=True)
    stems: tuple[Convolutions | Keypoints, ...] = ()
    base: Torso | UserNetwork | None = None

    @classmethod
    def create(
        cls,
        sizes: Sequence[int],
        rng: np.random.Generator,
        activation: Activation = "tanh",
        output_gain: float = 1.0,
        images: Sequence[tuple[int, int, int]] = (),
        stem: type[Convolutions | Keypoints] = Convolutions,
    ) -> Self:
        """Orthogonal weights and zero biases. `sizes` runs from the input to the output."""
        count = sum(a * b for a, b in itertools.pairwise(sizes[bool(images) :]))
        if max(sizes[1:-1], default=0) > _WIDEST or count > _MOST_WEIGHTS:
            raise SettingError(
                f"hidden layers of {tuple(sizes[1:-1])} give a network {count:,} weights. The "
                f"limits are {_MOST_WEIGHTS:,} weights, and a width of {_WIDEST:,}."
            )
        stems = tuple(stem.create(shape, rng) for shape in images)
        first = sizes[0] + sum(each.outputs - each.inputs for each in stems)
        shapes = list(itertools.pairwise([first, *sizes[1:]]))
        gains = [2**0.5] * (len(shapes) - 1) + [output_gain]
        weights = tuple(g * layers.orthogonal(s, rng) for g, s in zip(gains, shapes, strict=True))
        biases = tuple(np.zeros(size, np.float32) for size in sizes[1:])
        return cls(weights, biases, activation, stems)

    @classmethod
    def around(cls, base: Torso | UserNetwork, outputs: int) -> Self:
        """What `base` computes, with a last layer that can be rescaled or widened."""
        if isinstance(base, cls):
            return base
        return cls((np.eye(outputs, dtype="f4"),), (np.zeros(outputs, "f4"),), "tanh", base=base)

    def __call__(self, rows: Array) -> Array:
        return self.last_layer(self.latent(rows))

    @property
    def settings(self) -> dict[str, Any]:
        hidden = tuple(bias.shape[-1] for bias in self.biases[:-1])
        if isinstance(self.base, UserNetwork):
            return {"network": self.base.name}
        return (
            self.base.settings if self.base else {"hidden": hidden, "activation": self.activation}
        )

    def latent(self, rows: Array) -> Array:
        """What the last layer reads."""
        if self.base is not None:
            rows = self.base(rows)
        if self.stems:
            xp, cuts = namespace(rows), np.cumsum([stem.inputs for stem in self.stems])
            *pixels, rest = xp.split(rows, cuts.tolist(), axis=1)
            read = [stem(image) for stem, image in zip(self.stems, pixels, strict=True)]
            rows = xp.concatenate([*read, rest], axis=1)
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            rows = self.activate(layers.product(rows, weight) + bias)
        return rows

    def activate(self, rows: Array) -> Array:
        return layers.activate(self.activation, rows)

    def last_layer(self, latent: Array) -> Array:
        return layers.product(latent, self.weights[-1]) + self.biases[-1]

    def rescaled(self, factor: Array, shift: Array) -> Self:
        """The network that computes `factor * self(x) + shift`."""
        return self.with_last_layer(self.weights[-1] * factor, self.biases[-1] * factor + shift)

    def times(self, matrix: Array) -> Self:
        """The network that computes `self(x) @ matrix`."""
        return self.with_last_layer(self.weights[-1] @ matrix, self.biases[-1] @ matrix)

    def with_last_layer(self, weight: Array, bias: Array) -> Self:
        weights, biases = (*self.weights[:-1], weight), (*self.biases[:-1], bias)
        return dataclasses.replace(self, weights=weights, biases=biases)


class LayerNormMLP(MLP):
    """Each hidden layer is standardised (Ba et al. 2016), which bounds how far it extrapolates.

    Values share a level of about a hundred rewards. Bounded features would spend themselves on
    reaching it, and tell no inputs apart, so the last bias moves that many times as fast.
    """

    BIAS_GAIN: ClassVar[float] = 100.0

    def last_layer(self, latent: Array) -> Array:
        return layers.product(latent, self.weights[-1]) + self.BIAS_GAIN * self.biases[-1]

    def activate(self, rows: Array) -> Array:
        centred = rows - rows.mean(axis=-1, keepdims=True)
        variance = (centred**2).mean(axis=-1, keepdims=True)
        return super().activate(centred * (variance + 1e-5) ** -0.5)


class Ensemble(Torso):
    """The mean output of networks whose weights are stacked along a leading axis."""

    members: MLP

    def __call__(self, rows: Array) -> Array:
        return each(self.members, rows).mean(axis=0)

    @property
    def settings(self) -> dict[str, Any]:
        return self.members.settings


def each(stack: MLP, rows: Array) -> Array:
    """The outputs of networks whose weights are stacked, all for the same rows."""
    if namespace(rows) is not np:
        return jax.vmap(lambda network: network(rows))(stack)
    if stack.stems or stack.base is not None:
        return np.stack([member(stack, index)(rows) for index in range(len(stack.biases[0]))])
    for index, (weight, bias) in enumerate(zip(stack.weights, stack.biases, strict=True)):
        rows = (layers.activate(stack.activation, rows) if index else rows) @ weight + bias[:, None]
    return rows


@dataclasses.dataclass(frozen=True)
class Architecture:
    """How an algorithm's settings want a network built: as an MLP, unless the user brings one."""

    hidden: Sequence[int]
    activation: Activation = "relu"
    network: MakeNetwork | None = None
    layer_norm: bool = False

    def build(
        self, encoder: Encoder, outputs: int, rng: np.random.Generator, gain: float, extra: int = 0
    ) -> MLP:
        """It reads the encoder's features and then `extra` more. `gain` scales an MLP's outputs."""
        inputs = encoder.size + extra
        if self.network is not None:
            return MLP.around(UserNetwork.create(self.network, inputs, outputs, rng), outputs)
        sizes = [inputs, *self.hidden, outputs]
        stem = Keypoints if encoder.side else Convolutions
        kind = LayerNormMLP if self.layer_norm else MLP
        return kind.create(sizes, rng, self.activation, gain, encoder.images, stem)
