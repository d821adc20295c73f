"""Copies of a Gymnasium environment in this process, which may be a worker that has no JAX."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete, Space

from tacit.core import spaces, trees, values
from tacit.core.errors import EnvError
from tacit.core.trees import Tree
from tacit.envs.host.guard import guarded

Outcome: TypeAlias = tuple[Any, Tree, bool, bool]
"""The reward, the next observation, and whether the episode terminated or was truncated."""

_TIMED_STEPS, _TIMED_SECONDS = 8, 0.02


class Simulators(Protocol):
    """Numbered copies. A call concerns those that it names, and answers for each of them."""

    def reset(self, seeds: Mapping[int, int]) -> dict[int, Tree]: ...

    def step(self, actions: Mapping[int, np.ndarray]) -> dict[int, Outcome]: ...

    def close(self) -> None: ...


class Local:
    """If `borrowed`, `make` gives the user's one instance, which stays open."""

    def __init__(
        self,
        name: str,
        make: Callable[[], gymnasium.Env],
        count: int,
        timeout: float | None = None,
        borrowed: bool = False,
    ) -> None:
        self._name, self._timeout, self._borrowed = name, timeout, borrowed
        with guarded(name, timeout):
            self._envs = [make() for _ in range(count)]
        self._own = copier(name, self._envs[0].observation_space)
        self._deliver = int if isinstance(self._envs[0].action_space, Discrete) else np.array

    def reset(self, seeds: Mapping[int, int]) -> dict[int, Tree]:
        with guarded(self._name, self._timeout):
            return {copy: self._reset(self._envs[copy], seed) for copy, seed in seeds.items()}

    def step(self, actions: Mapping[int, np.ndarray]) -> dict[int, Outcome]:
        with guarded(self._name, self._timeout):
            return {copy: self._step(self._envs[copy], action) for copy, action in actions.items()}

    def pace(self) -> float:
        """The seconds that the first copy takes for a step, at best. It is left mid-episode."""
        space = spaces.from_json(spaces.to_json(self._envs[0].action_space))
        space.seed(0)
        seen, best, began = self.reset({0: 0})[0], math.inf, time.perf_counter()
        for _ in range(_TIMED_STEPS):
            action = space.sample(spaces.mask_in(seen, space))
            start = time.perf_counter()
            _, seen, *ends = self.step({0: action})[0]
            best = min(best, time.perf_counter() - start)
            if any(ends) or start - began > _TIMED_SECONDS:
                break
        return best

    def close(self) -> None:
        if not self._borrowed:
            with guarded(self._name, self._timeout):
                for env in self._envs:
                    env.close()

    def _reset(self, env: gymnasium.Env, seed: int) -> Tree:
        answer = env.reset(seed=seed)
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise EnvError(f"{self._name}'s reset must return (observation, info).")
        return self._own(answer[0])

    def _step(self, env: gymnasium.Env, action: np.ndarray) -> Outcome:
        answer = env.step(self._deliver(action))
        if len(answer) != 5:
            raise EnvError(
                f"{self._name}'s step must return (observation, reward, terminated, "
                "truncated, info). For an old Gym environment, use Shimmy's wrapper."
            )
        observation, reward, terminated, truncated, _ = answer
        reward = reward if isinstance(reward, float | int) else np.array(reward)
        return reward, self._own(observation), bool(terminated), bool(truncated and not terminated)


def copier(name: str, space: Space, *batch: int) -> Callable[[Any], Tree]:
    """Copies observations into their working types: some simulators write each over the last."""
    model = values.zeros(space, 1)

    def leaf(like: np.ndarray, value: Any) -> np.ndarray:
        return np.array(value, like.dtype).reshape(batch + like.shape[1:])

    def own(observation: Any) -> Tree:
        try:
            return trees.tree_map(leaf, model, observation)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise EnvError(
                f"{name} gave an observation that doesn't fit its own space, "
                f"{spaces.describe(space)}: {error}."
            ) from error

    return own
