"""The `imitation` library's side of `benchmarks/start.py`. It runs in the peer's venv."""

import json
import sys
import time

import gymnasium
import numpy as np
import torch
from imitation.data.types import Transitions
from imitation_speed import adversarial
from stable_baselines3 import PPO


def demonstrations(path: str) -> Transitions:
    """The file has one more observation than actions in each episode."""
    file = np.load(path)
    cuts, count = file["indices"], len(file["acts"])
    episodes = np.split(file["obs"], cuts + np.arange(1, len(cuts) + 1))
    return Transitions(
        obs=np.concatenate([seen[:-1] for seen in episodes]),
        next_obs=np.concatenate([seen[1:] for seen in episodes]),
        acts=file["acts"],
        infos=np.array([{}] * count),
        dones=np.zeros(count, bool),
    )


def score(learner: PPO, episodes: int = 100) -> float:
    env = gymnasium.make_vec("CartPole-v1", episodes, vectorization_mode="sync")
    (seen, _), alive, total = env.reset(seed=0), np.ones(episodes, bool), 0
    while alive.any():
        seen, rewards, terminated, truncated, _ = env.step(
            learner.predict(seen, None, None, True)[0]
        )
        total += rewards[alive].sum()
        alive &= ~(terminated | truncated)
    return total / episodes


def main(path: str, seed: str, goal: str, most: str) -> None:
    torch.set_num_threads(1)
    trainer = adversarial("gail", demonstrations(path), int(seed))
    steps, scoring, reached = 0, 0.0, False
    while not reached and steps < int(most):
        trainer.train(trainer.gen_train_timesteps)
        steps += trainer.gen_train_timesteps
        start = time.process_time()
        reached = bool(score(trainer.gen_algo) >= float(goal))
        scoring += time.process_time() - start
    print(
        json.dumps({"seconds": time.process_time() - scoring, "steps": steps, "reached": reached})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
