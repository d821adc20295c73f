"""GAIL from the start of a process to a score of 450 in CartPole-v1, against `imitation`.

    python benchmarks/start.py cartpole_final.npz [--seeds N] [--no-peer]

The file is in that library's test data. Tacit has its defaults, and the peer its tutorial's
settings. Each side is scored on 100 episodes every 16,384 steps, which is the peer's round. A time
is all the CPU time of a process on one core, less the peer's scoring. It needs Linux.
"""

import argparse
import math
import statistics
import tempfile
import time
from typing import Any

from harness import HERE, alone, answer_as_child, on_one_core, peer_python, print_table

import tacit

GOAL, ROUND, MOST = 450, 16_384, 800_000


class Reached(Exception):
    pass


def to_goal(path: str, seed: str) -> dict[str, Any]:
    def watch(row: dict[str, Any]) -> None:
        if row.get("return_mean", 0) >= GOAL:
            raise Reached(row["step"])

    options: dict[str, Any] = {"evaluations": math.ceil(MOST / ROUND), "callback": watch}
    try:
        tacit.train(tacit.GAIL(), "CartPole-v1", path, seed=int(seed), **options)
    except Reached as stop:
        return {"seconds": time.process_time(), "steps": stop.args[0], "reached": True}
    return {"seconds": time.process_time(), "steps": MOST, "reached": False}


def main() -> None:
    answer_as_child()
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("path")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()

    sides: dict[str, list[dict[str, Any]]] = {}
    for seed in range(options.seeds):
        turn = {}
        if not options.no_peer:
            script = HERE / "peers" / "imitation_start.py"
            arguments = (script, options.path, seed, GOAL, MOST)
            turn["imitation"] = on_one_core(peer_python("imitation"), *arguments)
        with tempfile.TemporaryDirectory() as cache:
            for name in ("Tacit, empty compile cache", "Tacit, warm cache"):
                turn[name] = alone(to_goal, options.path, seed, cache=cache)
        for name, run in turn.items():
            sides.setdefault(name, []).append(run)

    def median(runs: list[dict[str, Any]]) -> float:
        return statistics.median(run["seconds"] for run in runs)

    rows = [
        [
            name,
            ", ".join(f"{run['steps']:,}" if run["reached"] else "never" for run in runs),
            ", ".join(f"{run['seconds']:.1f}" for run in runs),
            f"{median(sides['imitation']) / median(runs):.1f}" if "imitation" in sides else "",
        ]
        for name, runs in sides.items()
    ]
    print_table(["", "Steps, by seed", "Seconds", "Ratio of the medians"], rows)


if __name__ == "__main__":
    main()
