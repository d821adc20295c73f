"""`imitation`'s MCEIRL on a task from a file. Run by `benchmarks/inverse.py`, in the peer's venv.

    python imitation_mce.py TASK.npz OUT.npz LEARNING_RATE ITERATIONS

It saves the reward of every iteration, and the CPU time at which that reward had been reached.
"""

import json
import sys
import time

import numpy as np
import torch
from imitation.algorithms.mce_irl import MCEIRL
from imitation.data.types import Trajectory
from imitation.rewards.reward_nets import BasicRewardNet
from seals.base_envs import TabularModelPOMDP


def main(source: str, out: str, rate: str, iterations: str) -> None:
    task = np.load(source)
    states = len(task["start"])
    env = TabularModelPOMDP(
        transition_matrix=task["transitions"],
        observation_matrix=np.eye(states, dtype=np.float32),
        reward_matrix=np.zeros(states),
        horizon=int(task["horizon"]),
        initial_state_dist=task["start"],
    )
    # With no hidden layer and one-hot observations, the reward is one number a state, from 0.
    network = BasicRewardNet(
        env.observation_space, env.action_space, use_action=False, hid_sizes=[]
    )
    for parameter in network.parameters():
        torch.nn.init.zeros_(parameter)
    pairs = zip(task["states"], task["actions"], strict=True)
    shown = [Trajectory(seen, played, None, terminal=True) for seen, played in pairs]
    rewards, seconds = [], []

    def note(_: object, __: object, output: torch.Tensor) -> None:
        seconds.append(time.process_time() - began)
        rewards.append(output.detach().numpy().ravel().copy())

    torch.optim.Adam(network.parameters())  # The first one imports much of torch.
    network.register_forward_hook(note)
    began = time.process_time()
    options = {"optimizer_kwargs": {"lr": float(rate)}, "log_interval": None}
    MCEIRL(shown, env, network, np.random.default_rng(0), **options).train(int(iterations))
    np.savez(out, rewards=rewards, seconds=seconds)
    print(json.dumps({"starting": began}))


if __name__ == "__main__":
    main(*sys.argv[1:])
