"""MORL-Baselines' GPI-LS. Run by `benchmarks/fronts.py`, in the peer's venv.

    python morl_gpi_ls.py ENV STEPS SECONDS UPDATES POINTS EPISODES

It trains until the steps or the CPU seconds are spent, with `UPDATES` gradient updates for each
step. Then it prints its policy's mean undiscounted returns at evenly spaced weights.
"""

import contextlib
import json
import random
import sys
import time
from typing import Any

import mo_gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box
from morl_baselines.common.weights import equally_spaced_weights
from morl_baselines.multi_policy.gpi_pd.gpi_pd import GPILS
from morl_baselines.multi_policy.gpi_pd.gpi_pd_continuous_action import GPILSContinuousAction


def play(agent: Any, env: Any, weights: np.ndarray, seed: int) -> np.ndarray:
    (observation, _), total, ended = env.reset(seed=seed), 0, False
    while not ended:
        observation, reward, *flags, _ = env.step(agent.eval(observation, weights))
        total, ended = total + reward, any(flags)
    return total


def main(name: str, steps: int, seconds: float, updates: int, points: int, episodes: int) -> None:
    random.seed(0)
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 (its replay buffer draws from the global generator)
    env, other = mo_gymnasium.make(name), mo_gymnasium.make(name)
    objectives = env.unwrapped.reward_space.shape[0]
    common = {"gradient_updates": updates, "log": False, "seed": 0}
    if isinstance(env.action_space, Box):
        agent = GPILSContinuousAction(env, **common)
    else:  # By default it would hardly explore, or move its target, in so short a run.
        exploring = {"initial_epsilon": 1, "final_epsilon": 0.05, "epsilon_decay_steps": steps // 2}
        agent = GPILS(env, target_net_update_freq=200, **exploring, **common)
    began, update = time.process_time(), agent.update

    def update_while_there_is_time(weights: Any) -> None:
        if time.process_time() - began > seconds:
            raise TimeoutError
        update(weights)

    agent.update = update_while_there_is_time
    with contextlib.suppress(TimeoutError):
        agent.train(
            steps, other, np.zeros(objectives), timesteps_per_iter=steps // 5, checkpoints=False
        )
    spent = time.process_time() - began
    returns = [
        np.mean([play(agent, other, weights, seed) for seed in range(episodes)], axis=0).tolist()
        for weights in equally_spaced_weights(objectives, points)
    ]
    print(json.dumps({"returns": returns, "steps": agent.global_step, "seconds": spent}))


if __name__ == "__main__":
    main(sys.argv[1], *map(json.loads, sys.argv[2:]))
