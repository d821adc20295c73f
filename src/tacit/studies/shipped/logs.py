"""Stages that make logs of mixed quality, and set estimates from them against the truth."""

import dataclasses
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tacit
from tacit.core import arrays, seeds, trees
from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.envs import agents, factory
from tacit.envs.factory import EnvFactory
from tacit.envs.rollouts import as_episodes, play
from tacit.nn.agent import Agent
from tacit.nn.policy import Policy
from tacit.nn.torsos import MLP
from tacit.offline import estimation
from tacit.offline.fqe import FQE
from tacit.offline.monte_carlo import discounted_returns
from tacit.rl import Algorithm
from tacit.rl.ppo import PPO

_SPELL, _LAPSES = 10, 0.6


def noisy_agent(policy: Policy | PathLike, env: EnvFactory, noise: float) -> Agent:
    plain = agents.as_agent(agents.as_policy(policy), env)
    return agents.noisy(plain, env.action_space, noise)


def noisy_log(expert: Any, env: str, noises: Sequence[float], steps: int, seed: int) -> Episodes:
    """Equal numbers of the expert's steps at each level of action noise."""
    found, segments = factory.resolve(env), []
    for number, noise in enumerate(noises):
        episodes = play(found, noisy_agent(expert, found, noise), steps, seeds.derive(seed, number))
        segments += _first_steps(episodes, steps // len(noises))
    return as_episodes(found, segments)


class _Spells(Module):
    """In six spells of ten, it holds one random action in place of the agent's."""

    agent: Agent
    low: Array
    high: Array

    def initial_state(self, copies: int) -> Tree:
        held = np.zeros((copies, len(self.low)), np.float32)
        return np.zeros(copies, np.int32), np.zeros(copies, bool), held

    def step(self, state: Tree, obs: Tree, key: Any) -> tuple[Tree, Array]:
        time, lapsed, held = state
        draws = arrays.uniform(key, (len(held), 1 + len(self.low)))
        xp, begins = arrays.namespace(draws), time % _SPELL == 0
        lapsed = xp.where(begins, draws[:, 0] < _LAPSES, lapsed)
        held = xp.where(begins[:, None], self.low + (self.high - self.low) * draws[:, 1:], held)
        _, own = self.agent.step(None, obs, key)
        return (time + 1, lapsed, held), xp.where(lapsed[:, None], held, own)


def spells_log(expert: Any, env: str, steps: int, seed: int) -> Episodes:
    found = factory.resolve(env)
    bounds: Any = found.action_space
    agent = _Spells(noisy_agent(expert, found, 0), bounds.low, bounds.high)
    return as_episodes(found, _first_steps(play(found, agent, steps, seed), steps))


def replay_log(env: str, steps: int, seed: int, learner: Algorithm[Any] | None = None) -> Episodes:
    """What a learner saw in its first steps. PPO's rounds are of 2,000, so that they add up."""
    with tempfile.TemporaryDirectory() as folder:
        path, learner = Path(folder) / "log", learner or PPO(horizon=125, epochs=10)
        tacit.train(learner, env, steps=steps, seed=seed, record=path, evaluations=0, episodes=1)
        return tacit.load(path)


def oracle_log(
    expert: Any, env: str, noises: Sequence[float], steps: int, gamma: float, seed: int
) -> dict[str, Any]:
    """A noisy log whose episodes ran on to twice their limit, to learn their true `returns`."""
    found = factory.resolve(env)
    limit = found.time_limit
    assert limit is not None
    long = noisy_log(expert, f"{env},max_episode_steps={2 * limit}", noises, 2 * steps, seed)
    early = np.arange(long.steps) - np.repeat(long.starts, long.lengths) < limit
    segments = [trees.take(episode.transitions(), np.s_[:limit]) for episode in long]
    return {
        "log": as_episodes(found, segments),
        "returns": discounted_returns(long, gamma)[early],
    }


def _first_steps(episodes: Iterable[Transitions], steps: int) -> list[Transitions]:
    kept = []
    for episode in episodes:
        kept.append(trees.take(episode, np.s_[:steps]))
        if (steps := steps - episode.size) <= 0:
            break
    return kept


def judge(
    expert: Any,
    env: str,
    log: Episodes,
    method: FQE,
    episodes: int,
    seed: int,
    noise: float = 0.0,
    damage: float = 0.0,
) -> dict[str, float]:
    """A worsened expert's discounted return: as the log has it, and as the environment does."""
    found = factory.resolve(env)
    agent = noisy_agent(_damaged(agents.as_policy(expert), damage, seed), found, noise)
    true = _discounted(agent, found, method.gamma, episodes, seed)
    log = log.fitted_to(found.observation_space, found.action_space, env)
    estimate = estimation.evaluate_on_log(agent, log, method, seed, progress=False)
    figures = {"estimated": estimate.mean, "lower bound": estimate.interval[0]}
    return {"true": true, **figures, "trusted": float(estimate.trusted)}


def true_value(policy: Policy, env: str, gamma: float, episodes: int, seed: int) -> float:
    """The discounted return past any time limit, until a step counts for under 1%."""
    found = factory.resolve(f"{env},max_episode_steps={round(5 / (1 - gamma))}")
    return _discounted(agents.as_agent(policy, found), found, gamma, episodes, seed)


def _discounted(agent: Agent, env: EnvFactory, gamma: float, episodes: int, seed: int) -> float:
    rollouts = as_episodes(env, list(play(env, agent, episodes, seed)))
    return float(discounted_returns(rollouts, gamma)[rollouts.starts].mean())


def _damaged(policy: Policy, damage: float, seed: int) -> Policy:
    """With noise in each layer's weights, of `damage` times their own deviation."""
    rng, body = np.random.default_rng(seed), MLP.around(policy.torso, policy.head.inputs)
    weights = tuple(w + damage * w.std() * rng.standard_normal(w.shape, "f4") for w in body.weights)
    return policy.replace(torso=dataclasses.replace(body, weights=weights))


def rank_correlation(judged: list[dict[str, float]], by: str = "estimated") -> float:
    """Spearman's, in which equal values share a rank. If all are equal, nothing is ranked."""
    sides = (np.array([each[name] for each in judged]) for name in ("true", by))
    true, estimated = (np.sign(side[:, None] - side).sum(axis=1) for side in sides)
    return float(true @ estimated / (np.linalg.norm(true) * np.linalg.norm(estimated) or 1))
