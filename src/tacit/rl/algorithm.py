"""What every algorithm is: settings, and pure functions over an explicit state."""

import abc
import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar

import jax
import numpy as np
from gymnasium.spaces import Box, Space

from tacit.compat import spellings
from tacit.core import spaces, values
from tacit.core.arrays import Array
from tacit.core.errors import DataError, SettingError, TacitWarning
from tacit.core.modules import Module
from tacit.core.objectives import Objective
from tacit.core.registry import ALGORITHMS
from tacit.core.schema import Schema
from tacit.core.settings import Code, setting
from tacit.core.tracing import TracedSettings
from tacit.core.trees import Tree
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.envs.factory import EnvFactory, objectives_of
from tacit.envs.tabular.task import TabularTask
from tacit.nn import Agent, Policy, Reward, images
from tacit.nn.agent import FrameStack, TakingTurns
from tacit.nn.heads import no_density

S = TypeVar("S")
T = TypeVar("T")

VectorRewards: TypeAlias = Literal["never", "too", "only"]
Metrics: TypeAlias = dict[str, Array]
RewardFn: TypeAlias = Callable[[Transitions], tuple[Array, Metrics]]
"""The rewards of some steps, and any figures about them."""
Recall: TypeAlias = Callable[[str, Sequence[Any], Callable[[], Array]], Array]


class Expert(NamedTuple):
    """A live expert, and the environment that it acts in."""

    agent: Agent
    env: EnvFactory


@dataclasses.dataclass(frozen=True)
class Problem(spellings.ReleasedProblem):
    """What a run starts from. Its episodes, policy and rewards already fit the spaces.

    Attributes:
        observation_space: What the algorithm observes. With history, that is windows.
        task: The environment's tables, if it has them at hand or the algorithm needs them.
        reward: Stands in for the environment's. The loop applies it, and a planner must read it.
        inputs: The algorithm's own inputs that were given, opened, by their names.
        sampler: What `Algorithm.sampler` returned, once it has been asked.
        masked: The learner's observations come as `Masked`. That is known by `Algorithm.init`.
        recall: `recall(name, depends_on, compute)` is `compute()`, or the array that it gave in
            an earlier run with the same data and the same `depends_on`.
        weights: The loop gives the algorithm a vector reward times these, as one number.
        preset: The family of defaults that the user chose, which all parts of a method follow.
    """

    observation_space: Space
    action_space: Space
    env: EnvFactory | None = None
    data: Episodes | None = None
    init: Policy | None = None
    task: TabularTask | None = None
    reward: Reward | None = None
    expert: Expert | None = None
    inputs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    sampler: Any = None
    recall: Recall = lambda name, depends_on, compute: compute()
    masked: bool = False
    preset: str = "auto"
    weights: Array | None = None

    @property
    def history(self) -> int:
        return spaces.history_of(self.observation_space)

    @property
    def schema(self) -> Schema | None:
        """The columns' names for the policy. Observations alone may be only some of its own."""
        own = self.data.schema if self.data and self.data.actions is not None else None
        return own or (self.init.schema if self.init else None)

    @property
    def objectives(self) -> tuple[Objective, ...]:
        """The environment's. Raises if it has only one reward."""
        assert self.env is not None
        return objectives_of(self.env)

    @property
    def has_joints(self) -> bool:
        """Whether the preset is for joints. It is for three or more continuous actions."""
        if self.preset != "auto":
            return self.preset == "joints"
        return isinstance(self.action_space, Box) and self.action_space.low.size >= 3

    def steps(self, *, need_next: bool = False) -> Sampler:
        """A sampler of the data's steps, as the algorithm observes them."""
        assert self.data is not None
        if not (steps := Sampler.of(self.data, self.history, need_next=need_next)).size:
            raise DataError(
                "This method needs next observations, and no step of the data has one. Record "
                "them, or with actions use GAIL or BC."
            )
        return steps

    def blank_step(self, *reward_shape: int) -> Transitions:
        """A batch of one step, with the shapes and types that a replay buffer must hold."""
        obs, flag = values.zeros(self.observation_space, 1), np.zeros(1, bool)
        if self.masked:
            size = spaces.choices(self.action_space)[1].sum()  # type: ignore[arg-type]
            obs = spaces.Masked(obs, np.ones((1, size), bool))
        action, reward = values.zeros(self.action_space, 1), np.zeros((1, *reward_shape), "f4")
        return Transitions(obs, action, reward, obs, flag, flag)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


