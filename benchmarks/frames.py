"""The memory and the time that training from frames on disk takes.

    python benchmarks/frames.py [--frames 25650] [--method bc] [FLAG ...]

It writes a zarr with Push-T's layout, and one with ten times the frames, and trains briefly on each
in a new process. Other flags go to `tacit train`. By default it needs 8 GB of temporary space.
Times are process CPU time, with the frames in the page cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

import tacit

OBS = "pixels=img,agent_pos=state[:2]"
SHAPE, LENGTH, BATCH = (96, 96, 3), 125, 64
MOST_GROWTH = 1.5


def write(path: Path, count: int) -> None:
    """Episodes in which a dark square follows the state."""
    rng, root = np.random.default_rng(0), zarr.open_group(path, mode="w", zarr_format=2)
    ends = np.append(np.arange(LENGTH, count, LENGTH), count)
    states = rng.uniform(0, 80, (count, 5)).astype(np.float32)
    root.create_array("meta/episode_ends", data=ends)
    root.create_array("data/state", data=states)
    root.create_array("data/action", data=states[:, 2:4])
    images = root.create_array(
        "data/img", shape=(count, *SHAPE), dtype="u1", chunks=(LENGTH, *SHAPE)
    )
    for start in range(0, count, LENGTH):
        corners = states[start : start + LENGTH, 2:4].astype(int)
        frames = np.full((len(corners), *SHAPE), 255, np.uint8)
        for frame, (y, x) in zip(frames, corners, strict=True):
            frame[y : y + 16, x : x + 16] = 0
        images[start : start + LENGTH] = frames


def train(path: Path, method: str, flags: list[str]) -> tuple[float, float]:
    """The peak resident megabytes and the seconds of a short run."""
    words = [method, "--data", str(path), "--obs", OBS, "--out", str(path.with_suffix(".run"))]
    words += ["--steps", "200", "--batch", str(BATCH), *flags]
    child = subprocess.Popen([sys.executable, "-m", "tacit", "train", *words], stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The run failed.")
    return usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime


def gather(path: Path, batches: int = 200) -> float:
    """The milliseconds in which compiled code gets a batch of frames."""
    import jax

    from tacit.data.frames import to_device

    pixels = to_device(tacit.load(path, obs=OBS).observations["pixels"])
    rows = np.random.default_rng(0).integers(len(pixels), size=(batches, BATCH))
    run = jax.jit(lambda pixels, rows: jax.lax.map(lambda own: pixels[own][:, 0, 0], rows))
    run(pixels, rows).block_until_ready()
    start = time.process_time()
    run(pixels, rows).block_until_ready()
    return (time.process_time() - start) / batches * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--frames", type=int, default=25_650)
    parser.add_argument("--method", default="bc")
    options, flags = parser.parse_known_args()
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (options.frames, 10 * options.frames):
            write(path := Path(folder, f"{count}.zarr"), count)
            peak, seconds = train(path, options.method, flags)
            peaks.append(peak)
            print(f"{count:,} frames: {peak:,.0f} MB at the peak, {seconds:.0f} s", flush=True)
        print(f"A batch of {BATCH}: {gather(Path(folder, f'{options.frames}.zarr')):.2f} ms")
    growth = peaks[1] / peaks[0]
    print(f"Ten times the frames: {growth:.2f} times the memory, of {MOST_GROWTH} at most")
    sys.exit(growth > MOST_GROWTH)


if __name__ == "__main__":
    main()
