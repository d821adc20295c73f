"""`tacit train`."""

import contextlib
import dataclasses
import inspect
import itertools
import warnings
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from tacit.cli import outputs, resuming, terminal
from tacit.cli.data import DataFlags
from tacit.cli.parsing import Inline, Switch, parse
from tacit.cli.scores import score_rows
from tacit.core import registry
from tacit.core.errors import SettingError, TacitWarning
from tacit.data.wording import counted
from tacit.offline.report import estimate_rows
from tacit.runs.inputs import holds_reward
from tacit.runs.run import Run
from tacit.runs.spec import RunSpec
from tacit.runs.training import seeded, train_jobs
from tacit.tradeoffs.explorer import front_rows

A = TypeVar("A")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Train(Generic[A]):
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
    settings: Inline[A]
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
    cls = registry.find(name)
    flags = [*resuming.stored_flags(name, flags), *flags]
    options = parse(
        Train[cls],  # type: ignore[valid-type]
        f"train {name}",
        flags,
        default=Train(settings=cls()),
        description=inspect.getdoc(cls),
    )
    if options.resume and options.out is None:
        raise SettingError("To resume, name the run's folder with --out.")
    with terminal.quiet_stdout():
        job = _prepare(options)
        new = outputs.new_folder(f"runs/{name}-{{}}")
        with contextlib.nullcontext(options.out) if options.out else new as out:
            runs = _train(job, options, out, flags)
    for run in runs:
        for doubt in run.result.get("estimate", {}).get("doubts", ()):
            warnings.warn(f"Don't trust the estimate. {doubt}", TacitWarning, stacklevel=1)
    results = [{**run.result, "folder": str(run.folder)} for run in runs]
    if options.json:
        terminal.print_json(results[0] if options.seeds is None else {"runs": results})
    elif options.seeds is None:
        terminal.print_rows(_summary(runs[0], job))
    else:
        rows = ([("seed", run.config["seed"]), *_summary(run, job)] for run in runs)
        terminal.print_rows(itertools.chain(*rows))


def _prepare(options: Train[Any]) -> RunSpec:
    if not (options.data or options.related):
        options.reading.check_unused(reward="--reward-file", step="--steps", episode="--episodes")
    job = RunSpec.prepare(
        options.settings,
        options.env,
        options.reading.load(options.data) if options.data else None,
        steps=options.steps,
        seed=options.seed,
        init=options.init,
        expert=options.expert,
        expert_env=options.expert_env,
        reward=options.reward_file,
        related=[p if holds_reward(p) else options.reading.load([p]) for p in options.related],
        returns=options.returns,
        partners=options.partners or None,
        seat=options.seat,
        workers=options.workers,
        timeout=options.timeout,
    )
    for note in job.notes:
        terminal.note(note)
    return job


def _train(job: RunSpec, options: Train[Any], out: str, flags: list[str]) -> list[Run]:
    return train_jobs(
        [(job, out)] if options.seeds is None else seeded(job, options.seeds, out),
        batched=options.batched,
        tensorboard=options.tensorboard,
        resume=options.resume,
        episodes=options.episodes,
        evaluations=options.evaluations,
        estimate=False if options.no_estimate else None,
        record=options.record,
        command=[flag for flag in flags if flag not in ("--resume", "--json")],
    )


def _summary(run: Run, job: RunSpec) -> list[tuple[str, str]]:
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
        rows += score_rows(run.score, job.scored_in, f" over {played}")
    rows += front_rows(result)
    if "optimal_return" in result:
        rows.append(("optimal return", f"{result['optimal_return']:.5g}"))
    if config["expert_return"] is not None:
        rows.append((f"{config['teacher']}'s return", f"{config['expert_return']:.5g}"))
    if "regularisation" in result:
        rows.append(("regularisation", f"{result['regularisation']:.4g}"))
    if "reused" in result:
        rows.append(("reused", f"the {' and the '.join(result['reused'])} of an earlier run"))
    if "kept" in result:
        kept = f"{result['kept']:,} of {config['data']['steps']:,} steps"
        rows.append(("kept", f"{kept}, at a threshold of {result['threshold']:.4g}"))
    if "estimate" in result:
        rows += estimate_rows(result["estimate"])
    if run.reward is not None:
        rows.append(("reward", f"{run.folder}/reward"))
    return [*rows, ("policy", f"{run.folder}/policy"), ("report", f"{run.folder}/report.html")]
