"""What the tabular methods share: a reward under which a soft planner goes where the expert did.

Each update plans for the current reward and follows expected − demonstrated state frequencies, plus
(λ/*m*)·(*r* − *r̄*) for *m* demonstrations. That term is a Gaussian prior around *r̄*. Without one
there is often no optimum: a state that the expert never visited would fall for ever.
"""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete

from tacit.core import spaces
from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.settings import setting
from tacit.data.episodes import Episodes
from tacit.envs.tabular.dynamics import Dynamics
from tacit.envs.tabular.graph import Graph
from tacit.envs.tabular.task import TabularTask
from tacit.inverse import demonstrations, lbfgs
from tacit.inverse.choices import Choices
from tacit.inverse.fitting import MOST_ROUNDS, Fit, Groups, LikelihoodTrainer
from tacit.inverse.likelihood import ChoiceModel
from tacit.inverse.related import RELATED, all_episodes, problem_of
from tacit.inverse.routes import Routes
from tacit.nn import Policy, Reward
from tacit.rl import (
    Algorithm,
    Cadence,
    Constant,
    Input,
    Inputs,
    Metrics,
    Problem,
    planning,
    tabular,
)

Soft: TypeAlias = Literal["causal", "maxent"]

_MOST_UPDATES = 1000


def _graph(problem: Problem) -> Graph:
    if not isinstance(graph := problem.env and problem.env.compiled, Graph):
        raise SettingError("--turns and --nodes are for a graph. Give its links as --env.")
    return graph


TURNS = Input(
    "turns",
    "On a graph, a table of the turns' features: from, via, to, and a column for each.",
    lambda given, problem: _graph(problem).with_turns(given),
)
NODES = Input(
    "nodes",
    "On a graph, a table of node, x and y, to draw it.",
    lambda given, problem: _graph(problem).with_places(given),
    decides=False,
)

_FOR_WEIGHTS = (
    "For those, give related tasks as episodes, and leave out --regularisation and --likelihood."
)


class Inference(Module):
    """One inference. The reward is `prior + basis @ position`, and no basis means the identity."""

    dynamics: Dynamics
    frequencies: Array
    weights: Array
    basis: Array | None
    prior: Array
    regularisation: Array
    firmness: Array
    """What λ is multiplied by in each state."""
    obs_space: spaces.Frozen = eqx.field(static=True)
    action_space: spaces.Frozen = eqx.field(static=True)
    others: tuple[tuple[Dynamics, Array], ...] = ()
    """Further dynamics in which episodes were pooled, each with its own `weights`."""

    def rewards(self, position: Array) -> Array:
        return self.prior + (position if self.basis is None else self.basis @ position)


class State(NamedTuple):
    search: lbfgs.Search
    inference: Constant[Inference]

    @property
    def rewards(self) -> Array:
        return self.inference.value.rewards(self.search.position)


