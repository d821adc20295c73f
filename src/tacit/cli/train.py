"""`tacit train`."""

import contextlib
import dataclasses
import inspect
import itertools
from collections.abc import Sequence
from typing import Annotated, Any

import tyro

from tacit.cli import outputs, resuming, terminal
from tacit.cli.data import DataFlags
from tacit.cli.parsing import Inline, Switch, parse
from tacit.cli.scores import score_rows
from tacit.core import imports, registry
from tacit.core.errors import SettingError
from tacit.core.settings import checked
from tacit.data.wording import counted
from tacit.inverse.related import holds_reward
from tacit.nn import user_networks
from tacit.runs.run import Run
from tacit.runs.training import planned, train_all

_PASSED_ON = (
    "env",
    "steps",
    "seed",
    "init",
    "expert",
    "expert_env",
    "returns",
    "seat",
    "workers",
    "timeout",
    "resume",
)
_RELEASED_INPUTS = ("related", "returns", "estimate")
"""Jobs' own inputs that have a flag for every algorithm."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Train:
    env: str | None = None
    """A Gymnasium id, module:Class or a task's file. Arguments follow commas: Pendulum-v1,g=5."""
    data: tuple[str, ...] = ()
    """Files or folders of episodes."""
    steps: int | None = None
    """Environment steps, or updates for a method that needs no environment."""
    seed: int = 0
    """Decides the whole run."""
    seeds: int | None = None
    """Train this many seeds, from --seed on, each in a folder seed-N of --out."""
    batched: bool | None = None
    """Train the --seeds in one compiled call. Default: on an accelerator."""
    init: str | None = None
    """A policy file or run folder to start from."""
    expert: str | None = None
    """A live expert: a policy file, a run folder, or module:function."""
    expert_env: str | None = None
    """Where the live expert acts, if not in --env."""
    reward_file: str | None = None
    """A learnt reward, or the run that holds one, in place of the environment's."""
    related: tuple[str, ...] = ()
    """For each related task: its episodes, or a reward file or run folder with its reward."""
    returns: str | None = None
    """For BAIL, each step's return: an .npy file, or text with one number a line."""
    partners: tuple[str, ...] = ()
    """For a game: policies, self-play runs, module:function, scripts, train, test or self."""
    seat: int = 1
    """The learner's seat at a game, 1 or 2."""
    load_network: tuple[str, ...] = ()
    """As module:function, networks of your own that the files given here were trained with."""
    workers: int | None = None
    """Processes that step a Gymnasium simulator, or 0 for this one. Default: as many as pay."""
    timeout: float = 120
    """Seconds after which a simulator's step counts as hung; 0 waits for ever."""
    record: str | None = None
    """A file in which to keep every step that the learner takes, as a log."""
    out: str | None = None
    """The run's folder. Default: a new one under runs/."""
    resume: Switch = False
    """Continue the run in --out, whose flags need not be repeated, or start it if there is none."""
    episodes: int | None = None
    """Episodes in the final evaluation. Default: 100 if compiled, else 10."""
    evaluations: int = 20
    """How often the policy is scored along the way, for the learning curve."""
    no_estimate: Switch = False
    """After learning from a log, don't estimate the policy's return from it."""
    tensorboard: Switch = False
    """Log the metrics for TensorBoard too, in the run's folder."""
    json: Switch = False
    """Print the result as one JSON object."""
    reading: Inline[DataFlags] = DataFlags()


