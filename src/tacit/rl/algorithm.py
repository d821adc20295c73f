"""What every algorithm is: settings, and pure functions over an explicit state."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

import jax
from gymnasium.spaces import Box, Space

from tacit.core import spaces
from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.core.settings import Settings
from tacit.core.trees import Tree
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.envs.factory import EnvFactory
from tacit.envs.tabular.task import TabularTask
from tacit.nn.policy import Policy
from tacit.nn.reward import Reward

S = TypeVar("S")
T = TypeVar("T")

Metrics: TypeAlias = dict[str, Array]
Recall: TypeAlias = Callable[[str, Sequence[Any], Callable[[], Array]], Array]


class Inputs(NamedTuple):
    """What an algorithm learns from. It is handed nothing else.

    Attributes:
        env: It acts in an environment. Otherwise an environment only serves to score it.
        reward: It reads rewards. Otherwise they are taken out of its batches and its data.
        data: It takes stored episodes.
        expert: It takes a live expert. One of `data` and `expert` must be given if either can be.
        model: It plans with the environment's transition probabilities, and doesn't act in it.
        related: It needs related tasks, and with them it can do without `data`.
        returns: It can take each stored step's return from the user.
        partners: It needs a two-player game, and partners to play it with.
        objectives: It needs a vector reward, with one number for each objective.
        weights: It takes a vector reward too, and has a setting that weights it into one number.
    """

    env: bool = False
    reward: bool = False
    data: bool = False
    expert: bool = False
    model: bool = False
    related: bool = False
    returns: bool = False
    partners: bool = False
    objectives: bool = False
    weights: bool = False

    @property
    def log(self) -> bool:
        """Whether it learns from stored episodes and their rewards alone."""
        return self.data and self.reward and not (self.env or self.model)


class Cadence(NamedTuple):
    """A run's default length, and a round's size: `horizon` steps of `envs` environments.

    Without an environment, a step is one gradient update.
    """

    steps: int
    horizon: int
    envs: int = 1


@dataclasses.dataclass(frozen=True)
class Problem:
    """What a run starts from. Its episodes, policy and rewards already fit the spaces.

    Attributes:
        task: The environment's tables, if it has them at hand or the algorithm needs them.
        reward: Stands in for the environment's. The loop pays it, and a planner must read it.
        related: For each related task, its demonstrations or the reward inferred from them.
        returns: The return from each step of `data`, if the user knows them.
        recall: `recall(name, depends_on, compute)` is `compute()`, or the array that it gave in
            an earlier run with the same data and the same `depends_on`.
    """

    observation_space: Space
    action_space: Space
    env: EnvFactory | None = None
    data: Episodes | None = None
    init: Policy | None = None
    task: TabularTask | None = None
    reward: Reward | None = None
    related: tuple[Episodes | Reward, ...] = ()
    returns: Array | None = None
    recall: Recall = lambda name, depends_on, compute: compute()

    @property
    def has_joints(self) -> bool:
        """Whether there are three or more continuous actions, which call for other defaults."""
        return isinstance(self.action_space, Box) and self.action_space.low.size >= 3


class Constant(Module, Generic[T]):
    """A part of a state that `update` never changes, such as the data. Checkpoints skip it."""

    value: T


class Algorithm(Settings, abc.ABC, Generic[S]):
    """An immutable value whose fields are its settings. It does no I/O and steps no environment.

    The state `S` is a tree of arrays. `act` and `update` are compiled; the other methods run in
    plain Python, where NumPy is the cheaper way to build things.
    """

    inputs: ClassVar[Inputs]
    action_spaces: ClassVar[tuple[type[Space], ...]] = spaces.ARRAY_SPACES
    metrics: ClassVar[Mapping[str, str]]
    """The name and meaning of each number that `update` returns."""

    def resolve(self, problem: Problem) -> Self:
        """With the defaults that depend on the problem filled in. Raises if it is unsuitable."""
        return self

    @abc.abstractmethod
    def cadence(self, problem: Problem) -> Cadence: ...

    @abc.abstractmethod
    def init(self, problem: Problem, rng: Any) -> S:
        """The first state, drawn with a NumPy generator."""

    def act(self, state: S, observations: Tree, key: jax.Array) -> Array:
        """Exploring actions for a batch of observations."""
        return self.policy(state).sample(observations, key)

    @abc.abstractmethod
    def update(self, state: S, batch: Any, key: jax.Array, progress: Array) -> tuple[S, Metrics]:
        """One round of learning.

        `batch` is the round's `Transitions` along the axes (time, environment), or None without
        an environment. `progress` is the share of the run's rounds that came before this one.
        """

    @abc.abstractmethod
    def policy(self, state: S) -> Policy: ...

    def watch(self, state: S, demonstrations: Transitions) -> S:
        """Take in a live expert's steps, before each `update`."""
        raise NotImplementedError

    def finished(self, state: S) -> Array:
        """Whether to stop before the run's steps are spent."""
        return False

    def reward(self, state: S) -> Reward | None:
        """The reward that has been inferred, if the method infers one."""
        return None

    def summary(self, state: S) -> dict[str, Any]:
        """Figures about the final policy, for `result.json`."""
        return {}
