"""What the benchmarks share: peers in their own virtual environments, and runs on one core."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


def peer_python(name: str) -> Path:
    """The interpreter of a peer, set up from `peers/NAME.txt` the first time it is asked for."""
    folder, wanted = HERE / ".peers" / name, HERE / "peers" / f"{name}.txt"
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != wanted.read_text():
        print(f"Setting up {name} in {folder}", file=sys.stderr)
        if not python.exists():
            venv.create(folder, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        stamp.write_text(wanted.read_text())
    return python


def on_one_core(python: Path | str, *arguments: object, **variables: str) -> Any:
    """Run a script pinned to one core, and return the JSON on its last line of output."""
    core = min(os.sched_getaffinity(0))
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    done = subprocess.run(
        ["taskset", "--cpu-list", str(core), str(python), *map(str, arguments)],
        env={"JAX_PLATFORMS": "cpu", **os.environ, **threads, **variables},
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
