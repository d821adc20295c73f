"""Episodes from a table: putting its rows in order, and finding where and why each one ends."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tacit.core import trees, values
from tacit.core.errors import DataError
from tacit.core.trees import Tree
from tacit.core.wording import counted, shown, warn
from tacit.data import fields, frames, splitting
from tacit.data.episodes import Episodes
from tacit.data.tables import probing, rewards, roles
from tacit.data.tables.roles import Hints, Roles
from tacit.data.tables.steps import BLANK, Steps, Successors, blank_rows
from tacit.data.tables.table import Table

_ENDINGS = ("terminated", "truncated", "done")
_NO_ROWS = np.zeros(0, np.int64)


def assemble(
    table: Table, hints: Hints, lengths: Any = None, chosen: Roles | None = None
) -> Episodes:
    """The table's episodes. `lengths` gives their steps, where the file's structure shows them.

    A reader that had to choose the columns in order to make the table passes on its choice.
    """
    if chosen is None:
        chosen = probing.refined(roles.assign(table.names, hints), table, hints)
    chosen, steps, columns = probing.gathered(table, chosen, hints)
    notes = [*table.notes, *roles.describe(chosen, table.names)]
    labels = {roles.meaning(name).role for name in chosen.get("episode", ())}
    labels = (
        {"stream" if hints.get("episode") == "none" else "episode"}
        if lengths is not None
        else labels
    )
    if table.restarts and "episode" in steps:
        steps["episode"] = _renumbered(steps, table.restarts, notes)
    if lengths is not None:
        if np.min(lengths) < 1 or np.sum(lengths) != _count(steps):
            raise DataError(
                f"The episodes' lengths add up to {np.sum(lengths)}, but there are "
                f"{_count(steps)} steps. Give each episode at least one of them."
            )
        steps["episode"] = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    if "step" in hints and (odd := np.isnan(steps.get("step", 0))).any():
        problem = "is no number, and no time such as 2024-03-31 14:05:00, so --step can't use it"
        raise table.fault(int(odd.argmax()), chosen["step"][0], f"{problem}. Write it so")
    order = _order(steps)
    if "step" in steps and (_counts_down(steps) or not _counts_steps(steps, order)):
        if "step" in hints:
            raise DataError(
                f"--step names '{shown(chosen['step'][0])}', which doesn't put the steps in order. "
                "Choose a column that rises from step to step."
            )
        del steps["step"]
        notes.append("The --step column doesn't count steps, and is not used.")
        order = _order(steps)
    if order is not None:
        steps = _take(steps, order)
        notes.append("The episodes' rows were mixed or reversed, and have been put in order.")

    def refuse_blank(rows: np.ndarray, role: str, column: int = 0) -> None:
        if len(rows):
            row = int(rows[0] if order is None else order[rows].min())
            problem = "is empty or NaN. Correct it, or leave that episode out"
            raise table.fault(row, chosen[role][min(column, len(chosen[role]) - 1)], problem)

    data = columns.finish(_split(steps, labels, refuse_blank, notes))
    if data.rewards is not None:
        data = data.replace(rewards=rewards.weighted(data.rewards, chosen["reward"]))
    # A clip of observations alone ends where the recording does.
    if (table.stopped or "action" not in steps) and not steps.keys() & set(_ENDINGS):
        never, note = np.zeros(len(data), bool), "No flag says why episodes end: all are truncated."
        data = data.replace(terminated=never, end_assumed=never, notes=(*data.notes, note))
    settled = {"truncations"} if "terminated" in hints else set()  # The user says what it means.
    return data.replace(format=table.format, unrecorded=data.unrecorded - settled)


def _renumbered(steps: Steps, restarts: list[int], notes: list[str]) -> np.ndarray:
    """Appended files each count their episodes anew. Interleaved ones keep their labels."""
    episode = steps["episode"]
    is_head = np.append(True, episode[1:] != episode[:-1])
    seams = [row for row in restarts if 0 < row < len(episode) and not is_head[row]]
    is_head[seams] = _ended(steps)[[row - 1 for row in seams]]
    if any(episode[row] == episode[0] and not is_head[row] for row in seams):
        notes.append("The first episode's label goes on past a second header: read as one episode.")
    heads = np.flatnonzero(is_head)
    runs = set(zip(np.searchsorted(restarts, heads, "right"), episode[heads], strict=True))
    return np.cumsum(is_head) - 1 if len(runs) == len(heads) else episode


def _count(steps: Steps) -> int:
    if (role := roles.counting(steps)) == "next_obs":
        return int(steps[role].rows[-1]) + 1
    return len(trees.leaves(steps[role])[0])


def _ended(steps: Steps) -> np.ndarray:
    flags = [steps[role] == 1 for role in _ENDINGS if role in steps]
    return np.any([np.zeros(_count(steps), bool), *flags], axis=0)


def _order(steps: Steps) -> np.ndarray | None:
    """The rows by episode and step, unless they stand so already."""
    counter, is_timed = _counter(steps), _is_timed(steps)
    if (episode := steps.get("episode")) is None:
        if counter is None or not ((rises := np.diff(counter)) < 0).any():
            return None
        if is_timed and len(np.unique(counter)) == len(counter):  # A clock never starts again.
            return np.argsort(counter)
        return np.arange(len(counter))[::-1] if np.sign(rises).sum() < 0 else None
    changes = episode[1:] != episode[:-1]
    is_reused = _ended(steps)[:-1][changes].all()  # A label returns, but anew.
    is_interleaved = changes.sum() > episode.max() and not is_reused
    if counter is None or not (is_interleaved or ((np.diff(counter) < 0) & ~changes).any()):
        return np.argsort(episode, kind="stable") if is_interleaved else None
    grouped = np.argsort(episode, kind="stable")
    within = np.diff(episode[grouped]) == 0
    rises = np.diff(counter[grouped])[within]
    way = -1 if np.sign(rises).sum() < 0 else 1
    order = np.lexsort((way * np.arange(len(counter)), counter, episode))
    if (np.diff(counter[order])[within] == 0).sum() <= is_timed * (rises == 0).sum():
        return order  # Rows with the same time stay together. A count that repeats starts again.
    if is_interleaved:
        return grouped[::way]
    return np.arange(len(counter))[::-1] if way < 0 else None


def _is_timed(steps: Steps) -> bool:
    return "step" in steps and steps["step"].dtype.kind == "M"


def _counter(steps: Steps) -> np.ndarray | None:
    if (counter := steps.get("step")) is None or np.isnan(counter).any():
        return None
    if counter.dtype.kind in "iuM":  # Nanoseconds since 1970 have more digits than a float.
        counter = counter.astype(np.int64) - counter.min().astype(np.int64)
    return np.asarray(counter, np.float64) if np.isfinite(counter).all() else None


def _take(steps: Steps, rows: np.ndarray) -> Steps:
    fields.check_lengths(len(rows), steps["obs"], "observations")
    taken = {role: frames.take(part, rows) for role, part in steps.items() if role != "next_obs"}
    if "next_obs" in steps:
        taken["next_obs"] = Successors.of(taken["obs"], steps["next_obs"].at(steps["obs"], rows))
    return taken


def _split(
    steps: Steps,
    labels: set[Any],
    refuse_blank: Callable[..., None],
    notes: list[str],
) -> Episodes:
    """`labels` has what the names of the episodes' labels say that they are."""
    observations, count = steps["obs"], _count(steps)
    unrewarded = blank_rows(steps["reward"]) if "reward" in steps else _NO_ROWS
    if len(unrewarded) == count:
        del steps["reward"]
        unrewarded = _NO_ROWS
        notes.append("The reward column is empty, so there are no rewards.")
    # Rows without an action may hold just an episode's last observation.
    lacking = "action" if "action" in steps else "reward"
    closing = blank_rows(steps["action"]) if "action" in steps else unrewarded
    outcomes = None
    if "reward" in steps and not values.all_finite(steps["reward"]):
        steps["reward"], outcomes = rewards.Outcomes.split(steps["reward"], closing)
        unrewarded = blank_rows(steps["reward"])
    if "reward" in steps:
        refuse_blank(np.setdiff1d(unrewarded, closing), "reward")
        refuse_blank(np.setdiff1d(closing, unrewarded), "action")
    flags = _flags(steps, closing, refuse_blank, notes)
    marked = _marked(steps, flags.pop("start", None), notes)
    if marked is None and len(closing) > ("reward" not in steps) and not flags:
        marked = np.isin(np.arange(count), closing)
    broken = _NO_ROWS
    if (successors := steps.get("next_obs")) is not None:
        broken = np.setdiff1d(successors.breaks(observations), closing - 1)
    if flags and (inner := _inner_flags(flags, marked, broken, labels)).any():
        flags = {role: flag & ~inner for role, flag in flags.items()}
        notes.append(splitting.note_on_inner_flags(inner))
    ended = np.zeros(count, bool) if marked is None else marked.copy()
    for flag in flags.values():
        ended |= flag
    if successors is not None:
        unknown = successors.rows[blank_rows(successors.values)]
        unknown = np.setdiff1d(unknown, [count - 1, *(closing - 1)])
        refuse_blank(unknown[~ended[unknown]], "next_obs")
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
    refuse_blank(np.setdiff1d(closing, last[np.diff(ends, prepend=0) > 1]), lacking)

    terminated, assumed = _reasons({role: flag[last] for role, flag in flags.items()}, ended[last])
    finals, has_final = _finals(steps, last, closed := np.isin(last, closing))
    if outcomes is not None:
        if marked is None and not flags:  # Nothing shows that the last row ends an episode.
            refuse_blank(np.flatnonzero(np.isnan(outcomes.cells).any(axis=1)), "reward")
        steps["reward"], known = outcomes.added(steps["reward"], last, closed, refuse_blank)
        terminated, assumed = (terminated, assumed) if flags else (known, False)
        notes.append(
            f"{known.sum():,} of {counted(len(last), 'episode')} have an outcome on their last row "
            f"alone, so empty rewards count as 0.{' Only those terminated.' * (not flags)}"
        )
    if "propensity" in steps:
        refuse_blank(np.setdiff1d(blank_rows(steps["propensity"]), closing), "propensity")
    parts = (observations, *map(steps.get, ("action", "reward", "propensity")))
    if len(closing):
        fields.check_lengths(count, observations, "observations")
        parts = frames.take(parts, np.delete(np.arange(count), closing))
        rows = counted(len(closing), "row")
        notes.append(f"{rows} had no {lacking}: taken as an episode's last observation.")
    missing = {
        "boundaries": marked is None and not len(broken) and not np.any(flags.get("truncated")),
        "truncations": "terminated" in flags and "truncated" not in flags,
    }
    return Episodes.from_lengths(
        *parts[:3],
        propensities=parts[3],
        lengths=np.diff(ends, prepend=0) - closed,
        terminated=terminated,
        end_assumed=assumed,
        final_observations=finals,
        has_final=has_final,
        finite=True,
        notes=tuple(notes),
    ).replace(unrecorded=frozenset(name for name in missing if missing[name]))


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