def main(arguments: Sequence[str]) -> None:
    name, *flags = arguments or [""]
    if name in ("-h", "--help"):
        print(f"usage: tacit train {{{','.join(registry.ALGORITHMS)}}} [OPTIONS]\n")
        print("`tacit list` says what each algorithm is for.")
        print("`tacit train ALGO --help` lists the options and that algorithm's settings.")
        return
    if not name or name.startswith("-"):
        raise SettingError(
            f"Name the algorithm first. Choose from: {', '.join(registry.ALGORITHMS)}."
        )
    cls = (
        imports.function("algorithm", name) if imports.names_function(name) else registry.find(name)
    )
    flags = [*resuming.stored_flags(registry.ALGORITHMS.name_of(cls), flags), *flags]
    own = [each.name for each in cls.inputs.own if each.name not in _RELEASED_INPUTS]
    default = _with_flags(cls)(settings=cls())
    options = parse(
        type(default), f"train {name}", flags, default=default, description=inspect.getdoc(cls)
    )
    if options.resume and options.out is None:
        raise SettingError("To resume, name the run's folder with --out.")
    new = outputs.new_folder(f"runs/{name.rpartition(':')[2]}-{{}}")
    with (
        terminal.quiet_stdout(),
        contextlib.nullcontext(options.out) if options.out else new as out,
    ):
        with user_networks.offered(*options.load_network):
            specs = _planned(options, flags, out, {key: getattr(options, key) for key in own})
        runs = train_all(
            specs,
            batched=options.batched,
            tensorboard=options.tensorboard,
            resume=options.resume,
            episodes=options.episodes,
            evaluations=options.evaluations,
            record=options.record,
            command=[flag for flag in flags if flag not in ("--resume", "--json")],
        )
    results = [{**run.result, "folder": str(run.folder)} for run in runs]
    if options.json:
        terminal.print_json(results[0] if options.seeds is None else {"runs": results})
    elif options.seeds is None:
        terminal.print_rows(_summary(runs[0]))
    else:
        rows = ([("seed", run.config["seed"]), *_summary(run)] for run in runs)
        terminal.print_rows(itertools.chain(*rows))


def _with_flags(cls: Any) -> Any:
    """`Train` for this algorithm, with a flag for each input that it declares."""
    fields: list[Any] = [
        (
            own.name,
            Annotated[tuple[str, ...] if own.many else str | None, tyro.conf.arg(help=own.help)],
            () if own.many else None,
        )
        for own in cls.inputs.own
        if own.name not in _RELEASED_INPUTS
    ]
    fields.append(("settings", Annotated[cls, tyro.conf.arg(name="")]))
    return dataclasses.make_dataclass("Train", fields, bases=(Train,), frozen=True, kw_only=True)


def _planned(options: Any, flags: list[str], out: str, own: dict[str, Any]) -> list[Any]:
    if not (options.data or options.related):
        options.reading.check_unused(reward="--reward-file", step="--steps", episode="--episodes")
    specs = planned(
        resuming.as_given(options.settings, flags),
        out=out,
        seeds=checked("seeds", options.seeds, int | None, at_least=1),
        data=options.reading.load(options.data) if options.data else None,
        reward=options.reward_file,
        related=[p if holds_reward(p) else options.reading.load([p]) for p in options.related],
        partners=options.partners or None,
        estimate=False if options.no_estimate else None,
        **{name: getattr(options, name) for name in _PASSED_ON},
        **own,
    )
    for note in specs[0][0].notes:
        terminal.note(note)
    return specs


def _summary(run: Run) -> list[tuple[str, str]]:
    result, config = run.result, run.config
    took = f"{result['steps']:,} {config['step_unit']} in {result['seconds']:.1f} s"
    rows = [("trained", f"{took}, on the {result['path']} path ({config['device']})")]
    rows += [
        (key.replace("_", " "), f"{result[key]:.4g}")
        for key in config["metric_docs"]
        if key in result
    ]
    if run.score is not None:
        played = counted(result["episodes"], "episode")
        rows += score_rows(run.score, run._spec.scored_in, f" over {played}")
    if config["expert_return"] is not None:
        rows.append((f"{config['teacher']}'s return", f"{config['expert_return']:.5g}"))
    for name in config["sections"]:
        rows += registry.SECTIONS.find(name)().rows(result, config)
    if run.reward is not None:
        rows.append(("reward", f"{run.folder}/reward"))
    return [*rows, ("policy", f"{run.folder}/policy"), ("report", f"{run.folder}/report.html")]
