"""How right, how fast and how frugal `tacit.load` is.

    python benchmarks/loading.py [--steps 1000000] [--repeats 5] [--data ../shared/data] [PART ...]

The parts are `truth`, `speed`, `scale`, `width` and `start`. Times are process CPU time, and the
two sides of a comparison take turns, so a busy machine affects both alike. Files are read from the
page cache. `scale` writes ten times `--steps`, and by default needs 10 GB of temporary space.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tacit
from tacit.core import trees
from tacit.data.formats import targets

FLAGS = {
    "wild/acrobot.csv": {"obs": "cos_theta_1..theta_dot_2", "action": "torque"},
    "wild/cartpole_split_observations.csv": {"action": "{}/wild/cartpole_split_actions.csv"},
    "wild/mountaincar_human.npy": {"obs": "0,1", "action": "2"},
}
RECORDED = {
    "wild/cartpole_split_observations.csv": ("steps",),
    "wild/mountaincar_human.npy": ("episodes", "steps"),
}
"""The figures that must match, for the files that don't record them all."""

FILES = {"HDF5": "steps.hdf5", "CSV": "steps.csv", "Parquet": "steps.parquet", "Minari": "steps-v0"}
FILES |= {"Tacit": "steps.tacit"}


class Row(NamedTuple):
    what: str
    measured: str
    target: str
    met: bool


def mismatches(folder: Path, name: str, truth: dict[str, Any]) -> list[str]:
    """The figures in which a file, as Tacit reads it, differs from `truth.json`."""
    flags: Any = {flag: value.format(folder) for flag, value in FLAGS.get(name, {}).items()}
    data = tacit.load(folder / name, **flags)
    found = {
        "episodes": len(data),
        "steps": data.steps,
        "mean_return": None if data.returns is None else round(data.returns.mean(), 4),
        "terminated": data.terminated.sum(),
        "episode_lengths": data.lengths.tolist(),
    }

    def agrees(key: str) -> bool:
        if isinstance(found[key], float) and truth[key] is not None:
            return bool(abs(found[key] - truth[key]) < 1e-3)
        return bool(found[key] == truth[key])

    return [key for key in RECORDED.get(name, found) if key in truth and not agrees(key)]


def truth(folder: Path) -> Iterator[Row]:
    datasets = json.loads((folder / "truth.json").read_text())["datasets"]
    right = sum(not mismatches(folder, name, known) for name, known in datasets.items())
    yield Row("Files that match truth.json", f"{right}", f"{len(datasets)}", right == len(datasets))


def write_files(folder: Path, steps: int) -> None:
    """Hopper's sizes: 11 observations and 3 actions in single precision, 1,000 steps an episode."""
    rng, count = np.random.default_rng(0), steps // 1000
    data = tacit.Episodes.from_lengths(
        rng.standard_normal((steps, 11), np.float32),
        np.tanh(rng.standard_normal((steps, 3), np.float32)),
        rng.standard_normal(steps, np.float32),
        lengths=np.full(count, 1000),
        terminated=rng.random(count) < 0.5,
        final_observations=rng.standard_normal((count, 11), np.float32),
    )
    for name in FILES.values():
        targets.write(data, folder / name, targets.by_name(Path(name)))


def seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    result = work()  # Freeing the result is no part of loading it.
    spent = time.process_time() - start
    del result
    return spent


def speed(folder: Path, repeats: int) -> Iterator[Row]:
    import h5py
    import minari
    import pyarrow.csv

    def bare_h5py() -> Any:
        with h5py.File(folder / FILES["HDF5"]) as file:
            return {name: dataset[()] for name, dataset in file.items()}

    peers = {
        "HDF5": ("h5py", bare_h5py, 2),
        "CSV": ("pyarrow", lambda: pyarrow.csv.read_csv(folder / FILES["CSV"]), 2),
        "Minari": ("Minari", lambda: list(minari.MinariDataset(folder / "steps-v0/data")), 1),
    }
    for format, (peer, bare, most) in peers.items():
        path = folder / FILES[format]
        pairs = [(seconds(lambda p=path: tacit.load(p)), seconds(bare)) for _ in range(repeats + 1)]
        ours, theirs = (statistics.median(side) for side in zip(*pairs[1:], strict=True))
        measured = f"{ours / theirs:.2f}× ({ours:.3f} s against {theirs:.3f} s)"
        yield Row(f"{format}, against {peer}", measured, f"{most}×", ours <= most * theirs)


