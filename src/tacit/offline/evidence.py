"""The episodes by which a policy may be judged, and what it would do along them.

A policy has learnt its training log's luck, and an estimate from the same episodes would count that
luck again. So it is judged by episodes that it never saw, or else it is fitted anew with one fold
of the log left out at a time, and each refit is judged by its own fold (cross-fitting).
"""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from gymnasium.spaces import Box

from tacit.compat import migrations
from tacit.core import seeds, spaces, trees
from tacit.core.errors import RunError, TacitError
from tacit.core.modules import Module
from tacit.core.registry import ALGORITHMS
from tacit.data import frames, overlap
from tacit.data.episodes import Episodes
from tacit.envs.agents import PolicyAgent
from tacit.nn import Agent, Policy
from tacit.offline import threads
from tacit.runs.training import train

Kind: TypeAlias = Literal["unseen", "held-out", "cross-fitted", "seen", "unknown"]
Refit: TypeAlias = Callable[[Episodes, int], Policy]
"""From some episodes and a seed."""

FEWEST_EPISODES = 10
_LEAST_HELD_OUT = 0.2
"""With a smaller share of the log unseen, refitting tells more."""
_LEAST_SIZE, _MOST_SIZE = 0.7, 1.6
_BLOCK = 16_384
_STRETCHES = 200


class EvaluationSet(NamedTuple):
    """Episodes, with an agent's actions at each step of them and then after each one's last.

    Attributes:
        likeliest: If a different refit acted in each fold, its most likely actions.
    """

    kind: Kind
    data: Episodes
    actions: np.ndarray
    history: int
    likeliest: np.ndarray | None = None


def gather(
    agent: Agent,
    data: Episodes,
    gamma: float,
    folds: int,
    seed: int,
    *,
    unseen: bool = False,
    refit: Refit | None = None,
) -> EvaluationSet:
    """`unseen` is the user's word for a policy that has no record of its training."""
    policy = agent.policy if isinstance(agent, PolicyAgent) else None
    known, data = (
        policy and policy.provenance,
        in_stretches(data, gamma) if len(data) == 1 else data,
    )
    kind: Kind = "unknown" if known and known.episodes is None and not unseen else "unseen"
    if policy and known and known.episodes is not None:
        seen, refit = overlap.seen(data, known), refit or _from_recipe(known.recipe)
        # Refits stand for the policy only if they learn from about as much as it did.
        is_its_log = _LEAST_SIZE <= data.steps / max(known.steps, 1) <= _MOST_SIZE
        if refit and is_its_log and seen.mean() > 1 - _LEAST_HELD_OUT and len(data) >= folds:
            with contextlib.suppress(TacitError):
                return _cross_fitted(agent, data, refit, folds, seed)
        if seen.any():
            kind, data = ("seen", data) if seen.all() else ("held-out", data[~seen])
    actions = actions_along(agent, data, seeds.generator(seed, "actions"))
    return EvaluationSet(kind, data, actions, policy.history if policy else 1)


def has_seen(policy: Policy | None, data: Episodes) -> bool:
    """Whether it was trained on any of these episodes, or may have been."""
    if policy is None or (known := policy.provenance) is None:
        return False
    return known.episodes is None or bool(overlap.seen(data, known).any())


def _from_recipe(recipe: Mapping[str, Any] | None) -> Refit | None:
    """Training as a policy remembers it, if this program has the algorithm."""
    if recipe is None:
        return None
    try:
        default = ALGORITHMS.find(recipe["algorithm"])()
        settings = migrations.settings(recipe["settings"], default.to_dict())
        plain = {name: settings[name] for name in settings.keys() - default.code()}
        return refitting(default.replace(**plain), recipe["steps"])
    except TacitError:
        return None


def refitting(algorithm: Any, steps: int, init: Policy | None = None) -> Refit:
    def refit(data: Episodes, seed: int) -> Policy:
        how: dict[str, Any] = {"steps": steps, "seed": seed, "callback": threads.heed_stop}
        return train(algorithm, data=data, init=init, progress=False, **how).policy

    return refit


