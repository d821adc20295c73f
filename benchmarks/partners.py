"""Training in Blocks against Stable-Baselines3's PPO, at the published settings, on one core.

    python benchmarks/partners.py [--repeats N]

Both sides play the three scripted training partners, with 80×80 networks and rounds of 640 of the
learner's steps, in minibatches of 160 for 5 epochs. They take turns, each in a new process, and
are timed by CPU time once compiled.
"""

import argparse
import statistics
import tempfile

from harness import HERE, alone, answer_as_child, loop_rate, on_one_core, peer_python, print_table

import tacit

SETTINGS = {"minibatch": 160, "epochs": 5, "hidden": (80, 80), "activation": "relu"}
ENVS, ROUNDS, PEER_STEPS = 32, 40, 4 * 640


def time_tacit(name: str) -> float:
    cls = {"ppo": tacit.PPO, "modular-ppo": tacit.ModularPPO}[name]
    algorithm = cls(envs=ENVS, horizon=640 // ENVS, **SETTINGS)
    return loop_rate(algorithm, ROUNDS, env="tacit/Blocks-v0", partners="train")


def time_peer(envs: int) -> dict[str, float]:
    script, source = HERE / "peers" / "sb3_blocks.py", str(HERE.parent / "src")
    return on_one_core(peer_python("sb3"), script, envs, PEER_STEPS, PYTHONPATH=source)


def main() -> None:
    answer_as_child()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    theirs: dict[int, list[dict[str, float]]] = {1: [], ENVS: []}
    ours: dict[str, list[float]] = {"modular-ppo": [], "ppo": []}
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(repeats):
            for envs, turns in theirs.items():
                turns.append(time_peer(envs))
            for name, rates in ours.items():
                rates.append(alone(time_tacit, name, cache=cache))

    def median(envs: int, figure: str) -> float:
        return statistics.median(turn[figure] for turn in theirs[envs])

    rows = [
        [f"SB3, {envs} at once", f"{median(envs, 'rate'):,.0f}", f"{median(envs, 'in_game'):.0%}"]
        for envs in theirs
    ]
    print_table(["Peer", "Steps a second", "Time in the game"], rows)
    rates = {name: statistics.median(each) for name, each in ours.items()}
    rows = [
        [name, f"{rate:,.0f}", *(f"{rate / median(envs, 'rate'):.0f}x" for envs in theirs)]
        for name, rate in rates.items()
    ]
    print()
    print_table(["Tacit", "Steps a second", *(f"Against {envs} at once" for envs in theirs)], rows)


if __name__ == "__main__":
    main()
