"""d3rlpy's side of `benchmarks/offline.py`. It runs in the peer's venv.

Its defaults are the papers' settings. The papers' scaling and schedule are added here.
"""

import argparse
import json
import time

import d3rlpy
import gymnasium
import numpy as np
import torch
from d3rlpy import algos, preprocessing

WARM_UP = 20


def learner(method: str, updates: int, on_gpu: bool) -> algos.QLearningAlgoBase:
    common = {"batch_size": 256, "compile_graph": on_gpu}
    if method == "iql":
        cosine = d3rlpy.optimizers.CosineAnnealingLRFactory(T_max=updates)
        config = algos.IQLConfig(
            **common,
            actor_optim_factory=d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=cosine),
            reward_scaler=preprocessing.ReturnBasedRewardScaler(multiplier=1000.0),
        )
    else:
        cls = algos.TD3PlusBCConfig if method == "td3bc" else algos.BCConfig
        config = cls(**common, observation_scaler=preprocessing.StandardObservationScaler())
    return config.create(device="cuda:0" if on_gpu else "cpu:0")


def returns(algo: algos.QLearningAlgoBase, env_id: str, seeds: list[int]) -> list[float]:
    """One episode from each seed. They run side by side, to share the calls of the network."""
    envs = [gymnasium.make(env_id) for _ in seeds]
    seen = {number: envs[number].reset(seed=seed)[0] for number, seed in enumerate(seeds)}
    earned = [0.0] * len(seeds)
    while seen:
        actions = algo.predict(np.float32(list(seen.values())))
        for number, action in zip(list(seen), actions, strict=True):
            seen[number], reward, *ends, _ = envs[number].step(action)
            earned[number] += float(reward)
            if any(ends):
                del seen[number]
    return earned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["iql", "td3bc", "bc"])
    parser.add_argument("log")
    parser.add_argument("updates", type=int)
    parser.add_argument("--env")
    parser.add_argument("--episode-seeds", type=int, nargs="*", default=[])
    options = parser.parse_args()

    torch.set_num_threads(1)
    d3rlpy.seed(0)
    data = d3rlpy.dataset.MDPDataset(**np.load(options.log))
    algo = learner(options.method, options.updates, torch.cuda.is_available())
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    marks = {}

    def mark(algo: algos.QLearningAlgoBase, epoch: int, step: int) -> None:
        if step in (WARM_UP, options.updates):
            marks[step] = time.process_time()

    algo.fit(data, options.updates, n_steps_per_epoch=options.updates, callback=mark, **quiet)
    rate = (options.updates - WARM_UP) / (marks[options.updates] - marks[WARM_UP])
    earned = returns(algo, options.env, options.episode_seeds) if options.env else []
    print(json.dumps({"rate": rate, "returns": earned}))


if __name__ == "__main__":
    main()
