"""Demonstrations in a tabular task: whether they can have happened, and where they went."""

from typing import Any, NamedTuple

import numpy as np

from tacit.core.errors import DataError
from tacit.data.episodes import Episodes
from tacit.envs.tabular.task import TabularTask

_UNKNOWN = -1


class Visits(NamedTuple):
    """What the demonstrations show, and how to count a policy's visits for comparison.

    Attributes:
        frequencies: Each state's discounted visits, as a share of a whole episode's steps.
        weights: The share that each time step has in them. They sum to 1.
    """

    frequencies: np.ndarray
    weights: np.ndarray


class _Steps(NamedTuple):
    episode: np.ndarray
    time: np.ndarray
    state: np.ndarray
    action: np.ndarray
    successor: np.ndarray
    terminated: np.ndarray


def visits(data: Episodes, task: TabularTask, gamma: float) -> Visits:
    """Counts as `Dynamics.visits` does: the states acted in, and the terminal ones reached."""
    steps, terminal = _steps(data), task.dynamics.terminal
    discounts = gamma ** np.arange(task.dynamics.horizon)
    counts = np.bincount(steps.state, discounts[steps.time], len(terminal))
    ended = (steps.successor != _UNKNOWN) & terminal[steps.successor]
    counts += np.bincount(steps.successor[ended], discounts[steps.time[ended]], len(terminal))
    for row in np.flatnonzero(steps.terminated & (steps.successor == _UNKNOWN)):
        # The last observation wasn't recorded, so each end that was possible gets its share.
        successors, chances = _outcomes(task, steps.state[row], steps.action[row])
        ends = terminal * np.bincount(successors, chances, len(terminal))
        if ends.any():
            counts += discounts[steps.time[row]] * ends / ends.sum()
            ended[row] = True
    cut = ~ended[data.starts + data.lengths - 1]
    weights = discounts * _still_recorded(data.lengths, cut, len(discounts))
    return Visits(counts / len(data) / weights.sum(), weights / weights.sum())


def check(data: Episodes, task: TabularTask, name: str = "the demonstrations") -> None:
    """Raise at the first step that is impossible in the task."""
    steps, outcomes, dynamics = _steps(data), task.outcomes, task.dynamics
    actions, states = dynamics.shape
    known, sizes = steps.successor != _UNKNOWN, (states, actions, states)
    taken = np.ravel_multi_index((steps.state, steps.action, steps.successor.clip(0)), sizes)
    unreachable = known & ~np.isin(taken, np.ravel_multi_index(outcomes[:3], sizes))
    can_end = np.logical_or.reduceat(dynamics.terminal[outcomes.successor], task.offsets[:-1])
    ends = np.where(known, dynamics.terminal[steps.successor], can_end[taken // states])
    # A reader may have guessed at a termination, and a file may mark the time limit as one.
    stated = steps.terminated & ~data.end_assumed[steps.episode]
    early = stated & (steps.time < dynamics.horizon - 1)
    offered = np.ones(dynamics.shape, bool) if dynamics.available is None else dynamics.available
    faults = {
        "no episode starts in {here}": (steps.time == 0) & (dynamics.start[steps.state] == 0),
        "it starts in {here}, where the episode would have ended": dynamics.terminal[steps.state],
        "action {action} isn't available in {here}": ~offered[steps.action, steps.state],
        "action {action} can't lead from {here} to {there}": unreachable,
        "it is marked as terminated, but action {action} in {here} doesn't end it": early & ~ends,
        f"the task ends after {dynamics.horizon} steps": steps.time >= dynamics.horizon,
    }
    found = np.array(list(faults.values()))
    if found.any():
        row = int(found.any(axis=0).argmax())
        episode, time, state, action, successor, _ = (int(column[row]) for column in steps)
        fault = list(faults)[found[:, row].argmax()].format(
            here=task.name_of(state), there=task.name_of(successor), action=action
        )
        counting = "" if task.grid is None else " The map's rows and columns count from 1."
        raise DataError(
            f"In {name}, episode {episode}, step {time} (counted from 0) is impossible: {fault}."
            f"{counting} Check that they were recorded in this task, and where their episodes end."
        )


def simulate(task: TabularTask, policy: np.ndarray, rng: np.random.Generator) -> Episodes:
    """One episode of a policy that is a table, drawn from the task's own tables."""
    states, actions = [_draw(task.dynamics.start, rng)], list[int]()
    while len(actions) < task.dynamics.horizon and not task.dynamics.terminal[states[-1]]:
        actions.append(_draw(policy[:, states[-1]], rng))
        successors, chances = _outcomes(task, states[-1], actions[-1])
        states.append(successors[_draw(chances, rng)])
    return Episodes.from_lengths(
        states,
        actions,
        lengths=[len(actions)],
        terminated=task.dynamics.terminal[states[-1]],
        observation_space=task.observation_space,
        action_space=task.action_space,
    )


def _draw(chances: np.ndarray, rng: np.random.Generator) -> int:
    totals = chances.cumsum(dtype=np.float64)
    return int(totals.searchsorted(rng.random() * totals[-1], side="right"))


def _outcomes(task: TabularTask, state: int, action: int) -> tuple[np.ndarray, np.ndarray]:
    pair = state * task.dynamics.shape[0] + action
    own = slice(*task.offsets[pair : pair + 2])
    return task.outcomes.successor[own], task.outcomes.probability[own]


def _steps(data: Episodes) -> _Steps:
    """With states and actions counted from 0."""
    obs_space: Any = data.observation_space
    action_space: Any = data.action_space
    episode, last = np.repeat(np.arange(len(data)), data.lengths), data.starts + data.lengths - 1
    state = data.observations - obs_space.start
    successor, terminated = np.roll(state, -1), np.zeros(data.steps, bool)
    successor[last] = np.where(data.has_final, data.final_observations - obs_space.start, _UNKNOWN)
    terminated[last] = data.terminated
    time = np.arange(data.steps) - data.starts[episode]
    return _Steps(episode, time, state, data.actions - action_space.start, successor, terminated)


def _still_recorded(lengths: np.ndarray, cut: np.ndarray, horizon: int) -> np.ndarray:
    """The chance that the recording still runs at each step, if the episode does (Kaplan–Meier)."""
    stopped = np.bincount(lengths[cut], minlength=horizon)[:horizon]
    ended = np.bincount(lengths[~cut], minlength=horizon)[:horizon]
    going = len(lengths) - (stopped + ended).cumsum() + stopped
    return np.cumprod(1 - stopped / np.maximum(going, 1))
