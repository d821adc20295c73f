"""Copies of a Gymnasium environment in this process, which may be a worker that has no JAX."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from tacit.core import spaces, values
from tacit.core.errors import EnvError
from tacit.core.trees import Tree
from tacit.envs.checks import Masks, Observations, blamed, first_legal, flag
from tacit.envs.host.guards import Guard
from tacit.envs.host.layers import attribute
from tacit.envs.host.success import Successes

Outcome: TypeAlias = tuple[np.ndarray, Tree, np.ndarray, np.ndarray]
"""The rewards, the next observations, and whether each episode terminated or was truncated."""

_TIMED_STEPS, _TIMED_SECONDS = 8, 0.02


class Local:
    """Numbered copies, with a row for each that a call names. A `borrowed` one stays open."""

    def __init__(
        self,
        name: str,
        make: Callable[[], gymnasium.Env],
        count: int,
        timeout: float | None = None,
        borrowed: bool = False,
    ) -> None:
        self._name, self.guard, self._borrowed = name, Guard(name, timeout), borrowed
        with self.guard:
            self._envs = [make() for _ in range(count)]
            self._mask_methods = [attribute(env, "action_masks") for env in self._envs]
        obs_space, action_space = self._envs[0].observation_space, self._envs[0].action_space
        self._obs, self._masks = Observations(name, obs_space), Masks(name, obs_space, action_space)
        self._deliver = int if isinstance(action_space, Discrete) else np.array
        self._started = False
        self._successes: Successes | None = None

    def reset(self, copies: np.ndarray, seeds: np.ndarray) -> Tree:
        with self.guard:
            obs, masks = zip(*map(self._reset, copies.tolist(), seeds.tolist()), strict=True)
        return self._batch(obs, masks, False)

    def step(self, copies: np.ndarray, actions: np.ndarray) -> Outcome:
        with self.guard:
            steps = map(self._step, copies.tolist(), actions)
            rewards, obs, masks, terminated, truncated = zip(*steps, strict=True)
        numbers = blamed(self._name, values.as_numbers, rewards, "rewards")
        ends = np.array(terminated), np.array(truncated)
        return numbers, self._batch(obs, masks, self._masks.heeded and ends[0] | ends[1]), *ends

    def watch(self, copies: np.ndarray) -> None:
        """Note from here on which copies succeed. Until then, no step's `info` is read for that."""
        self._successes = Successes(self._name, len(self._envs))

    def successes(self, copies: np.ndarray) -> np.ndarray:
        assert self._successes is not None
        return self._successes.found[copies]

    def pace(self) -> float:
        """The seconds that the first copy takes for a step, at best. It is left mid-episode."""
        space = spaces.from_json(spaces.to_json(self._envs[0].action_space))
        space.seed(0)
        first = np.zeros(1, int)
        obs, best, began = self.reset(first, seeds=first), math.inf, time.perf_counter()
        for _ in range(_TIMED_STEPS):
            if (action := first_legal(obs, space)) is None:
                action = np.array([space.sample()])
            start = time.perf_counter()
            _, obs, *ends = self.step(first, action)
            best = min(best, time.perf_counter() - start)
            if any(ends) or start - began > _TIMED_SECONDS:
                break
        return best

    def close(self) -> None:
        if not self._borrowed:
            with self.guard:
                for env in self._envs:
                    env.close()

    def _reset(self, copy: int, seed: int) -> tuple[Tree, Any]:
        answer = self._envs[copy].reset(seed=seed)
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise EnvError(f"{self._name}'s reset must return (observation, info).")
        first, self._started = not self._started, True
        return self._obs.copy(answer[0]), self._mask(copy, answer[1], first=first)

    def _step(self, copy: int, action: np.ndarray) -> tuple[Any, Tree, Any, bool, bool]:
        answer = self._envs[copy].step(self._deliver(action))
        if len(answer) != 5:
            raise EnvError(
                f"{self._name}'s step must return (observation, reward, terminated, "
                "truncated, info). For an old Gym environment, use Shimmy's wrapper."
            )
        obs, reward, terminated, truncated, info = answer
        if terminated is not False or truncated is not False:
            terminated = flag(self._name, terminated, "terminated")
            truncated = flag(self._name, truncated, "truncated") and not terminated
        reward, mask = reward if isinstance(reward, (float, int)) else np.array(reward), None
        if self._masks.heeded or (type(info) is dict and "action_mask" in info):
            mask = self._mask(copy, info, terminated)
        if self._successes is not None:
            self._successes.note(copy, info)
        return reward, self._obs.copy(obs), mask, terminated, truncated

    def _mask(self, copy: int, info: Any, over: bool = False, *, first: bool = False) -> Any:
        """`action_masks()` isn't asked about a terminal state, which it may not expect."""
        masks, method = self._masks, self._mask_methods[copy]
        if callable(method) and (first or masks.heeded):
            mask = None if over else method()
        else:
            mask = info.get("action_mask") if isinstance(info, dict) else None
        if not masks.heeded:
            masks.notice(mask, at_reset=first)
        return mask

    def _batch(self, obs: Sequence[Tree], masks: Sequence[Any], ended: Any) -> Tree:
        batch = self._obs.cast(*obs)
        return spaces.Masked(batch, self._masks.read(masks, ended)) if self._masks.heeded else batch
