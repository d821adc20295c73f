"""`imitation`'s GAIL in Hopper, for `benchmarks/hopper.py`. It runs in the peer's venv.

The settings are those that the library ships as tuned for Hopper. In its own benchmark a fall ends
nothing, and it refuses episodes of several lengths unless told otherwise. Letting a fall end the
episode helps it, since its reward is always positive, so `falls` chooses. Its Gymnasium has no
Hopper-v5; v4 has the same body, observations and, but for the last step, rewards.
"""

import importlib.resources
import json
import sys
import time

import gymnasium
import numpy as np
import torch
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from imitation.util.util import make_vec_env
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

ENV, ENVS, EPISODES = "Hopper-v4", 8, 10
TUNED = "scripts/config/tuned_hps/gail_seals_hopper_best_hp_eval.json"


def trainer(path: str, seed: int, falls_end: bool) -> GAIL:
    tuned = json.loads(importlib.resources.files("imitation").joinpath(TUNED).read_text())
    arrays, options = dict(np.load(path)), {"terminate_when_unhealthy": falls_end}
    count = len(arrays["obs"])
    env = make_vec_env(ENV, rng=np.random.default_rng(seed), n_envs=ENVS, env_make_kwargs=options)
    policy = {
        "activation_fn": torch.nn.ReLU,
        "features_extractor_class": NormalizeFeaturesExtractor,
        "net_arch": [64, 64],
    }
    settings = {"n_steps": tuned["rl"]["batch_size"] // ENVS, **tuned["rl"]["rl_kwargs"]}
    spaces = env.observation_space, env.action_space
    return GAIL(
        demonstrations=Transitions(
            **arrays, infos=np.array([{}] * count), dones=np.zeros(count, bool)
        ),
        venv=env,
        gen_algo=PPO("MlpPolicy", env, policy_kwargs=policy, **settings, seed=seed, device="cpu"),
        reward_net=NormalizedRewardNet(
            BasicRewardNet(*spaces, normalize_input_layer=RunningNorm), RunningNorm
        ),
        custom_logger=logger.configure(format_strs=[]),
        allow_variable_horizon=falls_end,
        **tuned["algorithm_kwargs"],
    )


def main(path: str, seed: str, seconds: str, falls: str) -> None:
    """It is scored ten times, and that doesn't count towards its time."""
    torch.set_num_threads(1)
    gail, env = trainer(path, int(seed), falls == "end"), Monitor(gymnasium.make(ENV))
    steps, scoring, scores = 0, 0.0, []
    for tenth in range(1, 11):
        while time.process_time() - scoring < float(seconds) * tenth / 10:
            gail.train(gail.gen_train_timesteps)
            steps += gail.gen_train_timesteps
        start = time.process_time()
        scores.append(float(evaluate_policy(gail.gen_algo, env, EPISODES)[0]))
        scoring += time.process_time() - start
    print(json.dumps({"scores": scores, "steps": steps}))


if __name__ == "__main__":
    main(*sys.argv[1:])
