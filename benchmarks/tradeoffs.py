"""The epidemic's speed, and fronts in MO-Gymnasium beside MORL-Baselines' Envelope.

    python benchmarks/tradeoffs.py [--parts speed treasure fruit] [--seeds N]

Every figure comes from a process of its own, on one core, and every time is CPU time.
"""

import argparse
import json
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import moocore
import numpy as np
from harness import HERE, on_one_core, peer_python, print_table

EPIDEMIC = "tacit/Epidemic-v0"
COMMANDS = {
    "NSGA-II, the published budget": "nsga2 --hidden 64 --trials 30 --steps 15600000",
    "NSGA-II, defaults": "nsga2",
}


def simulator() -> float:
    """Steps a second under random plans, with resets and observations, once compiled."""
    from tacit.envs import source
    from tacit.envs.trials import trials
    from tacit.studies.shipped.lockdowns import WEEKS, Plans

    env, locked = (
        source.resolve(EPIDEMIC),
        np.random.default_rng(0).random((100, WEEKS, 1000)) < 0.5,
    )
    rates = []
    for seed in range(6):
        began = time.process_time()
        trials(env, Plans(locked), 1000, seed)
        rates.append(locked.size / (time.process_time() - began))
    return statistics.median(rates[1:])


def learn(name: str, env: str, steps: int | None, seed: int, settings: Any) -> dict[str, Any]:
    import tacit
    from tacit.runs import registry

    began = time.process_time()
    run = tacit.train(
        registry.find(name)(**settings), env, steps=steps, seed=seed, evaluations=0, episodes=1
    )
    return {
        "returns": run.front.means.tolist(),
        "weights": [point.weights for point in run.front.points],
        "steps": run.result["steps"],
        "seconds": time.process_time() - began,
    }


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    return on_one_core(
        sys.executable, __file__, "--call", json.dumps([function.__name__, *arguments])
    )


def speed(_: argparse.Namespace) -> None:
    print(f"The simulator takes {apart(simulator) / 1e6:.1f} million steps a second.\n")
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
            before = _children_seconds()
            result = on_one_core(sys.executable, "-m", "tacit", *command, XDG_CACHE_HOME=scratch)
            seconds, share = _children_seconds() - before, result["front"]["hypervolume_share"]
        rows.append([title, f"{result['steps']:,}", f"{seconds:.0f}", f"{share:.3f}"])
    print_table(["Whole command, nothing cached", "Steps", "Seconds", "Share"], rows)


def treasure(options: argparse.Namespace) -> None:
    import mo_gymnasium

    known = np.array(mo_gymnasium.make("deep-sea-treasure-v0").unwrapped.pareto_front(gamma=1))
    rows = []
    for name in ("nsga2", "goal-dqn"):
        runs = [
            apart(learn, name, "deep-sea-treasure-v0", None, s, {}) for s in range(options.seeds)
        ]
        found = [np.isclose(known[:, None], run["returns"]).all(2).any(1).sum() for run in runs]
        rows.append([name, ", ".join(map(str, found)), _seconds(runs)])
    print_table(["deep-sea-treasure-v0", f"Points of {len(known)}", "Seconds"], rows)


def fruit(options: argparse.Namespace) -> None:
    import mo_gymnasium

    even = {"midpoints": 0}  # Both sides are measured at the same weights, which neither chose.
    ours = [
        apart(learn, "goal-dqn", "fruit-tree-v0", options.steps, s, even)
        for s in range(options.seeds)
    ]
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


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parts = {part.__name__: part for part in (speed, treasure, fruit)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=10_000, help="of each side in fruit-tree")
    parser.add_argument("--call", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        name, *arguments = options.call
        print(json.dumps({"simulator": simulator, "learn": learn}[name](*arguments)))
        return
    for name in options.parts:
        parts[name](options)
        print(flush=True)


if __name__ == "__main__":
    main()
