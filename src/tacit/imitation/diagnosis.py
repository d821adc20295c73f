"""Whether a policy has learnt anything from its data, judged without an environment."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from tacit.core import arrays, spaces
from tacit.core.errors import TacitWarning
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.imitation.bc import Split
from tacit.nn import Encoder, Policy
from tacit.report.page import Page
from tacit.report.section import Outcome, Section

_MOST_STEPS, _MOST_NUMBERS, _NEIGHBOURS = 2048, 2**24, 8
_HARDLY_LESS = 0.9
"""An error that is above this share of the mean action's is no real gain on it."""
_CONSTANT = 0.05
"""Actions count as constant if they spread by less than this share of the data's."""

_SMOOTHER, _UNEXPLAINED, _LEAST_LENGTH = 1.5, 0.005, 16

_ADVICE = (
    "This data looks like a person's: the action before predicts each one better than the policy "
    "does. bc averages their different ways, and flow-bc is likely to do better."
)
_REMEDIES = (
    "Check that the right columns are the observations and the actions (`tacit inspect`), and that "
    "each action stands beside the observation that it was taken in. Then try more --steps, "
    "--history 2 if one observation doesn't tell the state, or another --learning-rate."
)


class LearningSection(Section):
    """A method with held-out steps has them as `held_out` of its sampler."""

    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        problem, policy = outcome.problem, outcome.policy.planner
        shown, chunk = problem.sampler, outcome.policy.settings.get("chunk", 1)
        if problem.data is not None:
            shown = Sampler.of(problem.data, problem.history, chunk=chunk)
        # A live expert's steps are not kept.
        if not isinstance(shown, Sampler) or shown.rows.action is None:
            return {}
        width = Encoder.create(policy.encoder.space).size
        count = min(_MOST_STEPS, max(16, _MOST_NUMBERS // width))
        shown = arrays.to_host(shown) if problem.data is None else shown
        steps = shown[np.random.default_rng(0).permutation(int(shown.size))[:count]]
        held_out = problem.sampler.unpadded() if isinstance(problem.sampler, Split) else None
        is_copy = not (outcome.algorithm.inputs.reward or outcome.algorithm.inputs.env)
        if _is_constant(policy, steps) and _depends_on_observations(policy, steps):
            doubt = "The policy takes the same action whatever it observes, and the data doesn't."
            doubt += "" if is_copy else " That is only right if one action is best everywhere."
        elif held_out is not None and _is_no_better(policy, held_out):
            doubt = "On held-out steps, the policy is hardly better than their mean action."
        elif held_out is None and is_copy and _is_unpredictable(policy, steps):
            doubt = "No steps were held out, and like observations don't have like actions."
        else:
            return {}
        warnings.warn(f"{doubt} {_REMEDIES}", TacitWarning, stacklevel=1)
        return {"doubt": doubt}

    def draw(self, page: Page, folder: Path, result: Mapping[str, Any]) -> None:
        if "doubt" in result:
            page.warning(f"{result['doubt']} {_REMEDIES}")


class PeopleSection(Section):
    """The mark of a person is smooth actions that the observation doesn't explain."""

    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        data, policy = outcome.problem.data, outcome.policy
        held_out = outcome.problem.sampler.unpadded()
        if not isinstance(policy.action_space, Box) or "chunk" in policy.settings:
            return {}
        assert data is not None
        if held_out is None or data.steps < _LEAST_LENGTH * len(data):
            return {}
        chosen, shown = _as_numbers(policy, held_out)
        changes = np.delete(
            np.diff(policy.head.encode(data.actions), axis=0), data.starts[1:] - 1, 0
        )
        error, change = np.square(chosen - shown).mean(), np.square(changes).mean()
        if error < max(_SMOOTHER * change, _UNEXPLAINED * shown.var(axis=0).mean()) or not change:
            return {}
        warnings.warn(_ADVICE, TacitWarning, stacklevel=1)
        return {"advice": _ADVICE}

    def draw(self, page: Page, folder: Path, result: Mapping[str, Any]) -> None:
        if "advice" in result:
            page.warning(result["advice"])


def _is_constant(policy: Policy, steps: Transitions) -> bool:
    chosen, shown = _as_numbers(policy, steps)
    return bool((chosen.std(axis=0) <= _CONSTANT * shown.std(axis=0) + 1e-6).all())


def _is_no_better(policy: Policy, steps: Transitions) -> bool:
    chosen, shown = _as_numbers(policy, steps)
    usual = shown.mean(axis=0)
    if not isinstance(policy.action_space, Box):  # The commonest choice stands in for the mean.
        rows, counts = np.unique(shown, axis=0, return_counts=True)
        usual, shares = rows[counts.argmax()], counts / len(shown)
        # A demonstrator who draws its choices may have the same likeliest one everywhere.
        loss, entropy = policy.loss(steps.observation, steps.action), -shares @ np.log(shares)
        if loss.mean() < _HARDLY_LESS * entropy:
            return False
    baseline = np.square(shown - usual).mean()
    return bool(baseline > 1e-6 and np.square(shown - chosen).mean() > _HARDLY_LESS * baseline)


def _is_unpredictable(policy: Policy, steps: Transitions) -> bool:
    """Then it can only have learnt them by heart. Few steps, or wide ones, show nothing."""
    _, shown = _as_numbers(policy, steps)
    is_telling = len(shown) >= 20 * max(policy.encoder.size, 4) and shown.var(axis=0).mean() > 1e-6
    return bool(is_telling and not _depends_on_observations(policy, steps))


def _depends_on_observations(policy: Policy, steps: Transitions) -> bool:
    """Whether a line, or the nearest observations, tell an action better than the mean does."""
    _, shown = _as_numbers(policy, steps)
    rows = Encoder.create(policy.encoder.space).updated(steps.observation)(steps.observation)
    rows, shown = rows - rows.mean(axis=0), shown - shown.mean(axis=0)
    if len(rows) <= 4 * _NEIGHBOURS:
        return False
    distances = np.square(rows).sum(axis=1) - 2 * rows @ rows.T
    np.fill_diagonal(distances, np.inf)
    near = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    guesses = [shown[near].mean(axis=1)]
    if 20 * rows.shape[1] <= len(rows):  # With fewer rows, a line fits anything.
        guesses.append(rows @ np.linalg.lstsq(rows, shown)[0])
    errors = [np.square(shown - guess).mean() for guess in guesses]
    return bool(min(errors) < _HARDLY_LESS * np.square(shown).mean())


def _as_numbers(policy: Policy, steps: Transitions) -> tuple[np.ndarray, np.ndarray]:
    """The policy's actions and the steps' own: as codes, or for choices one-hot."""
    space = policy.action_space
    encode = policy.head.encode if isinstance(space, Box) else Encoder.create(space)
    return encode(spaces.clip(space, policy.mode(steps.observation))), encode(steps.action)
