"""Constant actions: the scale that they show where actions have no bounds, and as a baseline."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from tacit.core import seeds, spaces
from tacit.core.errors import EnvError
from tacit.core.stacks import stacked
from tacit.core.wording import warn
from tacit.envs.agents import PolicyAgent
from tacit.envs.factory import EnvFactory
from tacit.envs.trials import outcomes, trials
from tacit.nn import MLP, Encoder, Policy
from tacit.nn.heads import head_for, is_bounded

_SIZES = 10.0 ** np.arange(-4, 9.1, 0.5)
_EPISODES, _LONGEST_EPISODE = 2, 1000
_SLIGHT, _MARKED = 0.02, 0.5
"""Changes of a return: as a share of all change so far, and of its size at rest."""
_LEVELS, _MOST_CHOICES = 9, 16


def constant(env: EnvFactory, action: Any) -> Policy:
    space, encoder = env.action_space, Encoder.create(env.observation_space)
    head = head_for(space)
    (codes,) = head.encode(np.reshape(action, (1, *(space.shape or ()))))
    if not isinstance(space, Box):
        codes = 30 * np.eye(head.inputs // len(codes))[codes].ravel()
    weights = np.zeros((encoder.size, head.inputs), np.float32)
    return Policy(encoder, MLP((weights,), (codes.astype(np.float32),), "tanh"), head)


def baselines(env: EnvFactory, seed: int) -> Iterator[Policy]:
    """Constant policies whose episodes end: one that stands still might play for ever."""
    for policy in (constant(env, action) for action in _levels(env, seed)):
        with contextlib.suppress(EnvError):
            if env.time_limit is not None or _ends(policy, env, seed):
                yield policy


def _ends(policy: Policy, env: EnvFactory, seed: int) -> bool:
    found = outcomes(env, stacked([PolicyAgent(policy)]), 1, seed, _LONGEST_EPISODE + 1)
    return bool(found.lengths.max() <= _LONGEST_EPISODE)


def _levels(env: EnvFactory, seed: int) -> list[Any]:
    """The first few choices, or levels across the range, with all components alike."""
    space: Any = env.action_space
    if isinstance(space, Box):
        found = working_range(env, seed)
        return list(np.linspace(found.low, found.high, _LEVELS))
    start, size = spaces.choices(space)
    levels = range(min(size.max(), _MOST_CHOICES))
    return [(start + np.minimum(level, size - 1)).reshape(space.shape) for level in levels]


def working_range(env: EnvFactory, seed: int) -> Box:
    """The Box of actions, with a bound wherever it has none: at the size that matters.

    Ever larger constant actions are tried in each such component, through the same episodes.
    """
    space: Any = env.action_space
    if (bounded := is_bounded(space, None).reshape(space.shape)).all():
        return space
    low, high = (np.where(abs(side) < 1e30, side, np.nan) for side in (space.low, space.high))
    rest = np.fmin(np.fmax(0, low), high)

    def size_along(chosen: np.ndarray) -> float | None:
        def returns(size: float) -> np.ndarray:
            ends = (np.fmin(np.fmax(rest + sign * size * chosen, low), high) for sign in (1, -1))
            agents = stacked([PolicyAgent(constant(env, action)) for action in ends])
            own = seeds.derive(seed, "constants")
            return np.asarray(trials(env, agents, _EPISODES, own, _LONGEST_EPISODE).mean(axis=1))

        return size_that_matters(returns)

    sizes, alone = np.full(space.shape, np.nan), np.eye(rest.size).reshape(-1, *space.shape)
    sizes[~bounded] = [size_along(chosen) or np.nan for chosen in alone[~bounded.ravel()]]
    if (unknown := ~bounded & np.isnan(sizes)).any():  # They may act only together.
        if (size := size_along(~bounded)) is None:
            warn(
                f"Constant actions show no scale in {env.name}, so its unbounded actions "
                "are taken to have a size of 1. If they don't, give them bounds."
            )
        sizes[unknown] = size or 1
    low = np.where(np.isnan(low), rest - sizes, low)
    high = np.where(np.isnan(high), rest + sizes, high)
    return Box(low.astype(np.float32), high.astype(np.float32))


def size_that_matters(returns_at: Callable[[float], np.ndarray]) -> float | None:
    """The size beyond which no objective gains, or if none ever does, where marked harm begins.

    `returns_at` gives a row of returns for each direction. The search ends where nothing has gained
    for two sizes, so that a simulator is not driven far beyond its range.
    """
    rest = latest = returns_at(0)
    best, found, idle = rest[0], None, 0
    for size, returns in _while_sound(returns_at):
        gains = returns.max(axis=0) - best
        best = best + gains.clip(min=0)
        slight = np.maximum(_SLIGHT * (best - rest[0]), 1e-5 * abs(rest[0]))
        if (gains > slight).any():
            found, idle, latest = size, 0, returns
        elif found is None:
            is_marked = (abs(returns - rest) > _MARKED * abs(rest)) & (rest != 0)
            found = size if is_marked.any() else None
        elif (idle := idle + 1) == 2:
            # If returns level off, the best is no further. If they fall, it may lie a little on.
            return found * (1 if np.allclose(returns, latest, rtol=_MARKED) else 2)
    return None if found == _SIZES[-1] else found


def _while_sound(returns_at: Callable[[float], np.ndarray]) -> Iterator[tuple[float, np.ndarray]]:
    with contextlib.suppress(EnvError):
        for size in _SIZES.tolist():
            yield size, returns_at(size)
