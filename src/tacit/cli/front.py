"""`tacit front`."""

import dataclasses
import functools
import operator
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tyro
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tacit.cli import terminal
from tacit.cli.parsing import Switch, parse
from tacit.core import seeds, storage
from tacit.core.errors import EnvError, FileError, SettingError, TacitError
from tacit.envs import factory
from tacit.nn import user_networks
from tacit.tradeoffs.budgets import Budget, written
from tacit.tradeoffs.front import BEST, Front, Point, load_front

_AGENTS_RISK = 0.05


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """List the points of a Pareto front, or pick one and save its policy."""

    runs: tyro.conf.Positional[tuple[str, ...]]
    """A run folder or a front's file. Several give the points of all."""
    weights: tuple[float, ...] | None = None
    """Pick the best for these weights, one for each objective once divided by its scale."""
    at_most: tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]] = ()
    """Pick the best within a budget, such as deaths=10000."""
    at_least: tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]] = ()
    """The same, for objectives of which more is better."""
    near: tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]] = ()
    """Pick the nearest to these amounts: name=amount for some objectives, or a number for each."""
    risk: float | None = None
    """The share of episodes that may break the budget. Default: only the mean must keep it."""
    point: int | None = None
    """Pick the point with this number."""
    stored: Switch = False
    """Pick a listed point, though the run's agent could be given the weights or budget itself."""
    out: str | None = None
    """A file for the picked policy. With nothing else to pick by, the weights are equal."""
    merge: str | None = None
    """A new file for the distinct undominated points of all the runs, measured on new episodes."""
    env: str | None = None
    """Measure the points again, all on the same new episodes of this environment."""
    episodes: int | None = None
    """Episodes in a new measurement. Default: 1,000 if compiled, else 10."""
    seed: int = 0
    """Decides those episodes."""
    reference: tuple[float, ...] | None = None
    """Give the hypervolume from these worst amounts, one for each objective."""
    network: tuple[str, ...] = ()
    """As module:function, a network of your own that it was trained with."""
    json: Switch = False
    """Print one JSON object."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "front", arguments)
    by_goal = options.weights is not None or bool(options.at_most or options.at_least)
    if (ways := by_goal + bool(options.near) + (options.point is not None)) > 1:
        raise SettingError("Pick in one way: by --weights and a budget, by --near, or by --point.")
    if options.risk is not None and not (options.at_most or options.at_least):
        raise SettingError("--risk is that of breaking a budget. Add --at-most or --at-least.")
    if options.out and options.merge and Path(options.out) == Path(options.merge):
        raise SettingError("--merge writes a front, and --out a policy. Give them two names.")
    _check_out(options.out)
    with terminal.quiet_stdout(), user_networks.offered(*options.network):
        front = _open(options) if options.merge is None else _merged(options)
        point = _pick(front, options) if ways or options.out else None
    for note in filter(None, [front.caveat, *front.doubts]):
        terminal.note(note)
    if point is None:
        _list(front, options)
        return
    if options.out is not None:
        point.policy.save(Path(options.out).expanduser())
    _show(front, point, options)


def _check_out(out: str | None) -> None:
    """An earlier policy may be replaced, and nothing else."""
    if out is None or not (path := Path(out).expanduser()).exists():
        return
    try:
        storage.read_archive(path, "policy")
    except FileError:
        raise FileError(f"{out} exists, and is not a policy. Choose another name.") from None


def _open(options: Options) -> Front:
    if not options.runs:
        raise SettingError("Name a run folder, as in `tacit front runs/nsga2-1`.")
    fronts = list(map(load_front, options.runs))
    if options.env is not None:
        env = factory.resolve(options.env)
        fronts = [_measured(front, env, options, options.seed) for front in fronts]
    elif any(Path(run).name == BEST for run in options.runs):
        terminal.note(
            "The few episodes that chose a best front flatter it. --env measures it anew."
        )
    return functools.reduce(operator.add, fronts)


def _merged(options: Options) -> Front:
    """One set of episodes chooses the points, and another measures them, so luck flatters none."""
    if (path := Path(options.merge or "").expanduser()).exists():
        raise FileError(f"{options.merge} exists. Choose another name.")
    front = _open(options)
    env = front.factory_for(_environment(front, options))
    if options.env is None:
        front = _measured(front, env, options, options.seed)
    fresh = seeds.derive(options.seed, "merged")
    (front := _measured(front.pruned(), env, options, fresh)).save(path)
    return front


def _measured(front: Front, env: factory.EnvFactory, options: Options, seed: int) -> Front:
    return front.measured_again(env, options.episodes, seed=seed, progress=True)


def _environment(front: Front, options: Options) -> str:
    # A front may come from someone else, so what it says is not enough to import a module.
    if options.env is None and ":" in front.env.partition(",")[0]:
        raise EnvError(f"To measure anew in an imported environment, add --env {front.env}.")
    return options.env or front.env


def _pick(front: Front, options: Options) -> Point:
    if options.point is not None:
        if not 0 <= options.point < len(front.points):
            raise SettingError(f"--point must be from 0 to {len(front.points) - 1}.")
        return front.points[options.point]
    if options.near:
        return front.nearest(_amounts("near", options.near, front))
    at_most, at_least = _limits(front, options)
    listed = front.best(options.weights, at_most=at_most, at_least=at_least, risk=options.risk)
    budget = Budget.of(front.objectives, at_most, at_least)
    if (
        front.agent is None
        or options.stored
        or (budget.limited.any() and not front.agent.constrained)
    ):
        return listed
    try:
        risk = _AGENTS_RISK if options.risk is None else options.risk
        asked = front.answer(
            _environment(front, options),
            options.weights,
            at_most=at_most,
            at_least=at_least,
            risk=risk,
            episodes=options.episodes,
            seed=options.seed,
        )
    except TacitError as error:
        terminal.note(f"{error} This is the best of the listed points instead.")
        return listed
    broken = (~budget.allows(asked.totals)).mean()
    if budget.allows(asked.mean) and (options.risk is None or broken <= options.risk):
        return asked
    terminal.note("The agent misses this budget, so this is the best of the listed points.")
    return listed


def _limits(front: Front, options: Options) -> tuple[dict[str, float], dict[str, float]]:
    at_most = _amounts("at-most", options.at_most, front)
    return at_most, _amounts("at-least", options.at_least, front)


def _amounts(flag: str, groups: Sequence[Sequence[str]], front: Front) -> dict[str, float]:
    words = [word for group in groups for word in group]
    if len(words) == len(front.names) and not any("=" in word for word in words):
        words = [f"{name}={word}" for name, word in zip(front.names, words, strict=True)]
    found = {}
    for word in words:
        name, _, amount = word.rpartition("=")
        grouped = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", amount)
        try:
            found[name] = float(amount.replace(",", "") if grouped else amount)
        except ValueError:
            name = ""
        if not name:
            raise SettingError(
                f"--{flag} takes name=amount, such as {front.names[0]}=10, not {word!r}."
            )
    return found


def _list(front: Front, options: Options) -> None:
    has_volume = options.reference is not None or (front.has_reference and front.share is None)
    volume = front.hypervolume(options.reference) if has_volume else None
    totals = {"hypervolume": volume, "hypervolume_share": front.share}
    points = [
        {"point": index, **_facts(front, point), "dominated": bool(dominated)}
        for index, (point, dominated) in enumerate(zip(front.points, front.dominated, strict=True))
    ]
    if options.json:
        named = {"objectives": front.names, "env": front.env}
        counts = {"distinct": int(front.distinct.sum()), "doubts": front.doubts}
        terminal.print_json({**named, "points": points, **counts, **totals})
        return
    ranked = sorted(points, key=lambda facts: (facts["dominated"], *facts["mean"].values()))
    rows = [dict(_rows(front, facts)) for facts in ranked]
    table = Table(box=None, pad_edge=False)
    columns = list(dict.fromkeys(name for row in sorted(rows, key=len)[::-1] for name in row))
    for name in columns:
        table.add_column(Text(name), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(row.get(name, "")) for name in columns))
    Console(width=10_000).print(table)
    print(f"\nMeans ± standard deviations of episodes of {front.env}.")
    print(f"Distinct undominated points: {front.distinct.sum()} of {len(points)}.")
    for name, total in totals.items():
        if total is not None:
            print(f"The {name.replace('_', ' ')} is {written(total)}.")


def _show(front: Front, point: Point, options: Options) -> None:
    number = next((index for index, each in enumerate(front.points) if each is point), None)
    budget = Budget.of(front.objectives, *_limits(front, options))
    within = float(budget.allows(point.totals).mean()) if budget.limited.any() else None
    facts = {"point": number, **_facts(front, point), "within_budget": within}
    if options.json:
        terminal.print_json({**facts, "policy": options.out})
        return
    rows = _rows(front, facts)
    if within is not None and point.limits is None:
        rows.append(("within budget", f"{within:.1%} of episodes"))
    rows.append(("episodes", f"{len(point.totals):,}"))
    terminal.print_rows(rows if options.out is None else [*rows, ("policy", options.out)])


def _facts(front: Front, point: Point) -> dict[str, Any]:
    def named(values: Any) -> dict[str, float]:
        return {name: x for name, x in zip(front.names, values, strict=True) if x is not None}

    return {
        "mean": named(point.mean.tolist()),
        "std": named(point.std.tolist()),
        "episodes": len(point.totals),
        "weights": point.weights,
        "limits": point.limits and named(point.limits),
        "kept": front.kept(point),
    }


def _rows(front: Front, facts: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [("point", "new" if facts["point"] is None else str(facts["point"]))]
    rows += [
        (each.label, f"{written(facts['mean'][each.name])} ± {written(facts['std'][each.name])}")
        for each in front.objectives
    ]
    if "dominated" in facts:
        rows.append(("dominated", "yes" if facts["dominated"] else "no"))
    if facts["weights"]:
        rows.append(("weights", " ".join(f"{weight:.3f}" for weight in facts["weights"])))
    if facts["limits"]:
        limits = ", ".join(f"{name} {written(limit)}" for name, limit in facts["limits"].items())
        rows += [("limit", limits), ("kept", f"{facts['kept']:.1%}")]
    return rows
