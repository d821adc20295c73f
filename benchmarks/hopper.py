"""How soon DAC has the score in Hopper that `imitation`'s tuned GAIL has after half an hour.

    python benchmarks/hopper.py EXPERT [--minutes N] [--goals RETURN ...] [--seeds N]

Both learn from the same one demonstration by EXPERT, a policy for Hopper-v5. The peer runs twice:
where episodes go on after a fall, and where they end. `--goals` stands in for those runs. Tacit has
its defaults and an empty compile cache, and is scored on 4 episodes every 2,000 steps. Its time is
all the CPU time of a process on one core, with that scoring. It needs Linux.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from harness import HERE, alone, answer_as_child, on_one_core, peer_python, print_table

import tacit

ENV, EVALUATIONS = "Hopper-v5", 200


class Reached(Exception):
    pass


def to_goals(path: str, seed: str, *goals: str) -> list[str]:
    reached: dict[str, str] = {}

    def watch(row: dict[str, Any]) -> None:
        for goal in goals:
            if row.get("return_mean", -np.inf) >= float(goal):
                reached.setdefault(goal, f"{time.process_time():.0f} s, {row['step']:,} steps")
        if reached.keys() == {*goals}:
            raise Reached

    with contextlib.suppress(Reached):
        options = {"evaluations": EVALUATIONS, "episodes": 4, "callback": watch}
        tacit.train(tacit.DAC(), ENV, path, seed=int(seed), **options)
    return [reached.get(goal, "never") for goal in goals]


def peer_score(data: tacit.Episodes, folder: Path, minutes: float, falls: str) -> float:
    steps, path = data.transitions(), folder / "steps.npz"
    np.savez(path, obs=steps.observation, acts=steps.action, next_obs=steps.next_observation)
    script = HERE / "peers" / "imitation_hopper.py"
    peer = on_one_core(peer_python("imitation"), script, path, 0, 60 * minutes, falls)
    scores = ", ".join(f"{score:.0f}" for score in peer["scores"])
    print(f"imitation, where episodes {falls} after a fall: {scores}, in {peer['steps']:,} steps")
    return peer["scores"][-1]


def main() -> None:
    answer_as_child()
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("expert")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--goals", type=float, nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    data = tacit.collect(options.expert, ENV, 1)
    with tempfile.TemporaryDirectory() as folder:
        data.save(path := Path(folder, "demonstration"))
        goals = options.goals or [
            peer_score(data, Path(folder), options.minutes, falls) for falls in ("go on", "end")
        ]
        rows = [[f"seed {n}", *alone(to_goals, path, n, *goals)] for n in range(options.seeds)]
    print_table(["DAC's time to", *(f"{goal:,.0f}" for goal in goals)], rows)


if __name__ == "__main__":
    main()
