"""How near the compiled path comes to one core's limit.

    python benchmarks/compiled.py [limit] [rejax] [seeds]

    limit  The core's rate in large matrix products, and the share of it that each workload uses.
    rejax  PPO against Rejax's, at equal settings.
    seeds  Four seeds of PPO in one batched call, against one after another.

Each measurement is a new process, timed by CPU time. It needs Linux.
"""

import argparse
import itertools
import time
from typing import Any

import demonstrations
import numpy as np
from harness import HERE, alone, answer_as_child, loop_rate, on_one_core, peer_python, print_table

import tacit

ENV = "CartPole-v1"
REJAX = [(16, 128, 4, 256), (8, 2048, 5, 64), (64, 128, 4, 512)]
"""Environments, horizon, epochs and minibatch. The first are Tacit's defaults."""
REJAX_STEPS = 2**18


def product_rate(side: str) -> float:
    """Operations a second in products of square matrices: the best of several turns."""
    import jax

    size, best = int(side), 0.0
    count = 2**32 // size**3
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0].astype("f4")
    chain = jax.jit(lambda x, w: jax.lax.fori_loop(0, count, lambda _, x: x @ w, x))
    for _ in range(6):
        start = time.process_time()
        chain(turn, turn).block_until_ready()
        best = max(best, 2 * count * size**3 / (time.process_time() - start))
    return best


def forward(*sizes: int) -> int:
    """The operations in a network's matrix products for one row. Learning takes thrice that."""
    return sum(2 * rows * columns for rows, columns in itertools.pairwise(sizes))


def operations(algorithm: Any) -> float:
    """Those that one step needs at least, in CartPole, or in Pendulum for SAC."""
    if isinstance(algorithm, tacit.BC):
        return 3 * algorithm.batch * forward(4, *algorithm.hidden, 2)
    if isinstance(algorithm, tacit.PPO):
        both = forward(4, *algorithm.hidden, 2) + forward(4, *algorithm.hidden, 1)
        return both * (1 + 3 * algorithm.epochs)
    if isinstance(algorithm, tacit.SAC):
        actor, critics = forward(3, *algorithm.hidden, 2), 2 * forward(4, *algorithm.hidden, 1)
        update = actor + 4 * critics + (3 * actor + 2 * critics) / algorithm.delay
        rows = algorithm.updates * algorithm.batch / (algorithm.envs * algorithm.horizon)
        return actor + rows * update
    learner, discriminator = algorithm.learner, forward(6, *algorithm.hidden, 1)
    discriminator += 2 * forward(4, *algorithm.hidden, 1) * isinstance(algorithm, tacit.AIRL)
    rows = 2 * algorithm.updates * algorithm.batch / (learner.envs * learner.horizon)
    return operations(learner) + discriminator * (1 + 3 * rows)


def workloads() -> dict[str, tuple[Any, str | None, int]]:
    """Each with its environment, and the rounds in a timed turn."""
    tutorial, fixed = demonstrations.algorithm, demonstrations.ENV
    return {
        "PPO, defaults": (tacit.PPO(), ENV, 40),
        "PPO, 64 environments, minibatch 512": (tacit.PPO(envs=64, minibatch=512), ENV, 10),
        "GAIL, the peer's settings": (tutorial("gail"), fixed, 3),
        "AIRL, the peer's settings": (tutorial("airl"), fixed, 3),
        "BC, defaults": (tacit.BC(hidden=(64, 64), validation=0), None, 10),
        "SAC, defaults": (tacit.SAC(), "Pendulum-v1", 6),
    }


def workload_rate(name: str) -> float:
    algorithm, env, rounds = workloads()[name]
    data = tacit.collect(demonstrations.balance, ENV, 2) if algorithm.inputs.data else None
    return loop_rate(algorithm, rounds, env=env, data=data)


def ppo_rates(*sizes: str) -> dict[str, float]:
    """One whole run twice: the first compiles, and the second doesn't."""
    names = ("envs", "horizon", "epochs", "minibatch")
    ppo, rates = tacit.PPO(**dict(zip(names, map(int, sizes), strict=True))), {}
    for name in ("cold", "warm"):
        start = time.process_time()
        tacit.train(ppo, ENV, steps=REJAX_STEPS, evaluations=0, episodes=1)
        rates[name] = REJAX_STEPS / (time.process_time() - start)
    return rates


def seed_rates() -> list[float]:
    from tacit.rl.loop import Loop, advance_together
    from tacit.runs.spec import RunSpec

    spec, rates = RunSpec.prepare(tacit.PPO(), ENV), []
    loops = [Loop(spec.algorithm, spec.problem, 10**9, seed) for seed in range(4)]
    for advance in (
        lambda rounds: [loop.advance(rounds) for loop in loops],
        lambda rounds: advance_together(loops, [rounds] * len(loops)),
    ):
        advance(1)
        start = time.process_time()
        advance(30)
        rates.append(30 * len(loops) * loops[0].round_steps / (time.process_time() - start))
    return rates


def limit() -> None:
    most, small = (alone(product_rate, side) for side in (512, 64))
    print(f"The limit is {most / 1e9:.0f} GFLOP/s at 512×512, and {small / 1e9:.0f} at 64×64.\n")
    rows = []
    for name, (algorithm, _, _) in workloads().items():
        used = (rate := alone(workload_rate, name)) * operations(algorithm)
        rows.append([name, f"{rate:,.0f}", f"{used / 1e9:.0f}", f"{used / most:.0%}"])
    print_table(["Workload", "Steps a second", "GFLOP/s", "Share of the limit"], rows)


def rejax() -> None:
    rows, script = [], HERE / "peers" / "rejax_ppo.py"
    for sizes in REJAX:
        ours = alone(ppo_rates, *sizes)
        theirs = on_one_core(peer_python("rejax"), script, *sizes, REJAX_STEPS)
        rates = (f"{side['warm']:,.0f}" for side in (theirs, ours))
        ratios = (f"{ours[name] / theirs[name]:.1f}" for name in ("warm", "cold"))
        rows.append([", ".join(map(str, sizes)), *rates, *ratios])
    header = ["Environments, horizon, epochs, minibatch", "Rejax", "Tacit", "Ratio"]
    print_table([*header, "With compiling"], rows)


def seeds() -> None:
    print("Steps a second: {:,.0f} one by one, and {:,.0f} batched.".format(*alone(seed_rates)))


def main() -> None:
    answer_as_child()
    parts = {part.__name__: part for part in (limit, rejax, seeds)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for part in parser.parse_args().parts:
        parts[part]()
        print(flush=True)


if __name__ == "__main__":
    main()
