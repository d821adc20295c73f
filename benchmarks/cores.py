"""Two cores against one, by the clock. The machine must be idle otherwise.

    python benchmarks/cores.py EXPERT [--runs NAME ...]

EXPERT is a policy for Hopper-v5, which gives the one demonstration. Every run is a new process with
an empty compile cache. "Training" leaves out all before the end of its first round. It needs Linux.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from harness import alone, answer_as_child, print_table

import tacit

ENV = "Hopper-v5"
RUNS: dict[str, tuple[str, dict[str, Any], str, int, int]] = {
    "gail": ("GAIL", {}, ENV, 250_000, 1),
    "dac": ("DAC", {}, ENV, 30_000, 1),
    "dac-overlap": ("DAC", {"learner.overlap": True}, ENV, 30_000, 1),
    "seeds": ("PPO", {}, "CartPole-v1", 2_000_000, 2),
}
"""The algorithm, its settings, the environment, the steps and the seeds."""


def train(name: str, demonstration: str) -> float:
    """The seconds of training."""
    method, settings, env, steps, seeds = RUNS[name]
    algorithm, data = getattr(tacit, method)().replace(**settings), demonstration
    how = {"seeds": seeds, "steps": steps, "evaluations": 0, "episodes": 1}
    runs = tacit.train_seeds(algorithm, env, data if env == ENV else None, **how)
    spans = [run.metrics[-1]["seconds"] - run.metrics[0]["seconds"] for run in runs]
    return sum(spans) / min(seeds, len(os.sched_getaffinity(0)))


def simulate() -> float:
    """The seconds of 50,000 steps of the bare simulator."""
    env, began = gymnasium.make(ENV), time.monotonic()
    env.reset(seed=0)
    for _ in range(50_000):
        if any(env.step(np.zeros(3))[2:4]):
            env.reset()
    return time.monotonic() - began


def limit() -> float:
    """The gain for two processes that share nothing. Virtual cores may share a real one."""
    one = alone(simulate, cores=2)
    with ThreadPoolExecutor(2) as threads:
        return 2 * one / max(threads.map(lambda _: alone(simulate, cores=2), range(2)))


def timed(name: str, demonstration: Path, cores: int) -> tuple[float, float]:
    began = time.monotonic()
    training = alone(train, name, demonstration, cores=cores)
    return time.monotonic() - began, training


def main() -> None:
    answer_as_child()
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("expert")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        tacit.collect(options.expert, ENV, 1).save(path := Path(folder, "demonstration"))
        for name in options.runs:
            both = zip(timed(name, path, 1), timed(name, path, 2), strict=True)
            rows.append(
                [name, *(f"{one:.0f} s, {two:.0f} s: {one / two:.2f}" for one, two in both)]
            )
    print_table(["One core, two, and the ratio", "The whole process", "Training"], rows)
    print(f"\nTwo bare simulators take {limit():.2f} times the steps of one.")


if __name__ == "__main__":
    main()
