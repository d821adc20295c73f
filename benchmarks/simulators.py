"""Training in a Gymnasium simulator, on one core.

    python benchmarks/simulators.py EXPERT [host] [sac] [memory] [predict]

`EXPERT` is a policy for Hopper-v5.

    host     PPO and GAIL in Hopper, against the bare simulator.
    sac      SAC in Hopper at the paper's settings, against Stable-Baselines3 and SBX.
    memory   The peak memory of a run, and of one that is ten times as long.
    predict  One call of a loaded policy.

Each measurement is a new process, timed by CPU time. It needs Linux.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from harness import (
    HERE,
    alone,
    answer_as_child,
    loop_rate,
    on_one_core,
    peak_megabytes,
    peer_python,
    print_table,
)

import tacit

ENV, PEER_STEPS, TURNS = "Hopper-v5", 400, 5
NETWORKS: dict[str, Any] = {
    "64×64, the default": ((64, 64), "tanh", 1),
    "Four of 128, BC's for joints": ((128,) * 4, "silu", 1),
    "The same with four members": ((128,) * 4, "silu", 4),
}
PEERS = {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"}


def host_rates(method: str, expert: str) -> dict[str, float]:
    """Rounds of training take turns with the bare simulator, which plays that round's actions.

    So both see as many resets, which cost more than steps.
    """
    from tacit.rl.loop import Loop
    from tacit.runs.spec import RunSpec

    data = tacit.collect(expert, ENV, 2) if method == "GAIL" else None
    spec, batches = RunSpec.prepare(getattr(tacit, method)(), ENV, data), []
    loop = Loop(spec.algorithm, spec.problem, 10**6, seed=0, record=batches.append)
    loop.advance(1)
    env, turns = gymnasium.make(ENV, disable_env_checker=True), []
    env.reset(seed=0)
    for _ in range(TURNS):
        start = time.process_time()
        loop.advance(1)
        middle = time.process_time()
        for action in np.concatenate(batches[-1].action.swapaxes(0, 1)).clip(-1, 1):
            if any(env.step(action)[2:4]):
                env.reset()
        turns.append(loop.round_steps / np.diff([start, middle, time.process_time()]))
    ours, bare = np.median(turns, axis=0)
    return {"ours": ours, "bare": bare, "share": statistics.median(a / b for a, b in turns)}


def sac_rate(settings: str) -> float:
    papers = tacit.SAC(hidden=(256, 256), batch=256, envs=1, horizon=32, updates=32, delay=1)
    papers = papers.replace(n_step=1, layer_norm=False, averaging=0)
    return loop_rate(papers if settings == "paper" else tacit.SAC(), 4, env=ENV)


def peak(method: str, steps: str) -> float:
    """With a folder, so that checkpoints, metrics and the report count too."""
    algorithm, env = {
        "PPO": (tacit.PPO(), "CartPole-v1"),
        "SAC": (tacit.SAC(replay=4096, updates=2), "Hopper-v5"),
    }[method]
    with tempfile.TemporaryDirectory() as out:
        tacit.train(algorithm, env, steps=int(steps), out=out)
    return peak_megabytes()


def predict_microseconds(name: str) -> float:
    from tacit.core.stacks import stacked
    from tacit.nn.torsos import Ensemble

    env = gymnasium.make(ENV)
    spaces, obs = (env.observation_space, env.action_space), env.reset(seed=0)[0]
    with tempfile.TemporaryDirectory() as folder:
        hidden, activation, members = NETWORKS[name]
        made = tacit.Policy.create(*spaces, hidden, np.random.default_rng(0), activation=activation)
        if members > 1:
            made = made.replace(torso=Ensemble(stacked([made.torso] * members)))
        made.save(Path(folder, "policy"))
        policy = tacit.load_policy(folder)
    start = time.process_time()
    for _ in range(10_000):
        policy.predict(obs)
    return (time.process_time() - start) * 100


def host(expert: str) -> None:
    rows = []
    for method in ("PPO", "GAIL"):
        found = alone(host_rates, method, expert)
        rows.append([method, *"{bare:,.0f} {ours:,.0f} {share:.0%}".format_map(found).split()])
    print_table(["Steps a second", "The bare simulator", "Tacit", "Share"], rows)


def sac(_: str) -> None:
    ours, script = alone(sac_rate, "paper"), HERE / "peers" / "sbx_sac.py"
    rows = [["Tacit", f"{ours:.0f}", ""]]
    for name, module in PEERS.items():
        theirs = on_one_core(peer_python("sbx"), script, module, ENV, PEER_STEPS)["rate"]
        rows.append([name, f"{theirs:.0f}", f"{ours / theirs:.1f}"])
    rows.append(["Tacit, with its defaults", f"{alone(sac_rate, 'default'):.0f}", ""])
    print_table(["SAC", "Steps a second", "Tacit's ratio"], rows)


def memory(_: str) -> None:
    rows = [
        [method, f"{steps:,}", *(f"{alone(peak, method, n):,.0f}" for n in (steps, 10 * steps))]
        for method, steps in {"PPO": 200_000, "SAC": 5000}.items()
    ]
    print_table(["Peak MB", "Steps", "For those", "For ten times as many"], rows)


def predict(_: str) -> None:
    rows = [[name, f"{alone(predict_microseconds, name):.0f}"] for name in NETWORKS]
    print_table(["Network", "µs for one call of predict"], rows)


def main() -> None:
    answer_as_child()
    parts = {part.__name__: part for part in (host, sac, memory, predict)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("expert")
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options.expert)
        print(flush=True)


if __name__ == "__main__":
    main()
