"""Has Stable-Baselines3 write `sb3_models.tar.xz`: tiny models, each with what it predicts.

Run it in an environment that has `benchmarks/peers/sb3.txt`. Beside each `NAME.zip` in the archive
lies `NAME.npz`, with raw observations, the model's actions, and the mean and spread of its draws.
"""

import base64
import json
import os
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from sb3_contrib import ARS, QRDQN, TQC, CrossQ, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

ARCHIVE = Path(__file__).resolve().with_name("sb3_models.tar.xz")
STEPS, ROWS, DRAWS = 192, 24, 4000

SMALL = Box(-2, 2, (3,))
OFFSET = Box(np.float32([20, -0.1, -300]), np.float32([30, 0.1, 0]))
PARTS = Dict([("z", OFFSET), ("kind", Discrete(3)), ("far", Box(-40, 40, (2,))), ("a", SMALL)])
GOAL = Dict(observation=OFFSET, achieved_goal=SMALL, desired_goal=SMALL)
SKEWED = Box(np.float32([0, -5]), np.float32([3, 1]))


class Drift(gymnasium.Env):
    """Box observations drift towards random points. `declared` is the space that it claims."""

    def __init__(self, obs_space, action_space, declared=None):
        self.observation_space, self.action_space = declared or obs_space, action_space
        self.drawn = obs_space

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.time, self.obs = 0, self.draw()
        return self.obs, {}

    def draw(self):
        self.drawn.seed(int(self.rng.integers(2**31)))
        return self.drawn.sample()

    def step(self, action):
        self.time, target = self.time + 1, self.draw()
        is_float = isinstance(self.drawn, Box) and self.drawn.dtype.kind == "f"
        self.obs = 0.8 * self.obs + 0.2 * target if is_float else target
        return self.obs, float(np.cos(action).sum()), False, self.time == 10, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.abs(achieved_goal - desired_goal).sum(axis=-1)


class OwnPolicy(ActorCriticPolicy):
    pass


class SaveStatistics(BaseCallback):
    def _on_step(self):
        self.model.get_vec_normalize_env().save("best/best/statistics.pkl")
        return True


def vec_env(obs=SMALL, actions=SKEWED, envs=1, seed=0, declared=None, normalise=None):
    env = make_vec_env(lambda: Drift(obs, actions, declared), envs, seed)
    return env if normalise is None else VecNormalize(env, **normalise)


def create(algorithm, env, policy=None, options=None, **settings):
    options = {"net_arch": [5, 4], **(options or {})}
    if algorithm in (PPO, A2C, RecurrentPPO):
        options, settings = {"ortho_init": False, **options}, {"n_steps": 16, **settings}
    if algorithm not in (A2C, ARS):
        settings["batch_size"] = 16
    if policy == "LinearPolicy":
        del options["net_arch"]
    default = "MultiInputPolicy" if isinstance(env.observation_space, Dict) else "MlpPolicy"
    settings = {"seed": 1, **settings}
    return algorithm(policy or default, env, policy_kwargs=options, **settings)


def record(path, model, normaliser=None):
    """What `model` does with raw observations, when they are normalised as in its training."""
    space = normaliser.get_attr("drawn")[0] if normaliser else model.observation_space
    space.seed(0)
    rows = [space.sample() for _ in range(ROWS)]
    is_dict = isinstance(space, Dict)
    raw = {k: np.array([r[k] for r in rows]) for k in space} if is_dict else np.array(rows)
    obs = normaliser.normalize_obs(raw) if normaliser else raw
    arrays = {f"obs/{k}": part for k, part in raw.items()} if is_dict else {"obs": raw}
    arrays["action"] = model.predict(obs, deterministic=True)[0]
    if type(model) in (PPO, A2C, SAC, TQC, CrossQ) and not model.use_sde:
        many = {k: v.repeat(DRAWS, 0) for k, v in obs.items()} if is_dict else obs.repeat(DRAWS, 0)
        draws = model.predict(many)[0].reshape(ROWS, DRAWS, -1).astype(float)
        arrays |= {"mean": draws.mean(axis=1), "std": draws.std(axis=1)}
    np.savez(Path(path).with_suffix(".npz"), **arrays)


def write(name, algorithm, env, *arguments, statistics="vec_normalize.pkl", **settings):
    model = create(algorithm, env, *arguments, **settings)
    for key, values in model.policy.named_parameters():
        if key.endswith("weight") and isinstance(env.action_space, Discrete):
            values.data *= 4  # Or the biases alone would decide the choice.
    model.learn(STEPS)
    model.save(f"{name}/model.zip")
    if normaliser := model.get_vec_normalize_env():
        (path := Path(name, statistics)).parent.mkdir(exist_ok=True)
        normaliser.save(path)
    if not name.startswith("refused"):
        record(f"{name}/model.zip", model, normaliser)
    return model


