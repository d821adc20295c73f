"""The cloning term that DAC and SQIL add to the loss of SAC's policy."""

from typing import Any

import jax

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.core.tracing import is_on
from tacit.nn import Policy
from tacit.rl import Metrics
from tacit.rl.sac import Penalty

CLONING_METRICS = {
    "cloning_error": "The squared distance from the demonstrated actions, where ±1 spans the "
    "bounds. For choices, their negative log-likelihood."
}


def cloning_setting(default: float) -> Any:
    return setting(
        default, "The weight of the demonstrated actions in the policy's loss.", at_least=0
    )


def cloning_term(weight: float, shown: Any, batch: int) -> Penalty | None:
    """Over `batch` steps that it draws from the demonstrations, `shown`."""

    def penalty(policy: Policy, key: jax.Array) -> tuple[Array, Metrics]:
        steps = shown[shown.draw(key, batch)]
        error = policy.error(steps.observation, steps.action).mean()
        return weight * error, {"cloning_error": error}

    return penalty if is_on(weight) else None
