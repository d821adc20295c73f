"""A policy's value and the log's own, each with every episode's share in its error."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from tacit.core import seeds
from tacit.core.errors import DivergedError
from tacit.core.trees import Tree
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.nn import Encoder
from tacit.offline import doubly_robust, threads
from tacit.offline.doubly_robust import Basis
from tacit.offline.evidence import EvaluationSet
from tacit.offline.fqe import FQE
from tacit.offline.monte_carlo import discounted_returns
from tacit.rl import QCritic

FITS = 4
"""The log is halved at random, twice. Each half fits a Q function, and the other corrects it.

The second pair's networks are normalised. They extrapolate otherwise, so the fits' spread shows it.
"""
_NARROWNESS = 3.0
"""A continuous action at the usual distance from the policy's weighs exp(−this)."""
_BLOCK = 8192


class Value(NamedTuple):
    """A return from each episode's start, and each one's share in the error of their mean."""

    starts: np.ndarray
    influence: np.ndarray


class Fit(NamedTuple):
    """A Q function's values of the starts, as they were fitted and made doubly robust."""

    fitted: np.ndarray
    corrected: Value


class _Log:
    """Every step of a log with what followed it, and the rows for which that is `known`."""

    def __init__(self, data: Episodes, history: int, gamma: float) -> None:
        self.data, self.lasts = data, data.starts + data.lengths - 1
        whole = {"final_observations": data.padded_finals(), "has_final": np.ones(len(data), bool)}
        self.steps = Sampler.of(data.replace(**whole), history, need_next=True)
        self.known = np.delete(np.arange(data.steps), self.lasts[data.truncated & ~data.has_final])
        self.episode = np.repeat(np.arange(len(data)), data.lengths)
        self.discounts = np.where(self.steps.rows.terminated, 0, gamma).astype(np.float32)

    def value(self, starts: np.ndarray, rows: np.ndarray, influence: np.ndarray) -> Value:
        by_episode = np.bincount(self.episode[rows], influence, len(starts))
        return Value(starts, (starts - starts.mean()) / len(starts) + by_episode)


def policy_fits(
    evidence: EvaluationSet, method: FQE, seed: int, report: Callable[[], None]
) -> list[Fit]:
    """`report` is called after each iteration of each fit."""
    data, actions = _relative(evidence)
    log, closeness = _Log(data, evidence.history, method.gamma), _closeness(evidence)
    chosen, upcoming = actions[: data.steps], actions[1 : data.steps + 1].copy()
    upcoming[log.lasts] = actions[data.steps :]
    bounds, discrete = method.value_bounds(log.steps.rows), closeness.dtype == bool

    def fit(number: int) -> Fit:
        rng = seeds.generator(seed, "q", number)
        halving, side = divmod(number, 2)
        halves = _halves(log, seeds.generator(seed, "halves", halving))
        training, checking = halves[side], halves[1 - side]
        critic = method.first_guess(data, evidence.history, rng, layer_norm=bool(halving))
        critic = method.fit(critic, log.steps.only(training), upcoming, rng, report)
        near = closeness[checking]
        sample = rng.choice(checking, _BLOCK, p=near / near.sum() if near.any() else None)
        _, latent = _read(critic, log, sample, data.actions)
        if not np.isfinite(latent).all():
            raise DivergedError("Fitted Q evaluation diverged. Lower its learning rate.")
        effective = near.sum() ** 2 / (np.square(near, dtype=float).sum() or 1)
        read = functools.partial(_read, critic, log, basis=Basis.of(latent, effective))
        unbounded, at_start = read(data.starts, chosen)
        fitted = unbounded.clip(*bounds)
        if not near.any():
            return Fit(fitted, log.value(fitted, checking, np.zeros(len(checking))))
        propensities = np.ones(len(checking))
        if evidence.data.propensities is not None:
            propensities = evidence.data.propensities[checking]
        elif discrete:
            propensities = doubly_robust.fitted_propensities(read(checking, chosen)[1], near)
        ratios = doubly_robust.importance_ratios(near, propensities)
        rows, ratios = checking[ratios > 0], ratios[ratios > 0]
        (q, features), (next_q, following) = read(rows, data.actions), read(rows, upcoming, True)
        errors = log.steps.rows.reward[rows] + log.discounts[rows] * next_q - q
        following *= log.discounts[rows, None]
        found = doubly_robust.correction(features, following, errors, ratios, at_start.mean(axis=0))
        starts = unbounded + at_start @ found.coefficients
        return Fit(fitted, log.value(starts, rows, found.influence))

    return threads.each(fit, range(FITS))


