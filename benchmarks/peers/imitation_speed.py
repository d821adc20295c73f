"""The `imitation` library's side of `benchmarks/demonstrations.py`. It runs in the peer's venv."""

import json
import sys
import time
from collections.abc import Callable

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


def trainer(method: str, path: str) -> Callable[[int], None]:
    rng = np.random.default_rng(0)
    env = make_vec_env("seals/CartPole-v0", rng=rng, n_envs=8)
    arrays = dict(np.load(path))
    count = len(arrays["obs"])
    data = Transitions(**arrays, infos=np.array([{}] * count), dones=np.zeros(count, bool))
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    shared = {"demonstrations": data, "custom_logger": logger.configure(format_strs=[])}
    if method == "bc":
        cloner = BC(**spaces, **shared, rng=rng, batch_size=32, device="cpu")
        return lambda steps: cloner.train(n_batches=steps, progress_bar=False)
    learner = PPO(
        "MlpPolicy", env, batch_size=64, n_epochs=5, gamma=0.95, learning_rate=4e-4, device="cpu"
    )
    layers = {"reward_hid_sizes": (32, 32)} if method == "airl" else {"hid_sizes": (32, 32)}
    cls, network = (AIRL, BasicShapedRewardNet) if method == "airl" else (GAIL, BasicRewardNet)
    return cls(
        **shared,
        venv=env,
        gen_algo=learner,
        reward_net=network(**spaces, **layers, normalize_input_layer=RunningNorm),
        demo_batch_size=1024,
        gen_replay_buffer_capacity=512,
        n_disc_updates_per_round=8,
    ).train


def main(method: str, path: str, steps: str) -> None:
    torch.set_num_threads(1)
    train = trainer(method, path)
    start = time.process_time()
    train(int(steps))
    print(json.dumps({"rate": int(steps) / (time.process_time() - start)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
