"""MORL-Baselines' Envelope in fruit-tree. Run by `benchmarks/fronts.py`, in the peer's venv.

    python morl_envelope.py STEPS SEED WEIGHTS_AS_JSON

It prints the undiscounted return of its policy at each of the weights, and its CPU time.
"""

import json
import sys
import time

import mo_gymnasium
import numpy as np
import torch
from morl_baselines.multi_policy.envelope.envelope import Envelope


def play(agent: Envelope, weights: np.ndarray) -> list[float]:
    env = mo_gymnasium.make("fruit-tree-v0")
    (observation, _), total, terminated = env.reset(), 0, False
    while not terminated:
        observation, reward, terminated, *_ = env.step(agent.eval(observation, weights))
        total += reward
    return total.tolist()


def main(steps: int, seed: int, weights: list[list[float]]) -> None:
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (its replay buffer draws from the global generator)
    env = mo_gymnasium.make("fruit-tree-v0")
    env.action_space.seed(seed)
    # The library's defaults, but for these: it would otherwise hardly explore, never move to its
    # second loss, and take several times as long.
    agent = Envelope(
        env,
        batch_size=32,
        initial_epsilon=1.0,
        final_epsilon=0.05,
        epsilon_decay_steps=steps // 2,
        homotopy_decay_steps=steps,
        log=False,
        seed=seed,
    )
    began = time.process_time()
    agent.train(total_timesteps=steps)
    seconds = time.process_time() - began
    returns = [play(agent, np.array(row, np.float32)) for row in weights]
    print(json.dumps({"returns": returns, "seconds": seconds}))


if __name__ == "__main__":
    main(*map(json.loads, sys.argv[1:]))
