"""Learning from Hopper logs, against d3rlpy.

    python benchmarks/offline.py EXPERT [rates] [scores] [time] [million] [--logs DIR]

`EXPERT` is a policy for Hopper-v5, from which the `mixed` log is made.

    rates    Updates a second on one core, at d3rlpy's network sizes.
    scores   Returns after 50,000 updates, on a GPU if there is one. Without, it is slow.
    time     IQL's 20,000 updates on one core, against the time of d3rlpy's 50,000 there.
    million  The time and memory of `tacit train bail` on a million steps, on one core.

Each measurement is a new process, timed by CPU time. Tacit's caches start empty. It needs Linux.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    HERE,
    alone,
    answer_as_child,
    on_one_core,
    peak_megabytes,
    peer_python,
    print_table,
)

import tacit
from tacit.core import seeds

ENV, NOISES, LOG_STEPS = "Hopper-v5", (0.1, 0.3, 0.5, 1.0), 200_000
UPDATES, EPISODES = 50_000, 20
PEER = HERE / "peers" / "d3rlpy_runs.py"
PEER_UPDATES = {"iql": 320, "td3bc": 420, "bc": 820}
"""The peer's rate is steady, so a few seconds of it are enough."""


def make_log(expert: str, steps: str, path: str) -> None:
    """The log in each side's format."""
    from tacit.studies.shipped.logs import noisy_log

    data = noisy_log(expert, ENV, NOISES, int(steps), seed=0)
    rows = data.transitions(need_next=False)
    flags = {"terminals": rows.terminated, "timeouts": rows.truncated}
    np.savez(path, observations=rows.observation, actions=rows.action, rewards=rows.reward, **flags)
    data.save(path)


def published(method: str) -> Any:
    """With the paper's losses, as the peer has them."""
    from tacit.core import registry

    losses = {"iql": {"temperature": 3, "median": False}, "td3bc": {"alpha": 2.5}}
    return registry.find(method)().replace(**losses.get(method, {}))


def rate(method: str, path: str) -> float:
    """Updates a second in the loop that `tacit.train` runs, once it has compiled."""
    from tacit.rl.loop import Loop
    from tacit.runs.spec import RunSpec

    chosen = published(method).replace(hidden=(256, 256), activation="relu", batch=256)
    if method == "bc":
        chosen = chosen.replace(validation=0, weight_decay=0, squash=False, opening=1)
    spec = RunSpec.prepare(chosen, data=path)
    loop = Loop(spec.algorithm, spec.problem, UPDATES, seed=0)
    loop.advance(1)
    start, rounds = time.process_time(), len(loop.advance(8))
    return rounds * loop.round_steps / (time.process_time() - start)


def trained(method: str, path: str, seed: str, steps: str = "0") -> dict[str, float]:
    """A run at the default sizes, and this process's CPU time up to its end."""
    options = {"seed": int(seed), "steps": int(steps) or None}
    policy = tacit.train(published(method), data=path, **options).policy
    return {"seconds": time.process_time(), "return": tacit.evaluate(policy, ENV, EPISODES).mean}


def million(path: str) -> dict[str, float]:
    """On the log five times over: time and memory don't depend on the steps being new."""
    from tacit import cli
    from tacit.offline.monte_carlo import augmented_returns

    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(sys.stderr):
        if cli.main(["train", "bail", "--data", *[path] * 5, "--out", out]):
            sys.exit(1)
        found = {"seconds": time.process_time(), "megabytes": peak_megabytes()}
        found["return"] = tacit.evaluate(out, ENV, EPISODES).mean
    data, start = tacit.load([path] * 5), time.process_time()
    augmented_returns(data, 0.99, 1000)
    return {**found, "returns_seconds": time.process_time() - start}


def anywhere(*command: object) -> Any:
    """A script's result on whatever hardware there is."""
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder
        self._peer_rates: dict[str, float] = {}

    def rates(self) -> None:
        rows = []
        for method in PEER_UPDATES:
            ours, theirs = alone(rate, method, self._log()), self._peer_rate(method)
            rows.append([method, f"{theirs:.0f}", f"{ours:.0f}", f"{ours / theirs:.1f}"])
        print_table(["Updates a second", "d3rlpy", "Tacit", "Ratio"], rows)

    def scores(self) -> None:
        log, steps, rows = self._log(), self._options.updates, []
        starts = [seeds.derive(0, "episode", number) for number in range(EPISODES)]
        scoring = ("--env", ENV, "--episode-seeds", *starts)
        child = (sys.executable, __file__, "--child", "trained")
        with ThreadPoolExecutor(self._options.workers) as pool:
            runs = {
                method: [
                    pool.submit(anywhere, self._peer, PEER, method, f"{log}.npz", steps, *scoring),
                    *(pool.submit(anywhere, *child, method, log, seed, steps) for seed in range(3)),
                ]
                for method in ("iql", "td3bc")
            }
        for method, (theirs, *ours) in runs.items():
            each = ", ".join(f"{run.result()['return']:,.0f}" for run in ours)
            rows.append([method, f"{statistics.mean(theirs.result()['returns']):,.0f}", each])
        print_table([f"Return after {steps:,} updates", "d3rlpy", "Tacit, seeds 0 to 2"], rows)

    def time(self) -> None:
        ours, theirs = alone(trained, "iql", self._log(), 0), UPDATES / self._peer_rate("iql")
        print(
            f"IQL earns {ours['return']:,.0f} after {ours['seconds']:.0f} s, which is "
            f"{ours['seconds'] / theirs:.3f} of the {theirs:,.0f} s that d3rlpy's rate implies."
        )

    def million(self) -> None:
        found = alone(million, self._log())
        print(
            "BAIL on a million steps: {seconds:.0f} s, {megabytes:,.0f} MB, a return of "
            "{return:,.0f}. The returns alone: {returns_seconds:.2f} s.".format_map(found)
        )

    @property
    def _peer(self) -> Path | str:
        return self._options.peer_python or peer_python("d3rlpy")

    def _peer_rate(self, method: str) -> float:
        if method not in self._peer_rates:
            command = (PEER, method, f"{self._log()}.npz", PEER_UPDATES[method])
            found = on_one_core(self._peer, *command, CUDA_VISIBLE_DEVICES="")
            self._peer_rates[method] = found["rate"]
        return self._peer_rates[method]

    def _log(self) -> Path:
        if not (path := self._folder / f"mixed-{LOG_STEPS}").exists():
            alone(make_log, self._options.expert, LOG_STEPS, path)
        return path


def main() -> None:
    answer_as_child()
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("expert")
    parser.add_argument("parts", nargs="*", default=["rates", "time", "million"])
    parser.add_argument("--logs", help="a folder that keeps the log from one run to the next")
    parser.add_argument("--updates", type=int, default=UPDATES, help="for the scores")
    parser.add_argument("--workers", type=int, default=1, help="runs at a time, for the scores")
    parser.add_argument("--peer-python", help="an interpreter that has d3rlpy already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(options.logs or scratch)).mkdir(parents=True, exist_ok=True)
        benchmark = Benchmark(options, folder)
        for part in options.parts:
            getattr(benchmark, part)()
            print(flush=True)


if __name__ == "__main__":
    main()
