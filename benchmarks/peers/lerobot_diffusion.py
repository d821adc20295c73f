"""LeRobot's side of `benchmarks/people.py`. It runs in the peer's venv.

The policy, the sampler, the optimiser, the schedule and the batch size are LeRobot's defaults. Two
things are changed in its favour: batches come from memory, so that its time goes to updates, and
the block's pose is scaled like the pusher's position, where its default leaves it in pixels.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from importlib.machinery import ModuleSpec
from typing import Any
from unittest.mock import MagicMock

import gymnasium
import numpy as np
import torch

# LeRobot imports torchvision everywhere, but only a policy that sees images calls it.
for part in ("", ".transforms", ".transforms.functional", ".transforms.v2"):
    sys.modules[f"torchvision{part}"] = MagicMock(__spec__=ModuleSpec("torchvision", None))

from lerobot.configs.train import TrainPipelineConfig  # noqa: E402
from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature  # noqa: E402
from lerobot.datasets.sampler import EpisodeAwareSampler  # noqa: E402
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig  # noqa: E402
from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy  # noqa: E402
from lerobot.policies.diffusion.processor_diffusion import (  # noqa: E402
    make_diffusion_pre_post_processors,
)
from lerobot.utils.constants import ACTION, OBS_ENV_STATE, OBS_STATE  # noqa: E402

ENV = "gym_pusht:gym_pusht/PushT-v0"
SAMPLING = {"noise_scheduler_type": "DDIM", "num_inference_steps": 10}
"""A tenth of the work of its default, 100 steps of DDPM. Training is the same for both."""

Batch = dict[str, torch.Tensor]


def observed(state: np.ndarray) -> Batch:
    """The pusher's position and the block's pose, under LeRobot's names."""
    rows = torch.as_tensor(state, dtype=torch.float32)
    return {OBS_STATE: rows[:, :2], OBS_ENV_STATE: rows[:, 2:]}


def batches(config: DiffusionConfig, columns: Batch, ends: np.ndarray) -> Iterator[Batch]:
    """Shuffled windows without end. As in `LeRobotDataset`, an episode's edges are repeated."""
    starts = np.r_[0, ends[:-1]]
    sampler = EpisodeAwareSampler(
        starts, ends, drop_n_last_frames=config.drop_n_last_frames, shuffle=True
    )
    while True:
        for rows in torch.utils.data.BatchSampler(sampler, TrainPipelineConfig.batch_size, False):
            now = np.array(rows)[:, None]
            episode = np.searchsorted(ends, now, side="right")
            edges = starts[episode], ends[episode] - 1
            seen = (now + config.observation_delta_indices).clip(*edges)
            planned = now + config.action_delta_indices
            played = planned.clip(*edges)
            batch = {key: columns[key][played if key == ACTION else seen] for key in columns}
            yield batch | {"action_is_pad": torch.as_tensor(played != planned)}


def train(policy: DiffusionPolicy, data: Iterator[Batch], seconds: float) -> dict[str, float]:
    """Update until the CPU time is spent. The default run's schedule is squeezed into that time."""
    preset, steps = policy.config.get_optimizer_preset(), TrainPipelineConfig.steps
    optimizer = preset.build(policy.get_optim_params())
    (factor,) = policy.config.get_scheduler_preset().build(optimizer, steps).lr_lambdas
    policy.train()
    start, losses = time.process_time(), []
    while (spent := time.process_time() - start) < seconds:
        optimizer.param_groups[0]["lr"] = preset.lr * factor(steps * spent / seconds)
        loss, _ = policy.forward(next(data))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), preset.grad_clip_norm)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    last_tenth = losses[len(losses) * 9 // 10 :]
    return {"updates": len(losses), "seconds": spent, "loss": float(np.mean(last_tenth))}


def as_product(layer: torch.nn.Conv1d, signal: torch.Tensor) -> torch.Tensor:
    """The layer's output by one matrix product, which halves the time to score a wide U-Net."""
    padded = torch.nn.functional.pad(signal, 2 * layer.padding)
    windows = padded.unfold(2, *layer.kernel_size, *layer.stride).transpose(1, 2).flatten(2)
    return torch.nn.functional.linear(windows, layer.weight.flatten(1), layer.bias).transpose(1, 2)


def play(policy: DiffusionPolicy, before: Any, after: Any, seeds: list[int]) -> dict[str, list]:
    """One episode from each seed. They run side by side, to share the calls of the network."""
    envs = [gymnasium.make(ENV, obs_type="state") for _ in seeds]
    states = np.array([env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)])
    scores, successes, live = [0.0] * len(seeds), [False] * len(seeds), set(range(len(seeds)))
    for layer in policy.modules():
        if isinstance(layer, torch.nn.Conv1d):
            layer.forward = partial(as_product, layer)
    policy.eval()
    policy.reset()
    while live:
        actions = after(policy.select_action(before(observed(states)))).numpy()
        for number in sorted(live):
            states[number], reward, *ends, info = envs[number].step(actions[number])
            scores[number] = max(scores[number], float(reward))
            successes[number] |= bool(info["is_success"])
            if any(ends):
                live.remove(number)
    return {"scores": scores, "successes": successes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    parser.add_argument("seconds", type=float)
    parser.add_argument("--down-dims", type=int, nargs="*")
    parser.add_argument("--episode-seeds", type=int, nargs="+", required=True)
    options = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(TrainPipelineConfig.seed)
    log = np.load(options.log)
    columns = observed(log["state"]) | {ACTION: torch.as_tensor(log["action"])}
    config = DiffusionConfig(
        input_features={
            OBS_STATE: PolicyFeature(FeatureType.STATE, (2,)),
            OBS_ENV_STATE: PolicyFeature(FeatureType.ENV, (3,)),
        },
        output_features={ACTION: PolicyFeature(FeatureType.ACTION, (2,))},
        down_dims=tuple(options.down_dims or DiffusionConfig.down_dims),
        device="cpu",
        **SAMPLING,
    )
    config.normalization_mapping["ENV"] = NormalizationMode.MIN_MAX
    ranges = {key: {"min": rows.amin(0), "max": rows.amax(0)} for key, rows in columns.items()}
    before, after = make_diffusion_pre_post_processors(config, dataset_stats=ranges)
    policy = DiffusionPolicy(config)

    found = train(policy, map(before, batches(config, columns, log["ends"])), options.seconds)
    found |= play(policy, before, after, options.episode_seeds)
    weights = sum(array.numel() for array in policy.parameters())
    versions = {name: metadata.version(name) for name in ("lerobot", "diffusers", "torch")}
    print(json.dumps({**found, "weights": weights, "versions": versions}))


if __name__ == "__main__":
    main()
