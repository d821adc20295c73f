"""Copies of a Gymnasium environment in this process, which may be a worker that has no JAX.

One that raises or hangs becomes an error that says where.
"""

import contextlib
import math
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete, Space

from tacit.core import spaces, trees, values
from tacit.core.errors import EnvError, TacitError
from tacit.core.trees import Tree

Outcome: TypeAlias = tuple[np.ndarray, Tree, np.ndarray, np.ndarray]
"""The rewards, the next observations, and whether each episode terminated or was truncated."""

TICKS = 4
"""Time is counted in ticks, so that a process that was suspended isn't taken to have hung."""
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
        self._name, self._timeout, self._borrowed = name, timeout, borrowed
        with guarded(name, timeout):
            self._envs = [make() for _ in range(count)]
        self._own = copier(name, self._envs[0].observation_space)
        self._deliver = int if isinstance(self._envs[0].action_space, Discrete) else np.array

    def reset(self, copies: np.ndarray, seeds: np.ndarray) -> Tree:
        with guarded(self._name, self._timeout):
            return trees.stack(list(map(self._reset, copies.tolist(), seeds.tolist())))

    def step(self, copies: np.ndarray, actions: np.ndarray) -> Outcome:
        with guarded(self._name, self._timeout):
            rewards, obs, *ends = zip(*map(self._step, copies.tolist(), actions), strict=True)
        numbers = blamed(self._name, values.as_numbers, rewards, "rewards")
        return numbers, trees.stack(obs), np.array(ends[0]), np.array(ends[1])

    def pace(self) -> float:
        """The seconds that the first copy takes for a step, at best. It is left mid-episode."""
        space = spaces.from_json(spaces.to_json(self._envs[0].action_space))
        space.seed(0)
        first = np.zeros(1, int)
        obs, best, began = self.reset(first, seeds=first), math.inf, time.perf_counter()
        for _ in range(_TIMED_STEPS):
            action = np.array([space.sample(spaces.mask_in(trees.take(obs, 0), space))])
            start = time.perf_counter()
            _, obs, *ends = self.step(first, action)
            best = min(best, time.perf_counter() - start)
            if any(ends) or start - began > _TIMED_SECONDS:
                break
        return best

    def close(self) -> None:
        if not self._borrowed:
            with guarded(self._name, self._timeout):
                for env in self._envs:
                    env.close()

    def _reset(self, copy: int, seed: int) -> Tree:
        answer = self._envs[copy].reset(seed=seed)
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise EnvError(f"{self._name}'s reset must return (observation, info).")
        return self._own(answer[0])

    def _step(self, copy: int, action: np.ndarray) -> tuple[Any, Tree, bool, bool]:
        answer = self._envs[copy].step(self._deliver(action))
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


class _Hung(BaseException):
    """Not an `Exception`, which the simulator might catch."""


@contextlib.contextmanager
def guarded(name: str, timeout: float | None) -> Iterator[None]:
    armed = timeout and _set_alarm(timeout)
    try:
        yield
    except TacitError:
        raise
    except _Hung as error:
        raise hung(name, timeout, _place(error, -2)) from error
    except (Exception, SystemExit) as error:
        said = f"{type(error).__name__}: {error}".rstrip(": .")
        raise EnvError(f"{name} raised {said}{_place(error, -1)}.") from error
    finally:
        if armed:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)


def blamed(name: str, check: Callable[[Any, str], Any], given: Any, what: str) -> Any:
    """`check(given, what)`, whose failure is the environment's fault."""
    try:
        return check(given, what)
    except ValueError as error:
        cause = str(error).split(". ")[0]
        raise EnvError(f"{name} gave a bad step. {cause}. Mend the environment.") from error


def hung(name: str, timeout: float | None, place: str = "") -> EnvError:
    return EnvError(
        f"{name} gave no answer for {timeout:g} s{place}. If it is only slow, raise --timeout "
        "(timeout=)."
    )


def _place(error: BaseException, depth: int) -> str:
    frame = traceback.extract_tb(error.__traceback__)[depth]
    return f" (in {frame.name}, at line {frame.lineno} of {Path(frame.filename).name})"


def _set_alarm(seconds: float) -> bool:
    """Only the main thread can have one, and only if the host program has no use for SIGALRM."""
    if not (
        hasattr(signal, "setitimer")
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
    ):
        return False
    ticks = 0

    def tick(*_: object) -> None:
        nonlocal ticks
        if (ticks := ticks + 1) >= TICKS:
            raise _Hung

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, seconds / TICKS, seconds / TICKS)
    return True