class Input(NamedTuple):
    """An input of an algorithm's own: a keyword of `tacit.train`, and a flag of the command.

    Attributes:
        open: Makes what the algorithm gets of what the user gave, which from a flag is text.
        many: It is a list, and `open` is called for each entry.
        decides: The run depends on it, so it must be the same to resume.
    """

    name: str
    help: str
    open: Callable[[Any, Problem], Any] = lambda given, problem: given
    required: bool = False
    many: bool = False
    decides: bool = True


@spellings.released_flags
@dataclasses.dataclass(frozen=True)
class Inputs:
    """What an algorithm learns from. It is handed nothing else.

    Attributes:
        env: It acts in an environment. Otherwise an environment only serves to score it.
        reward: It reads rewards. Otherwise they are taken out of its batches and its data.
        data: It takes stored episodes.
        expert: It takes a live expert.
        model: It plans with the environment's transition probabilities, and doesn't act in it.
        own: Whatever else it takes.
        optional_data: It needs no stored episodes, but can use some.
    """

    env: bool = False
    reward: bool = False
    data: bool = False
    expert: bool = False
    model: bool = False
    own: tuple[Input, ...] = ()
    optional_data: bool = False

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


class Constant(Module, Generic[T]):
    """A part of a state that `update` never changes, such as a model. Checkpoints skip it."""

    value: T


