"""Episodes from a table: putting its rows in order, and finding where and why each one ends."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tacit.core import trees, values
from tacit.core.errors import DataError
from tacit.core.trees import Tree
from tacit.data import fields, splitting
from tacit.data.episodes import Episodes
from tacit.data.tables import roles
from tacit.data.tables.roles import Hints
from tacit.data.tables.steps import BLANK, Steps, Successors, blank_rows, gather
from tacit.data.tables.table import Table
from tacit.data.wording import counted

_ENDINGS = ("terminated", "truncated", "done")
_NO_ROWS = np.zeros(0, np.int64)


def assemble(table: Table, hints: Hints, lengths: Any = None) -> Episodes:
    """The table's episodes. `lengths` gives their steps, where the file's structure shows them."""
    chosen = roles.assign(table.names, hints)
    steps = gather(table, chosen)
    notes = [*table.notes, *roles.describe(chosen, table.names)]
    if lengths is not None:
        if np.min(lengths) < 1 or np.sum(lengths) != len(steps["action"]):
            raise DataError(
                f"The episodes' lengths add up to {np.sum(lengths)}, but there are "
                f"{len(steps['action'])} actions. Give each episode at least one of them."
            )
        steps["episode"] = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    order = _order(steps)
    if order is not None:
        steps = _take(steps, order)
        notes.append("The episodes' rows were mixed, and have been put in order.")

    def refuse_blank(rows: np.ndarray, role: str) -> None:
        if len(rows):
            row = int(rows[0] if order is None else order[rows].min())
            problem = "is empty or NaN. Correct it, or leave that episode out"
            raise table.fault(row, chosen[role][0], problem)

    return _split(steps, refuse_blank, notes).replace(format=table.format)


def _order(steps: Steps) -> np.ndarray | None:
    """The rows by episode and step, unless they stand so already."""
    if (episode := steps.get("episode")) is None:
        return None
    changes = episode[1:] != episode[:-1]
    flagged = [steps[role][:-1][changes] == 1 for role in _ENDINGS if role in steps]
    is_reused = bool(flagged) and np.any(flagged, axis=0).all()  # A label returns, but anew.
    is_interleaved = changes.sum() > episode.max() and not is_reused
    counter = _counter(steps)
    if counter is not None and (is_interleaved or ((np.diff(counter) < 0) & ~changes).any()):
        order = np.lexsort((counter, episode))
        repeats = (np.diff(counter[order]) == 0) & (np.diff(episode[order]) == 0)
        if not repeats.any():
            return order
    return np.argsort(episode, kind="stable") if is_interleaved else None


def _counter(steps: Steps) -> np.ndarray | None:
    counter = steps.get("step")
    if counter is None or not values.all_finite(counter):
        return None
    return np.asarray(counter, np.float64)


def _take(steps: Steps, rows: np.ndarray) -> Steps:
    fields.check_lengths(len(rows), steps["obs"], "observations")
    taken = {role: trees.take(part, rows) for role, part in steps.items() if role != "next_obs"}
    if "next_obs" in steps:
        taken["next_obs"] = Successors.of(taken["obs"], steps["next_obs"].at(steps["obs"], rows))
    return taken


def _split(
    steps: Steps, refuse_blank: Callable[[np.ndarray, str], None], notes: list[str]
) -> Episodes:
    observations, count = steps["obs"], len(steps["action"])
    closing = blank_rows(steps["action"])  # These may hold just an episode's last observation.
    if "reward" in steps:
        unrewarded = blank_rows(steps["reward"])
        if len(unrewarded) == count:
            del steps["reward"]
            notes.append("The reward column is empty, so there are no rewards.")
        else:
            refuse_blank(np.setdiff1d(unrewarded, closing), "reward")
            refuse_blank(np.setdiff1d(closing, unrewarded), "action")
    flags = _flags(steps, closing, refuse_blank, notes)
    marked = _marked(steps, flags.pop("start", None), notes)
    if marked is None and len(closing) > ("reward" not in steps) and not flags:
        marked = np.isin(np.arange(count), closing)
    ended = np.zeros(count, bool) if marked is None else marked
    for flag in flags.values():
        ended = ended | flag

    broken = _NO_ROWS
    if (successors := steps.get("next_obs")) is not None:
        unknown = successors.rows[blank_rows(successors.values)]
        unknown = np.setdiff1d(unknown, [count - 1, *(closing - 1)])
        refuse_blank(unknown[~ended[unknown]], "next_obs")
        broken = np.setdiff1d(successors.breaks(observations), closing - 1)
    if marked is None and not flags and len(broken):
        notes.append("Episodes end where a next observation isn't the following row's.")
        ended[broken] = ended[-1] = True
    elif not flags and marked is not None:
        ended[-1] = True
    ends, found = splitting.close(ended, broken)
    notes += found
    if marked is None and not flags and len(ends) == 1:
        notes.append(
            "No column shows where an episode ends. If there are several, choose one with "
            "--episode, --step or --done."
        )
    last = ends - 1
    refuse_blank(np.setdiff1d(closing, last[np.diff(ends, prepend=0) > 1]), "action")

    terminated, assumed = _reasons({role: flag[last] for role, flag in flags.items()}, ended[last])
    finals, has_final = _finals(steps, last, closed := np.isin(last, closing))
    parts = (observations, steps["action"], steps.get("reward"))
    if len(closing):
        fields.check_lengths(count, observations, "observations")
        parts = trees.tree_map(lambda leaf: np.delete(leaf, closing, axis=0), parts)
        notes.append(
            f"{counted(len(closing), 'row')} had no action: taken as an episode's last observation."
        )
    return Episodes.from_lengths(
        *parts,
        lengths=np.diff(ends, prepend=0) - closed,
        terminated=terminated,
        end_assumed=assumed,
        final_observations=finals,
        has_final=has_final,
        finite=True,
        notes=tuple(notes),
    )


def _flags(
    steps: Steps,
    closing: np.ndarray,
    refuse_blank: Callable[[np.ndarray, str], None],
    notes: list[str],
) -> dict[str, np.ndarray]:
    """Each flag as a mask. One on the step before a row without an action moves to that row."""
    flags = {}
    for role in (role for role in roles.FLAGS if role in steps):
        given = steps[role]
        if given.min() == BLANK and len(blank := np.setdiff1d(np.where(given == BLANK), closing)):
            refuse_blank(blank if (given == 0).any() else _NO_ROWS, role)
            notes.append(f"Empty cells of {roles.flag(role)} count as false.")
        flags[role] = flag = given == 1
        if role != "start":
            flag[closing] |= flag[closing - 1]
            flag[closing - 1] = False
    return flags


def _marked(steps: Steps, starts: np.ndarray | None, notes: list[str]) -> np.ndarray | None:
    """The rows after which a label, a first-step flag or a counter shows a new episode."""
    signs = [] if starts is None else [starts[1:]]
    if "episode" in steps:
        signs.append(steps["episode"][1:] != steps["episode"][:-1])
    if "step" in steps:
        counter = _counter(steps)
        if counter is None or not _counts_steps(counter):
            notes.append("The --step column doesn't count steps, and is not used.")
        else:
            rises = np.diff(counter)
            if (rises <= 0).any():
                signs.append(rises <= 0)
            gaps = (rises > 1) & ~np.any(signs, axis=0)
            if 0 < gaps.sum() < (rises == 1).sum():
                notes.append(
                    f"The step counter has {counted(gaps.sum(), 'gap')}: rows are missing."
                )
    return np.append(np.any(signs, axis=0), False) if signs else None


def _counts_steps(counter: np.ndarray) -> bool:
    """A counter rises, and stands still only at its start, where an episode has a single step."""
    rises = np.diff(counter)
    stalls = counter[1:][rises == 0]
    return bool(
        (rises > 0).any() and (stalls == counter.min()).all() and len(stalls) < 0.9 * len(rises)
    )


def _reasons(flags: dict[str, np.ndarray], ended: np.ndarray) -> tuple[np.ndarray, Any]:
    """For each episode, whether it terminated, and whether that is left to guess."""
    if "terminated" in flags:
        return flags["terminated"], False
    if "truncated" in flags:
        return flags.get("done", ended) & ~flags["truncated"], False
    return flags.get("done", ended), flags.get("done", ended)


def _finals(steps: Steps, last: np.ndarray, closed: np.ndarray) -> tuple[Tree, Any]:
    """The observation after each episode, and whether it is known. None leaves both to be found."""
    observations = steps["obs"]
    if "next_obs" not in steps:
        return (trees.take(observations, last), closed) if closed.any() else (None, None)
    finals = steps["next_obs"].at(observations, last)
    known = np.ones(len(last), bool)
    known[blank_rows(finals)] = False

    def filled(final: np.ndarray, observed: np.ndarray) -> np.ndarray:
        final[closed | ~known] = observed[last[closed | ~known]]
        narrowed = final.astype(observed.dtype)
        return narrowed if np.array_equal(narrowed, final) else final

    has_final = known | closed
    return (
        (trees.tree_map(filled, finals, observations), has_final)
        if any(has_final)
        else (None, None)
    )
