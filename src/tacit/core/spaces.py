"""Gymnasium's spaces: which ones Tacit takes, how they are stored, and when two of them fit."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from tacit.core.errors import SpaceError
from tacit.core.trees import Tree

ARRAY_SPACES = (Box, Discrete, MultiDiscrete, MultiBinary)


class History(Tuple):
    """Windows of `length` consecutive observations. A value is a tuple of frames, oldest first."""

    def __init__(self, space: Space, length: int) -> None:
        super().__init__([space] * length)


class Masked(NamedTuple):
    """Observations or windows, with legal actions that the environment gives beside them.

    It stands wherever a value of the observation space can, and is never part of a space: so
    policies, rewards and data are the same with masks as without.
    """

    observation: Tree
    action_mask: Any


def unmasked(values: Tree) -> Tree:
    return values.observation if isinstance(values, Masked) else values


def with_history(space: Space, length: int) -> Space:
    return History(space, length) if length > 1 else space


def frames(space: Space, values: Tree) -> Sequence[Any]:
    """The frames of a window, or of a `History` itself. Any other value is its own one frame."""
    return unmasked(values) if isinstance(space, History) else (unmasked(values),)


def history_of(space: Space) -> int:
    return len(space) if isinstance(space, History) else 1


def frame_space(space: Space) -> Space:
    return space[0] if isinstance(space, History) else space


def to_json(space: Space) -> dict[str, Any]:
    """A description of `space` in strict JSON. Raises for a space that Tacit doesn't take."""
    match space:
        case Box():
            bounds = {"low": _bound_to_json(space.low), "high": _bound_to_json(space.high)}
            return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
        case Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case MultiDiscrete():
            sizes = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", "dtype": str(space.dtype), **sizes}
        case MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case Dict() if all(isinstance(key, str) for key in space):
            return {"type": "Dict", "spaces": {k: to_json(space[k]) for k in sorted(space)}}
        case History():
            return {"type": "History", "length": len(space), "space": to_json(space[0])}
        case Tuple():
            return {"type": "Tuple", "spaces": [to_json(part) for part in space]}
    raise SpaceError(
        f"Tacit can't use the space {space}. It takes Box, Discrete, MultiDiscrete, MultiBinary, "
        "and Dicts (with text keys) and Tuples of those; convert others with a Gymnasium wrapper."
    )


def from_json(stored: dict[str, Any]) -> Space:
    match stored["type"]:
        case "Box":
            shape, dtype = tuple(stored["shape"]), np.dtype(stored["dtype"])
            low, high = (_bound_from_json(stored[side], shape, dtype) for side in ("low", "high"))
            return Box(low, high, shape, dtype.type)
        case "Discrete":
            return Discrete(stored["n"], start=stored["start"])
        case "MultiDiscrete":
            return MultiDiscrete(stored["nvec"], stored["dtype"], start=stored["start"])
        case "MultiBinary":
            return MultiBinary(stored["n"])
        case "Dict":
            return Dict({key: from_json(part) for key, part in stored["spaces"].items()})
        case "History":
            return History(from_json(stored["space"]), stored["length"])
        case "Tuple":
            return Tuple([from_json(part) for part in stored["spaces"]])
    raise ValueError(f"unknown space type {stored['type']!r}")


def _bound_to_json(bound: np.ndarray) -> list[float | str]:
    """One entry if all are equal, as an image's are. JSON has no infinity, so that is text."""
    values = bound.ravel()
    values = values[:1] if np.all(values == values[:1]) else values
    return [value if np.isfinite(value) else str(value) for value in values.tolist()]