class Matching(Algorithm[State]):
    gamma: float = setting(1.0, "The discount.", above=0, at_most=1)
    regularisation: float | None = setting(
        None,
        "λ, the pull towards a reward of 0. Default: 1 over an episode's discounted length, "
        "which is a standard normal prior.",
        at_least=0,
    )
    basis: Literal["states", "features", "symbols"] | None = setting(
        None,
        "Infer a number for each state, for each of the task's features, or for each symbol of "
        "its map. Default: features if it has any, else states.",
    )
    likelihood: bool | None = setting(
        None,
        "Fit the features' weights by maximum likelihood, with standard errors, and not by "
        "matching frequencies. Default: with features, unless `regularisation` is given.",
    )
    stationary: bool = setting(False, "Model the expert as using its first step's policy always.")
    tolerance: float = setting(1e-4, "Stop once the gradient is smaller than this.", above=0)

    inputs: ClassVar = Inputs(model=True, data=True, own=(TURNS, NODES))
    sections: ClassVar = ("weights", "tabular")
    action_spaces: ClassVar = (Discrete,)
    metrics: ClassVar = {
        "frequency_gap": "Half the summed distance of expected from demonstrated frequencies.",
        "gradient": "The sum of the gradient's absolute values. At the optimum it is 0.",
    }

    @property
    @abc.abstractmethod
    def planner(self) -> Soft: ...

    def resolve(self, problem: Problem) -> Self:
        if graph_of(problem) is not None:
            plain: dict[str, Any] = {"gamma": 1.0, "regularisation": None, "stationary": False}
            plain |= {"basis": "features", "likelihood": True}
            resolved = self.fill(basis="features", likelihood=True)
            if changed := [name for name in plain if getattr(resolved, name) != plain[name]]:
                raise SettingError(f"{changed[0]} has no meaning on a graph. Leave it out.")
            return resolved
        task = task_of(problem)
        if problem.data is not None:
            demonstrations.check(problem.data, task)
        for number, related in enumerate(problem.inputs.get("related", ())):
            if isinstance(related, Episodes):
                own = task_of(problem_of(related, problem))
                demonstrations.check(related, own, f"related task {number}")
        resolved = self.fill(basis="states" if task.features is None else "features")
        are_episodes = all(isinstance(own, Episodes) for own in problem.inputs.get("related", ()))
        can = resolved.basis == "features" and self.regularisation is None and are_episodes
        if (resolved := resolved.fill(likelihood=can)).likelihood and not can:
            raise SettingError("likelihood needs features and episodes, and no regularisation.")
        if not (resolved.likelihood and task.features is not None):
            resolved.features(task)
        return resolved

    def notes(self, problem: Problem) -> tuple[str, ...]:
        unread = f"It matches frequencies, and so gives no weights. {_FOR_WEIGHTS}"
        return (unread,) * (self.basis == "features" and not self.likelihood)

    def trainer_for(self, problem: Problem) -> type | None:
        return LikelihoodTrainer if self.likelihood else None

    def choice_model(self, problem: Problem) -> tuple[ChoiceModel, Groups | None]:
        """For all the run's episodes, and their groups if each has weights of its own."""
        parts, planning = all_episodes(problem), (self.planner, self.gamma, self.stationary)
        if (graph := graph_of(problem)) is not None:
            return Routes(graph, Episodes.concatenate(parts)), None
        return Choices(problem, [problem_of(part, problem) for part in parts], *planning), None

    def cadence(self, problem: Problem) -> Cadence:
        return Cadence(steps=MOST_ROUNDS if self.likelihood else _MOST_UPDATES, horizon=1)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        return self.start(problem, problem.data, regularisation=self.regularisation)

    def update(
        self, state: State, batch: None, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        return self._descend(state)

    def finished(self, state: State) -> Array:
        return abs(state.search.gradient).sum() < self.tolerance

    def policy(self, state: State | Fit) -> Policy:
        if isinstance(state, Fit):
            return state.policy
        given = state.inference.value
        probabilities = self.probabilities(given.dynamics, state.rewards)
        return tabular.as_policy(probabilities, given.obs_space.space, given.action_space.space)

    def reward(self, state: State | Fit) -> Reward:
        if isinstance(state, Fit):
            return state.reward
        given = state.inference.value
        both = given.obs_space.space, given.action_space.space
        return tabular.as_reward(state.rewards, given.dynamics, *both)

    def metric_docs(self) -> Mapping[str, str]:
        fitted = {"mean_log_likelihood": "The log-likelihood of an episode, on average."}
        return fitted if self.likelihood else self.metrics

    def summary(self, state: State | Fit) -> dict[str, Any]:
        if isinstance(state, Fit):
            return {"regularisation": None, **state.figures}
        strength = float(f"{state.inference.value.regularisation:.6g}")
        return {"regularisation": strength, "converged": bool(self.finished(state))}

    def start(
        self,
        problem: Problem,
        data: Episodes | None,
        prior: np.ndarray | None = None,
        regularisation: float | None = None,
    ) -> State:
        """An inference from `prior`. With no data, it has finished."""
        task = task_of(problem)
        dynamics, basis = task.dynamics, self.features(task)
        zeros = np.zeros(dynamics.shape[1])
        search = lbfgs.start(len(zeros) if basis is None else basis.shape[1])
        if data is None:
            search = search._replace(gradient=0 * search.gradient)
            shown = demonstrations.Visits(zeros, np.zeros(dynamics.horizon))
        else:
            shown = demonstrations.visits(data, task, self.gamma)
        # A terminal reward comes once, yet must outweigh a whole episode of other rewards. So its
        # prior is wider by an episode's length.
        firmness = np.where(dynamics.terminal, self.unit_prior(task) ** 2, 1)
        if self.basis == "features" and self.regularisation is None:
            firmness = firmness / len(firmness)  # It is on the weights, however many share them.
        firmness = firmness / (1 if data is None else len(data))
        strength = np.float32(self.unit_prior(task) if regularisation is None else regularisation)
        both = spaces.Frozen(problem.observation_space), spaces.Frozen(problem.action_space)
        prior = zeros if prior is None else prior
        inference = Inference(dynamics, *shown, basis, prior, strength, firmness, *both)
        return State(search, Constant(inference))

    def infer(self, state: State) -> np.ndarray:
        """Each state's reward at the end of a whole inference."""
        return np.asarray(_infer(self.replace(regularisation=None), state))

    def probabilities(self, dynamics: Dynamics, rewards: Array) -> np.ndarray:
        """The soft planner's policy at the first step."""
        return np.asarray(_first_step(dynamics, rewards, self.planner, np.float32(self.gamma)))

    def unit_prior(self, task: TabularTask) -> float:
        """The λ that gives each state's reward a prior variance of 1."""
        return float(1 / (self.gamma ** np.arange(task.dynamics.horizon)).sum())

    def features(self, task: TabularTask) -> np.ndarray | None:
        """Orthogonal columns that peak at ±1, so that the given ones' units don't matter."""
        if self.basis == "states":
            return None
        given = task.features
        if self.basis == "symbols":
            given = task.grid and task.grid.symbols[:, None] == np.unique(task.grid.symbols)
        if given is None or not given.any():
            raise SettingError(
                f"The task has no {self.basis}. Add them, or use the basis 'states'."
            )
        if given.ndim > 2:
            raise SettingError(
                f"Features of actions are fitted by likelihood alone. {_FOR_WEIGHTS}"
            )
        given = given[:, given.any(axis=0)].astype(float)
        columns, sizes, _ = np.linalg.svd(given / abs(given).max(axis=0), full_matrices=False)
        columns = columns[:, sizes > 1e-6 * sizes[0]]
        return columns / abs(columns).max(axis=0)

    def _visits(self, rewards: Array, dynamics: Dynamics, weights: Array) -> Array:
        action_rewards = dynamics.action_rewards(rewards)
        _, policy = planning.solve(dynamics, action_rewards, self.planner, self.gamma)
        flow = planning.occupancy(dynamics, policy[0] if self.stationary else policy, weights)
        return dynamics.visits(flow)

    def _descend(self, state: State) -> tuple[State, Metrics]:
        search, given = state.search, state.inference.value
        pull = given.regularisation * given.firmness
        rewards = given.rewards(search.position + search.step)
        tasks = (given.dynamics, given.weights), *given.others
        expected = sum(self._visits(rewards, *task) for task in tasks)
        gradient = expected - given.frequencies + pull * (rewards - given.prior)
        # A state's reward matters about as much as the state is visited.
        curvature = (expected + given.frequencies) / 2 + pull + 1e-6
        if given.basis is not None:
            gradient, curvature = gradient @ given.basis, curvature @ given.basis**2
        search = lbfgs.advance(search, gradient, curvature)
        return state._replace(search=search), {
            "frequency_gap": jnp.abs(expected - given.frequencies).sum() / 2,
            "gradient": jnp.abs(search.gradient).sum(),
        }


class AcrossTasks(Matching):
    """A method that also learns from related tasks, with either planner."""

    backup: Soft = setting("causal", "Maximum causal entropy (2010), or maximum entropy (2008).")

    inputs: ClassVar = Inputs(model=True, data=True, own=(RELATED, TURNS, NODES))

    @property
    def planner(self) -> Soft:
        return self.backup


def graph_of(problem: Problem) -> Graph | None:
    """With the tables that were given beside it."""
    if not isinstance(graph := problem.env and problem.env.compiled, Graph):
        return None
    if turned := problem.inputs.get("turns"):
        graph = dataclasses.replace(turned, places=graph.places)
    placed = problem.inputs.get("nodes")
    return dataclasses.replace(graph, places=placed.places) if placed else graph


def task_of(problem: Problem) -> TabularTask:
    assert problem.task is not None
    return problem.task


@eqx.filter_jit
def _infer(method: Matching, state: State) -> Array:
    def goes_on(loop: tuple[State, Array]) -> Array:
        return ~method.finished(loop[0]) & (loop[1] < _MOST_UPDATES)

    def body(loop: tuple[State, Array]) -> tuple[State, Array]:
        return method._descend(loop[0])[0], loop[1] + 1

    return jax.lax.while_loop(goes_on, body, (state, 0))[0].rewards


@eqx.filter_jit
def _first_step(dynamics: Dynamics, rewards: Array, planner: Soft, gamma: Array) -> Array:
    return planning.solve(dynamics, dynamics.action_rewards(rewards), planner, gamma)[1][0]


class MaxEntIRL(Matching):
    """Maximum entropy IRL: infer each state's reward, where moves are known and certain.

    Ziebart, Maas, Bagnell and Dey 2008.
    """

    @property
    def planner(self) -> Soft:
        return "maxent"


class MCEIRL(Matching):
    """Maximum causal entropy IRL: infer each state's reward, where transitions are known.

    Ziebart, Bagnell and Dey 2010.
    """

    @property
    def planner(self) -> Soft:
        return "causal"