def write_policies():
    nn, sde = torch.nn, {"use_sde": True}
    for algorithm in (PPO, A2C, SAC, TD3, DDPG, TQC, DQN):
        name, actions = algorithm.__name__.lower(), Discrete(4) if algorithm is DQN else SKEWED
        model = write(f"plain/{name}", algorithm, vec_env(SMALL, actions))
        if algorithm in (PPO, SAC, DQN):
            model.policy.save(f"plain/{name}/policy.pth")
        keys = {"norm_obs_keys": ["z", "a"], "clip_obs": 1.5, "epsilon": 0.01}
        env = vec_env(PARTS, actions, 3, normalise=keys)
        write(f"normalised/{name}_dict", algorithm, env, None, {"net_arch": [8]})

    mixed = Dict([("b", MultiBinary(2)), ("m", MultiDiscrete([2, 3])), ("a", SMALL)])
    apart = {"net_arch": {"pi": [4], "vf": [3, 3]}, "share_features_extractor": False}
    named = {"features_extractor_class": FlattenExtractor, "activation_fn": nn.SiLU}
    write("plain/multi_discrete", PPO, vec_env(mixed, MultiDiscrete([2, 4]), 2), None, apart)
    write("plain/multi_binary", A2C, vec_env(Discrete(5), MultiBinary(3)), None, {"net_arch": []})
    write("plain/grid", PPO, vec_env(Box(0, 9, (2, 2, 2), np.uint8), Discrete(3)))
    write("plain/named_extractor", PPO, vec_env(), None, named)
    write("plain/ppo_sde", PPO, vec_env(), None, {"squash_output": True}, **sde)
    write("plain/sac_sde", SAC, vec_env(envs=4), None, {"clip_mean": 0.2}, **sde)
    write("plain/sac_shared", SAC, vec_env(mixed), None, {"share_features_extractor": True})
    write("plain/wide_bounds", TD3, vec_env(actions=Box(-1e6, 3e6, (1,))))
    write("plain/stacked", PPO, VecFrameStack(vec_env(), 2))
    write("plain/crossq", CrossQ, vec_env(OFFSET))
    write("plain/ars", ARS, vec_env(), n_delta=2, zero_policy=False)
    write("plain/ars_linear", ARS, vec_env(), "LinearPolicy", n_delta=2, zero_policy=False)
    write("odd/start", PPO, vec_env(actions=Discrete(3, start=-1)))
    write("odd/own_class", PPO, vec_env(), OwnPolicy)

    write("refused/elu", PPO, vec_env(), None, {"activation_fn": nn.ELU})
    write("refused/image", A2C, vec_env(Box(0, 255, (4, 4, 1), np.uint8)))
    write("refused/lstm", RecurrentPPO, vec_env(), "MlpLstmPolicy", {"lstm_hidden_size": 2})
    write("refused/qrdqn", QRDQN, vec_env(actions=Discrete(2)), None, {"n_quantiles": 2})
    write("refused/stacked", PPO, VecFrameStack(vec_env(normalise={}), 2))


def write_statistics():
    def env(obs=OFFSET, envs=2, declared=None, **normalise):
        return vec_env(obs, envs=envs, declared=declared, normalise=normalise)

    unbounded, double = Box(-np.inf, np.inf, (3,)), Box(0, 1, (3,), np.float64)
    write("normalised/ppo", PPO, env())
    write("normalised/ppo_other_seed", PPO, env(), seed=7)
    write("normalised/zoo", A2C, env(), statistics="model/vecnormalize.pkl")
    write("normalised/sac", SAC, env(envs=1), statistics="env.pkl")
    write("normalised/td3_unbounded", TD3, env(envs=4, declared=unbounded))
    write("normalised/ddpg_double", DDPG, env(double, 1, Box(-np.inf, np.inf, (3,), np.float64)))
    write("normalised/her", SAC, env(GOAL), replay_buffer_class=HerReplayBuffer)
    write("normalised/small", PPO, env(SMALL))
    write("rewards_only/ppo", PPO, env(SMALL, norm_obs=False))
    write("rewards_only/sac", SAC, env(SMALL, norm_obs=False))

    for algorithm in (PPO, SAC):
        folder = Path("checkpoints", algorithm.__name__.lower())
        saving = CheckpointCallback(28, str(folder), "run", save_vecnormalize=True)
        create(algorithm, env()).learn(STEPS, saving)
        for path in folder.glob("*.zip"):
            saved = path.with_name(path.stem.replace("run", "run_vecnormalize") + ".pkl")
            record(path, algorithm.load(path), VecNormalize.load(saved, vec_env(OFFSET)))

    Path("best/best").mkdir(parents=True)
    saving = EvalCallback(env(), SaveStatistics(), eval_freq=40, best_model_save_path="best")
    model = create(PPO, env()).learn(STEPS, saving)
    model.get_vec_normalize_env().save("best/final.pkl")
    normaliser = VecNormalize.load("best/best/statistics.pkl", vec_env(OFFSET))
    record("best/best_model.zip", PPO.load("best/best_model.zip"), normaliser)


def anonymise(path):
    """Overwrites the folders that pickled functions name, and drops the machine's description."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    facts = json.loads(members["data"])
    for entry in facts.values():
        if isinstance(entry, dict) and ":serialized:" in entry:
            content = base64.b64decode(entry[":serialized:"])
            for folder in (sys.prefix, sys.base_prefix, str(ARCHIVE.parent)):
                content = content.replace(folder.encode(), b"_" * len(folder.encode()))
            entry[":serialized:"] = base64.b64encode(content).decode()
    members |= {"data": json.dumps(facts, indent=4), "system_info.txt": ""}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(ARCHIVE, "w:xz") as archive:
        os.chdir(folder)
        write_policies()
        write_statistics()
        for path in Path().rglob("*.zip"):
            anonymise(path)
        for path in sorted(Path().rglob("*.*"), key=lambda path: (path.suffix, path)):
            member = tarfile.TarInfo(path.as_posix())
            member.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(member, file)


if __name__ == "__main__":
    main()
