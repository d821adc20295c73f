"""Has Stable-Baselines3 write the replay buffers in this folder. Run it where that is installed."""

import gzip
import io
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from stable_baselines3 import DQN, SAC, HerReplayBuffer
from stable_baselines3.common.save_util import save_to_pkl
from stable_baselines3.common.vec_env import DummyVecEnv


class Counter(gymnasium.Env):
    """Shows its number, its episode and its step, and rewards each action with its own value.

    Even episodes terminate after 30 steps, and odd ones are truncated after 50.
    """

    def __init__(self, number, action_space, goals):
        self.number, self.action_space, self.goals, self.episode = number, action_space, goals, -1
        box = Box(0, 99, (3,))
        parts = {"observation": box, "achieved_goal": Discrete(99), "desired_goal": Discrete(99)}
        self.observation_space = Dict(parts) if goals else box

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        terminated = self.episode % 2 == 0 and self.time == 30
        return self.observe(), float(np.sum(action)), terminated, self.time == 50, {}

    def observe(self):
        obs = np.float32([self.number, self.episode, self.time])
        parts = {"observation": obs, "achieved_goal": self.time, "desired_goal": 30}
        return parts if self.goals else obs


def write(name, steps, size, algorithm=DQN, envs=1, goals=False, **settings):
    action_space = Discrete(3) if algorithm is DQN else Box(0, 10, (1,))
    env = DummyVecEnv([lambda n=n: Counter(n, action_space, goals) for n in range(envs)])
    policy = "MultiInputPolicy" if goals else "MlpPolicy"
    model = algorithm(
        policy, env, buffer_size=size, learning_starts=10**6, train_freq=1, seed=0, **settings
    )
    model.learn(steps)
    save_to_pkl(file := io.BytesIO(), model.replay_buffer)
    Path(__file__).with_name(f"{name}.pkl.gz").write_bytes(gzip.compress(file.getvalue(), mtime=0))


if __name__ == "__main__":
    compact = {
        "optimize_memory_usage": True,
        "replay_buffer_kwargs": {"handle_timeout_termination": False},
    }
    write("part_filled", 600, 1000)
    write("wrapped", 260, 200, envs=2)
    write("scaled", 90, 100, SAC)
    write("compact", 90, 100, **compact)
    write("compact_wrapped", 130, 100, **compact)
    write("n_step", 90, 100, n_steps=3)
    write("her", 260, 200, SAC, envs=2, goals=True, replay_buffer_class=HerReplayBuffer)
