"""Stable-Baselines3's side of `benchmarks/partners.py`. It runs in the peer's venv."""

import json
import sys
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

import tacit
from tacit.envs.builtin.blocks import Blocks


class WithScripts(gymnasium.Env):
    """The first seat of Blocks' PettingZoo adapter, with the training partners in the second."""

    seconds = 0.0
    """The time that all copies have spent in the game."""

    def __init__(self) -> None:
        self.game = tacit.as_pettingzoo("tacit/Blocks-v0")
        self.partners = [Blocks().script(entries, 1) for entries in Blocks().pools["train"]]
        self.observation_space = self.game.observation_space("player_1")["observation"]
        self.action_space = self.game.action_space("player_1")

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        start = time.process_time()
        super().reset(seed=seed)
        self.game.reset(seed)
        self.partner = self.partners[self.np_random.integers(len(self.partners))]
        seen = self.game.observe("player_1")["observation"]
        WithScripts.seconds += time.process_time() - start
        return seen, {}

    def step(self, action: Any) -> Any:
        start = time.process_time()
        self.game.step(action)
        shown = {"observation": self.game.observe("player_2")["observation"][np.newaxis]}
        self.game.step(self.partner(shown, None)[0])
        seen, reward, terminated, truncated, info = self.game.last()
        WithScripts.seconds += time.process_time() - start
        return seen["observation"], reward, terminated, truncated, info


def main(envs: str, steps: str) -> None:
    torch.set_num_threads(1)
    learner = PPO(
        "MlpPolicy",
        DummyVecEnv([WithScripts] * int(envs)),
        n_steps=640 // int(envs),
        batch_size=160,
        n_epochs=5,
        policy_kwargs={"net_arch": [80, 80], "activation_fn": torch.nn.ReLU},
        device="cpu",
    )
    learner.learn(640)  # The game compiles.
    start, WithScripts.seconds = time.process_time(), 0.0
    learner.learn(int(steps))
    seconds = time.process_time() - start
    print(json.dumps({"rate": int(steps) / seconds, "in_game": WithScripts.seconds / seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
