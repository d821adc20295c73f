"""Evaluating a policy from a log alone, and whether that log has tried what it would do."""

import dataclasses
import os
import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium.spaces import Box

from tacit.core import compilation, imports, seeds, spaces, trees
from tacit.core.errors import DivergedError, SettingError, TacitWarning
from tacit.core.modules import Module
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.data import encoding
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.envs import agents
from tacit.envs.agents import PolicyAgent, PolicyLike
from tacit.envs.factory import EnvFactory
from tacit.nn import Agent, Encoder, GaussianHead, Policy
from tacit.offline.fqe import FQE, drift, value_bounds
from tacit.offline.learner import bootstrappable, check_log
from tacit.offline.monte_carlo import continued_returns, discounted_returns
from tacit.runs import inputs
from tacit.runs.progress import progress_bar

_NAME = "Fitted Q evaluation"
_BLOCK = 16_384
_SAMPLE = 32_768
"""The steps by which an estimate's soundness is checked."""

_MOST_UNTRIED = 0.2
_MOST_DRIFT = 0.5
"""In units of the deviation of the log's returns."""
_PROBES, _NEIGHBOURS = 512, 16
_NEAR_ENOUGH = 0.1
"""A miss this small, where ±1 spans the actions' bounds, is taken for the same action."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """What a log says that a policy would earn. Every return here is discounted by `gamma`.

    Attributes:
        values: The policy's estimated return from the first state of each of the log's episodes.
            It looks past time limits.
        log_return: The mean return of those episodes themselves.
        log_return_continued: The same if the episodes that were cut had gone on as they were
            going. Compare the estimate with this one.
        action_distance: The root mean square distance from the policy's actions to the logged
            ones, where ±1 spans their bounds. For discrete actions, the share that differ.
        untried: The share of states around which the log has nothing like the policy's action.
        doubts: The reasons not to trust the estimate, if there are any.
    """

    values: np.ndarray
    gamma: float
    log_return: float
    log_return_continued: float
    action_distance: float
    untried: float
    doubts: tuple[str, ...]

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def trusted(self) -> bool:
        return not self.doubts

    def to_dict(self) -> dict[str, Any]:
        """With the keys of a `Score` first. A log can't tell how long the policy would last."""
        named = ("gamma", "log_return", "log_return_continued", "action_distance", "untried")
        return {
            "return_mean": self.mean,
            "return_std": float(self.values.std()),
            "length_mean": None,
            "episodes": len(self.values),
            **dict.fromkeys(("success_rate", "success_interval", "max_reward", "max_reward_std")),
            **{name: getattr(self, name) for name in named},
            "trusted": self.trusted,
            "doubts": list(self.doubts),
        }

    def __repr__(self) -> str:
        doubt = "" if self.trusted else ", not to be trusted"
        return f"<Estimate: {self.mean:.5g}, where the log has {self.log_return:.5g}{doubt}>"


def estimate(
    policy: PolicyLike,
    data: Episodes | PathLike,
    method: FQE | None = None,
    *,
    seed: int = 0,
    deterministic: bool = True,
    progress: bool = True,
) -> Estimate:
    """Estimate a policy's discounted return from a log, with no environment.

    It warns if the estimate is not to be trusted.

    Args:
        policy: A policy, its file, a run folder, or a function from an observation to an action.
        data: Episodes with rewards, or the path of a file of them.
        method: The settings, such as `tacit.FQE(gamma=0.9)`.
        seed: Decides the fit, and the actions if they are drawn.
        deterministic: Evaluate the policy's most likely actions, instead of drawn ones.
        progress: Show a progress bar, if standard error is a terminal.
    """
    method, seed = checked("method", method or FQE(), FQE), checked("seed", seed, int, at_least=0)
    data = inputs.episodes(data, None)
    check_log(data, _NAME)
    agent, data = _matched(policy, data, deterministic)
    found = evaluate_on_log(agent, data, method, seed, progress=progress)
    for doubt in found.doubts:
        warnings.warn(f"Don't trust this estimate. {doubt}", TacitWarning, stacklevel=2)
    return found


def evaluate_on_log(
    agent: Agent, data: Episodes, method: FQE, seed: int, *, progress: bool
) -> Estimate:
    """`estimate`, for a log that has been checked and fits the agent's spaces."""
    compilation.enable_cache()
    history = agent.policy.history if isinstance(agent, PolicyAgent) else 1
    method, steps = method.resolve(data), bootstrappable(data, history, _NAME)
    rng = seeds.generator(seed, "estimate")
    chosen, last = np.split(_actions_along(agent, data, rng), [data.steps])
    shifted = data.replace(observations=chosen, final_observations=last).transitions()
    upcoming = shifted.next_observation
    with progress_bar("fitted Q evaluation", method.iterations or 0, show=progress) as show:
        critic = method.fit(data, steps, upcoming, seeds.derive(seed, "q"), lambda n: show(n, ""))
    starts = Sampler.of(data, history)[data.starts].observation
    values = critic(starts, chosen[data.starts]).clip(*value_bounds(steps.rows, method.gamma))
    if not np.isfinite(values).all():
        raise DivergedError(f"{_NAME} diverged. Lower its learning rate.")

    rows, outcomes = (rng.permutation(count)[:_SAMPLE] for count in (data.steps, steps.size))
    tried = Support.of(data, rows, chosen[rows])
    unsettled = drift(critic, steps[outcomes], upcoming[outcomes], method.gamma)
    logged = float(discounted_returns(data, method.gamma)[data.starts].mean())
    continued = float(continued_returns(data, method.gamma)[data.starts].mean())
    doubts = _doubts(tried, unsettled, float(critic.scale))
    return Estimate(values.astype(np.float64), method.gamma, logged, continued, *tried, doubts)


