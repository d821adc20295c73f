"""The compiled path on JAX's default device, against one core of the same machine.

    python benchmarks/accelerator.py

Each side is a new process. Rates leave out compiling, and are by the clock.
"""

import time
from typing import Any

from harness import alone, answer_as_child, print_table

import tacit

WORKLOADS: dict[str, tuple[Any, str, int]] = {
    "PPO, defaults": (tacit.PPO(), "CartPole-v1", 1),
    "The same, 16 seeds in one call": (tacit.PPO(), "CartPole-v1", 16),
    "PPO, 2,048 environments, minibatch 32,768": (
        tacit.PPO(envs=2048, minibatch=32_768),
        "CartPole-v1",
        1,
    ),
    "SAC, defaults": (tacit.SAC(), "Pendulum-v1", 1),
}
"""Each with its environment and its number of seeds."""
SECONDS = 3


def rate(name: str) -> float:
    from tacit.rl.loop import Loop, advance_together
    from tacit.runs.spec import RunSpec

    algorithm, env, seeds = WORKLOADS[name]
    spec = RunSpec.prepare(algorithm, env)
    loops = [Loop(spec.algorithm, spec.problem, 10**10, seed) for seed in range(seeds)]

    def timed(rounds: int) -> float:
        start = time.perf_counter()
        if seeds == 1:
            loops[0].advance(rounds)
        else:
            advance_together(loops, [rounds] * seeds)
        return time.perf_counter() - start

    timed(1)
    rounds, before = max(1, int(SECONDS / timed(1))), loops[0].done
    seconds = timed(rounds)
    return (loops[0].done - before) * seeds * loops[0].round_steps / seconds


def main() -> None:
    answer_as_child()
    import jax

    rows = []
    for name in WORKLOADS:
        core, device = alone(rate, name), rate(name)
        rows.append([name, f"{core:,.0f}", f"{device:,.0f}", f"{device / core:.1f}"])
    print_table(["Steps a second", "One core", jax.devices()[0].device_kind, "Ratio"], rows)


if __name__ == "__main__":
    main()
