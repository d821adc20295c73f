"""Tabular reward inference: against `imitation`'s MCEIRL, and on large grids.

    python benchmarks/inverse.py [peer] [grids] [--seed N]

Every figure is CPU time or peak memory of a process of its own, on one core.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import harness
import numpy as np

import tacit

JUNGLE, HORIZON, DEMONSTRATIONS = "tacit/Jungle-v0", 100, 100
RATES, ITERATIONS = (0.01, 0.1, 0.3, 1.0), 1000
"""The peer's default rate, the paper's and two larger ones; and its default length."""

SLACK = 1e-4
"""Losses this close, in nats a step, count as the same."""

SIDES, GRID_HORIZON = (25, 50, 100), 300


def losses(task: Any, rewards: np.ndarray) -> np.ndarray:
    """The objective of MCE IRL for each row of `rewards`, computed by neither library."""
    values = np.zeros_like(rewards, np.float64)
    for _ in range(HORIZON):
        q = rewards[:, :, None] + np.tensordot(values, task["transitions"], (1, 2))
        values = np.logaddexp.reduce(q, axis=2)
    visits = np.bincount(task["states"][:, :-1].ravel(), minlength=rewards.shape[1])
    return (values @ task["start"] - rewards @ visits / len(task["states"])) / HORIZON


def write_jungle(folder: Path, seed: int) -> dict[str, Any]:
    from tacit.envs.builtin.jungle import jungle

    expert, world = tacit.plan(JUNGLE, "causal").policy, jungle()
    data = tacit.collect(expert, JUNGLE, DEMONSTRATIONS, seed=seed, deterministic=False)
    transitions = np.zeros((81, 5, 81))
    np.add.at(transitions, world.outcomes[:3], world.outcomes.probability)
    obs = np.column_stack([data.observations.reshape(-1, HORIZON), data.final_observations])
    task = {"transitions": transitions, "start": world.dynamics.start, "horizon": HORIZON}
    task |= {"states": obs, "actions": data.actions.reshape(-1, HORIZON)}
    np.savez(folder / "task.npz", **task)
    data.save(folder / "episodes")
    return task


def infer_jungle(episodes: str) -> dict[str, Any]:
    """Whole calls of `tacit.train` with its defaults, their checks and final scores included."""
    data, train, method, seconds = tacit.load(episodes), tacit.train, tacit.MCEIRL(), []
    starting = time.process_time()
    for _ in range(8):
        began = time.process_time()
        run = train(method, JUNGLE, data, evaluations=0, episodes=1)
        seconds.append(time.process_time() - began)
    rewards = run.reward.predict(np.arange(81)).tolist()
    return {
        "seconds": seconds,
        "starting": starting,
        "rewards": rewards,
        "updates": run.result["steps"],
    }


def against_peer(seed: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        task = write_jungle(folder, seed)
        cold, cached = (child("jungle", folder / "episodes", cache=folder) for _ in range(2))
        curves = {}
        for rate in RATES:
            script, out = harness.HERE / "peers" / "imitation_mce.py", folder / "peer.npz"
            peer = harness.peer_python("imitation")
            theirs = harness.on_one_core(peer, script, folder / "task.npz", out, rate, ITERATIONS)
            with np.load(out) as found:
                curves[rate] = losses(task, found["rewards"]), found["seconds"]

    first, ours = losses(task, np.array([np.zeros(81), cached["rewards"]]))
    # If the peer never gets as low as Tacit, it is timed to the lowest loss that it does reach.
    target = max(ours, min(loss.min() for loss, _ in curves.values())) + SLACK
    print(
        f"The loss starts at {first:.5f}. Tacit ends at {ours:.5f}. The target is {target:.5f}.\n"
    )
    rows, best = [], np.inf
    for rate, (loss, seconds) in curves.items():
        stop = np.argmax(loss <= target) if loss.min() <= target else len(loss) - 1
        best = min(best, seconds[stop]) if loss[stop] <= target else best
        figures = [str(stop), f"{loss[stop]:.5f}", f"{seconds[stop]:.2f}", ""]
        rows.append([f"imitation, Adam {rate:g}", *figures])
    for label, seconds in {
        "Tacit": statistics.median(cached["seconds"][1:]),
        "Tacit, a process's first call": cached["seconds"][0],
        "Tacit, with nothing compiled yet": cold["seconds"][0],
    }.items():
        figures = [str(cached["updates"]), f"{ours:.5f}", f"{seconds:.3f}", f"{best / seconds:.1f}"]
        rows.append([label, *figures])
    harness.print_table(["", "Updates", "Loss", "Seconds", "Times the peer's best speed"], rows)
    warm, empty = (run["starting"] + run["seconds"][0] for run in (cached, cold))
    print(
        f"\nFrom the process's start: Tacit {warm:.1f} s, or {empty:.1f} s with nothing compiled "
        f"yet, and imitation {theirs['starting'] + best:.1f} s."
    )


def infer_grid(side: str) -> dict[str, Any]:
    """Plan for an expert, record it, infer its reward and write the report."""
    rng = np.random.default_rng(0)
    cells = rng.choice(list(".XL"), (int(side), int(side)), p=[0.85, 0.1, 0.05])
    cells[:2, :2], cells[-3:, -3:] = "A", "G"
    text, rewards = "\n".join(map("".join, cells)), {".": -2, "L": -10, "G": 1}
    task = tacit.TabularTask.from_map(text, rewards, horizon=GRID_HORIZON, slip=0.2)
    data = tacit.collect(tacit.plan(task, "causal").policy, task, 20, deterministic=False)
    with tempfile.TemporaryDirectory() as folder:
        run = tacit.train(tacit.MCEIRL(), task, data, evaluations=0, out=folder)
    peak, seconds = harness.peak_megabytes(), []
    for steps in (2, 32):
        began = time.process_time()
        tacit.train(tacit.MCEIRL(), task, data, steps=steps, evaluations=0, episodes=100)
        seconds.append(time.process_time() - began)
    figures = {"transitions": len(task.outcomes.state), "update": (seconds[1] - seconds[0]) / 30}
    return {**run.result, **figures, "peak": peak}


def on_grids() -> None:
    rows = []
    for side in SIDES:
        found = child("grid", side)
        each = found["update"] / found["transitions"] / GRID_HORIZON
        ending = "" if found["converged"] else " (not converged)"
        sizes = [f"{side}×{side}", f"{found['transitions']:,}", f"{found['steps']}{ending}"]
        rows.append(
            [*sizes, f"{found['update'] * 1e3:.0f}", f"{each * 1e9:.1f}", f"{found['peak']:.0f}"]
        )
    costs = ["ms an update", "ns a transition and step", "Peak MB"]
    harness.print_table(["Grid", "Transitions", "Updates", *costs], rows)


def child(work: str, argument: object, cache: Path | None = None) -> Any:
    variables = {} if cache is None else {"JAX_COMPILATION_CACHE_DIR": str(cache / "compiled")}
    return harness.on_one_core(sys.executable, __file__, "--child", work, argument, **variables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peer", "grids"], help="peer, grids or both")
    parser.add_argument("--seed", type=int, default=0, help="decides the demonstrations")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        work, argument = options.child
        print(json.dumps({"jungle": infer_jungle, "grid": infer_grid}[work](argument)))
        return
    if "peer" in options.parts:
        against_peer(options.seed)
    if "grids" in options.parts:
        on_grids()


if __name__ == "__main__":
    main()
