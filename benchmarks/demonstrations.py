"""GAIL, AIRL and BC against the `imitation` library, at its tutorial's settings, on one core.

    python benchmarks/demonstrations.py [--repeats N] [METHOD ...]

The sides take turns, each in a new process, and are timed by CPU time. Tacit starts with an empty
compile cache. The method `sweep` is 20 trials of GAIL in one process, each with another learning
rate. It needs Linux, and Python 3.11 for the peer.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import HERE, on_one_core, peak_megabytes, peer_python, print_table

import tacit

ENV, ROUND, TRIALS = "tacit/FixedCartPole-v0", 8 * 2048, 20
STEPS = {"gail": 49 * ROUND, "airl": 49 * ROUND, "bc": 100_000}
"""The tutorial trains GAIL for 800,000 steps. The peer's rate is steady, so it runs fewer."""
PEER_STEPS = {"gail": 2 * ROUND, "airl": 2 * ROUND, "bc": 2000}


def algorithm(method: str) -> "tacit.BC | tacit.GAIL | tacit.AIRL":
    if method == "bc":
        return tacit.BC(batch=32, hidden=(32, 32), activation="tanh", validation=0)
    learner = tacit.PPO(
        envs=8, horizon=2048, minibatch=64, epochs=5, gamma=0.95, learning_rate=4e-4, anneal=False
    )
    cls = tacit.GAIL if method == "gail" else tacit.AIRL
    sizes = {"hidden": (32, 32), "batch": 1024, "replay": 512, "updates": 8}
    return cls(learner=learner, **sizes, memory=0, gradient_penalty=0)


def time_tacit(method: str, path: str) -> dict[str, float]:
    """One run twice: the first compiles, and the second doesn't."""
    import jax

    rates, chosen, data, train = {}, algorithm(method), tacit.load(path), tacit.train
    for name in ("cold", "warm"):
        clock = time.process_time if jax.default_backend() == "cpu" else time.perf_counter
        start = clock()
        env = None if method == "bc" else ENV
        run = train(chosen, env, data, steps=STEPS[method], evaluations=0, episodes=1)
        rates[name] = run.result["steps"] / (clock() - start)
    return rates


def time_sweep(path: str) -> dict[str, float]:
    """From the start of the process."""
    data, how = tacit.load(path), {"steps": STEPS["gail"], "evaluations": 0, "episodes": 1}
    for rate in np.geomspace(1e-4, 3e-3, TRIALS).tolist():
        tacit.train(algorithm("gail").replace(learner={"learning_rate": rate}), ENV, data, **how)
    return {"cold": TRIALS * STEPS["gail"] / time.process_time()}


def default_gail_memory(path: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        tacit.train(tacit.GAIL(), "CartPole-v1", path, out=out)
    return peak_megabytes()


def balance(obs: np.ndarray) -> int:
    return int(obs @ [0.1, 0.5, 10, 2] > 0)


def record(folder: Path) -> tuple[Path, Path]:
    """The same 60 episodes of a linear controller, in each side's format."""
    data = tacit.collect(balance, "CartPole-v1", 60)
    steps = data.transitions()
    data.save(folder / "ours")
    np.savez(
        folder / "theirs", obs=steps.observation, acts=steps.action, next_obs=steps.next_observation
    )
    return folder / "ours", folder / "theirs.npz"


def in_child(*arguments: object) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        return on_one_core(
            sys.executable, __file__, "--child", *arguments, JAX_COMPILATION_CACHE_DIR=cache
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=[*STEPS, "sweep", "memory"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true", help="print Tacit's rates alone")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        method, path = options.child
        if method == "memory":
            print(json.dumps({"peak": default_gail_memory(path)}))
        else:
            print(json.dumps(time_sweep(path) if method == "sweep" else time_tacit(method, path)))
        return

    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = record(Path(folder))
        rows = []
        for method in (name for name in options.methods if name != "memory"):
            turns = []
            for _ in range(options.repeats):
                turn = in_child(method, ours)
                if not options.no_peer:
                    script = HERE / "peers" / "imitation_speed.py"
                    own = "gail" if method == "sweep" else method
                    peer = on_one_core(
                        peer_python("imitation"), script, own, theirs, PEER_STEPS[own]
                    )
                    turn |= {
                        "peer": peer["rate"],
                        **{f"{k} ratio": v / peer["rate"] for k, v in turn.items()},
                    }
                turns.append(turn)
            columns = ("peer", "warm", "warm ratio", "cold", "cold ratio")
            medians = [statistics.median(t.get(name, np.nan) for t in turns) for name in columns]
            rows.append([method, *(f"{value:,.0f}" for value in medians)])
        print_table(
            ["Steps a second", "imitation", "Tacit", "Ratio", "With compiling", "Ratio"], rows
        )
        if "memory" in options.methods:
            peak = in_child("memory", ours)["peak"]
            print(f"\nPeak memory of default GAIL in CartPole-v1: {peak:.0f} MB")


if __name__ == "__main__":
    main()