def in_stretches(data: Episodes, gamma: float) -> Episodes:
    """A few long recordings, cut into enough episodes to be compared. Any other log as it is."""
    length = max(data.steps // _STRETCHES, round(1 / (1 - gamma)) if gamma < 1 else data.steps)
    if len(data) >= FEWEST_EPISODES or data.steps < FEWEST_EPISODES * length:
        return data
    pieces = np.maximum(data.lengths // length, 1)
    owner, lasts = np.repeat(np.arange(len(data)), pieces), np.cumsum(pieces) - 1
    lengths, is_last = np.full(len(owner), length), np.isin(np.arange(len(owner)), lasts)
    lengths[lasts] = data.lengths - length * (pieces - 1)
    after = np.where(is_last, data.steps + owner, np.cumsum(lengths))
    return data.replace(
        lengths=lengths,
        terminated=data.terminated[owner] & is_last,
        end_assumed=np.zeros(len(owner), bool),
        has_final=data.has_final[owner] | ~is_last,
        final_observations=frames.take(_with_finals(data), after),
    )


def actions_along(agent: Agent, data: Episodes, rng: np.random.Generator) -> np.ndarray:
    """What the agent would do at each step of the log, and then after each episode's last."""
    obs = _with_finals(data)
    actions = np.zeros((data.steps + len(data), *data.actions.shape[1:]), np.float32)
    if agent.initial_state(1) is None:
        for rows in (np.s_[first : first + _BLOCK] for first in range(0, len(actions), _BLOCK)):
            actions[rows] = agent.step(None, trees.take(obs, rows), rng)[1]
        return spaces.clip(data.action_space, actions).astype(data.actions.dtype)
    # A user's function with a memory sees one episode after another.
    for going in np.split(np.arange(len(data)), 1 if isinstance(agent, Module) else len(data)):
        state, time = agent.initial_state(len(going)), 0
        while len(going):
            left = time < data.lengths[going]
            at = np.where(left, data.starts[going] + time, data.steps + going)
            state, actions[at] = agent.step(state, trees.take(obs, at), rng)
            going, state, time = going[left], trees.take(state, left), time + 1
    return spaces.clip(data.action_space, actions).astype(data.actions.dtype)


def _with_finals(data: Episodes) -> Any:
    return frames.concatenate([data.observations, data.padded_finals()])


def _cross_fitted(agent: Any, data: Episodes, refit: Refit, folds: int, seed: int) -> EvaluationSet:
    rng = seeds.generator(seed, "folds")
    fold_of = rng.permutation(len(data)) % folds
    with warnings.catch_warnings(action="ignore"):  # They were given when the policy was trained.
        refits = threads.each(
            lambda fold: refit(data[fold_of != fold], seeds.derive(seed, "refit", fold)),
            range(folds),
        )
    _check_alike(agent.policy, refits, data)
    rows = np.append(np.repeat(fold_of, data.lengths), fold_of)
    actions, likeliest = np.zeros((2, len(rows), *data.actions.shape[1:]), data.actions.dtype)
    for fold, policy in enumerate(refits):
        own = data[fold_of == fold]
        likeliest[rows == fold] = actions_along(PolicyAgent(policy), own, rng)
        actions[rows == fold] = actions_along(PolicyAgent(policy, agent.deterministic), own, rng)
    return EvaluationSet("cross-fitted", data, actions, agent.policy.history, likeliest)


def _check_alike(policy: Policy, refits: list[Policy], data: Episodes) -> None:
    """Raise if it is much further from its refits than they are from each other."""
    some, rng = data[:: -(-data.steps // _BLOCK)], np.random.default_rng(0)
    own, *others = (actions_along(PolicyAgent(each), some, rng) for each in (policy, *refits))

    def distance(first: np.ndarray, second: np.ndarray) -> float:
        if not isinstance(data.action_space, Box):
            return float((first != second).mean())
        return float((abs(first - second) / (data.actions.std(axis=0) + 1e-30)).mean())

    among = max(itertools.starmap(distance, itertools.combinations(others, 2)))
    if min(distance(own, other) for other in others) > 2 * among + 0.1:
        raise RunError("Training again gives another policy.")
