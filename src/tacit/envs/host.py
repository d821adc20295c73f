"""Copies of a Gymnasium environment, stepped from Python with one call for all their actions."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from tacit.core import seeds, spaces, trees, values
from tacit.core.errors import DivergedError, EnvError, TacitWarning
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.players import Player
from tacit.envs.source import Source


class Simulator:
    """One copy. It remembers its episode's seed and actions, which is all that can be saved."""

    def __init__(self, source: Source) -> None:
        self._source, self._env = source, source.make()
        self._model = values.zeros(source.observation_space, 1)
        self._one_choice = isinstance(source.action_space, Discrete)
        self.seed = 0
        self.actions: list[np.ndarray] = []
        self.observation: Tree = None

    def reset(self, seed: int) -> None:
        outcome = self._env.reset(seed=seed)
        if not (isinstance(outcome, tuple) and len(outcome) == 2):
            raise EnvError(f"{self._source.name}'s reset must return (observation, info).")
        self.seed, self.actions, self.observation = seed, [], self._own(outcome[0])

    def step(self, action: np.ndarray) -> tuple[Any, Tree, bool, bool]:
        """The reward, the next observation, and whether the episode terminated or was truncated."""
        outcome = self._env.step(int(action) if self._one_choice else np.array(action))
        if len(outcome) != 5:
            raise EnvError(
                f"{self._source.name}'s step must return (observation, reward, terminated, "
                "truncated, info). For an old Gym environment, use Shimmy's wrapper."
            )
        observation, reward, terminated, truncated, _ = outcome
        self.actions.append(action)
        self.observation = self._own(observation)
        reward = reward if self._source.reward_space is None else np.array(reward)
        return reward, self.observation, bool(terminated), bool(truncated and not terminated)

    def close(self) -> None:
        if not self._source.borrowed:
            self._env.close()

    def _own(self, observation: Any) -> Tree:
        """A copy in the working types: some simulators write each observation over the last."""
        try:
            return trees.tree_map(
                lambda m, x: np.array(x, m.dtype).reshape(m.shape[1:]), self._model, observation
            )
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise EnvError(
                f"{self._source.name} gave an observation that doesn't fit its own space, "
                f"{spaces.describe(self._source.observation_space)}: {error}."
            ) from error


def step_all(
    source: Source, simulators: list[Simulator], player: Player, rng: np.random.Generator
) -> list[Transitions]:
    """One step of each simulator. It gets a clipped action, and the step keeps the raw one."""
    observations = trees.stack([simulator.observation for simulator in simulators])
    actions = np.asarray(player(observations, rng))
    if not np.isfinite(actions).all():
        with _blaming(source):
            values.check_finite(observations, "observations")
        raise DivergedError("The policy chose an action that is not finite.")
    taken = spaces.deliver(source.action_space, actions)
    return [
        Transitions(simulator.observation, action, *simulator.step(clipped))
        for simulator, action, clipped in zip(simulators, actions, taken, strict=True)
    ]


def assemble(source: Source, steps: list[Transitions]) -> Transitions:
    """Single steps as one batch."""
    shape = () if source.reward_space is None else source.reward_space.shape
    with _blaming(source):
        batch = Transitions(*(trees.stack(column) for column in zip(*steps, strict=True)))
        rewards = values.as_numbers(batch.reward, "rewards").reshape(len(steps), *shape)
    batch = checked(source, batch._replace(reward=rewards))
    return batch._replace(reward=rewards.astype(np.float32))


def checked(source: Source, batch: Transitions) -> Transitions:
    """The batch, unless it holds a number that would poison a learner or a score."""
    with _blaming(source):
        values.check_finite(batch.observation, "observations")
        values.check_finite(batch.next_observation, "observations")
        values.check_finite(batch.reward, "rewards")
    return batch


@contextlib.contextmanager
def _blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        cause = str(error).split(". ")[0]
        raise EnvError(f"{source.name} gave a bad step. {cause}. Mend the environment.") from error


class HostPool:
    """The host's counterpart of `CompiledPool`. The simulators are its position."""

    def __init__(self, source: Source, width: int) -> None:
        self._source, self.width = source, width
        self._simulators = [Simulator(source) for _ in range(width)]

    def start(self, key: Any) -> None:
        rng = _generator(key)
        for simulator in self._simulators:
            simulator.reset(_draw_seed(rng))

    def rollout(
        self, position: None, player: Player, horizon: int, key: Any
    ) -> tuple[None, Transitions]:
        rng, steps = _generator(key), []
        for _ in range(horizon):
            steps += step_all(self._source, self._simulators, player, rng)
            for simulator, step in zip(self._simulators, steps[-self.width :], strict=True):
                if step.ended:
                    simulator.reset(_draw_seed(rng))
        batch = assemble(self._source, steps)
        return None, trees.tree_map(lambda x: x.reshape(horizon, self.width, *x.shape[1:]), batch)

    def snapshot(self) -> dict[str, np.ndarray]:
        found = {}
        for index, simulator in enumerate(self._simulators):
            found[f"{index}.seed"] = np.array(simulator.seed)
            found[f"{index}.actions"] = np.array(simulator.actions)
            found[f"{index}.observation"] = _flat(simulator.observation)
        return found

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> bool:
        """Replay each copy's episode. If one doesn't repeat itself, all start anew: False."""
        replayed = (self._replay(index, snapshot) for index in range(self.width))
        if all(replayed):
            return True
        warnings.warn(
            f"{self._source.name} didn't repeat its episode from the same seed and actions. "
            "New episodes start, so this run will differ from one that was never interrupted.",
            TacitWarning,
            stacklevel=2,
        )
        self.start(seeds.key(int(snapshot["0.seed"]), "restart"))
        return False

    def close(self) -> None:
        for simulator in self._simulators:
            simulator.close()

    def _replay(self, index: int, snapshot: Mapping[str, np.ndarray]) -> bool:
        simulator = self._simulators[index]
        simulator.reset(int(snapshot[f"{index}.seed"]))
        for action in snapshot[f"{index}.actions"]:
            *_, terminated, truncated = simulator.step(action)
            if terminated or truncated:
                return False
        return np.array_equal(_flat(simulator.observation), snapshot[f"{index}.observation"])


def _flat(observation: Tree) -> np.ndarray:
    return np.concatenate([leaf.ravel() for leaf in trees.leaves(observation)])


def _generator(key: Any) -> np.random.Generator:
    return np.random.default_rng(np.asarray(key))


def _draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
