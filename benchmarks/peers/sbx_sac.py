"""The side of Stable-Baselines3 or SBX in `benchmarks/simulators.py`. It runs in the peer's venv.

Their defaults are the paper's: 256×256 networks, batches of 256, and an update for every step.
"""

import importlib
import json
import sys
import time

import torch


def main(library: str, env: str, steps: str) -> None:
    torch.set_num_threads(1)
    sac = importlib.import_module(library).SAC("MlpPolicy", env, device="cpu", seed=0)
    sac.learn(sac.learning_starts + 20)
    start = time.process_time()
    sac.learn(int(steps), reset_num_timesteps=False)
    print(json.dumps({"rate": int(steps) / (time.process_time() - start)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
