"""How soon DAC has the score in Hopper that `imitation`'s tuned GAIL has after half an hour.

    python benchmarks/hopper.py EXPERT [--minutes N] [--goal RETURN] [--seeds N]

Both learn from the same one demonstration by EXPERT, a policy for Hopper-v5. `--goal` stands in for
the peer's run. Tacit has its defaults and an empty compile cache, and is scored 50 times on 4
episodes. Its time is all the CPU time of a process on one core, with that scoring. It needs Linux.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from harness import HERE, alone, answer_as_child, on_one_core, peer_python, print_table

import tacit

ENV = "Hopper-v5"


class Reached(Exception):
    pass


def to_goal(path: str, seed: str, goal: str) -> list[str]:
    def watch(row: dict[str, Any]) -> None:
        if row.get("return_mean", 0) >= float(goal):
            raise Reached(row["step"], row["return_mean"])

    try:
        tacit.train(tacit.DAC(), ENV, path, seed=int(seed), evaluations=50, callback=watch)
    except Reached as stop:
        return [f"{figure:,.0f}" for figure in (*stop.args, time.process_time())]
    return ["never", "", f"{time.process_time():,.0f}"]


def main() -> None:
    answer_as_child()
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("expert")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--goal", type=float)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    data, goal, rows = tacit.collect(options.expert, ENV, 1), options.goal, []
    with tempfile.TemporaryDirectory() as folder:
        data.save(ours := Path(folder, "demonstration"))
        if goal is None:
            steps, theirs = data.transitions(), Path(folder, "steps.npz")
            np.savez(
                theirs, obs=steps.observation, acts=steps.action, next_obs=steps.next_observation
            )
            script, seconds = HERE / "peers" / "imitation_hopper.py", 60 * options.minutes
            peer = on_one_core(peer_python("imitation"), script, theirs, 0, seconds)
            print("The peer's scores:", ", ".join(f"{score:.0f}" for score in peer["scores"]))
            goal = peer["scores"][-1]
            rows.append(["imitation", *(f"{n:,.0f}" for n in (peer["steps"], goal, seconds))])
        rows += [[f"dac, seed {n}", *alone(to_goal, ours, n, goal)] for n in range(options.seeds)]
    print_table(["", "Steps", "Return", "Seconds"], rows)


if __name__ == "__main__":
    main()
