"""Adds the cases that `runs.tar.xz` and `expected.json` lack. Stored ones are left as they are.

The point of those files is that commit 5000cd6 wrote them, so run this with its source:

    PYTHONPATH=CHECKOUT_OF_5000cd6/src python -m tests.released.write

A case's finished run is its unfinished one, resumed.
"""

import contextlib
import json
import shutil
import signal
import tarfile
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete

import tacit
from tacit.cli import main as command_line
from tests.probes import stop_at
from tests.released import cases
from tests.released.cases import ARCHIVE, CASES, EXPECTED, Command

OBSERVATIONS = 32


def write_inputs():
    Path("inputs").mkdir()

    def balance(obs):
        return int(obs @ [0.1, 0.5, 10, 2] > 0)

    def brake(obs):
        return np.clip(-0.5 * obs[2:] - obs[1:2], -2, 2)

    steady = tacit.collect(balance, cases.CARTPOLE, 6, noise=0.3)
    for side, name in enumerate(("left", "right")):
        falling = tacit.collect(lambda obs, side=side: side, cases.CARTPOLE, 3, seed=1 + side)
        falling.save(f"inputs/cartpole-{name}.tacit")
    tacit.Episodes.concatenate([steady, falling]).save(cases.DISCRETE_DATA)
    log = tacit.collect(brake, cases.PENDULUM, 10, noise=0.2)
    log.save(cases.BOX_DATA)
    np.save("inputs/returns.npy", 20 + np.asarray(log.rewards))
    for taste, path in zip(("soda", "water", "both"), cases.JUNGLE_DATA, strict=True):
        task = f"{cases.JUNGLE},likes={taste}"
        expert = tacit.plan(task, "causal", stationary=True).policy
        tacit.collect(expert, task, 4, deterministic=False).save(path)


def observations(space, rng):
    if isinstance(space, Dict):
        return {key: observations(part, rng) for key, part in space.items()}
    if isinstance(space, Discrete):
        return space.start + np.arange(OBSERVATIONS) % space.n
    shape = (OBSERVATIONS, *space.shape)
    if isinstance(space, MultiDiscrete):
        return space.start + rng.integers(space.nvec, size=shape)
    if isinstance(space, MultiBinary):  # A mask must allow something.
        return ((rng.random(shape) < 0.7) | (np.arange(shape[-1]) == 0)).astype(space.dtype)
    if space.dtype == np.uint8:
        return (255 * (rng.random(shape) < 0.1)).astype(space.dtype).clip(space.low, space.high)
    drawn = rng.uniform(np.maximum(space.low, -1), np.minimum(space.high, 1), shape)
    return drawn.astype(space.dtype)


def press_ctrl_c():
    """As soon as a run heeds it, which stops the run after its first round."""
    while signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        time.sleep(0.001)
    signal.raise_signal(signal.SIGINT)


def start(case, out):
    if isinstance(case, Command):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=press_ctrl_c, daemon=True).start()
        assert command_line(["train", case.name, *case.flags.split(), "--out", str(out)]) == 130
    else:
        with contextlib.suppress(KeyboardInterrupt):
            case.train(out, callback=stop_at(case.options["steps"] // 2))
    assert not (out / "result.json").exists()


def resume(case, out):
    if isinstance(case, Command):
        assert command_line(["train", case.name, "--out", str(out), "--resume"]) == 0
    else:
        case.train(out, resume=True)


def rows_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def rounded(array):
    if array.dtype.kind != "f":
        return array.tolist()
    return np.vectorize(lambda number: float(f"{number:.7g}"))(array).tolist()


def write_case(name):
    """Writes its folder, and returns what is expected of it."""
    unfinished, finished = Path(name, "unfinished"), Path(name, "finished")
    shutil.rmtree(name, ignore_errors=True)
    start(CASES[name], unfinished)
    shutil.copytree(unfinished, finished)
    resume(CASES[name], finished)

    obs = observations(tacit.load_policy(finished).observation_space, np.random.default_rng(0))
    np.savez(f"{name}/observations.npz", **obs if isinstance(obs, dict) else {"all": obs})
    later = rows_of(finished)[len(rows_of(unfinished)) :]
    assert rows_of(unfinished)
    assert later
    unrepeatable = ("seconds", "format_version")
    expected = {"rounds": [{k: v for k, v in r.items() if k not in unrepeatable} for r in later]}
    for folder in (unfinished, finished):
        older = sorted(folder.glob("checkpoints/round-*"))[:-1]
        for path in (*older, folder / "report.html", *folder.rglob(".lock")):
            path.unlink(missing_ok=True)
        found = cases.behaviour(folder, name)
        expected[folder.name] = {key: rounded(value) for key, value in found.items()}
    return expected


def pack(expected):
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for folder in ("inputs", *expected):
            for path in sorted(filter(Path.is_file, Path(folder).rglob("*"))):
                entry = tarfile.TarInfo(path.as_posix())  # With no owner and no time.
                entry.size = path.stat().st_size
                with path.open("rb") as content:
                    archive.addfile(entry, content)
    lines = (f'"{name}": {json.dumps(expected[name], separators=",:")}' for name in expected)
    EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        if ARCHIVE.exists():
            with tarfile.open(ARCHIVE) as archive:
                archive.extractall(filter="data")
            expected = json.loads(EXPECTED.read_text())
        else:
            write_inputs()
            expected = {}
        pack({name: expected.get(name) or write_case(name) for name in CASES})


if __name__ == "__main__":
    main()
