"""The `imitation` library's side of `benchmarks/demonstrations.py`. It runs in the peer's venv."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import seals  # noqa: F401 (registers its environments)
import torch
from imitation.algorithms.adversarial.airl import AIRL
from imitation.algorithms.adversarial.gail import GAIL
from imitation.algorithms.bc import BC
from imitation.data.types import Transitions
from imitation.rewards.reward_nets import BasicRewardNet, BasicShapedRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from imitation.util.util import make_vec_env
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv


def shared(data: Transitions, seed: int) -> tuple[VecEnv, dict[str, Any], dict[str, Any]]:
    """The environment, its spaces, and the arguments that every method takes."""
    env = make_vec_env("seals/CartPole-v0", rng=np.random.default_rng(seed), n_envs=8)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    return env, spaces, {"demonstrations": data, "custom_logger": logger.configure(format_strs=[])}


def adversarial(method: str, data: Transitions, seed: int = 0) -> GAIL | AIRL:
    """With the settings of the library's tutorial."""
    env, spaces, arguments = shared(data, seed)
    settings = {"batch_size": 64, "n_epochs": 5, "gamma": 0.95, "learning_rate": 4e-4}
    layers = {"reward_hid_sizes": (32, 32)} if method == "airl" else {"hid_sizes": (32, 32)}
    cls, network = (AIRL, BasicShapedRewardNet) if method == "airl" else (GAIL, BasicRewardNet)
    return cls(
        **arguments,
        venv=env,
        gen_algo=PPO("MlpPolicy", env, **settings, seed=seed, device="cpu"),
        reward_net=network(**spaces, **layers, normalize_input_layer=RunningNorm),
        demo_batch_size=1024,
        gen_replay_buffer_capacity=512,
        n_disc_updates_per_round=8,
    )


def trainer(method: str, path: str) -> Callable[[int], None]:
    arrays = dict(np.load(path))
    count = len(arrays["obs"])
    data = Transitions(**arrays, infos=np.array([{}] * count), dones=np.zeros(count, bool))
    if method != "bc":
        return adversarial(method, data).train
    _, spaces, arguments = shared(data, 0)
    cloner = BC(**spaces, **arguments, rng=np.random.default_rng(0), batch_size=32, device="cpu")
    return lambda steps: cloner.train(n_batches=steps, progress_bar=False)


def main(method: str, path: str, steps: str) -> None:
    torch.set_num_threads(1)
    train = trainer(method, path)
    start = time.process_time()
    train(int(steps))
    print(json.dumps({"rate": int(steps) / (time.process_time() - start)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
