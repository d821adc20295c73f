"""The epidemic's speed, and fronts in MO-Gymnasium beside MORL-Baselines' Envelope.

    python benchmarks/tradeoffs.py [--parts speed fruit treasure] [--seeds N]

Every figure comes from a process of its own, on one core, with nothing cached. Times are CPU times.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from typing import Any

import moocore
import numpy as np
from harness import (
    HERE,
    alone,
    answer_as_child,
    children_seconds,
    on_one_core,
    peer_python,
    print_table,
)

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


def learn(name: str, env: str, options: str, settings: str) -> dict[str, Any]:
    import tacit
    from tacit.core import registry

    algorithm, began = registry.find(name)(**json.loads(settings)), time.process_time()
    run = tacit.train(algorithm, env, **json.loads(options), evaluations=0, episodes=1)
    return {
        "returns": run.front.means.tolist(),
        "weights": [point.weights for point in run.front.points],
        "steps": run.result["steps"],
        "seconds": time.process_time() - began,
    }


def runs_of(name: str, env: str, seeds: int, steps: int | None, **settings: Any) -> list[Any]:
    each = (json.dumps({"steps": steps, "seed": seed}) for seed in range(seeds))
    return [alone(learn, name, env, options, json.dumps(settings)) for options in each]


def speed(_: argparse.Namespace) -> None:
    print(f"The simulator takes {alone(simulator) / 1e6:.1f} million steps a second.\n")
    rows = []
    for title, flags in COMMANDS.items():
        with tempfile.TemporaryDirectory() as scratch:
            command = [
                "train",
                *flags.split(),
                "--env",
                EPIDEMIC,
                "--out",
                f"{scratch}/run",
                "--json",
            ]
            before = children_seconds()
            result = on_one_core(sys.executable, "-m", "tacit", *command, XDG_CACHE_HOME=scratch)
            seconds, share = children_seconds() - before, result["front"]["hypervolume_share"]
        rows.append([title, f"{result['steps']:,}", f"{seconds:.0f}", f"{share:.3f}"])
    print_table(["Whole command, nothing cached", "Steps", "Seconds", "Share"], rows)


def treasure(options: argparse.Namespace) -> None:
    import mo_gymnasium

    known = np.array(mo_gymnasium.make("deep-sea-treasure-v0").unwrapped.pareto_front(gamma=1))
    rows = []
    for name in ("nsga2", "goal-dqn"):
        runs = runs_of(name, "deep-sea-treasure-v0", options.seeds, None)
        found = [np.isclose(known[:, None], run["returns"]).all(2).any(1).sum() for run in runs]
        rows.append([name, ", ".join(map(str, found)), _seconds(runs)])
    print_table(["deep-sea-treasure-v0", f"Points of {len(known)}", "Seconds"], rows)


def fruit(options: argparse.Namespace) -> None:
    import mo_gymnasium

    # Without midpoints, both sides are measured at the same weights, which neither chose.
    ours = runs_of("goal-dqn", "fruit-tree-v0", options.seeds, options.steps, midpoints=0)
    peer, script = peer_python("morl"), HERE / "peers" / "morl_envelope.py"
    theirs = [
        on_one_core(
            peer, script, run["steps"], seed, json.dumps(run["weights"]), WANDB_MODE="disabled"
        )
        for seed, run in enumerate(ours)
    ]
    known = mo_gymnasium.make("fruit-tree-v0").unwrapped.pareto_front(gamma=1)
    best = [known[place] for place in (ours[0]["weights"] @ np.transpose(known)).argmax(axis=1)]
    sides = {
        "goal-dqn": ours,
        "Envelope": theirs,
        "the best fruit for each weighting": [{"returns": best, "seconds": 0}],
    }
    rows = [
        [name, ", ".join(f"{_hypervolume(run['returns']):,.0f}" for run in runs), _seconds(runs)]
        for name, runs in sides.items()
    ]
    print_table([f"fruit-tree-v0, {options.steps:,} steps", "Hypervolume above 0", "Seconds"], rows)


def _hypervolume(returns: Any) -> float:
    return moocore.hypervolume(returns, ref=np.zeros(6), maximise=True)


def _seconds(runs: list[dict[str, Any]]) -> str:
    return f"{statistics.median(run['seconds'] for run in runs):.0f}"


def main() -> None:
    answer_as_child()
    parts = {part.__name__: part for part in (speed, fruit, treasure)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=5000, help="of each side in fruit-tree")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)
        print(flush=True)


if __name__ == "__main__":
    main()
