"""The files that users have. `load` tells the format from the content."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from gymnasium.spaces import Space

from tacit.core.errors import SettingError
from tacit.core.wording import warn
from tacit.data import inference, splitting
from tacit.data.episodes import Episodes
from tacit.data.formats import containers, files, splits
from tacit.data.tables import rewards
from tacit.data.tables.roles import OPTIONS, ROLES, Keyed, Selector, without_actions


def load(
    source: Any,
    *,
    obs: Keyed | None = None,
    action: Selector | None = None,
    reward: Selector | Mapping[str, float] | None = None,
    next_obs: Keyed | None = None,
    terminated: Selector | None = None,
    truncated: Selector | None = None,
    done: Selector | None = None,
    start: Selector | None = None,
    episode: Selector | None = None,
    step: Selector | None = None,
    propensity: Selector | None = None,
    categorical: Selector | Mapping[str, Sequence[Any]] | None = None,
    missing: Literal["carry"] | None = None,
    sheet: str | None = None,
    split: str | None = None,
    layout: Any = None,
    seat: int | None = None,
    observation_space: Space | str | None = None,
    action_space: Space | str | None = None,
) -> Episodes:
    """Open demonstrations or logs. `Episodes.guesses` lists what had to be assumed.

    Columns and arrays are found by their names. Where those don't tell, choose them by name or
    position, by a pattern (`"q_*"`) or by a range (`"x..z"`). `"state[:2]"` takes some of an
    array's columns, and `"none"` leaves a role empty.

    Args:
        source: A file, a folder, a local Minari dataset's id, or a list of those. Or else a pandas
            or Polars frame, a dict of arrays, or a list of steps or of episodes.
        obs: The observation in which each action was taken. A dict, such as
            `{"pixels": "img", "agent_pos": "state[:2]"}`, gives a Dict with those keys.
        action: The action, or `"none"` for observations alone.
        reward: The reward. A dict, such as `{"output": 1, "fuel": -0.2}`, gives a weighted sum.
            In it, `"result:won"` is 1 where the column `result` has the word `won`.
        next_obs: The observation that the step led to.
        terminated: A flag on the last step of an episode that ended by itself.
        truncated: A flag on the last step of one that was cut short.
        done: A flag on an episode's last step that doesn't say why.
        start: A flag on an episode's first step.
        episode: A label that the steps of an episode share.
        step: A counter that starts again in each episode.
        propensity: The probability, or the density, with which the logged action was chosen.
        categorical: Columns of the observation or the action whose numbers are codes, and not
            amounts. A dict lists each one's categories, in the order in which they are numbered.
        missing: `"carry"` marks each gap in the observations, and fills it with the episode's
            latest value. Otherwise a gap is an error.
        sheet: The name of a workbook's sheet. Default: its largest.
        split: Only the episodes of a split that the file names, such as robomimic's `"train"`.
        layout: For recorded games of Overcooked, the kitchen: its name, its map or that file.
        seat: For the same, only the episodes of cook 1 or of cook 2. Default: both.
        observation_space: Overrules the file's space and any guess. It may be a Gymnasium space,
            or `"discrete"`, `"discrete:N"`, `"continuous"` or `"continuous:LOW,HIGH"`.
        action_space: The same for actions.
    """
    given = (obs, action, reward, next_obs, terminated, truncated, done, start, episode, step)
    options = (categorical, missing, sheet, layout, seat)
    named = zip((*ROLES, *OPTIONS), (*given, propensity, *options), strict=True)
    hints = {name: hint for name, hint in named if hint is not None}
    if missing not in (None, "carry"):
        raise SettingError(f"--missing can only be carry, not {missing!r}.")
    listed = source if isinstance(source, list | tuple) and source else [source]
    if all(isinstance(path, str | os.PathLike) for path in listed):
        data = files.read(listed, hints, split)
    elif split is not None:
        raise splits.unsplit(split)
    elif all(isinstance(part, Episodes) for part in listed):
        data = Episodes.concatenate(listed) if listed[1:] else listed[0]
    else:
        data = containers.read(source, hints, "arrays")
    if seat is not None and "Overcooked" not in data.format:
        raise SettingError("A seat picks a cook in recorded games of Overcooked. Leave it out.")
    if not isinstance(listed[0], Episodes):
        data = data.with_time_limit(None) if data.unrecorded else data
        warn(splitting.note_on_single_steps(data.lengths))
        rewards.warn_of_repeats(data.rewards, data.lengths)
    if without_actions(hints):
        data = data.replace(actions=None, action_space=None)
    if observation_space is not None:
        space = inference.stated_space(observation_space, data.observations, "observation")
        data = data.replace(observation_space=space)
    if action_space is not None and data.actions is not None:
        data = data.replace(
            action_space=inference.stated_space(action_space, data.actions, "action")
        )
    return data
