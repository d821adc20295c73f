"""Whether episodes succeed, as their steps' `info` says."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from tacit.core.errors import EnvError, TacitWarning
from tacit.envs.checks import flag

KEYS = ("is_success", "success")


class Successes:
    """Call `note` within a `Guard`, which shows its warning only once.

    Attributes:
        found: For each copy, 1 if any step has succeeded, 0 if none has, or NaN if none has said.
    """

    def __init__(self, name: str, count: int) -> None:
        self._name, self.found = name, np.full(count, np.nan)

    def note(self, copy: int, info: Any) -> None:
        said = [key for key in KEYS if isinstance(info, Mapping) and info.get(key) is not None]
        if not said:
            return
        try:
            self.found[copy] = np.fmax(self.found[copy], flag(self._name, info[said[0]], said[0]))
        except (EnvError, ValueError):
            warnings.warn(
                f"{self._name}'s info[{said[0]!r}] is not always true or false. Other values "
                "don't count towards the success rate.",
                TacitWarning,
                stacklevel=1,
            )


def share_of(infos: Any, copy: int) -> Any:
    """What Gymnasium's batched infos, or a list of infos, say of one copy's success."""
    if isinstance(infos, list | tuple | np.ndarray):
        return infos[copy]
    batched = (key for key in KEYS if infos and np.ndim(infos.get(key)))
    return {k: infos[k][copy] for k in batched if f"_{k}" not in infos or infos[f"_{k}"][copy]}
