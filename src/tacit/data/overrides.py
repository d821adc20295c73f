"""Spaces that the user states, in place of a file's own and of any guess."""

import re

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space

from tacit.core import spaces, values
from tacit.core.errors import SettingError, SpaceError
from tacit.core.trees import Tree
from tacit.data import inference
from tacit.data.episodes import Episodes

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?inf"
_SHORTHAND = re.compile(rf"discrete(?::([1-9]\d*))?|continuous(?::({_NUMBER}),({_NUMBER}))?")


def with_spaces(
    data: Episodes, observation_space: Space | str | None, action_space: Space | str | None
) -> Episodes:
    """With these spaces, once it is clear that the values fit them. No number changes."""
    for kind, given, held in (
        ("observation", observation_space, data.observations),
        ("action", action_space, data.actions),
    ):
        if given is None:
            continue
        space = _from_shorthand(given, held, kind) if isinstance(given, str) else given
        spaces.to_json(space)
        try:
            values.conform(space, held, f"{kind}s")
        except SpaceError as error:
            raise SpaceError(f"The data doesn't fit the {kind} space given. {error}") from None
        data = data.replace(**{f"{kind}_space": space})
    return data


def _from_shorthand(text: str, held: Tree, kind: str) -> Space:
    if not (found := _SHORTHAND.fullmatch(text.lower().replace(" ", ""))):
        raise SettingError(
            f"The {kind} space can't be {text!r}. Give discrete, discrete:N, continuous or "
            "continuous:LOW,HIGH."
        )
    if not isinstance(held, np.ndarray):
        raise SettingError(f"The {kind}s have several parts. Give their space with --env.")
    size, low, high = found.groups()
    if found[0].startswith("discrete"):
        start = np.minimum(held.min(axis=0), 0).astype(np.int64)
        sizes = np.full_like(start, size) if size else held.max(axis=0).astype(np.int64) + 1 - start
        if start.size == 1:
            return Discrete(sizes.item(), start=start.item())
        return MultiDiscrete(sizes, start=start)
    if low is None and kind == "action":
        return inference.box_around(held)
    if float(low or "-inf") >= float(high or "inf"):
        raise SettingError(f"In the {kind} space {text!r}, the lower bound must come first.")
    return Box(float(low or "-inf"), float(high or "inf"), held.shape[1:] or (1,))
