"""The host's counterparts of `CompiledPool`. Their simulators are their position."""

import abc
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tacit.core import seeds, spaces, trees
from tacit.core.errors import TacitWarning
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.agents import Agent
from tacit.envs.factory import EnvFactory
from tacit.envs.host.batches import assemble, step_all
from tacit.envs.host.placement import open_simulators
from tacit.envs.host.vector import Vector


class HostPool(abc.ABC):
    """Copies that give rectangular batches.

    Attributes:
        mark: An immutable record of where the last whole rollout ended, which `snapshot` saves.
    """

    mark: Any

    def __init__(self, source: EnvFactory, width: int) -> None:
        self._source, self.width = source, width
        self._simulators = open_simulators(source, width)

    @staticmethod
    def open(source: EnvFactory, width: int) -> "HostPool":
        return (_Separate if source.vector is None else _Vectorised)(source, width)

    @abc.abstractmethod
    def start(self, key: Any) -> None: ...

    @abc.abstractmethod
    def rollout(
        self, position: None, player: Agent, horizon: int, key: Any
    ) -> tuple[None, Transitions]: ...

    @abc.abstractmethod
    def snapshot(self) -> dict[str, np.ndarray]: ...

    @abc.abstractmethod
    def restore(self, snapshot: Mapping[str, np.ndarray]) -> bool:
        """Whether the saved episodes go on. Otherwise new ones start, with a warning."""

    def close(self) -> None:
        self._simulators.close()

    def _batch(self, steps: list[Transitions]) -> Transitions:
        """Steps that are listed by time and then by copy, along those two axes."""
        batch: Transitions = trees.tree_map(
            lambda leaf: leaf.reshape(len(steps) // self.width, self.width, *leaf.shape[1:]),
            assemble(self._source, steps),
        )
        return batch

    def _start_anew(self, why: str, seed: int) -> None:
        warnings.warn(
            f"{self._source.name} {why}. New episodes start, so this run will differ from one "
            "that was never interrupted.",
            TacitWarning,
            stacklevel=3,
        )
        self.start(seeds.key(seed, "restart"))


class _Episode(NamedTuple):
    """All that can be saved of a copy. `actions` has a block for each rollout."""

    seed: int
    actions: tuple[np.ndarray, ...]
    observation: Tree


class _Separate(HostPool):
    mark: dict[int, _Episode]

    def start(self, key: Any) -> None:
        self.mark = self._begin(range(self.width), _generator(key))

    def rollout(
        self, position: None, player: Agent, horizon: int, key: Any
    ) -> tuple[None, Transitions]:
        rng, steps = _generator(key), list[Transitions]()
        episodes, began = dict(self.mark), dict.fromkeys(self.mark, 0)
        seen = {copy: episode.observation for copy, episode in episodes.items()}
        for time in range(horizon):
            moved = step_all(self._source, self._simulators, seen, player, rng)
            steps += moved.values()
            seen = {copy: step.next_observation for copy, step in moved.items()}
            if ended := [copy for copy, step in moved.items() if step.ended]:
                for copy, episode in self._begin(ended, rng).items():
                    episodes[copy], seen[copy], began[copy] = episode, episode.observation, time + 1
        batch = self._batch(steps)
        taken = spaces.deliver(self._source.action_space, batch.action)
        self.mark = {
            copy: _Episode(seed, (*actions, taken[began[copy] :, copy]), seen[copy])
            for copy, (seed, actions, _) in episodes.items()
        }
        return None, batch

    def snapshot(self) -> dict[str, np.ndarray]:
        found = {}
        for copy, (seed, actions, observation) in self.mark.items():
            found[f"{copy}.seed"] = np.array(seed)
            found[f"{copy}.actions"] = np.concatenate(actions) if actions else np.zeros(0)
            found[f"{copy}.observation"] = _flat(observation)
        return found

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> bool:
        """Replay each copy's episode from its seed and its actions."""
        starts = {copy: int(snapshot[f"{copy}.seed"]) for copy in range(self.width)}
        played = {copy: snapshot[f"{copy}.actions"] for copy in starts}
        seen = self._simulators.reset(starts)
        for time in range(max(map(len, played.values()))):
            due = {copy: actions[time] for copy, actions in played.items() if time < len(actions)}
            outcomes = self._simulators.step(due)
            if any(terminated or truncated for *_, terminated, truncated in outcomes.values()):
                break
            seen |= {copy: outcome[1] for copy, outcome in outcomes.items()}
        else:
            if all(np.array_equal(_flat(seen[c]), snapshot[f"{c}.observation"]) for c in seen):
                blocks = {c: (actions,) if len(actions) else () for c, actions in played.items()}
                self.mark = {c: _Episode(starts[c], blocks[c], seen[c]) for c in seen}
                return True
        self._start_anew("didn't repeat its episode from the same seed and actions", starts[0])
        return False

    def _begin(self, copies: Any, rng: np.random.Generator) -> dict[int, _Episode]:
        starts = {copy: _draw_seed(rng) for copy in copies}
        seen = self._simulators.reset(starts)
        return {copy: _Episode(seed, (), seen[copy]) for copy, seed in starts.items()}


class _Vectorised(HostPool):
    """A copy that spends a step on its reset falls behind, so each has a queue of steps."""

    mark: int
    """The rollouts so far."""
    _simulators: Vector

    def start(self, key: Any) -> None:
        self._simulators.reset({0: _draw_seed(_generator(key))})
        self._queues: list[list[Transitions]] = [[] for _ in range(self.width)]
        self.mark = 0

    def rollout(
        self, position: None, player: Agent, horizon: int, key: Any
    ) -> tuple[None, Transitions]:
        rng, vector = _generator(key), self._simulators
        while min(map(len, self._queues)) < horizon:
            acting = np.flatnonzero(~vector.restarting[: self.width]).tolist()
            if not acting:
                vector.step({})
                continue
            seen = {copy: trees.take(vector.seen, copy) for copy in acting}
            for copy, step in step_all(self._source, vector, seen, player, rng).items():
                self._queues[copy].append(step)
        steps = [queue[time] for time in range(horizon) for queue in self._queues]
        self._queues = [_trimmed(queue[horizon:], horizon) for queue in self._queues]
        self.mark += 1
        return None, self._batch(steps)

    def snapshot(self) -> dict[str, np.ndarray]:
        return {"rollouts": np.array(self.mark)}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> bool:
        if rollouts := int(snapshot["rollouts"]):
            self._start_anew("resets its own copies, so they can't be replayed", rollouts)
        self.mark = rollouts
        return not rollouts


def _trimmed(queue: list[Transitions], horizon: int) -> list[Transitions]:
    """Without its whole episodes if it is over a rollout long, so that it never grows stale."""
    ends = [index + 1 for index, step in enumerate(queue) if step.ended]
    return queue[: ends[0]] + queue[ends[-1] :] if len(queue) > horizon and ends else queue


def _flat(observation: Tree) -> np.ndarray:
    return np.concatenate([leaf.ravel() for leaf in trees.leaves(observation)])


def _generator(key: Any) -> np.random.Generator:
    return np.random.default_rng(np.asarray(key))


def _draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