def _inner_flags(
    flags: dict[str, np.ndarray], marked: np.ndarray | None, broken: np.ndarray, labels: set[Any]
) -> np.ndarray:
    """The steps that have a flag, although the file shows that their episode goes on."""
    flagged = np.any(list(flags.values()), axis=0)
    outranks, last = "episode" in labels, np.zeros_like(flagged)
    if marked is not None and labels != {"stream"}:  # A worker's rows hold many episodes.
        last = np.append(marked[:-1], True)
    if not outranks and {"terminated", "truncated"} <= flags.keys():
        flagged, last = flags["terminated"], last | flags["truncated"]
    stuck = splitting.stuck(flagged, last)
    inner = flagged & ~last if outranks and last[:-1].any() else stuck
    inner[broken] = False
    if (inner & ~stuck).any():
        warn(
            "Flags go on and off within the file's episodes, and end none of them. If each of "
            "those holds several, give --episode none."
        )
    return inner


def _marked(steps: Steps, starts: np.ndarray | None, notes: list[str]) -> np.ndarray | None:
    """The rows after which a label, a first-step flag or a counter shows a new episode."""
    signs = [] if starts is None else [starts[1:]]
    if "episode" in steps:
        signs.append(steps["episode"][1:] != steps["episode"][:-1])
    if (counter := _counter(steps)) is not None:
        rises = np.diff(counter)
        if (restarts := rises < 0 if _is_timed(steps) else rises <= 0).any():
            signs.append(restarts)
        gaps = (rises > 1) & ~np.any(signs, axis=0)
        if 0 < gaps.sum() < (rises == 1).sum():
            notes.append(f"The step counter has {counted(gaps.sum(), 'gap')}: rows are missing.")
    return np.append(np.any(signs, axis=0), False) if signs else None


def _counts_down(steps: Steps) -> bool:
    """Whether the counter falls although the rows are in order, as flags at its low points show."""
    if (counter := _counter(steps)) is None or _is_timed(steps):
        return False
    rises, ended = np.diff(counter), _ended(steps)
    at_last, at_first = ended[np.append(rises > 0, True)], ended[np.append(True, rises > 0)]
    return bool(np.sign(rises).sum() < 0 and at_last.sum() > at_first.sum())


def _counts_steps(steps: Steps, order: np.ndarray | None) -> bool:
    """A counter rises, and stands still only at its start, where an episode has a single step."""
    if order is not None:
        steps = {role: steps[role][order] for role in ("step", "episode") if role in steps}
    if (counter := _counter(steps)) is None:
        return False
    rises = np.diff(counter)
    stalls = counter[1:][rises == 0]
    if "episode" in steps and (steps["episode"][1:] != steps["episode"][:-1])[rises <= 0].all():
        return True
    is_steady = (stalls == counter.min()).all() and len(stalls) < 0.9 * len(rises)
    return len(counter) == 1 or bool((rises > 0).any() and (is_steady or _is_timed(steps)))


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
