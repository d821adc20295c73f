"""What a policy's episodes came to."""

import dataclasses
import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Any

import numpy as np

from tacit.core.display import Displayed
from tacit.envs.rollouts import Played

_Z = NormalDist().inv_cdf(0.975)


@dataclasses.dataclass(frozen=True, eq=False)
class Score(Displayed):
    """The figures of each evaluation episode, and their means.

    Attributes:
        returns: Each episode's undiscounted return.
        lengths: Its steps.
        max_rewards: Its highest reward.
        successes: Whether any of its steps succeeded. None if the environment doesn't say.
    """

    returns: np.ndarray
    lengths: np.ndarray
    max_rewards: np.ndarray | None = None
    successes: np.ndarray | None = None

    @property
    def mean(self) -> Any:
        """The mean return: a number, or one for each objective of a vector reward."""
        return self.returns.mean(axis=0).tolist()

    @property
    def std(self) -> Any:
        return self.returns.std(axis=0).tolist()

    @property
    def max_reward(self) -> Any:
        """The mean of the episodes' highest reward, which is Push-T's score."""
        return None if self.max_rewards is None else self.max_rewards.mean(axis=0).tolist()

    @property
    def success_rate(self) -> float | None:
        """The share of episodes in which a step's `info` had a true `is_success` or `success`."""
        return None if self.successes is None else float(self.successes.mean())

    @property
    def success_interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval for the success rate."""
        rate = self.success_rate
        return None if rate is None else wilson_interval(rate, len(self.returns))

    def to_dict(self) -> dict[str, Any]:
        highest, interval = self.max_rewards, self.success_interval
        return {
            "return_mean": self.mean,
            "return_std": self.std,
            "length_mean": float(self.lengths.mean()),
            "episodes": len(self.returns),
            "success_rate": self.success_rate,
            "success_interval": interval and list(interval),
            "max_reward": self.max_reward,
            "max_reward_std": None if highest is None else highest.std(axis=0).tolist(),
        }

    def __repr__(self) -> str:
        success = "" if self.success_rate is None else f", {self.success_rate:.1%} successful"
        return f"<Score: {self} over {len(self.returns)} episodes{success}>"

    def __str__(self) -> str:
        pairs = zip(np.atleast_1d(self.mean), np.atleast_1d(self.std), strict=True)
        return ", ".join(f"{mean:.5g} ± {std:.3g}" for mean, std in pairs)


def score_of(episodes: Iterable[Played]) -> Score:
    """Some environments mention success only when it comes, so a silent episode has failed."""
    figures = [
        (steps.reward.sum(0, dtype=np.float64), steps.size, steps.reward.max(0), success)
        for steps, success in episodes
    ]
    returns, lengths, highest, said = map(np.array, zip(*figures, strict=True))
    successes = None if np.isnan(said).all() else said == 1
    return Score(returns, lengths, highest.astype(np.float64), successes)


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """At 95%, for a share of `count` trials. SciPy's would add half a second of imports."""
    return _wilson_low(rate, count), 1 - _wilson_low(1 - rate, count)


def _wilson_low(rate: float, count: int) -> float:
    """The lesser root p of (rate - p)² = z² p (1 - p) / count, in a form that is exact at 0."""
    k = _Z**2 / count
    return rate**2 / (rate + k / 2 + math.sqrt(k * rate * (1 - rate) + k**2 / 4))
