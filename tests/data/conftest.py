import numpy as np
import pytest

import tacit
from tacit.core import trees
from tacit.data import frames
from tacit.data.formats import delimited


def _assert_same(found, expected):
    """The same numbers and the same ends, whatever the types that hold them."""
    for name in ("lengths", "terminated", "has_final"):
        assert getattr(found, name).tolist() == getattr(expected, name).tolist(), name

    def numbers(data):
        finals = (
            trees.take(data.final_observations, data.has_final) if any(data.has_final) else None
        )
        named = trees.named_leaves((data.observations, data.actions, data.rewards, finals))
        return {name: leaf.reshape(len(leaf), -1).tolist() for name, leaf in named}

    assert numbers(found) == numbers(expected)


@pytest.fixture(scope="session")
def assert_same():
    return _assert_same


@pytest.fixture
def steps():
    """Per-step arrays: episodes of 3, 2 and 4 steps, of which the second is truncated."""
    states = np.random.default_rng(0).normal(size=(12, 2)).round(4)
    rows = np.array([0, 1, 2, 4, 5, 7, 8, 9, 10])
    return {
        "observations": states[rows],
        "actions": np.array([0, 1, 2, 1, 0, 2, 2, 1, 0]),
        "rewards": np.array([0.5, 1, -1.25, 0, 2, 1, 1, 0.75, 3]),
        "terminations": np.isin(np.arange(9), [2, 8]),
        "truncations": np.arange(9) == 4,
        "next_observations": states[rows + 1],
    }


@pytest.fixture
def clean(steps):
    return tacit.Episodes.from_arrays(**steps)


@pytest.fixture
def written(tmp_path):
    """Saves text or bytes under a name that says nothing of the format."""

    def write(content, name="file"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(params=["whole", "in pieces", "with Arrow", "with Arrow in pieces"])
def parser(request, monkeypatch):
    """Reads a small table in each of the ways that a file's size can choose."""
    if "pieces" in request.param:
        monkeypatch.setattr(delimited, "_PIECE", 70)
    if "Arrow" in request.param:
        monkeypatch.setattr(delimited, "_SMALL", 0)


@pytest.fixture(params=["in memory", "on disk"])
def frames_anywhere(request, monkeypatch):
    """Keeps a few frames in each of the places that their size can choose."""
    if request.param == "on disk":
        monkeypatch.setattr(frames, "MOST_IN_MEMORY", 0)