class Algorithm(TracedSettings, abc.ABC, Generic[S]):
    """An immutable value whose fields are its settings. It does no I/O and steps no environment.

    The state `S` is a tree of arrays. `act` and `update` are compiled; the other methods run in
    plain Python, where NumPy is the cheaper way to build things.

    Attributes:
        inputs: What it learns from.
        metrics: The name and meaning of each number that `update` returns.
        action_spaces: The kinds of space that it can act in.
        vector_rewards: Whether it takes a reward with one number for each of several objectives.
        trainer: What runs its rounds, if they are not a rollout and an update.
        sections: The names, in the registry, of what it adds to a run's result and report.
    """

    inputs: ClassVar[Inputs]
    metrics: ClassVar[Mapping[str, str]] = {}
    action_spaces: ClassVar[tuple[type[Space], ...]] = spaces.ARRAY_SPACES
    vector_rewards: ClassVar[VectorRewards] = "never"
    trainer: ClassVar[type | None] = None
    sections: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        spellings.heed_released_flags(cls)

    def takes(self, name: str) -> bool:
        """Whether it can use `data`, `expert`, `reward`, `init`, or an input of that name."""
        inputs = self.inputs
        learnt = inputs.reward and self.vector_rewards != "only"
        data = inputs.data or inputs.optional_data
        usual = {"data": data, "expert": inputs.expert, "init": not inputs.model}
        return (usual | {"reward": learnt}).get(name, any(own.name == name for own in inputs.own))

    def check_given(self, given: Set[str]) -> None:
        """Raise if inputs of these names leave it with nothing to learn from, or with too much."""
        name, teachers = type(self).__name__, [k for k in ("data", "expert") if self.takes(k)]
        if {"data", "expert"} <= given:
            raise SettingError(f"{name} learns from stored episodes or a live expert, not both.")
        enough = {*teachers, *(own.name for own in self.inputs.own if own.required)}
        if teachers and not (given & enough or self.inputs.optional_data):
            flags = " or ".join(f"--{key} ({key}=)" for key in teachers)
            raise SettingError(f"{name} has nothing to learn from. Give {flags}.")

    def starting_policy(self, given: Policy) -> Policy:
        """What it goes on from, of the policy that a run is given."""
        if given.head.noise_size or "chunk" in given.settings:
            raise no_density(type(self).__name__, "flow" if given.head.noise_size else "chunked")
        return given.single().for_partner(None)

    @property
    def reads_actions(self) -> bool:
        """If not, the data is given to it as observations alone."""
        return True

    def fit_data(
        self, data: Episodes, obs_space: Space, action_space: Space, where: str
    ) -> Episodes:
        """The given episodes, in the run's spaces. `where` says whose those are."""
        data.check_actions(type(self).__name__)
        return data.fitted_to(obs_space, action_space, where)

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        """The algorithm and the problem as the run is to have them."""
        if problem.init is not None:  # With history, it observes windows.
            frame = spaces.frame_space(problem.observation_space)
            problem = problem.replace(
                observation_space=spaces.with_history(frame, problem.init.history)
            )
        if problem.reward is not None and problem.reward.history not in (1, problem.history):
            raise SettingError(
                f"The reward reads {problem.reward.history} observations, so it needs a policy "
                "with that --history."
            )
        resolved = self.resolve(problem)
        if problem.reward is not None:
            gamma = getattr(resolved, "gamma", None)
            problem = problem.replace(reward=problem.reward.for_discount(gamma))
        return resolved, problem

    def resolve(self, problem: Problem) -> Self:
        """With the defaults that depend on the problem filled in. Raises if it is unsuitable."""
        return self

    def trainer_for(self, problem: Problem) -> type | None:
        """`trainer`, unless that depends on the problem."""
        return self.trainer

    def notes(self, problem: Problem) -> tuple[str, ...]:
        """What the run tells the user of the choices that were made for them."""
        return ()

    @abc.abstractmethod
    def cadence(self, problem: Problem) -> Cadence: ...

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Any:
        """What `update` draws stored steps from: a `Sampler`, or a tree that holds some."""
        return None

    @abc.abstractmethod
    def init(self, problem: Problem, rng: np.random.Generator) -> S:
        """The first state."""

    def act(self, state: S, obs: Tree, key: jax.Array) -> Array:
        """Exploring actions for a batch of observations."""
        return self.behaviour_policy(state).sample(obs, key)

    def behaviour_policy(self, state: S) -> Policy:
        """The policy that explores, where that isn't the one that is scored."""
        return self.policy(state)

    @property
    def only_samples(self) -> bool:
        """Whether `act` is just a draw from the behaviour policy, which NumPy can make too."""
        return type(self).act is Algorithm.act

    @property
    def overlaps(self) -> bool:
        """Whether simulators may step during an update, under the behaviour policy before it."""
        return False

    @abc.abstractmethod
    def update(self, state: S, batch: Any, key: jax.Array, progress: Array) -> tuple[S, Metrics]:
        """One round of learning.

        `batch` is the round's `Transitions` along the axes (time, environment), or the sampler,
        or the pair of those if it has both. `progress` is the share of the run that is done.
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

    def metric_docs(self) -> Mapping[str, str]:
        return self.metrics

    def summary(self, state: S) -> dict[str, Any]:
        """Figures about the final policy, for `result.json`."""
        return {}


def alternatives(action_space: Space, vector_rewards: VectorRewards) -> str:
    """The names of the methods that learn from a simulator's rewards, and take these actions."""
    names = [
        name
        for name, cls in ((name, ALGORITHMS.find(name)) for name in list(ALGORITHMS))
        if cls.vector_rewards == vector_rewards and isinstance(action_space, cls.action_spaces)
    ]
    return " or ".join(names)


