"""What a log says that a policy would earn, how sure that is, and whether to trust it."""

import dataclasses
import itertools
import math
import os
import warnings
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from tacit.core import compilation, imports, spaces
from tacit.core.errors import SettingError, TacitWarning
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.data import encoding
from tacit.data.episodes import Episodes
from tacit.envs import agents
from tacit.envs.agents import PolicyLike
from tacit.envs.factory import EnvFactory
from tacit.nn import Agent, Policy
from tacit.offline import uncertainty, valuation
from tacit.offline.evidence import EvaluationSet, Kind, Refit, gather
from tacit.offline.fqe import FQE
from tacit.offline.learner import bootstrappable, check_discount, check_log
from tacit.offline.monte_carlo import continued_returns, discounted_returns
from tacit.offline.support import Support
from tacit.runs import inputs
from tacit.runs.progress import progress_bar

_NAME = "Fitted Q evaluation"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """What a log says that a policy would earn. Every return here is discounted by `gamma`.

    Attributes:
        values: The policy's estimated return from the first state of each episode that counted.
            It looks past time limits.
        log_return: The mean return of those episodes themselves.
        log_return_continued: The same if the episodes that were cut had gone on. Compare the
            estimate with this one.
        action_distance: The root mean square distance from the policy's actions to the logged
            ones, where ±1 spans their bounds. For discrete actions, the share that differ.
        untried: The share of states around which the log has nothing like the policy's action.
        doubts: The reasons not to trust the estimate, if there are any.
        interval: Where the policy's return lies, at 95%.
        gain_interval: The same for its `gain`.
        estimators: The two estimates, `fqe` and `doubly_robust`.
        evidence: Which episodes counted. All, for a log that is `unseen`; those that were
            `held-out` from training; or all, `cross-fitted`, by refits that each left some out.
            If the policy has `seen` them or that is `unknown`, there is a doubt.
    """

    values: np.ndarray
    gamma: float
    log_return: float
    log_return_continued: float
    action_distance: float
    untried: float
    doubts: tuple[str, ...]
    interval: tuple[float, float] = (-math.inf, math.inf)
    gain_interval: tuple[float, float] = (-math.inf, math.inf)
    estimators: dict[str, float] = dataclasses.field(default_factory=dict)
    evidence: Kind = "unknown"

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def gain(self) -> float:
        """Over the log's own return."""
        return self.mean - self.log_return_continued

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
            "interval": list(self.interval),
            "gain": self.gain,
            "gain_interval": list(self.gain_interval),
            **{name: getattr(self, name) for name in (*named, "estimators", "evidence")},
            "trusted": self.trusted,
            "doubts": list(self.doubts),
        }

    def __repr__(self) -> str:
        (low, high), doubt = self.interval, "" if self.trusted else ", not to be trusted"
        found = f"{self.mean:.5g} [{low:.5g}, {high:.5g}]"
        return f"<Estimate: {found}, where the log has {self.log_return_continued:.5g}{doubt}>"


def estimate(
    policy: PolicyLike,
    data: Episodes | PathLike,
    method: FQE | None = None,
    *,
    seed: int = 0,
    deterministic: bool = True,
    unseen: bool = False,
    progress: bool = True,
) -> Estimate:
    """Estimate a policy's discounted return from a log, with no environment.

    Episodes that the policy was trained on don't count. If there are too few others, it is trained
    again several times, each without some. It warns if the estimate is not to be trusted.

    Args:
        policy: A policy, its file, a run folder, or a function from an observation to an action.
        data: Episodes with rewards, or the path of a file of them.
        method: The settings, such as `tacit.FQE(gamma=0.9)`.
        seed: Decides the fits, and the actions if they are drawn.
        deterministic: Evaluate the policy's most likely actions, instead of drawn ones.
        unseen: Your word that an older policy, which doesn't remember, never saw this log.
        progress: Show a progress bar, if standard error is a terminal.
    """
    method, seed = checked("method", method or FQE(), FQE), checked("seed", seed, int, at_least=0)
    data, unseen = inputs.episodes(data, None), checked("unseen", unseen, bool)
    check_log(data, _NAME)
    agent, data = _matched(policy, data, deterministic)
    found = evaluate_on_log(agent, data, method, seed, progress=progress, unseen=unseen)
    for doubt in found.doubts:
        warnings.warn(f"Don't trust this estimate. {doubt}", TacitWarning, stacklevel=2)
    return found


