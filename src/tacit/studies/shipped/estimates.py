"""Stages that set fitted Q evaluation against the truth, on experts that were made worse."""

import dataclasses
from typing import Any

import numpy as np

from tacit.data.episodes import Episodes
from tacit.envs import agents, factory
from tacit.envs.rollouts import as_episodes, play
from tacit.nn.policy import Policy
from tacit.offline import estimation
from tacit.offline.fqe import FQE
from tacit.offline.monte_carlo import discounted_returns
from tacit.studies.shipped.logs import noisy_player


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
    player = noisy_player(_damaged(agents.as_policy(expert), damage, seed), found, noise)
    played = as_episodes(found, list(play(found, player, episodes, seed)))
    true = discounted_returns(played, method.gamma)[played.starts].mean()
    log = log.fitted_to(found.observation_space, found.action_space, env)
    estimate = estimation.judge(player, log, method, seed, progress=False)
    return {"true": true, "estimated": estimate.mean, "trusted": float(estimate.trusted)}


def _damaged(policy: Policy, damage: float, seed: int) -> Policy:
    """With noise in each layer's weights, of `damage` times their own deviation."""
    rng, body = np.random.default_rng(seed), policy.network.body
    weights = tuple(w + damage * w.std() * rng.standard_normal(w.shape, "f4") for w in body.weights)
    body = dataclasses.replace(body, weights=weights)
    return policy.replace(network=dataclasses.replace(policy.network, body=body))


def rank_correlation(judged: list[dict[str, float]]) -> float:
    """Spearman's, in which equal values share a rank. If all are equal, nothing is ranked."""
    sides = (np.array([each[name] for each in judged]) for name in ("true", "estimated"))
    true, estimated = (np.sign(side[:, None] - side).sum(axis=1) for side in sides)
    return float(true @ estimated / (np.linalg.norm(true) * np.linalg.norm(estimated) or 1))
