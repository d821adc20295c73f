"""The epidemic's speed: its simulator alone, and whole runs of NSGA-II.

    python benchmarks/epidemic.py

Every figure comes from a process of its own, on one core, with nothing cached. Times are CPU times.
"""

import statistics
import sys
import tempfile
import time

import numpy as np
from harness import alone, answer_as_child, children_seconds, on_one_core, print_table

EPIDEMIC = "tacit/Epidemic-v0"
COMMANDS = {
    "NSGA-II, the published budget": "nsga2 --hidden 64 --trials 30 --steps 15600000",
    "NSGA-II, defaults": "nsga2",
}


def simulator() -> float:
    """Steps a second under random plans, with resets and observations, once compiled."""
    from tacit.envs import factory
    from tacit.envs.trials import trials
    from tacit.studies.shipped.lockdowns import WEEKS, Plans

    env, locked = (
        factory.resolve(EPIDEMIC),
        np.random.default_rng(0).random((100, WEEKS, 1000)) < 0.5,
    )
    rates = []
    for seed in range(6):
        began = time.process_time()
        trials(env, Plans(locked), 1000, seed)
        rates.append(locked.size / (time.process_time() - began))
    return statistics.median(rates[1:])


def main() -> None:
    answer_as_child()
    print(f"The simulator takes {alone(simulator) / 1e6:.1f} million steps a second.\n")
    rows = []
    for title, flags in COMMANDS.items():
        with tempfile.TemporaryDirectory() as scratch:
            command = (
                "train",
                *flags.split(),
                "--env",
                EPIDEMIC,
                "--out",
                f"{scratch}/run",
                "--json",
            )
            before = children_seconds()
            result = on_one_core(sys.executable, "-m", "tacit", *command, XDG_CACHE_HOME=scratch)
            seconds, share = children_seconds() - before, result["front"]["hypervolume_share"]
        rows.append([title, f"{result['steps']:,}", f"{seconds:.0f}", f"{share:.3f}"])
    print_table(["Whole command, nothing cached", "Steps", "Seconds", "Share"], rows)


if __name__ == "__main__":
    main()