def _actions_along(agent: Agent, data: Episodes, rng: np.random.Generator) -> np.ndarray:
    """What the agent would do at each step of the log, and then after each episode's last."""
    obs = trees.concatenate([data.observations, data.padded_finals()])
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


def _matched(policy: Any, data: Episodes, deterministic: bool) -> tuple[Agent, Episodes]:
    """The policy as an agent, and the log in its spaces."""
    data.check_actions("An estimate")
    obs_space, action_space = data.spaces()
    if isinstance(policy, str | os.PathLike) and not imports.names_function(str(policy)):
        policy = agents.as_policy(policy)
    if isinstance(policy, Policy):
        data = encoding.recoded(data, policy.schema)
        obs_space, action_space = policy.observation_space, policy.action_space
        if policy.settings.get("execute", 1) > 1:
            raise SettingError(
                "A log can't tell the value of a policy that plays several actions for each "
                "decision. Evaluate it with --env, or train it with --execute 1."
            )
    elif data.action_space is None and isinstance(action_space, Box):
        # A function may go where the log never did.
        action_space = Box(-np.inf, np.inf, action_space.shape)
    data = data.fitted_to(obs_space, action_space, "the policy")
    slack = 1e-5 * np.ptp(data.actions, axis=0)
    if not np.allclose(spaces.clip(action_space, data.actions), data.actions, atol=slack):
        warnings.warn(
            f"Some of the log's actions lie outside the bounds of {spaces.describe(action_space)}. "
            "They are taken as they were logged. Check that the log and the policy use the same "
            "units.",
            TacitWarning,
            stacklevel=3,
        )
    stand_in = EnvFactory("the log", obs_space, action_space, None, None, make=NotImplemented)
    return agents.as_agent(policy, stand_in, deterministic=deterministic), data


class Support(NamedTuple):
    """How a policy's actions compare with the logged ones.

    Attributes:
        distance: The root mean square of their difference, where ±1 spans the bounds. For
            discrete actions, the share that differ.
        untried: The share of states around which the log has nothing like the policy's action.
    """

    distance: float
    untried: float

    @classmethod
    def of(cls, data: Episodes, rows: np.ndarray, chosen: np.ndarray) -> Self:
        """From the actions that the policy has `chosen` in some `rows`, which are shuffled.

        Distance alone proves little, as a noisy log lies far from every policy and covers many.
        What counts is whether the logged actions in similar states lie around the policy's, or
        to one side of them.
        """
        obs_space, action_space = data.spaces()
        obs = trees.take(data.observations, rows)
        near = _neighbours(Encoder.create(obs_space).updated(obs)(obs))
        misses = (data.actions[rows] - chosen).reshape(len(rows), -1)
        if not isinstance(action_space, Box):
            differs = misses.any(axis=1)
            return cls(float(differs.mean()), float(differs[near].all(axis=1).mean()))
        misses = misses / GaussianHead.create(action_space, data.actions).radius
        offset, spread = _size(misses[near].mean(axis=1)), _size(misses[near].std(axis=1))
        untried = offset > np.maximum(spread, _NEAR_ENOUGH)
        return cls(float(_size(misses.ravel())), float(untried.mean()))


def _neighbours(features: np.ndarray) -> np.ndarray:
    """For each of the first rows, the numbers of the rows that are nearest to it."""
    count = min(_NEIGHBOURS, len(features))
    lengths = np.square(features).sum(axis=1)
    nearest = [
        np.argpartition(lengths - features @ (2 * probe), count - 1)[:count].copy()
        for probe in features[:_PROBES]
    ]
    return np.array(nearest)


def _size(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).mean(axis=-1))


def _doubts(tried: Support, unsettled: float, scale: float) -> tuple[str, ...]:
    doubts = []
    if tried.untried > _MOST_UNTRIED:
        doubts.append(
            f"Around {tried.untried:.0%} of its states, the log never tried what the policy would "
            "do, so the outcome is a guess unless the policy keeps clear of those states. Log more "
            "varied actions."
        )
    if abs(unsettled) > _MOST_DRIFT * scale:
        doubts.append(
            f"The fit has not settled: its values would move by about {unsettled:+.3g} more. "
            "Give it more iterations or updates, or a lower discount."
        )
    return tuple(doubts)