def _bound_from_json(values: list[Any], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    numbers = [float(value) if isinstance(value, str) else value for value in values]
    return np.resize(np.array(numbers, dtype), shape)


class Frozen:
    """A space that can be hashed, and so be a static field of a compiled function's argument."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._identity = json.dumps(to_json(space))

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and self._identity == other._identity

    def __repr__(self) -> str:
        return describe(self.space)


def describe(space: Space) -> str:
    """One short line, such as `Box(3,) in [-8, 8]`."""
    match space:
        case Box():
            bounded = space.low.size and space.is_bounded()
            span = f" in [{space.low.min():.4g}, {space.high.max():.4g}]" if bounded else ""
            return f"Box{space.shape}{span}"
        case Dict():
            return f"Dict({', '.join(f'{k}: {describe(space[k])}' for k in sorted(space))})"
        case Tuple():
            return f"Tuple({', '.join(map(describe, space))})"
    return str(space)


def keys(space: Dict | Tuple) -> Sequence[Any]:
    """The keys or positions of a space's parts, in the order of a tree's leaves."""
    return sorted(space.keys()) if isinstance(space, Dict) else range(len(space))


def parts(space: Space, values: Tree = None, but: str | None = None) -> Iterator[tuple[Any, Any]]:
    """The array spaces within `space`, in a fixed order, each with its share of `values`.

    `but` is a key of the outermost Dict to pass over.
    """
    if isinstance(space, Dict | Tuple):
        for key in keys(space):
            if key != but:
                yield from parts(space[key], None if values is None else values[key])
    else:
        yield space, values


def choices(space: Discrete | MultiDiscrete | MultiBinary) -> tuple[np.ndarray, np.ndarray]:
    """A discrete space as a row of choices: each one's first value, and its number of values."""
    match space:
        case Discrete():
            return np.array([space.start], np.int32), np.array([space.n], np.int32)
        case MultiDiscrete():
            return space.start.ravel().astype(np.int32), space.nvec.ravel().astype(np.int32)
    size = int(np.prod(space.shape))
    return np.zeros(size, np.int32), np.full(size, 2, np.int32)


def holds(outer: Space, inner: Space) -> bool:
    """Whether values of `inner` can stand where values of `outer` are expected.

    A Box's bounds don't matter: observations may leave them, and actions are clipped to them.
    Nor does it matter whether a single number stands alone or in an array, or whether a Dict has
    keys to spare.
    """
    match outer, inner:
        case Dict(), Dict():
            return set(outer) <= set(inner) and all(holds(outer[k], inner[k]) for k in outer)
        case Tuple(), Tuple():
            return len(outer) == len(inner) and all(map(holds, outer, inner))
        case (Dict() | Tuple(), _) | (_, Dict() | Tuple()):
            return False
        case Box(), _:
            return (outer.shape or (1,)) == (inner.shape or (1,))
        case _, Box():
            return False
    if outer.shape != inner.shape:
        return False
    (start, size), (inner_start, inner_size) = choices(outer), choices(inner)  # type: ignore[arg-type]
    return bool(np.all((start <= inner_start) & (inner_start + inner_size <= start + size)))


def narrowed(space: Space, like: Space | Tree) -> Space:
    """With only those keys of its Dicts that `like` has. `like` is a space, or values.

    A Dict stays whole if `like` has a key that it lacks, as that may be a slip in a name. An
    `action_mask` is never dropped.
    """
    if not (isinstance(space, Dict) and isinstance(like, Mapping) and set(like) <= set(space)):
        return space
    kept = (key for key in space if key in {*like, "action_mask"})
    return Dict({key: narrowed(space[key], like.get(key)) for key in kept})


def keys_beyond(space: Space, other: Space) -> list[str]:
    """The keys of its Dicts that `other` lacks, with `/` between nested ones."""
    if not (isinstance(space, Dict) and isinstance(other, Dict)):
        return []
    shared = [key for key in space if key in other.spaces]
    nested = [f"{key}/{own}" for key in shared for own in keys_beyond(space[key], other[key])]
    return sorted([*set(space).difference(shared), *nested])


def misfit(owner: str, what: str, own: Space, where: str, theirs: Space) -> SpaceError:
    return SpaceError(
        f"The {owner}'s {what} are {describe(own)}, but those of {where} are {describe(theirs)}. "
        f"Use a {owner} that was made for the same spaces."
    )


def is_mask(shape: tuple[int, ...] | None, actions: Space) -> bool:
    """Whether an `action_mask` of this shape counts: it needs an entry for each Discrete action."""
    return isinstance(actions, Discrete) and shape == (actions.n,)


def action_mask(obs: Tree, actions: Space) -> Any:
    """As in PettingZoo, a batch of Dict observations has the legal actions in `action_mask`."""
    if isinstance(obs, Masked):
        return obs.action_mask
    mask = obs.get("action_mask") if isinstance(obs, dict) else None
    return mask if is_mask(getattr(mask, "shape", ())[1:], actions) else None


def allowed(mask: Any, actions: Any) -> Any:
    """A batch of masks along the axes (row, choice, value). A choice with no legal value is free.

    A mask has the entries of each choice in turn, as in SB3-Contrib.
    """
    if len(size := choices(actions)[1]) == 1:
        return mask[:, None] != 0
    real = np.arange(size.max()) < size[:, None]
    found = real & (mask[:, real.cumsum().reshape(real.shape) - 1] != 0)
    return found | (real & ~found.any(axis=-1, keepdims=True))


def mask_in(observation: Tree, actions: Space) -> np.ndarray | None:
    """One observation's `action_mask`, if it counts, as `actions.sample` takes it."""
    mask = np.asarray(observation.get("action_mask") if isinstance(observation, dict) else None)
    return mask.astype(np.int8) if is_mask(mask.shape, actions) else None


def clip(space: Any, values: Any) -> Any:
    """Actions as an environment takes them: within a Box's bounds, and whole if it has integers."""
    if not isinstance(space, Box):
        return values
    values = values.clip(space.low.astype(np.float32), space.high.astype(np.float32))
    return values if space.dtype.kind == "f" else values.round()


def deliver(space: Any, actions: Any) -> np.ndarray:
    """A NumPy batch of actions, each of which `space.contains`."""
    actions = np.asarray(clip(space, np.asarray(actions))).astype(space.dtype)
    if isinstance(space, Box) and space.dtype != np.float32:
        return actions.clip(space.low, space.high)  # Single precision may round a bound outwards.
    return actions
