"""Scoring and recording a policy."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tacit.core import seeds
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.envs import agents
from tacit.envs.agents import Agent, PolicyLike
from tacit.envs.factory import EnvFactory, EnvLike
from tacit.envs.games import seating
from tacit.envs.games.partners import Partners
from tacit.envs.games.seating import FixedPartnerEnv
from tacit.envs.rollouts import as_episodes, play
from tacit.runs.video import film


@dataclasses.dataclass(frozen=True, eq=False)
class Score:
    """The undiscounted return and the length of each evaluation episode."""

    returns: np.ndarray
    lengths: np.ndarray

    @property
    def mean(self) -> Any:
        """The mean return: a number, or one for each objective of a vector reward."""
        return self.returns.mean(axis=0).tolist()

    @property
    def std(self) -> Any:
        return self.returns.std(axis=0).tolist()

    def to_dict(self) -> dict[str, Any]:
        return {
            "return_mean": self.mean,
            "return_std": self.std,
            "length_mean": float(self.lengths.mean()),
            "episodes": len(self.returns),
        }

    def __repr__(self) -> str:
        return f"<Score: {self} over {len(self.returns)} episodes>"

    def __str__(self) -> str:
        pairs = zip(np.atleast_1d(self.mean), np.atleast_1d(self.std), strict=True)
        return ", ".join(f"{mean:.5g} ± {std:.3g}" for mean, std in pairs)


def evaluate(
    policy: PolicyLike,
    env: EnvLike,
    episodes: int = 100,
    *,
    partners: Partners | None = None,
    seat: int = 1,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
    video: PathLike | None = None,
) -> Score:
    """Score a policy on the environment's own reward.

    Args:
        policy: A policy, its file, a run folder, or a function from an observation to an action.
        env: A Gymnasium id, environment or function that makes one, or a compiled environment.
        episodes: How many episodes to play to their end.
        partners: If `env` is a game, who takes the other seat. They play the episodes in turn.
        seat: The policy's seat at the game, 1 or 2.
        seed: Decides the episodes, and the actions if they are drawn.
        deterministic: Take each most likely action, instead of drawing one.
        max_steps: Cut episodes here. By default that is the time limit, or else 10,000 steps.
        video: An `.mp4` or `.gif` file in which to film three episodes.
    """
    found, arguments = seating.resolve(env, partners, seat), _checked(episodes, seed, max_steps)
    if video is not None:
        film(found, agents.player(policy, found, deterministic=deterministic), video, *arguments)
    played = [
        (episode.reward.sum(axis=0, dtype=np.float64), episode.size)
        for episode in _episodes(policy, found, *arguments, deterministic, noise=0)
    ]
    return Score(*map(np.array, zip(*played, strict=True)))


def collect(
    policy: PolicyLike,
    env: EnvLike,
    episodes: int,
    *,
    partners: Partners | None = None,
    seat: int = 1,
    seed: int = 0,
    noise: float = 0.0,
    deterministic: bool = True,
    max_steps: int | None = None,
) -> Episodes:
    """Record a policy's episodes. The other arguments are those of `evaluate`.

    Args:
        noise: The standard deviation of Gaussian noise on continuous actions, in their own
            units. For discrete actions, the chance that one is replaced by a random one.
    """
    found, arguments = seating.resolve(env, partners, seat), _checked(episodes, seed, max_steps)
    noise = checked("noise", noise, float, at_least=0)
    return as_episodes(found, list(_episodes(policy, found, *arguments, deterministic, noise)))


def _episodes(
    policy: PolicyLike,
    env: EnvFactory,
    episodes: int,
    seed: int,
    max_steps: int | None,
    deterministic: bool,
    noise: float,
) -> Iterator[Transitions]:
    def played(env: EnvFactory, player: Agent, episodes: int, seed: int) -> Iterator[Transitions]:
        return play(env, agents.noisy(player, env.action_space, noise), episodes, seed, max_steps)

    if not isinstance(env, FixedPartnerEnv):
        return played(env, agents.player(policy, env, deterministic=deterministic), episodes, seed)
    pairs, share = env.each()[:episodes], math.ceil(episodes / len(env.partners))
    player = agents.player(policy, pairs[0], deterministic=deterministic)
    each = [
        list(played(pair, pair.partners[0].met_by(player), share, seeds.derive(seed, number)))
        for number, pair in enumerate(pairs)
    ]
    return itertools.islice(itertools.chain(*zip(*each, strict=True)), episodes)


def _checked(episodes: int, seed: int, max_steps: int | None) -> tuple[int, int, int | None]:
    return (
        checked("episodes", episodes, int, at_least=1),
        checked("seed", seed, int, at_least=0),
        checked("max_steps", max_steps, int | None, at_least=1),
    )