def scale(small: Path, large: Path, formats: list[str], repeats: int) -> Iterator[Row]:
    for format in formats:
        name = FILES[format]
        runs = [[probe(folder / name) for folder in (small, large)] for _ in range(repeats)]
        one, ten = (
            statistics.median(r["seconds"] for r in side) for side in zip(*runs, strict=True)
        )
        measured = f"{ten / one:.1f}× ({ten:.2f} s against {one:.3f} s)"
        yield Row(f"{format}, ten times the steps", measured, "12×", ten <= 12 * one)
        peak, most = max(run[1]["peak"] for run in runs), 1.5 * runs[0][1]["held"] + 500e6
        yield Row(
            f"{format}, peak memory", f"{peak / 1e6:,.0f} MB", f"{most / 1e6:,.0f} MB", peak <= most
        )


def width(folder: Path, repeats: int) -> Iterator[Row]:
    """Tables of 100 steps, with 2,000 columns of observations and with 20,000."""
    paths = [folder / f"{columns}.csv" for columns in (2_000, 20_000)]
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        names = [*(f"obs_{index}" for index in range(int(path.stem))), "action"]
        rows = np.random.default_rng(0).normal(size=(100, len(names)))
        np.savetxt(path, rows, "%.4f", ",", header=",".join(names), comments="")
    runs = [[probe(path)["seconds"] for path in paths] for _ in range(repeats)]
    one, ten = map(statistics.median, zip(*runs, strict=True))
    measured = f"{ten / one:.1f}× ({ten:.2f} s against {one:.3f} s)"
    yield Row("CSV, ten times the columns", measured, "12×", ten <= 12 * one)


def probe(path: Path) -> dict[str, float]:
    """Load in a new process, whose peak memory is the loading's alone."""
    command = [sys.executable, __file__, "--probe", str(path)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def report_probe(path: Path) -> None:
    import h5py  # noqa: F401 (imports would flatter the ratio of large to small)
    import pyarrow.compute
    import pyarrow.csv
    import pyarrow.parquet  # noqa: F401

    load, loaded = tacit.load, []
    spent = seconds(lambda: loaded.append(load(path)))
    (data,) = loaded
    held = sum(
        leaf.nbytes for leaf in trees.leaves((data.observations, data.actions, data.rewards))
    )
    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's peak.
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    print(json.dumps({"seconds": spent, "peak": peak, "held": held}))


def start(folder: Path, repeats: int) -> Iterator[Row]:
    def children() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    for format in ("HDF5", "CSV"):
        command, spent = [sys.executable, "-m", "tacit", "inspect", folder / FILES[format]], []
        for _ in range(repeats):
            before = children()
            subprocess.run(command, check=True, capture_output=True)
            spent.append(children() - before)
        usual = statistics.median(spent)
        yield Row(f"`tacit inspect`, 1,000 steps of {format}", f"{usual:.2f} s", "1 s", usual < 1)


def measure(options: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    def files(steps: int) -> Path:
        if not (folder := scratch / str(steps)).exists():
            write_files(folder, steps)
        return folder

    parts = options.parts or ["truth", "start", "speed", "width", "scale"]
    if "truth" in parts:
        yield from truth(options.data)
    if "start" in parts:
        yield from start(files(1000), options.repeats)
    if "speed" in parts:
        yield from speed(files(options.steps), options.repeats)
    if "width" in parts:
        yield from width(scratch / "wide", options.repeats)
    if "scale" in parts:
        sizes = files(options.steps), files(10 * options.steps)
        yield from scale(*sizes, options.formats, options.repeats)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--formats", nargs="+", choices=FILES, default=FILES, help="for `scale`")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    parser.add_argument("--keep", type=Path, help="a folder to keep the files in, for another run")
    parser.add_argument("--probe", type=Path, help=argparse.SUPPRESS)
    options, missed = parser.parse_args(), 0
    if options.probe:
        report_probe(options.probe)
        return 0
    print("| What | Measured | Target |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for row in measure(options, options.keep or Path(scratch)):
            print(f"| {row.what} | {row.measured} | {row.target}{'' if row.met else ', missed'} |")
            sys.stdout.flush()
            missed += not row.met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
