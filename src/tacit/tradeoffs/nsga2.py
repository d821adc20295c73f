"""NSGA-II over the weights of a policy network (Deb et al. 2002)."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import moocore
import numpy as np

from tacit.core import seeds
from tacit.core.arrays import Array, to_host
from tacit.core.errors import SettingError
from tacit.core.objectives import scales
from tacit.core.settings import MOST, setting
from tacit.core.stacks import member
from tacit.envs.agents import PolicyAgent
from tacit.envs.factory import objectives_of
from tacit.envs.rollouts import as_episodes, play
from tacit.envs.trials import trials
from tacit.nn import Policy
from tacit.rl import Cadence, Constant, Inputs, Metrics, NeuralAlgorithm, Problem, Trainer

_RANDOM_EPISODES = 32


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


def ranking(returns: np.ndarray) -> np.ndarray:
    """The rows from the fittest on: by their front, and within one from the least crowded.

    A row that equals an earlier one comes after all that differ, or copies would take over.
    """
    firsts = np.sort(np.unique(returns, axis=0, return_index=True)[1])
    fronts, room = np.full(len(returns), np.inf), np.zeros(len(returns))
    fronts[firsts] = moocore.pareto_rank(returns[firsts], maximise=True)
    for front in np.unique(fronts[firsts]):
        room[fronts == front] = crowding(returns[fronts == front])
    return np.lexsort((-room, fronts))


class Generations(Trainer):
    """Its rounds are whole episodes, and every generation starts new ones."""

    cannot_record = "keeps no steps to record. Use `tacit collect` on a point"

    def start(self) -> None:
        assert self.problem.env is not None
        self._env = self.problem.env
        self.path = "host" if self._env.compiled is None else "compiled"
        rng, seed = seeds.generator(self.seed, "init"), seeds.derive(self.seed, "random")
        untrained = Policy.create(self._env.observation_space, self._env.action_space, (), rng)
        agent, horizon = PolicyAgent(untrained, deterministic=False), self.algorithm.horizon
        data = as_episodes(self._env, list(play(self._env, agent, _RANDOM_EPISODES, seed, horizon)))
        self._state = self.algorithm.init(self.problem.replace(data=data), rng)

    def advance(self, rounds: int) -> list[dict[str, float]]:
        return [self._generation() for _ in range(max(1, min(rounds, self.rounds - self.done)))]

    def _generation(self) -> dict[str, float]:
        algorithm, seed = self.algorithm, seeds.derive(self.seed, "generation", self.done)
        agents = PolicyAgent(algorithm.contestants(self.state))
        returns = trials(self._env, agents, algorithm.trials, seed, algorithm.horizon)
        key, progress = seeds.key(seed, "breeding"), self.done / self.rounds
        self._state, metrics = algorithm.update(self.state, returns, key, progress)
        self.done += 1
        return {name: float(value) for name, value in metrics.items()}


class NSGA2(NeuralAlgorithm[State]):
    """NSGA-II: evolve a population of policies towards the Pareto front.

    A round is a generation, in which the survivors and their children all play the same new
    episodes. Its `update` is given their returns, and runs in NumPy.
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
        "Trials are cut here, and count as this many steps. Default: the time limit, or 1,000.",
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
        return Cadence(generations * episodes * horizon, horizon, episodes)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        """`problem.data` is some random play, from which the observations take their scale."""
        pattern = self.new_policy(problem, self.hidden, rng, log_std=-2.0)
        obs = problem.steps().all().observation
        pattern = pattern.replace(encoder=pattern.encoder.updated(obs))
        size = sum(leaf.size for leaf in jax.tree.leaves(pattern.torso))
        genomes = rng.uniform(-1, 1, (2 * self.population, size)).astype(np.float32)
        divisors = scales(problem.objectives)
        returns = np.zeros((self.population, len(divisors)), np.float32)
        return State(pattern, genomes, returns, Constant(divisors))

    def update(
        self, state: State, batch: Array, key: Any, progress: Array
    ) -> tuple[State, Metrics]:
        """`batch` is the returns of `contestants`, along the axes (policy, episode, objective)."""
        returns = batch.mean(axis=1, dtype=np.float32)
        # Children come first, so that one which equals a parent takes its place: that drift is
        # what carries a population across a plateau.
        fittest = (len(returns) - 1 - ranking(returns[::-1]))[: self.population]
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
