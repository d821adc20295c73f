"""Imitating people's demonstrations of Push-T.

    python benchmarks/people.py pusht.zarr lerobot [SECONDS]
    python benchmarks/people.py pusht.zarr decision

    decision A controller's time for a step that draws a new chunk, from `state`.
    lerobot  LeRobot's diffusion policy from `state`, after 240 seconds of training or SECONDS:
             with its default U-Net, and with a small one that suits a CPU better.

Each is timed by CPU time, and the peer runs in a new process on one core. It needs Linux.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from harness import HERE, on_one_core, peer_python, print_table

import tacit
from tacit.core import seeds

PEER_NETWORKS = {"Default": ((), 10), "64, 128, 256": ((64, 128, 256), 20)}
"""The widths of each U-Net, and its episodes. The default one takes long to play each."""


def lerobot(path: str, seconds: str = "240") -> None:
    python, script = peer_python("lerobot"), HERE / "peers" / "lerobot_diffusion.py"
    store, rows = zarr.open_group(path, mode="r"), []
    arrays = {"state": "data/state", "action": "data/action", "ends": "meta/episode_ends"}
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "pusht.npz")
        np.savez(log, **{name: store[key][:] for name, key in arrays.items()})
        for name, (widths, episodes) in PEER_NETWORKS.items():
            starts = [seeds.derive(0, "episode", number) for number in range(episodes)]
            flags = ("--down-dims", *widths, "--episode-seeds", *starts)
            run = on_one_core(python, script, log, seconds, *flags)
            error = statistics.stdev(run["scores"]) / episodes**0.5
            rows.append(
                [
                    name,
                    f"{run['weights'] / 1e6:.1f} million",
                    f"{run['updates'] / run['seconds']:.2f}",
                    f"{run['updates']:,}",
                    f"{run['loss']:.3f}",
                    f"{statistics.mean(run['scores']):.2f} ± {error:.2f}",
                    f"{sum(run['successes'])} of {episodes}",
                ]
            )
    header = ["U-Net", "Weights", "Updates a second", "Updates", "Last loss", "Score", "Successes"]
    print_table(header, rows)
    print("\n" + ", ".join(f"{name} {version}" for name, version in run["versions"].items()))


def decision(path: str) -> None:
    data = tacit.load(path, obs="state")
    controller = tacit.train(tacit.FlowBC(), data=data, steps=100).policy.controller()
    start = time.thread_time()
    for observation in data.observations[:1000]:
        controller.reset()
        controller.act(observation)
    print(f"{time.thread_time() - start:.2f} ms")


PARTS = {"lerobot": lerobot, "decision": decision}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data")
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("arguments", nargs="*")
    options = parser.parse_args()
    PARTS[options.part](options.data, *options.arguments)


if __name__ == "__main__":
    main()
