"""NSGA-II over the weights of a policy network (Deb et al. 2002)."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax
import moocore
import numpy as np
from gymnasium.spaces import Box

from tacit.core import seeds
from tacit.core.arrays import Array, to_host
from tacit.core.errors import SettingError
from tacit.core.objectives import scales
from tacit.core.settings import MOST, setting
from tacit.core.stacks import member
from tacit.envs.agents import PolicyAgent
from tacit.envs.factory import objectives_of
from tacit.envs.rollouts import as_episodes, play
from tacit.envs.trials import Outcomes, outcomes
from tacit.nn import Policy
from tacit.rl import Cadence, Constant, Inputs, Metrics, NeuralAlgorithm, Problem, Trainer
from tacit.tradeoffs.constants import working_range

_RANDOM_EPISODES = 32
_MOST_HOST_STEPS, _MOST_COMPILED_STEPS = 1_000_000, 100_000_000
_CROSSOVER_INDEX = 15
_MUTATION_RANGE = 30
"""The largest spread of a child's mutation over the smallest."""
_UNLIMITED_HORIZON = 1000


class State(NamedTuple):
    """The population between two generations.

    Attributes:
        pattern: A policy that lacks only its weights.
        genomes: A row of weights for each survivor, and then for each child.
        returns: The survivors' mean returns in the last generation.
    """

    pattern: Policy
    genomes: Array
    returns: Array
    scales: Constant[Array]


def crowding(returns: np.ndarray) -> np.ndarray:
    """Each point's distance between its two neighbours, summed over the objectives."""
    order = returns.argsort(axis=0, kind="stable")
    ranked = np.take_along_axis(returns, order, axis=0)
    gaps = np.full(returns.shape, np.inf)
    gaps[1:-1] = (ranked[2:] - ranked[:-2]) / np.maximum(ranked[-1] - ranked[0], 1e-30)
    return np.take_along_axis(gaps, order.argsort(axis=0), axis=0).sum(axis=1)


def ranking(returns: np.ndarray, behaviours: np.ndarray | None = None) -> np.ndarray:
    """The rows from the fittest on: by their front, and within one from the least crowded.

    A row that equals an earlier one comes after all that differ, or copies would take over. Where
    rewards are sparse that is most rows, and they go by the novelty of their `behaviours`.
    """
    firsts = np.sort(np.unique(returns, axis=0, return_index=True)[1])
    fronts, room = np.full(len(returns), np.inf), np.zeros(len(returns))
    fronts[firsts] = moocore.pareto_rank(returns[firsts], maximise=True)
    for front in np.unique(fronts[firsts]):
        room[fronts == front] = crowding(returns[fronts == front])
    order = np.lexsort((-room, fronts))
    if behaviours is None:
        return order
    return np.array(by_novelty(behaviours, order[: len(firsts)].tolist()))


def by_novelty(behaviours: np.ndarray, chosen: list[int]) -> list[int]:
    """The rows that are `chosen`, and then always the one that is furthest from all before it."""
    points = behaviours / np.maximum(behaviours.std(axis=0), 1e-30)
    gaps, order = np.full(len(points), np.inf), list[int]()
    for place in range(len(points)):
        order.append(row := chosen[place] if place < len(chosen) else int(gaps.argmax()))
        gaps = np.minimum(gaps, np.square(points - points[row]).sum(axis=1))
        gaps[row] = -1
    return order


class Generations(Trainer):
    """Its rounds are whole episodes, so `round_steps` and `rounds` follow how long those last."""

    cannot_record = "keeps no steps to record. Use `tacit collect` on a point"

    def start(self) -> None:
        assert self.problem.env is not None
        self._env = self.problem.env
        self.path = "host" if self._env.compiled is None else "compiled"
        rng, seed = seeds.generator(self.seed, "init"), seeds.derive(self.seed, "random")
        space: Any = self._env.action_space
        space = working_range(self._env, self.seed) if isinstance(space, Box) else space
        untrained = Policy.create(self._env.observation_space, space, (), rng)
        agent, horizon = PolicyAgent(untrained, deterministic=False), self.algorithm.horizon
        data = as_episodes(self._env, list(play(self._env, agent, _RANDOM_EPISODES, seed, horizon)))
        self._state = self.algorithm.init(self.problem.replace(data=data, action_space=space), rng)
        self._taken, self._most_round_steps = 0, self.round_steps
        self._plan(math.ceil(self.cadence().envs * data.lengths.mean()))

    @property
    def steps_done(self) -> int:
        return self._taken

    def snapshot(self) -> dict[str, np.ndarray]:
        return super().snapshot() | {"steps": np.array([self._taken, self.round_steps])}

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        """A checkpoint with no count of steps has had every episode charged in full."""
        super().restore(done, snapshot)
        charged = np.array([done, 1]) * self._most_round_steps
        self._taken, latest = snapshot.get("steps", charged).tolist()
        self._plan(latest)

    def _plan(self, round_steps: int) -> None:
        self.round_steps = round_steps
        self.rounds = self.done + max(0, math.ceil((self.steps - self._taken) / round_steps))

    def advance(self, rounds: int) -> list[dict[str, float]]:
        return [self._generation()]

    def _generation(self) -> dict[str, float]:
        algorithm, seed = self.algorithm, seeds.derive(self.seed, "generation", self.done)
        agents = PolicyAgent(algorithm.contestants(self.state))
        batch = outcomes(self._env, agents, algorithm.trials, seed, algorithm.horizon)
        key, progress = seeds.key(seed, "breeding"), self._taken / self.steps
        self._state, metrics = algorithm.update(self.state, batch, key, progress)
        self.done, self._taken = self.done + 1, self._taken + (steps := int(batch.lengths.sum()))
        self._plan(steps)
        return {"step": self._taken} | {name: float(value) for name, value in metrics.items()}