class NeuralAlgorithm(Algorithm[S]):
    """An algorithm whose policy is a network. A learner within it shares these settings."""

    history: int | None = setting(
        None,
        "How many of an episode's latest observations the policy sees. Default: 1, or as the "
        "starting policy or the learnt reward does.",
        at_least=1,
        at_most=64,
    )
    network: Code = setting(None, "The policy's network, if your own: make(inputs, outputs, key).")
    float_images: bool = setting(
        True, "Read floats from 0 to 1 or to 255 as an image, if they have a height and a width."
    )

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        for path, value, _ in self.documented():
            if path.endswith(".weights") and value:
                raise SettingError(
                    f"{type(self).__name__} gives its learner one reward. Leave out --{path}."
                )
        shared, init = self._shared("history")._shared("network"), problem.init
        if init is not None and shared.history not in (None, init.history):
            raise SettingError(
                f"The starting policy has a history of {init.history}, which can't become "
                f"{shared.history}. Leave out --history, or --init."
            )
        if init is not None and shared.network and "network" not in init.torso.settings:
            warnings.warn(
                "The starting policy keeps its own network, and not the one given.",
                TacitWarning,
                stacklevel=2,
            )
        history = shared.history or getattr(init or problem.reward, "history", 1)
        if not self.float_images:
            plain = images.without_floats(problem.observation_space)
            data = problem.data and problem.data.replace(observation_space=plain)
            problem = problem.replace(observation_space=plain, data=data)
        windows = spaces.with_history(problem.observation_space, history)
        memory = problem.env and problem.env.adapt(FrameStack(spaces.Frozen(windows)))
        if isinstance(memory, TakingTurns) and (
            problem.data or (self.trainer and self.inputs.data)
        ):
            raise SettingError(
                "Recorded steps of both seats would mix them in one history. Learn one seat, "
                "beside --partners, or leave out --history."
            )
        filled = shared.replace(history=history)._shared("history")
        return Algorithm.prepare(filled, problem.replace(observation_space=windows))

    def new_policy(
        self, problem: Problem, hidden: Sequence[int], rng: np.random.Generator, **options: Any
    ) -> Policy:
        """An untrained policy, on the user's network if there is one. See `Policy.create`."""
        both = problem.observation_space, problem.action_space
        if options.get("examples") is None and _has_token_bounds(problem.action_space):
            warnings.warn(
                f"Exploration spans the bounds of {spaces.describe(problem.action_space)}. If they "
                "only stand for having none, give the real ones, or infinite ones.",
                TacitWarning,
                stacklevel=2,
            )
        return Policy.create(*both, hidden, rng, network=self.network, **options)

    def overruled(self, problem: Problem, *, critics: bool) -> Self:
        """Warn of settings that the starting policy overrules, and take on its own.

        With `critics` they stay as they are, since they still shape those.
        """
        own = {} if problem.init is None else problem.init.settings
        defaults, values = type(self)().to_dict(), self.to_dict()
        actual = {
            name: own[name]
            for name in ("hidden", "activation", "flow")
            if name in own and name in values
        }
        for name, value in actual.items():
            if values[name] != defaults[name] and getattr(self, name) != value:
                effect = "shapes only the critics" if critics else "has no effect"
                warnings.warn(
                    f"The starting policy has {name}={value}, and keeps that. So "
                    f"{name}={getattr(self, name)} {effect}.",
                    TacitWarning,
                    stacklevel=2,
                )
        return self if critics else self.replace(**actual)

    def _shared(self, name: str) -> Self:
        found = {path: value for path, value, _ in self.documented() if path.split(".")[-1] == name}
        if len(given := set(found.values()) - {None}) > 1:
            raise SettingError(f"{' and '.join(found)} are one setting. Give it once.")
        return self.replace(**dict.fromkeys(found, given.pop())) if given else self


def _has_token_bounds(space: Space) -> bool:
    """Whether a bound is a million or a higher power of ten, as people write for no bound."""
    powers = 10.0 ** np.arange(6, 38)
    return isinstance(space, Box) and bool(np.isclose(space.high.reshape(-1, 1), powers).any())


class Learner(NeuralAlgorithm[S]):
    """An algorithm that maximises a reward, and so can maximise one that is still being learnt."""

    gamma: float | None = setting(0.99, "The discount.", at_least=0, at_most=1)

    inputs: ClassVar = Inputs(env=True, reward=True)
    off_policy: ClassVar[bool] = False

    def for_learnt_reward(self, problem: Problem) -> Self:
        """With the defaults that suit a reward which keeps changing."""
        return self

    def update_with(
        self, reward_fn: RewardFn, state: S, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[S, Metrics]:
        """`update`, on steps whose rewards `reward_fn` decides."""
        rewards, figures = reward_fn(batch.flattened())
        batch = batch._replace(reward=rewards.reshape(batch.terminated.shape))
        state, metrics = self.update(state, batch, key, progress)
        return state, metrics | figures
