"""Small robot datasets, written with their formats' own libraries."""

import io
import json

import numpy as np
import pytest

LENGTHS = [5, 7, 4]
ENDS = np.cumsum(LENGTHS)
EPISODES = [slice(end - length, end) for end, length in zip(ENDS, LENGTHS, strict=True)]
STATES = np.random.default_rng(0).normal(size=(16, 5)).astype(np.float32)
ACTIONS = np.random.default_rng(1).normal(size=(16, 2)).astype(np.float32)
FRAMES = np.broadcast_to(15 * np.arange(16, dtype=np.uint8)[:, None, None, None], (16, 16, 32, 3))
"""Each step has its own shade of grey, which a lossy video keeps to within a few levels."""

FPS = 10
CAMERA = "observation.images.top"


def write_zarr(path, version=2, **arrays):
    zarr = pytest.importorskip("zarr")
    arrays = {"img": FRAMES.astype(np.float32), "state": STATES, "action": ACTIONS} | arrays
    root = zarr.open_group(path, mode="w", zarr_format=version)
    root.create_array("meta/episode_ends", data=ENDS)
    for name, array in arrays.items():
        root.create_array(f"data/{name}", data=np.array(array), chunks=(3, *array.shape[1:]))
    return path


def write_video(path, frames):
    av = pytest.importorskip("av")
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", FPS, {"g": "4", "bf": "2", "qp": "2", "threads": "1"})
        stream.height, stream.width = frames.shape[1:3]
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        file.mux(stream.encode())


def lerobot_table(cells=False):
    counts = np.concatenate([np.arange(length) for length in LENGTHS])
    columns = {
        "observation.state": list(STATES),
        "action": list(ACTIONS),
        "timestamp": (counts / FPS).astype(np.float32),
        "frame_index": counts,
        "episode_index": np.repeat(np.arange(3), LENGTHS),
    }
    if cells:
        columns[CAMERA] = [{"bytes": _png(frame), "path": None} for frame in FRAMES]
    return pytest.importorskip("pyarrow").table(columns)


def write_lerobot(root, version, cells=False):
    table = lerobot_table(cells)
    info = {
        "codebase_version": version,
        "fps": FPS,
        "chunks_size": 2,
        "total_episodes": 3,
        "splits": {"train": "0:2", "test": "2:3"},
        "features": {
            "observation.state": {"dtype": "float32", "shape": [5]},
            CAMERA: {"dtype": "image" if cells else "video", "shape": [16, 32, 3]},
        },
    }
    write = _write_version_3 if version == "v3.0" else _write_version_2
    info["video_path"], clips = write(root, table)
    for name, rows in {} if cells else clips.items():
        write_video(root / name, FRAMES[rows])
    (root / "meta").mkdir(exist_ok=True)
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def _write_version_2(root, table):
    clips = {}
    for number, rows in enumerate(EPISODES):
        chunk, name = f"chunk-{number // 2:03d}", f"episode_{number:06d}"
        _write_parquet(root / f"data/{chunk}/{name}.parquet", table[rows])
        clips[f"videos/{chunk}/{CAMERA}/{name}.mp4"] = rows
    return "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4", clips


def _write_version_3(root, table):
    """The steps' files and the videos break at different episodes."""
    _write_parquet(root / "data/chunk-000/file-000.parquet", table[:5])
    _write_parquet(root / "data/chunk-000/file-001.parquet", table[5:])
    episodes = {
        "episode_index": [0, 1, 2],
        "length": LENGTHS,
        f"videos/{CAMERA}/chunk_index": [0, 0, 0],
        f"videos/{CAMERA}/file_index": [0, 0, 1],
        f"videos/{CAMERA}/from_timestamp": [0, 0.5, 0],
        f"videos/{CAMERA}/to_timestamp": [0.5, 1.2, 0.4],
    }
    _write_parquet(root / "meta/episodes/chunk-000/file-000.parquet", table.from_pydict(episodes))
    folder = f"videos/{CAMERA}/chunk-000"
    clips = {f"{folder}/file-000.mp4": slice(12), f"{folder}/file-001.mp4": slice(12, 16)}
    return "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4", clips


def write_robomimic(path):
    """`dones` is on for each episode's last two steps."""
    with pytest.importorskip("h5py").File(path, "w") as file:
        for number, rows in zip((0, 2, 10), EPISODES, strict=True):
            demo = file.create_group(f"data/demo_{number}")
            for name, array in (("wrist_image", FRAMES[rows]), ("arm", STATES[rows])):
                demo[f"obs/{name}"] = array
                demo[f"next_obs/{name}"] = np.concatenate([array[1:], array[-1:] + 1])
            demo["actions"], demo["states"] = ACTIONS[rows], STATES[rows] * 2
            demo["rewards"] = demo["dones"] = 1 * (np.arange(16)[rows] >= rows.stop - 2)
        file["mask/train"] = np.array(["demo_10", "demo_0"], "S")
        file["mask/valid"] = np.array(["demo_2"], "S")
    return path


def _write_parquet(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    pytest.importorskip("pyarrow.parquet").write_table(table, path)


def _png(frame):
    pytest.importorskip("PIL.Image").fromarray(frame).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
