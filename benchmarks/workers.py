"""How much faster a study runs on two workers than on one.

    python benchmarks/workers.py

Both sides train the same PPO and GAIL runs into a new folder, and their times include starting
the workers. A small untimed study fills JAX's compilation cache first, for both alike.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from harness import print_table

import tacit
from tacit.studies import Plan, Study, training


class Workload(Study):
    """PPO, and GAIL from each PPO policy."""

    steps: int = 0

    def plan(self, plan: Plan) -> None:
        for seed in range(self.seeds):
            ppo = training(tacit.PPO(), "Pendulum-v1", steps=self.steps, seed=seed)
            gail = training(
                tacit.GAIL(), "Pendulum-v1", expert=ppo["policy"], steps=self.steps, seed=seed
            )
            for method, run in {"ppo": ppo, "gail": gail}.items():
                plan.record(
                    run["return_mean"], method=method, task="Pendulum", seed=seed, metric="return"
                )


def timed(study: Study, out: Path, workers: int) -> float:
    began = time.perf_counter()
    if tacit.run_study(study, out, workers=workers).failures:
        sys.exit("A stage failed.")
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--steps", type=int, default=400_000, help="of each run")
    options = parser.parse_args()
    study = Workload(seeds=options.seeds, steps=options.steps)
    with tempfile.TemporaryDirectory() as scratch:
        timed(study.replace(seeds=1), Path(scratch, "warm-up"), workers=1)
        seconds = {n: timed(study, Path(scratch, str(n)), workers=n) for n in (1, 2)}
        if len({Path(scratch, str(n), "results.csv").read_bytes() for n in seconds}) > 1:
            sys.exit("The two sides gave different results.")
    cores = len(os.sched_getaffinity(0))
    print(f"{2 * options.seeds} runs of {options.steps:,} steps; cores available: {cores}\n")
    print_table(
        ["Workers", "Seconds", "Speed"],
        [[str(n), f"{took:.1f}", f"{seconds[1] / took:.2f}"] for n, took in seconds.items()],
    )


if __name__ == "__main__":
    main()
