"""`tacit study`."""

import dataclasses
import inspect
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Generic, TypeVar

from tacit.cli import terminal
from tacit.cli.parsing import Inline, Switch, parse
from tacit.core.errors import SettingError
from tacit.studies import catalogue
from tacit.studies.plan import Study
from tacit.studies.running import run_study

S = TypeVar("S")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Generic[S]):
    out: str | None = None
    """The study's folder. What it holds already is not computed again. Default: runs/NAME."""
    workers: int | None = None
    """How many processes run stages. Default: one a core."""
    ray: str | None = None
    """Run on the Ray cluster at this address. `local` starts one."""
    quick: Switch = False
    """Use the study's small settings, to see that it works."""
    allow_code: Switch = False
    """Let a TOML file name any function, with any arguments."""
    json: Switch = False
    """Print one JSON object."""
    settings: Inline[S]


def main(arguments: Sequence[str]) -> int:
    name, *flags = arguments or [""]
    if name in ("-h", "--help"):
        print(f"usage: tacit study {{{','.join(catalogue.STUDIES)},FILE.toml,FILE.py}} [OPTIONS]\n")
        print("`tacit study NAME --help` lists the options and that study's settings.")
        return 0
    if not name or name.startswith("-"):
        raise SettingError(
            f"Name the study first: a .toml or .py file, or one of {', '.join(catalogue.STUDIES)}."
        )
    quick, allow_code = "--quick" in flags, "--allow-code" in flags or "--allow_code" in flags
    with terminal.quiet_stdout():
        study = catalogue.load(name, allow_code=allow_code)
    cls = type(study)
    options: Options[Study] = parse(
        Options[cls],  # type: ignore[valid-type]
        f"study {name}",
        flags,
        default=Options(settings=study.replace(**study.quick) if quick else study),
        description=inspect.getdoc(study),
    )
    with terminal.quiet_stdout():
        results = run_study(
            options.settings,
            options.out or f"runs/{Path(name).stem}{'-quick' * quick}",
            workers=options.workers,
            ray=options.ray,
            quick=quick,
            **options.settings.to_dict(),  # Flags overrule the quick settings.
        )
    counts = {name: getattr(results, name) for name in ("computed", "reused", "skipped")}
    failed = [{"stage": failure.stage, "error": failure.error} for failure in results.failures]
    if options.json:
        found = {"rows": len(results.rows), "folder": str(results.folder)}
        terminal.print_json({**counts, "failures": failed, **found})
    else:
        stages = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        terminal.print_rows(
            [
                ("stages", stages or "none"),
                *(("failed", failure["stage"]) for failure in failed),
                ("results", f"{results.folder / 'results.csv'}, {len(results.rows):,} rows"),
                ("report", results.folder / "report.html"),
            ]
        )
    if failed:
        print(
            "error: The study is incomplete. The report has each failure's traceback. Mend the "
            "cause and run the study again: what has finished is kept.",
            file=sys.stderr,
        )
    return 1 if failed else 0