class NSGA2(NeuralAlgorithm[State]):
    """NSGA-II: evolve a population of policies towards the Pareto front.

    A round is a generation, in which the survivors and their children all play the same new
    episodes. Its `update` is given their outcomes, and runs in NumPy.
    """

    population: int = setting(
        100, "Survivors of a generation, and their children.", at_least=2, at_most=100_000
    )
    trials: int | None = setting(
        None,
        "Episodes that each policy plays in a generation. Default: 32 if compiled, else 1.",
        at_least=1,
        at_most=MOST,
    )
    horizon: int | None = setting(
        None,
        "Trials are cut here. Default: the time limit, or 1,000.",
        at_least=1,
    )
    hidden: tuple[int, ...] = setting((16,), "Widths of the hidden layers.", at_least=1)
    crossover: float = setting(
        0.5, "The chance that a child has two parents.", at_least=0, at_most=1
    )
    mutation: float = setting(0.3, "The largest spread of a child's mutation.", at_least=0)

    inputs: ClassVar = Inputs(env=True, reward=True)
    vector_rewards: ClassVar = "only"
    trainer: ClassVar = Generations
    sections: ClassVar = ("front",)
    metrics: ClassVar = {
        "undominated": "How many different survivors no other policy of the generation dominates.",
        "turnover": "The share of the survivors that are the generation's children.",
    }

    def resolve(self, problem: Problem) -> Self:
        assert problem.env is not None
        objectives_of(problem.env)
        if problem.init is not None:
            raise SettingError(
                "NSGA2 can't start from a policy: it needs a varied population. Leave out --init."
            )
        _, horizon, envs = self.cadence(problem)
        return self.fill(trials=envs // (2 * self.population), horizon=horizon)

    def cadence(self, problem: Problem) -> Cadence:
        env = problem.env
        trials, generations = (32, 300) if env and env.compiled is not None else (1, 40)
        horizon = self.horizon or (env and env.time_limit) or _UNLIMITED_HORIZON
        episodes = 2 * self.population * (self.trials or trials)
        most = _MOST_COMPILED_STEPS if env and env.compiled is not None else _MOST_HOST_STEPS
        return Cadence(min(generations * episodes * horizon, most), horizon, episodes)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        """`problem.data` is some random play, from which the observations take their scale."""
        assert problem.env is not None
        pattern = self.new_policy(problem, self.hidden, rng, log_std=-2.0)
        pattern = pattern.with_action_space(problem.env.action_space)
        obs = problem.steps().all().observation
        pattern = pattern.replace(encoder=pattern.encoder.updated(obs))
        size = sum(leaf.size for leaf in jax.tree.leaves(pattern.torso))
        genomes = rng.uniform(-1, 1, (2 * self.population, size)).astype(np.float32)
        divisors = scales(problem.objectives)
        returns = np.zeros((self.population, len(divisors)), np.float32)
        return State(pattern, genomes, returns, Constant(divisors))

    def update(
        self, state: State, batch: Outcomes, key: Any, progress: Array
    ) -> tuple[State, Metrics]:
        """`batch` is how the `contestants` did. A policy's behaviour is what it sees on average."""
        returns, obs = batch.returns.mean(axis=1, dtype=np.float32), batch.means.mean(axis=1)
        # Children come first, so that one which equals a parent takes its place: that drift is
        # what carries a population across a plateau.
        fittest = (len(returns) - 1 - ranking(returns[::-1], obs[::-1]))[: self.population]
        survivors = state.genomes[fittest]
        children = self._breed(survivors, np.random.default_rng(np.asarray(key)))
        metrics = {
            "undominated": moocore.is_nondominated(returns[fittest], maximise=True).sum(),
            "turnover": (fittest >= self.population).mean(),
        }
        genomes = np.concatenate([survivors, children])
        return state._replace(genomes=genomes, returns=returns[fittest]), metrics

    def contestants(self, state: State) -> Policy:
        """The policies of the next generation, stacked: the survivors, and then their children."""
        count, pattern = len(state.genomes), state.pattern
        leaves, structure = jax.tree.flatten(pattern.torso)
        parts = np.split(state.genomes, np.cumsum([leaf.size for leaf in leaves[:-1]]), axis=1)
        shaped = (p.reshape(count, *leaf.shape) for p, leaf in zip(parts, leaves, strict=True))
        stack = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *leaf.shape)), pattern)
        return stack.replace(torso=jax.tree.unflatten(structure, shaped))

    def survivors(self, state: State) -> list[Policy]:
        stack = self.contestants(state)
        return [to_host(member(stack, index)) for index in range(self.population)]

    def policy(self, state: State) -> Policy:
        """The survivor that did best at equal weights."""
        best = (state.returns / state.scales.value).sum(axis=1).argmax()
        return to_host(member(self.contestants(state), best))

    def _breed(self, ranked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Binary tournaments, simulated binary crossover, and Gaussian mutation."""
        count = len(ranked)
        mothers, fathers = ranked[rng.integers(count, size=(2, 2, count)).min(axis=0)]
        draws = rng.random(ranked.shape, np.float32)
        spread = np.where(draws < 0.5, 2 * draws, 0.5 / (1 - draws)) ** (1 / (_CROSSOVER_INDEX + 1))
        crossed = (rng.random((count, 1)) < self.crossover) & (rng.random(ranked.shape) < 0.5)
        blends = (mothers + fathers + spread * (fathers - mothers)) / 2
        sizes = self.mutation * _MUTATION_RANGE ** -rng.random((count, 1))
        mutations = sizes * rng.standard_normal(ranked.shape, np.float32)
        children = np.where(crossed, blends, mothers) + mutations
        return children.clip(-1, 1).astype(np.float32)
