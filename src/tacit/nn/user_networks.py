"""A user's Equinox network inside a policy, a critic or a reward.

A file holds its weights and names no code, so whoever opens the file brings the function again.
"""

import contextlib
import contextvars
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeAlias, TypeVar

import equinox as eqx
import jax
import numpy as np

from tacit.core import imports
from tacit.core.arrays import Array, namespace
from tacit.core.errors import SettingError
from tacit.core.modules import Module

T = TypeVar("T")

MakeNetwork: TypeAlias = Callable[[int, int, jax.Array], Any]
"""`make(inputs, outputs, key)` gives an Equinox module from one row to one row."""

_offered = contextvars.ContextVar[tuple[MakeNetwork, ...]]("networks", default=())


class UserNetwork(Module):
    """The arrays of floats in what `make` returns. All else in it is the same for any key.

    Attributes:
        name: What `make` was called, for messages. It is never imported.
        signature: Its first outputs for fixed weights and inputs, by which it is known again.
    """

    weights: tuple[Array, ...]
    inputs: int = eqx.field(static=True)
    outputs: int = eqx.field(static=True)
    name: str = eqx.field(static=True)
    signature: tuple[float, ...] = eqx.field(static=True)
    make: MakeNetwork | None = eqx.field(static=True, default=None, metadata={"stored": False})

    @classmethod
    def create(cls, make: MakeNetwork, inputs: int, outputs: int, rng: np.random.Generator) -> Self:
        signature = _signature(make, inputs, outputs)
        module = make(inputs, outputs, jax.random.key(rng.integers(2**31)))
        floats = jax.tree.leaves(eqx.filter(module, eqx.is_inexact_array))
        weights = tuple(np.asarray(leaf, np.float32) for leaf in floats)
        return cls(weights, inputs, outputs, imports.name_of(make), signature, make)

    def __call__(self, rows: Array) -> Array:
        if self.make is None:
            raise self.missing()
        found = _apply(self.make, self.outputs, self.weights, rows)
        return np.asarray(found) if namespace(rows) is np else found

    def is_made_by(self, make: MakeNetwork) -> bool:
        shapes, _ = _skeleton(make, self.inputs, self.outputs)
        own = [leaf.shape for leaf in jax.tree.leaves(shapes)]
        stack = self.weights[0].ndim - len(own[0]) if self.weights and own else 0
        if [weight.shape[stack:] for weight in self.weights] != own:
            return False
        signature = _signature(make, self.inputs, self.outputs)
        return agree(self.signature, signature)

    def missing(self, tried: bool = False) -> SettingError:
        fault = "the one given builds another" if tried else "a file holds no code"
        return SettingError(
            f"This was trained with a network of your own, {self.name}, and {fault}. Give that "
            "function as network= (--network module:function)."
        )


@contextlib.contextmanager
def offered(*makers: MakeNetwork | str | None) -> Iterator[None]:
    """Let every file that is opened within the block find its network among these."""
    given = tuple(imports.function("network", make) for make in makers if make is not None)
    token = _offered.set(given + _offered.get())
    try:
        yield
    finally:
        _offered.reset(token)


def attached(loaded: T, network: MakeNetwork | str | None = None) -> T:
    """With the code for each user's network in it, or an error that says what to bring."""

    def attach(part: Any) -> Any:
        if not isinstance(part, UserNetwork) or part.make is not None:
            return part
        for make in _offered.get():
            if part.is_made_by(make):
                return dataclasses.replace(part, make=make)
        raise part.missing(tried=bool(_offered.get()))

    with offered(network):
        found: T = jax.tree.map(attach, loaded, is_leaf=lambda x: isinstance(x, UserNetwork))
    return found


def signatures(tree: Any) -> list[float]:
    """Those of all users' networks in it."""
    parts = jax.tree.leaves(tree, is_leaf=lambda part: isinstance(part, UserNetwork))
    return [x for part in parts if isinstance(part, UserNetwork) for x in part.signature]


def agree(signature: Any, other: Any) -> bool:
    return len(signature) == len(other) and np.allclose(signature, other, rtol=1e-2, atol=1e-4)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(make: MakeNetwork, outputs: int, weights: tuple[Array, ...], rows: Array) -> Array:
    shapes, rest = _skeleton(make, rows.shape[1], outputs)
    module = eqx.combine(jax.tree.unflatten(jax.tree.structure(shapes), weights), rest)
    return jax.vmap(module)(rows).reshape(len(rows), -1).astype(rows.dtype)


@functools.cache
def _skeleton(make: MakeNetwork, inputs: int, outputs: int) -> tuple[Any, Any]:
    """The module's weights, which serve for their shapes alone, and the rest of it."""
    with jax.ensure_compile_time_eval():
        module = eqx.nn.inference_mode(make(inputs, outputs, jax.random.key(0)))
    return eqx.partition(module, eqx.is_inexact_array)


@functools.cache
def _signature(make: MakeNetwork, inputs: int, outputs: int) -> tuple[float, ...]:
    def wave(shape: tuple[int, ...], phase: int) -> np.ndarray:
        return np.sin(phase + np.arange(math.prod(shape)) ** 2).reshape(shape).astype(np.float32)

    wanted = f"make(inputs, outputs, key) must give an Equinox module from {inputs} numbers to"
    try:
        shapes = [leaf.shape for leaf in jax.tree.leaves(_skeleton(make, inputs, outputs)[0])]
        weights = tuple(wave(s, i) / (s[-1] if s else 1) ** 0.5 for i, s in enumerate(shapes))
        found = np.asarray(_apply(make, outputs, weights, wave((4, inputs), -1)))
    except Exception as error:
        raise SettingError(
            f"The network {imports.name_of(make)} raised {type(error).__name__}: {error}. "
            f"{wanted} {outputs}."
        ) from error
    if found.shape[1] != outputs or not weights:
        fault = f"gives {found.shape[1]} numbers" if weights else "has no weights to train"
        raise SettingError(f"The network {imports.name_of(make)} {fault}. {wanted} {outputs}.")
    return tuple(np.nan_to_num(found[:, :4]).ravel().tolist())
