"""How wide an estimate's interval must be, and the reasons not to trust even that."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium.spaces import Box
from scipy import special

from tacit.core.wording import counted
from tacit.offline.evidence import FEWEST_EPISODES, EvaluationSet
from tacit.offline.support import Support
from tacit.offline.valuation import Fit

_NORMAL = 1.96
_SMOOTHING = 0.1
"""The share of a gain that may be the networks' doing, in a way that all fits have in common."""
_DRIFT = 2.0
"""The share of a gain that may be lost for a unit of `Support.extrapolation`. It is empirical."""
_MOST_UNTRIED = 0.2
_MOST_MISCALIBRATION = 0.2


def margin(fits: Sequence[Fit], baseline: np.ndarray | float, *, refitted: bool) -> float:
    """Half of a 95% interval for the fits' mean, from the luck of the log and of the fitting.

    `baseline` has each episode's influence on what is subtracted from that mean, if anything is.
    """
    influences = np.array([fit.corrected.influence for fit in fits])
    if (episodes := influences.shape[1]) < 2:
        return math.inf
    shared = influences.mean(axis=0)
    sampling = np.square(shared - baseline).sum() * episodes / (episodes - 1)
    # Folds train each other's refits, which can double the variance (Bengio and Grandvalet 2004).
    sampling *= 2 if refitted else 1
    by_luck = np.square(influences - shared).sum() / (len(fits) - 1)
    fitting = max(0, np.var([fit.corrected.starts.mean() for fit in fits], ddof=1) - by_luck)
    return math.sqrt(special.stdtrit(episodes - 1, 0.975) ** 2 * sampling + _NORMAL**2 * fitting)


def bias_allowance(gain: float, support: Support, horizon: float, spread: float) -> float:
    """For errors that no resampling shows: what is extrapolated may be wrong by its own size.

    `horizon` is how many steps count in a return, and `spread` is the deviation of the returns.
    """
    drifting = _DRIFT * support.extrapolation * (1 - 1 / horizon)
    return abs(gain) * (_SMOOTHING + drifting) + support.untried * spread


def doubts(
    evidence: EvaluationSet, fits: Sequence[Fit], support: Support, spread: float
) -> Iterator[str]:
    if evidence.kind == "seen":
        yield (
            "The policy was trained on these episodes, and can't be trained again without some, so "
            "it gets credit for their luck. Judge it by other episodes, or by its whole log."
        )
    if evidence.kind == "unknown":
        yield (
            "The policy doesn't remember its training, and may have seen these episodes. It would "
            "then get credit for their luck. Train it again, or if it never saw them, give "
            "--unseen (unseen=True)."
        )
    if len(evidence.data) < FEWEST_EPISODES:
        count = counted(len(evidence.data), "episode")
        yield f"It rests on {count}, too few to tell luck from skill."
    if support.untried > _MOST_UNTRIED:
        yield (
            f"Around {support.untried:.0%} of its states, the log never tried what the policy "
            "would do, so the outcome is a guess unless the policy keeps clear of those states. "
            "Log more varied actions."
        )
    if (ratio := _miscalibration(evidence)) and support.untried <= _MOST_UNTRIED:
        yield (
            f"The logged actions agree with the policy's {ratio:.2g} times as often as their "
            "propensities say. Each must be the probability of the action that was taken."
        )
    fitted, corrected = np.array([(f.fitted.mean(), f.corrected.starts.mean()) for f in fits]).T
    slack = margin(fits, 0, refitted=False) + _NORMAL * fitted.std(ddof=1) + _SMOOTHING * spread
    if abs(fitted.mean() - corrected.mean()) > slack:
        yield (
            f"The estimators disagree: fitted Q evaluation has {fitted.mean():.4g}, and the doubly "
            f"robust one {corrected.mean():.4g}. Either the fit has not settled, and needs more "
            "iterations or updates, or the observations lack something that actions depended on."
        )


def _miscalibration(evidence: EvaluationSet) -> float | None:
    """The mean importance ratio, which should be 1, if it clearly isn't."""
    data = evidence.data
    if data.propensities is None or isinstance(data.action_space, Box):
        return None
    agrees = (data.actions == evidence.actions[: data.steps]).reshape(data.steps, -1).all(axis=1)
    ratios = agrees / data.propensities
    slack = _MOST_MISCALIBRATION + 3 * ratios.std() / math.sqrt(len(ratios))
    return float(ratios.mean()) if abs(ratios.mean() - 1) > slack else None
