"""Images as floats, and frames that stay on disk."""

import os
import pickle
import shutil

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import tacit
from tacit.core import trees
from tacit.core.errors import DataError, SpaceError
from tacit.data import frames, memory
from tacit.data.summary import Summary
from tests.data.robot_files import ACTIONS, ENDS, FRAMES, STATES

h5py = pytest.importorskip("h5py")

SHAPE = FRAMES.shape[1:]
BYTES, UNIT, WIDE = Box(0, 255, SHAPE, np.uint8), Box(0, 1, SHAPE), Box(0, 255, SHAPE)
UNBOUNDED = Box(-np.inf, np.inf, SHAPE)
PUSHES = Box(-9, 9, (2,))


@pytest.fixture
def loaded(tmp_path):
    def load(pixels=FRAMES):
        arrays = {"obs/pixels": pixels, "obs/arm": STATES, "actions": ACTIONS, "episode_ends": ENDS}
        with h5py.File(tmp_path / "a", "w") as file:
            file.update(arrays)
        return tacit.load(tmp_path / "a")

    return load


@pytest.fixture
def both(loaded, monkeypatch):
    """The same episodes with their frames in memory, and on disk."""
    held = loaded()
    monkeypatch.setattr(frames, "MOST_IN_MEMORY", 0)
    monkeypatch.setattr(frames, "_PIECE", 2 * FRAMES[0].size)
    return held, loaded()


def fitted(data, space):
    return data.fitted_to(Dict(pixels=space, arm=Box(-9, 9, (5,))), PUSHES, "it")


@pytest.mark.parametrize(
    ("pixels", "space"),
    [
        (FRAMES * 1.0, BYTES),
        (FRAMES / 255, UNIT),
        ((FRAMES > 99) * 1.0, UNIT),
        (FRAMES + 0.25 * (FRAMES > 200), WIDE),
        (FRAMES / 15, UNBOUNDED),
        (FRAMES - 1.0, UNBOUNDED),
        (FRAMES * 2.0, UNBOUNDED),
    ],
)
def test_the_space_of_float_frames(pixels, space, loaded, frames_anywhere):
    from_file, from_arrays = loaded(pixels), tacit.load({"obs": pixels, "actions": ACTIONS})
    assert from_file.spaces()[0]["pixels"] == space
    assert from_arrays.spaces()[0] == (WIDE if space == BYTES else space)
    assert np.array_equal(from_file.observations["pixels"], pixels)


@pytest.mark.parametrize(
    ("pixels", "space", "expected"),
    [
        (FRAMES * 1.0, WIDE, FRAMES),
        (FRAMES * 1.0, UNBOUNDED, FRAMES),
        (FRAMES, UNIT, FRAMES / 255),
        (FRAMES / 255, BYTES, FRAMES),
        (FRAMES / 255, UNIT, FRAMES / 255),
        (FRAMES + 0.25, BYTES, FRAMES),
        ((FRAMES > 99) * 1.0, BYTES, FRAMES > 99),
        ((FRAMES > 99).astype(np.uint8), UNIT, FRAMES > 99),
    ],
)
def test_frames_take_the_environments_scale(pixels, space, expected, loaded, frames_anywhere):
    data = fitted(fitted(loaded(pixels), space), space)
    assert data.observations["pixels"].dtype == space.dtype
    assert np.allclose(data.observations["pixels"], expected)
    assert np.allclose(data.final_observations["pixels"], expected[ENDS - 1])


def test_frames_that_are_no_bytes_or_no_numbers_are_refused(loaded, frames_anywhere):
    with pytest.raises(SpaceError, match="must be bytes"):
        fitted(loaded(FRAMES * 2.0), BYTES)
    with pytest.raises(SpaceError, match=r"has shape \(16, 32, 3\)"):
        fitted(loaded(), Box(0, 255, (32, 16, 3), np.uint8))
    with pytest.raises(DataError, match=r"row 2 .*obs/pixels.*NaN"):
        loaded(np.where(FRAMES == 30, np.nan, FRAMES))


def test_episodes_never_hold_all_their_frames(both, monkeypatch):
    def worked(data):
        data = tacit.Episodes.concatenate([data[[2, 0]], fitted(data, BYTES)[1:], both[0][:1]])
        data = fitted(data.with_time_limit(7), UNIT)
        return data.fingerprint(), Summary.of(data).warnings, data.transitions()

    expected, sizes = worked(both[0]), []
    with monkeypatch.context() as patch:
        patch.setattr(memory, "check", lambda size, *_: sizes.append(size))
        found = worked(both[1])
    assert 0 < max(sizes) <= 2 * 4 * FRAMES[0].size
    assert found[:2] == expected[:2]
    assert isinstance(found[2].next_observation["pixels"], frames.Frames)
    assert all(map(np.array_equal, trees.leaves(found[2]), trees.leaves(expected[2])))


def test_frames_on_disk_act_as_an_array(both, tmp_path):
    pixels = both[1].observations["pixels"]
    for index in (3, -1, [5, 1], np.arange(16) > 9, np.s_[2:9:3], np.s_[:, 0, 1]):
        assert np.array_equal(pixels[index], FRAMES[index])
    assert (pixels / 2).mean() == FRAMES.mean() / 2 == pixels.mean() / 2
    both[1].save(tmp_path / "own")
    for copy in (tacit.load(tmp_path / "own"), pickle.loads(pickle.dumps(both[1]))):
        assert copy.fingerprint() == both[0].fingerprint()


def test_compiled_code_gathers_frames(both):
    pixels, rows = frames.to_device(both[1][1:].observations["pixels"]), np.array([[3, 0], [9, 3]])
    assert (pixels.shape, pixels.dtype, len(pixels)) == ((11, *SHAPE), np.uint8, 11)

    def gather(pixels, rows):
        return pixels[rows]

    for way in (gather, jax.jit(gather), jax.vmap(gather, (None, 0))):
        assert np.array_equal(way(pixels, rows), FRAMES[5:][rows])
    assert isinstance(frames.to_device(FRAMES), jax.Array)


def test_the_file_goes_with_the_last_view(both, loaded):
    before, view = len(os.listdir("/dev/fd")), loaded()[1]  # noqa: PTH208
    assert np.array_equal(view.observations["pixels"], FRAMES[5:12])
    del view
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


def test_floats_are_not_rescaled_to_bounds_that_may_be_wrong(loaded):
    with pytest.warns(tacit.TacitWarning, match="run up to 1, and the space's up to 255"):
        assert fitted(loaded(FRAMES / 255), WIDE).observations["pixels"].max() <= 1


def test_a_full_disk_is_told_before_decoding(both, loaded, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DataError, match="Set TMPDIR"):
        loaded()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tacit.TacitWarning")
def test_cloning_from_disk_gives_the_same_policy(both):
    algorithm = tacit.BC(history=2, batch=4, check_every=2, validation=0.3, hidden=(8,))
    policies = [tacit.train(algorithm, data=data, steps=4).policy for data in both]
    assert all(map(np.array_equal, *(jax.tree.leaves(policy) for policy in policies)))