def evaluate_on_log(
    agent: Agent,
    data: Episodes,
    method: FQE,
    seed: int,
    *,
    progress: bool,
    unseen: bool = False,
    refit: Refit | None = None,
) -> Estimate:
    """`estimate`, for a log that has been checked and fits the agent's spaces."""
    compilation.enable_cache()
    check_discount(data, method.gamma)
    bootstrappable(data, 1, _NAME)
    method = method.resolve(data)
    assert method.folds is not None
    assert method.iterations is not None
    with progress_bar("estimating", valuation.FITS * method.iterations, show=progress) as show:
        evidence = gather(agent, data, method.gamma, method.folds, seed, unseen=unseen, refit=refit)
        done = itertools.count(1)
        fits = valuation.policy_fits(evidence, method, seed, lambda: show(next(done), ""))
    return _concluded(evidence, fits, method, seed)


def _concluded(
    evidence: EvaluationSet, fits: list[valuation.Fit], method: FQE, seed: int
) -> Estimate:
    data, gamma, support = evidence.data, method.gamma, Support.of(evidence, method, seed)
    least, most = method.value_bounds(data.transitions(need_next=False))
    values = np.mean([fit.corrected.starts for fit in fits], axis=0)
    # The correction is right on average, and need not be for each start.
    values += np.clip(values.mean(), least, most) - values.mean()
    log, typical = valuation.log_value(data, gamma), continued_returns(data, gamma)
    mean, logged = float(values.mean()), float(log.starts.mean())
    horizon = 1 / (1 - gamma * (1 - data.terminated.sum() / data.steps))
    spread = max(typical.std(), 0.1 * abs(typical.mean()))
    allowed = float(uncertainty.bias_allowance(mean - logged, support, horizon, spread))
    # Up to 3 episodes in as many again may go as none of these did (the rule of three).
    rare = 3 * float(np.ptp(log.starts)) / len(data)
    refitted = evidence.kind == "cross-fitted"
    alone, paired = (
        allowed + max(uncertainty.margin(fits, baseline, refitted=refitted), rare)
        for baseline in (0, log.influence)
    )
    if support.untried == 1:
        alone = paired = math.inf

    def around(margin: float, zero: float) -> tuple[float, float]:
        return max(mean - margin, least) - zero, min(mean + margin, most) - zero

    return Estimate(
        values,
        gamma,
        float(discounted_returns(data, gamma)[data.starts].mean()),
        logged,
        support.distance,
        support.untried,
        tuple(uncertainty.doubts(evidence, fits, support, spread)),
        interval=around(alone, 0),
        gain_interval=around(paired, logged),
        estimators={"fqe": float(np.mean([fit.fitted for fit in fits])), "doubly_robust": mean},
        evidence=evidence.kind,
    )


def opened(policy: PolicyLike) -> Any:
    """The policy in a file or behind a `predict`, or the function that `module:function` names."""
    if isinstance(owner := getattr(policy, "__self__", None), Policy) and policy == owner.predict:
        return owner  # That knows what it was trained on.
    if isinstance(policy, str) and imports.names_function(policy):
        return imports.function("function", policy)
    return agents.as_policy(policy) if isinstance(policy, str | os.PathLike) else policy


def _matched(policy: Any, data: Episodes, deterministic: bool) -> tuple[Agent, Episodes]:
    """The policy as an agent, and the log in its spaces."""
    data.check_actions("An estimate")
    obs_space, action_space = data.spaces()
    if isinstance(policy := opened(policy), Policy):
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
