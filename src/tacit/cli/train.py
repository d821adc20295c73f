"""`tacit train`, and the flags that a run was started with, so that `--resume` needs none."""

import argparse
import contextlib
import dataclasses
import functools
import inspect
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

from tacit.cli import outputs, terminal
from tacit.cli.data import DataFlags
from tacit.cli.parsing import Inline, Switch, parse
from tacit.cli.playing import score_rows
from tacit.core import imports, registry, storage
from tacit.core.errors import RunError, SettingError
from tacit.core.settings import Settings, checked
from tacit.core.wording import counted
from tacit.inverse.related import holds_reward, split_env
from tacit.nn import user_networks
from tacit.runs.driver import Run
from tacit.runs.training import planned, train_all

_INPUTS = ("env", "init", "expert", "expert_env", "returns", "seat", "objectives")
_OPTIONS = ("steps", "seed", "workers", "timeout", "resume")
"""These flags and those above reach `planned` as they are."""
_RELEASED_INPUTS = ("related", "returns", "estimate")
"""Jobs' own inputs that have a flag for every algorithm."""
_MAY_NAME_CODE = ("--env", "--expert", "--expert-env", "--partners", "--related")
_NAME_CODE = ("network", "optimiser")
S = TypeVar("S", bound=Settings)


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
    """For each related task: its episodes, its reward file or its run. Episodes from other
    dynamics name those: FILE,env=ENV."""
    returns: str | None = None
    """For BAIL, each step's return: an .npy file, or text with one number a line."""
    partners: tuple[str, ...] = ()
    """For a game: policies, self-play runs, module:function, scripts, train, test or self."""
    seat: int = 1
    """The learner's seat at a game, from 1."""
    objectives: tuple[str, ...] = ()
    """For a vector reward, each number's name, with any details: floods,cost,unit=m3,scale=100."""
    load_network: tuple[str, ...] = ()
    """As module:function, networks of your own that the files given here were trained with."""
    workers: int | None = None
    """Processes that step a Gymnasium simulator, or 0 for this one. Default: as many as help."""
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
    keep_every: int | None = None
    """Keep the policy after every so many steps, in the run's folder policies."""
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
        names = ", ".join(registry.ALGORITHMS)
        raise SettingError(f"Name the algorithm first. Choose from: {names}.")
    is_own = imports.names_function(name)
    cls = imports.function("algorithm", name) if is_own else registry.find(name)
    own = [each.name for each in cls.inputs.own if each.name not in _RELEASED_INPUTS]
    flags = [*_stored_flags(registry.ALGORITHMS.name_of(cls), flags, own), *flags]
    default, about = _with_flags(cls)(settings=cls()), inspect.getdoc(cls)
    options = parse(type(default), f"train {name}", flags, default=default, description=about)
    if options.resume and options.out is None:
        raise SettingError("To resume, name the run's folder with --out.")
    new = outputs.new_folder(f"runs/{name.rpartition(':')[2]}-{{}}")
    folder = contextlib.nullcontext(options.out) if options.out else new
    with terminal.quiet_stdout(), folder as out:
        with user_networks.offered(*options.load_network):
            specs = _planned(options, flags, out, own)
        runs = train_all(
            specs,
            batched=options.batched,
            tensorboard=options.tensorboard,
            resume=options.resume,
            episodes=options.episodes,
            evaluations=options.evaluations,
            keep_every=options.keep_every,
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
    fields: list[Any] = []
    for own in cls.inputs.own:
        if own.name not in _RELEASED_INPUTS:
            kind, default = (tuple[str, ...], ()) if own.many else (str | None, None)
            fields.append((own.name, Annotated[kind, tyro.conf.arg(help=own.help)], default))
    fields.append(("settings", Annotated[cls, tyro.conf.arg(name="")]))
    return dataclasses.make_dataclass("Train", fields, bases=(Train,), frozen=True, kw_only=True)


def _planned(options: Any, flags: list[str], out: str, own: list[str]) -> list[Any]:
    if not (options.data or options.related):
        options.reading.check_unused(reward="--reward-file", step="--steps", episode="--episodes")
    load = functools.partial(options.reading.load, env=options.env)
    # Without flags, the run opens the files itself, as its environment may know their layout.
    opened = list if options.reading == DataFlags() else load
    specs = planned(
        _as_given(options.settings, flags),
        out=out,
        seeds=checked("seeds", options.seeds, int | None, at_least=1),
        data=opened(options.data) if options.data else None,
        reward=options.reward_file,
        related=[
            (path if holds_reward(path) else opened([path]), env)
            for path, env in map(split_env, options.related)
        ],
        partners=options.partners or None,
        estimate=False if options.no_estimate else None,
        **{name: getattr(options, name) for name in (*_INPUTS, *_OPTIONS, *own)},
    )
    for note in specs[0][0].notes:
        terminal.note(note)
    return specs


def _summary(run: Run) -> list[tuple[str, str]]:
    result, config = run.result, run.config
    took = f"{result['steps']:,} {config['step_unit']} in {result['seconds']:.1f} s"
    sections = [registry.SECTIONS.find(name)() for name in config["sections"]]
    rows = [("verdict", verdict) for each in sections if (verdict := each.verdict(result))]
    with_teacher = not rows or run.score is not None
    rows.append(("trained", f"{took}, on the {result['path']} path ({config['device']})"))
    reported = [key for key in config["metric_docs"] if key in result]
    rows += [(key.replace("_", " "), f"{result[key]:.4g}") for key in reported]
    if run.score is not None:
        episodes = counted(result["episodes"], "episode")
        rows += score_rows(run.score, run._spec.scored_in, f" over {episodes}")
    if with_teacher and config["expert_return"] is not None:
        rows.append((f"{config['teacher']}'s return", f"{config['expert_return']:.5g}"))
    for section in sections:
        rows += section.rows(result, config)
    if run.reward is not None:
        rows.append(("reward", f"{run.folder}/reward"))
    return [*rows, ("policy", f"{run.folder}/policy"), ("report", f"{run.folder}/report.html")]


def _stored_flags(name: str, flags: list[str], own: list[str]) -> list[str]:
    """The flags that started the run which is to be resumed. Those given now overrule them."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--out", nargs="?")
    out = parser.parse_known_args(flags)[0].out
    if "--resume" not in flags or out is None:
        return []
    if not (path := Path(out).expanduser() / "config.json").is_file():
        return []
    config = storage.read_json(path)
    if config["algorithm"] != name:
        raise RunError(f"{out} holds a run of {config['algorithm']}, not of {name}.")
    stored: list[str] = config["command"] or []
    if "--seeds" in _words(stored):  # This folder is one of them.
        pairs = itertools.pairwise(["", *_words(stored), "--seed", str(config["seed"])])
        stored = [word for before, word in pairs if "--seeds" not in (before, word)]
    # A folder may come from someone else, so what it says is not enough to import a module.
    flag, may_name_code = "", (*_MAY_NAME_CODE, *(f"--{each.replace('_', '-')}" for each in own))
    for word in _words(stored):
        if word.startswith("--"):
            flag = word
        elif flag not in _words(flags) and (
            flag.endswith(_NAME_CODE) or (flag in may_name_code and ":" in word)
        ):
            raise RunError(f"This run imports code. To allow that, repeat its {flag} {word}.")
    return stored


def _as_given(parsed: S, flags: list[str]) -> S:
    """With only those settings set that a flag names. A resumed run has its own for the others."""
    named = {*_words(flags), *(re.sub(r"(^--|\.)no-", r"\1", word) for word in _words(flags))}
    values = {path: value for path, value, _ in parsed.documented()}
    given = {path: values[path] for path in values if f"--{path.replace('_', '-')}" in named}
    return type(parsed)().replace(**given)


def _words(flags: list[str]) -> list[str]:
    """With each `--some_flag=value` as `--some-flag` and `value`."""
    words = []
    for flag in flags:
        name, *value = flag.split("=", 1) if flag.startswith("--") else [flag]
        words += [name.replace("_", "-") if name.startswith("--") else name, *value]
    return words
