"""What the benchmarks share: peers in their own virtual environments, and runs on one core."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


def peer_python(name: str) -> Path:
    """The interpreter of a peer, set up from `peers/NAME.txt` the first time it is asked for.

    A line that ends in `# --no-deps` is installed without the packages that it asks for.
    """
    folder, wanted = HERE / ".peers" / name, HERE / "peers" / f"{name}.txt"
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != wanted.read_text():
        print(f"Setting up {name} in {folder}", file=sys.stderr)
        if not python.exists():
            venv.create(folder, with_pip=True, symlinks=True)
        lines = [line.partition("#") for line in wanted.read_text().splitlines()]
        packages = [(text.strip(), note.strip() == "--no-deps") for text, _, note in lines]
        install = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, *(p for p, bare in packages if p and not bare)], check=True)
        if rest := [p for p, bare in packages if p and bare]:
            subprocess.run([*install, "--no-deps", *rest], check=True)
        stamp.write_text(wanted.read_text())
    return python


def on_one_core(python: Path | str, *arguments: object, **variables: str) -> Any:
    return on_cores(1, python, *arguments, **variables)


def on_cores(count: int, python: Path | str, *arguments: object, **variables: str) -> Any:
    """Run a script pinned to so many cores, and return the JSON on its last line of output."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
    # Without bytecode, every import would be compiled anew in each run, on either side.
    own = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    done = subprocess.run(
        ["taskset", "--cpu-list", cores, str(python), *map(str, arguments)],
        env={"JAX_PLATFORMS": "cpu", **own, **threads, **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{arguments[0]} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def peak_megabytes() -> float:
    """This process's peak resident memory. Unlike `getrusage`, it leaves out the parent's."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")


def alone(
    function: Callable[..., Any], *arguments: object, cache: str | None = None, cores: int = 1
) -> Any:
    """The result of one of the running script's functions, in a new process of its own.

    The arguments arrive as text. Tacit's caches start empty, unless they are kept in `cache`.
    """
    with tempfile.TemporaryDirectory() as empty:
        command = (sys.argv[0], "--child", function.__name__, *arguments)
        return on_cores(cores, sys.executable, *command, XDG_CACHE_HOME=cache or empty)


def answer_as_child() -> None:
    """Call it first. In a process that `alone` started, it does the work and exits."""
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(getattr(sys.modules["__main__"], sys.argv[2])(*sys.argv[3:])))
        sys.exit()


def children_seconds() -> float:
    """The CPU time of all the child processes that have ended."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def loop_rate(algorithm: Any, rounds: int, turns: int = 3, **inputs: Any) -> float:
    """Steps a second in the loop that `tacit.train` runs, once it has compiled: the median turn."""
    from tacit.rl.loop import Loop
    from tacit.runs.spec import RunSpec

    spec, rates = RunSpec.prepare(algorithm, **inputs), []
    loop = Loop(spec.algorithm, spec.problem, 10**9, seed=0)
    loop.advance(1)
    for _ in range(turns):
        start, last = time.process_time(), loop.done + rounds
        while loop.done < last:
            loop.advance(last - loop.done)
        rates.append(rounds * loop.round_steps / (time.process_time() - start))
    loop.close()
    return statistics.median(rates)


def print_by_seed(title: str, seeds: list[int], measure: Callable[[int], dict[str, Any]]) -> None:
    """`measure` gives named sets of figures. Each is shown as it comes, and all in a table."""
    rows = []
    for seed in seeds:
        for name, found in measure(seed).items():
            said = (f"{key} {value:.5g}" for key, value in found.items() if value is not None)
            print(*(row := [name, str(seed), ", ".join(said)]), file=sys.stderr, flush=True)
            rows.append(row)
    print_table([title, "Seed", "Figures"], sorted(rows))
