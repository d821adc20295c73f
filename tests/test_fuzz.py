"""A damaged file opens or gets a `TacitError`. It never gives a traceback, and never hangs."""

import io
import json
import pickle
import re
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import tacit
from tacit.core import values
from tacit.data.summary import Summary
from tacit.envs import factory
from tacit.envs.builtin.epidemic import regions
from tacit.envs.host.guards import Guard
from tacit.studies import catalogue
from tests.data import robot_files

PIECES = [
    *(bytes([byte]) for byte in b"\0\n\r\t ,;|\"'#[](){}=:-.e\\\xff\x80"),
    *(
        b"nan",
        b"1e999",
        b"-1",
        b"0",
        b"99999999999",
        b"null",
        b"true",
        b"[]",
        b"{}",
        b"\xef\xbb\xbf",
    ),
    *(b"[" * 3000, b"9" * 5000, b" 1" * 2000),
]
STEPS = {
    "obs": [[0.5, 1.0], [1.5, -2.0], [2.5, 0.0], [0.25, 3.0]],
    "action": [0, 1, 2, 1],
    "reward": [1.0, 0.5, -1.0, 2.0],
    "done": [False, True, False, True],
}
ROWS = [dict(zip(STEPS, row, strict=True)) for row in zip(*STEPS.values(), strict=True)]
ARRAYS = {name: np.array(column) for name, column in STEPS.items()}


def mutated(content, rng):
    for _ in range(rng.integers(1, 4)):
        start = int(rng.integers(len(content) + 1))
        stop, piece = start + int(rng.integers(12)), PIECES[rng.integers(len(PIECES))]
        words = list(re.finditer(rb"[\w.]+", content)) or [re.match(b"", content)]
        word, other = (words[rng.integers(len(words))] for _ in range(2))
        content = [
            content[:start] + rng.bytes(1) + content[start + 1 :],
            content[:start] + piece + content[start:],
            content[:start] + content[stop:],
            content[:stop] + content[start:],
            content[:start],
            content[: word.start()] + piece + content[word.end() :],
            content[: word.start()] + other[0] + content[word.end() :],
            # These two keep the length, on which a binary format's header depends.
            content[: word.start()]
            + piece.ljust(len(word[0]))[: len(word[0])]
            + content[word.end() :],
            content[:start] + b"%d" % rng.integers(10) + content[start + 1 :],
        ][rng.integers(9)]
    return content


def table(separator):
    lines = [STEPS, *(row.values() for row in ROWS)]
    quoted = [[f'"{cell}"' if isinstance(cell, list) else str(cell) for cell in c] for c in lines]
    return "\n".join(map(separator.join, quoted)).encode()


def zipped(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def zarr_zip(path):
    zarr = pytest.importorskip("zarr")
    arrays = {"meta/episode_ends": np.array([2, 4])} | {f"data/{k}": v for k, v in ARRAYS.items()}
    for name, array in arrays.items():
        zarr.create_array(path.with_suffix(""), name=name, data=array, zarr_format=2)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for member in sorted(path.with_suffix("").rglob("*")):
            archive.write(member, member.relative_to(path.parent))
    return file.getvalue()


def lerobot_part(path):
    """One file of a dataset, of which the others are written beside it."""
    robot_files.write_lerobot(lerobot_root(path), "v3.0")
    return path.read_bytes()


def inspect_lerobot(path):
    inspect(lerobot_root(path))


def lerobot_root(path):
    return next(folder for folder in path.parents if folder.name == "lerobot")


def saved(value, path):
    value.save(path)
    return path.read_bytes()


def policy():
    obs_space = Dict(at=Box(-1, 1, (2,)), gear=Discrete(3))
    return tacit.Policy.create(obs_space, Box(-1, 1, (2,)), (3,), np.random.default_rng(0))


def inspect(path):
    json.dumps(Summary.of(tacit.load(path)).to_dict(), allow_nan=False)


def predict(path):
    loaded = tacit.load_policy(path)
    zeros = values.zeros(loaded.observation_space, 1)
    loaded.predict(zeros, deterministic=False)


STUDY = b"""title = "A"
seeds = 2
[tasks.cartpole]
env = "CartPole-v1"
expert = { algorithm = "ppo" }
[methods.gail]
steps = 3000
sweep.learner.entropy = [0, 0.01]
[sweep]
demonstrations = [1, 4]
"""
WEIGHTS = {"W0": np.eye(2), "b0": np.ones(2), "activation": "tanh", "output": "tanh"}
KINDS = {
    "a.csv": (lambda _: table(","), inspect),
    "a.tsv": (lambda _: table("\t"), inspect),
    "a.txt": (lambda _: b"# obs_0 obs_1 action\n0.5 1.5 1\n2.5 -1e-3 0\n1.0 2.0 1\n", inspect),
    "a.jsonl": (lambda _: "\n".join(map(json.dumps, ROWS)).encode(), inspect),
    "a.json": (lambda _: json.dumps(STEPS, indent=1).encode(), inspect),
    "a.pkl": (lambda _: pickle.dumps(ARRAYS), inspect),
    "rows.pkl": (lambda _: pickle.dumps(ROWS, protocol=0), inspect),
    "a.npz": (lambda _: zipped(**ARRAYS), inspect),
    "a.zarr.zip": (zarr_zip, inspect),
    "lerobot/meta/info.json": (lerobot_part, inspect_lerobot),
    "lerobot/videos/observation.images.top/chunk-000/file-000.mp4": (lerobot_part, inspect_lerobot),
    "a.tacit": (lambda path: saved(tacit.load(STEPS), path), inspect),
    "a.policy": (lambda path: saved(policy(), path), predict),
    "weights.npz": (lambda _: zipped(**WEIGHTS), predict),
    "map.txt": (
        lambda _: b"horizon = 9\nG = 1.5\n. = 0\nterminal = G\nA.#\n..G\n",
        factory.resolve,
    ),
    "study.toml": (lambda _: STUDY, catalogue.load),
    "regions.csv": (
        lambda _: Path(regions.__file__).with_suffix(".csv").read_bytes(),
        regions.read_regions,
    ),
}


@pytest.mark.parametrize("count", [40, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", KINDS)
def test_a_damaged_file_opens_or_is_refused(name, count, tmp_path):
    (make, read), path, rng = KINDS[name], tmp_path / name, np.random.default_rng(count)
    path.write_bytes(sound := make(path))
    read(path)
    refused, crashes = 0, {}
    for _ in range(count):
        path.write_bytes(content := mutated(sound, rng))
        try:
            with warnings.catch_warnings(action="ignore"), Guard(name, 20):
                try:
                    read(path)
                except tacit.TacitError:
                    refused += 1
        except tacit.TacitError as error:  # What the guard made of any other error, or of a hang.
            crashes[str(error)[:300]] = content[:300]
    assert not crashes
    assert refused
