"""Stages that make logs of mixed quality, each of an exact number of steps."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tacit
from tacit.core import seeds, trees
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.envs import agents, factory
from tacit.envs.agents import Agent
from tacit.envs.factory import EnvFactory
from tacit.envs.rollouts import as_episodes, play
from tacit.nn.policy import Policy
from tacit.offline.monte_carlo import discounted_returns
from tacit.rl.ppo import PPO


def noisy_player(policy: Policy | PathLike, env: EnvFactory, noise: float) -> Agent:
    plain = agents.player(agents.as_policy(policy), env)
    return agents.noisy(plain, env.action_space, noise)


def noisy_log(expert: Any, env: str, noises: Sequence[float], steps: int, seed: int) -> Episodes:
    """Equal numbers of the expert's steps at each level of action noise."""
    found, stretches = factory.resolve(env), []
    for number, noise in enumerate(noises):
        episodes = play(
            found, noisy_player(expert, found, noise), steps, seeds.derive(seed, number)
        )
        stretches += _first_steps(episodes, steps // len(noises))
    return as_episodes(found, stretches)


def replay_log(env: str, steps: int, seed: int) -> Episodes:
    """What PPO saw in its first steps. Its rounds are of 2,000, so that they add up."""
    with tempfile.TemporaryDirectory() as folder:
        path, learner = Path(folder) / "log", PPO(horizon=125, epochs=10)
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
    stretches = [trees.take(episode.transitions(), np.s_[:limit]) for episode in long]
    return {
        "log": as_episodes(found, stretches),
        "returns": discounted_returns(long, gamma)[early],
    }


def _first_steps(episodes: Iterable[Transitions], steps: int) -> list[Transitions]:
    kept = []
    for episode in episodes:
        kept.append(trees.take(episode, np.s_[:steps]))
        if (steps := steps - episode.size) <= 0:
            break
    return kept
