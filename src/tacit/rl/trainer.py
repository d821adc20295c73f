"""What runs an algorithm's rounds, and its state as named arrays."""

import abc
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import jax
import numpy as np

from tacit.core import arrays, compilation, seeds
from tacit.core.errors import RunError, SettingError
from tacit.core.spaces import Masked
from tacit.data.transitions import Transitions
from tacit.rl.algorithm import Algorithm, Cadence, Constant, Problem

T = TypeVar("T")


class Trainer(abc.ABC):
    """Takes one run through its rounds. `Loop` does that unless an algorithm brings its own.

    Attributes:
        steps: As asked for. They are rounded up to whole rounds.
        folder: The run's, if it has one.
        record: Is given each round's steps, with the environment's own rewards.
        cannot_record: Why it takes no `record`, if it doesn't.
        scheduled: A round depends on how many are planned.
        holds_env: Its episodes go on from round to round, so nobody else may step their simulator.
    """

    cannot_record: ClassVar[str | None] = "keeps no steps to record. Use `tacit collect` instead"
    scheduled: ClassVar[bool] = True
    path, holds_env = "host", False
    sampler: Any = None

    def __init__(
        self,
        algorithm: Any,
        problem: Problem,
        steps: int,
        seed: int,
        folder: Path | None = None,
        record: Callable[[Transitions], None] | None = None,
    ) -> None:
        compilation.enable_cache()
        compilation.make_room()
        self.algorithm, self.problem, self.seed = algorithm, problem, seed
        self.folder, self.record, cadence = folder, record, self.cadence()
        self.round_steps = cadence.envs * cadence.horizon
        self.steps, self.rounds, self.done = steps, math.ceil(steps / self.round_steps), 0
        if self.rounds >= 2**31:
            raise SettingError(f"{steps:,} steps are more rounds than a run can count. Take fewer.")
        self.start()

    def start(self) -> None:
        self._state, self.sampler = self.first_state()

    @abc.abstractmethod
    def advance(self, rounds: int) -> list[dict[str, float]]:
        """Run up to this many rounds, at least one, and return the metrics of each."""

    @classmethod
    def batches(cls, algorithm: Algorithm[Any], problem: Problem) -> bool:
        """Whether the rounds of several seeds can be one compiled call."""
        return False

    @property
    def shares_cores(self) -> bool:
        """Whether the rounds of several seeds can run in threads, side by side."""
        return False

    @property
    def state(self) -> Any:
        return self._state

    @property
    def finished(self) -> bool:
        return self.done >= self.rounds or bool(self.algorithm.finished(self.state))

    @property
    def steps_done(self) -> int:
        return self.done * self.round_steps

    def cadence(self) -> Cadence:
        return self.algorithm.cadence(self.problem)

    def first_state(self) -> tuple[Any, Any]:
        """The algorithm's state and its sampler."""
        rng = seeds.generator(self.seed, "init")
        sampler = self.algorithm.sampler(self.problem, rng)
        return self.algorithm.init(self.problem.replace(sampler=sampler), rng), sampler

    def snapshot(self) -> dict[str, np.ndarray]:
        return capture(self._state)

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        self.done, self._state = done, arrays.to_host(restore(self._state, snapshot))

    def close(self) -> None:
        return


def capture(state: Any) -> dict[str, np.ndarray]:
    """A tree's arrays by their paths. Its structure and its constants are rebuilt, never stored."""
    found, _ = jax.tree.flatten_with_path(state, is_leaf=_is_constant)
    return {
        _name(path): np.array(arrays.numbers(leaf))
        for path, leaf in found
        if not _is_constant(leaf)
    }


def restore(fresh: T, snapshot: Mapping[str, np.ndarray]) -> T:
    """The state that was captured, given one with the same structure and constants."""

    def stored(path: Any, leaf: Any) -> Any:
        if _is_constant(leaf):
            return leaf
        array, like = snapshot.get(_name(path)), arrays.numbers(leaf)
        if array is None or (array.shape, array.dtype) != (like.shape, like.dtype):
            raise RunError(
                f"The checkpoint's {_name(path)} doesn't fit this run. "
                "Resume with the same environment and data, or start anew with --init."
            )
        if arrays.is_key(leaf):
            return jax.random.wrap_key_data(arrays.to_device(array), impl=jax.random.key_impl(leaf))
        return arrays.to_device(array)

    snapshot = _with_masks(fresh, snapshot)
    restored: T = jax.tree.map_with_path(stored, fresh, is_leaf=_is_constant)
    return restored


def _with_masks(fresh: Any, snapshot: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """Steps that were stored without their action masks allow every action."""
    found, nodes = dict(snapshot), jax.tree.leaves_with_path(fresh, lambda n: isinstance(n, Masked))
    for path, node in nodes:
        if isinstance(node, Masked) and f"{(name := _name(path))}.action_mask" not in snapshot:
            own = (key for key in snapshot if f"{key}.".startswith(f"{name}."))
            found |= {key.replace(name, f"{name}.observation", 1): snapshot[key] for key in own}
            found[f"{name}.action_mask"] = np.ones(node.action_mask.shape, bool)
    return found


def _is_constant(node: Any) -> bool:
    return isinstance(node, Constant)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