def log_value(data: Episodes, gamma: float) -> Value:
    """The log's own return. Cut episodes go on as it did from states like their last."""
    log, returns = _Log(data, 1, gamma), discounted_returns(data, gamma)[data.starts]
    if data.terminated.all():
        return log.value(returns, log.known[:0], np.zeros(0))
    assert data.rewards is not None
    rng, rows, cut = np.random.default_rng(0), log.known, log.lasts[data.truncated]
    idle = data.replace(actions=np.zeros((data.steps, 1), "f4"), action_space=Box(-1, 1, (1,)))
    critic = FQE(gamma=gamma).first_guess(idle, 1, rng)  # Random features, the same in every call.
    basis = Basis.of(_read(critic, log, rng.choice(rows, _BLOCK), idle.actions)[1], len(rows))
    features, following, final = (
        _read(critic, log, at, idle.actions, after, basis=basis)[1]
        for at, after in ((rows, False), (rows, True), (cut, True))
    )
    # Where the state after it is unknown, the last step itself is what goes on.
    terms = (data.lengths - ~data.has_final)[data.truncated]
    returns[data.truncated] -= ~data.has_final[data.truncated] * gamma**terms * data.rewards[cut]
    final *= gamma ** terms[:, None]
    discounts, rewards = log.discounts[rows], data.rewards[rows].astype(np.float64)
    level = rewards.mean() / (1 - discounts.mean(dtype=np.float64))
    errors, query = rewards + (discounts - 1) * level, final.sum(axis=0) / len(data)
    following *= discounts[:, None]
    found = doubly_robust.correction(features, following, errors, np.ones(len(rows)), query)
    returns[data.truncated] += gamma**terms * level + final @ found.coefficients
    return log.value(returns, rows, found.influence)


def _read(
    critic: QCritic,
    log: _Log,
    rows: np.ndarray,
    actions: np.ndarray,
    after: bool = False,
    *,
    basis: Basis | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Q and its last layer's features, for `actions` in or `after` the states of these rows."""
    (network,), values, features = critic.networks, [], []
    for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        steps = log.steps[block]
        obs: Tree = steps.next_observation if after else steps.observation
        latent = np.asarray(network.latent(critic.inputs(obs, actions[block])))
        values.append(critic.mean + critic.scale * network.last_layer(latent)[:, 0])
        features.append(basis(latent) if basis else latent)
    return np.concatenate(values, dtype=np.float64), np.concatenate(features)


def _halves(log: _Log, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The known rows, by their episodes. If those are too few to part, both have them all."""
    first = (rng.permutation(len(log.data)) % 2 == 0)[log.episode[log.known]]
    return (log.known[first], log.known[~first]) if first.std() else (log.known, log.known)


def _closeness(evidence: EvaluationSet) -> np.ndarray:
    """Whether each logged action is the policy's. For continuous ones, a kernel of the distance."""
    data = evidence.data
    misses = (data.actions - evidence.actions[: data.steps]).reshape(data.steps, -1)
    if not isinstance(data.action_space, Box):
        return np.asarray(~misses.any(axis=1))
    squares = np.square(misses, dtype=np.float64)
    return np.asarray(
        np.exp(-_NARROWNESS * (squares / (squares.mean(axis=0) + 1e-30)).mean(axis=1))
    )


def _relative(evidence: EvaluationSet) -> tuple[Episodes, np.ndarray]:
    """The log and the agent's actions, with all actions measured from their own fold's refit.

    One Q function then serves all folds. It can't tell which action a refit chose in a state, so
    it can't credit that choice with the luck of the steps that taught it.
    """
    data, likeliest = evidence.data, evidence.likeliest
    if likeliest is None:
        return data, evidence.actions
    encoder = Encoder.create(data.spaces()[1])

    def measured(actions: np.ndarray) -> np.ndarray:
        own, other = (
            rows.reshape(len(actions), -1) for rows in (actions, likeliest[: len(actions)])
        )
        if isinstance(data.action_space, Box):
            return np.asarray(own - other, np.float32)
        differs = (own != other).any(axis=1, keepdims=True)
        return np.concatenate([differs, differs * encoder(actions)], axis=1, dtype=np.float32)

    logged = measured(data.actions)
    space = Box(-np.inf, np.inf, logged.shape[1:])
    return data.replace(actions=logged, action_space=space), measured(evidence.actions)
