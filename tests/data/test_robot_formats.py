import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.spaces import Box

import tacit
from tacit.core import trees
from tacit.core.errors import DataError, FileError, MissingExtraError, TacitWarning
from tests.data import robot_files as robots
from tests.data.robot_files import ACTIONS, CAMERA, FRAMES, LENGTHS, STATES

PIXELS = {"pixels": "img", "agent_pos": "state[:2]"}


def told(data):
    return " ".join(data.guesses())


def shades(frames):
    """The step that each frame of a lossy video shows."""
    return np.rint(np.asarray(frames).mean(axis=(1, 2, 3)) / 15).tolist()


class TestZarr:
    @pytest.mark.parametrize("version", [2, 3])
    def test_frames_of_whole_floats_become_bytes(self, version, tmp_path, frames_anywhere):
        data = tacit.load(robots.write_zarr(tmp_path / "a", version), obs=PIXELS)
        assert (data.lengths.tolist(), data.terminated.any()) == (LENGTHS, False)
        assert data.spaces()[0]["pixels"] == Box(0, 255, (16, 32, 3), np.uint8)
        assert np.array_equal(data.observations["pixels"], FRAMES)
        assert np.array_equal(data.observations["agent_pos"], STATES[:, :2])
        assert np.array_equal(data.actions, ACTIONS)

    @pytest.mark.parametrize("within", ["a", "."])
    def test_a_zip_of_the_folder_or_of_its_content(self, within, tmp_path):
        robots.write_zarr(tmp_path / "folder/a")
        root = tmp_path / ("folder" if within == "a" else "folder/a")
        data = tacit.load(shutil.make_archive(tmp_path / "packed", "zip", root, within), obs=PIXELS)
        assert np.array_equal(data.observations["pixels"], FRAMES)

    def test_a_camera_is_named_and_not_decoded_unless_chosen(self, tmp_path, cli):
        path = robots.write_zarr(tmp_path / "a")
        (path / "data/img/0.0.0.0").write_bytes(b"not a chunk")
        assert "Cameras found: img (16×32×3)." in cli("inspect", path, "--json").json["guesses"]
        with pytest.raises(FileError, match="damaged"):
            tacit.load(path, obs="img")

    def test_an_unknown_codec_stops_only_its_own_array(self, tmp_path):
        header = robots.write_zarr(tmp_path / "a") / "data/img/.zarray"
        codec = {"compressor": {"id": "imagecodecs_jpeg2k"}}
        header.write_text(json.dumps(json.loads(header.read_text()) | codec))
        assert np.array_equal(tacit.load(tmp_path / "a").observations, STATES)
        with pytest.raises(DataError, match=r"data/img.*imagecodecs_jpeg2k"):
            tacit.load(tmp_path / "a", obs="img")

    @pytest.mark.parametrize("kind", [{}, {"dtype": "|O", "filters": [{"id": "vlen-utf8"}]}])
    def test_a_pickled_array_is_refused(self, kind, tmp_path):
        header = robots.write_zarr(tmp_path / "a") / "data/state/.zarray"
        changes = {"compressor": {"id": "pickle"}, "fill_value": None, **kind}
        header.write_text(json.dumps(json.loads(header.read_text()) | changes))
        with pytest.raises(DataError, match="could run code"):
            tacit.load(tmp_path / "a")

    def test_a_camera_of_another_length(self, tmp_path):
        with pytest.raises(DataError, match="'img' has 15 rows, and the episodes have 16 steps"):
            tacit.load(robots.write_zarr(tmp_path / "a", img=FRAMES[1:]), obs=PIXELS)

    def test_a_group_is_not_the_root(self, tmp_path):
        with pytest.raises(DataError, match="Give the root"):
            tacit.load(robots.write_zarr(tmp_path / "a") / "data")

    def test_inspecting_frames_on_disk_imports_no_jax(self, tmp_path):
        code = (
            "import sys, tacit.cli, tacit.data.frames as frames; frames.MOST_IN_MEMORY = 0;"
            "tacit.cli.main(sys.argv[1:]); assert 'jax' not in sys.modules"
        )
        path, page = robots.write_zarr(tmp_path / "a"), tmp_path / "page.html"
        words = ["inspect", path, "--obs", "pixels=img,arm=state", "--report", page]
        subprocess.run([sys.executable, "-c", code, *words], check=True)
        assert "Images are not drawn" in page.read_text()


class TestLeRobot:
    @pytest.fixture(params=["v2.1", "v3.0"])
    def root(self, request, tmp_path):
        return robots.write_lerobot(tmp_path, request.param)

    def test_each_step_gets_its_frame(self, root, frames_anywhere):
        data = tacit.load(root)
        assert (data.lengths.tolist(), data.terminated.any()) == (LENGTHS, False)
        assert shades(data.observations["images.top"]) == list(range(16))
        assert np.array_equal(data.observations["state"], STATES)
        assert np.array_equal(data.actions, ACTIONS)
        assert f"Cameras found: {CAMERA} (16×32×3)." in data.guesses()

    def test_a_split(self, root):
        data = tacit.load(root, obs=CAMERA, split="test")
        assert shades(data.observations) == [12, 13, 14, 15]

    @pytest.mark.parametrize("version", ["v2.1", "v3.0"])
    def test_images_in_cells(self, version, tmp_path):
        data = tacit.load(robots.write_lerobot(tmp_path, version, cells=True), split="train")
        assert np.array_equal(data.observations["images.top"], FRAMES[:12])

    def test_an_early_arrow_file(self, tmp_path, frames_anywhere):
        table = robots.lerobot_table(cells=True)
        with pytest.importorskip("pyarrow.ipc").new_stream(tmp_path / "a", table.schema) as file:
            file.write_table(table, 6)
        data = tacit.load(tmp_path / "a")
        assert data.lengths.tolist() == LENGTHS
        assert np.array_equal(data.observations, STATES)
        assert np.array_equal(tacit.load(tmp_path / "a", obs=robots.CAMERA).observations, FRAMES)

    def test_a_missing_video(self, root):
        max(root.rglob("*.mp4")).unlink()
        with pytest.raises(FileError, match=r"no video of episode 2: .*mp4 is missing"):
            tacit.load(root)
        assert np.array_equal(tacit.load(root, obs="observation.state").observations, STATES)

    def test_a_camera_with_no_videos_is_left_out_unless_chosen(self, root):
        shutil.rmtree(root / "videos")
        with pytest.warns(TacitWarning, match="has no videos"):
            assert np.array_equal(tacit.load(root).observations, STATES)
        with pytest.raises(FileError, match="no video of episode 0"):
            tacit.load(root, obs=CAMERA)

    def test_a_video_that_is_too_short(self, root):
        robots.write_video(max(root.rglob("*.mp4")), FRAMES[12:15])
        with pytest.raises(DataError, match="has 3 frames for the 4 steps of episode 2"):
            tacit.load(root)

    def test_a_longer_video_is_matched_by_time(self, tmp_path):
        root, parquet = (
            robots.write_lerobot(tmp_path, "v2.1"),
            pytest.importorskip("pyarrow.parquet"),
        )
        path = root / "data/chunk-000/episode_000001.parquet"
        parquet.write_table(parquet.read_table(path).take([1, 2, 5]), path)
        data = tacit.load(root, obs=CAMERA)
        assert shades(data[1].observations) == [6, 7, 10]
        assert "another number of frames than there are steps" in told(data)

    def test_missing_episodes_are_pointed_out(self, root):
        max((root / "data").rglob("*.parquet")).unlink()
        assert "of the 3 listed episodes have files" in told(tacit.load(root))


class TestRobomimic:
    @pytest.fixture
    def path(self, tmp_path):
        return robots.write_robomimic(tmp_path / "a")

    def test_all_episodes(self, path, frames_anywhere):
        data = tacit.load(path)
        assert (data.format, data.lengths.tolist()) == ("robomimic (HDF5)", LENGTHS)
        assert np.array_equal(data.observations["wrist_image"], FRAMES)
        assert np.array_equal(data.final_observations["wrist_image"], FRAMES[robots.ENDS - 1] + 1)
        assert "Cameras found: obs/wrist_image (16×32×3)." in data.guesses()
        assert "--split: train (2 episodes), valid (1 episode)" in told(data)

    def test_a_split(self, path, cli):
        data = tacit.load(path, split="train", obs="eye=obs/wrist_image,x=obs/arm[0]")
        assert shades(data.observations["eye"]) == [0, 1, 2, 3, 4, 12, 13, 14, 15]
        assert np.array_equal(data.final_observations["x"], STATES[[4, 15], 0] + 1)
        assert cli("inspect", path, "--split", "valid", "--json").json["steps"] == 7

    def test_an_unknown_split(self, path, tmp_path, clean):
        with pytest.raises(DataError, match=r"The splits are: train \(2 episodes\), valid"):
            tacit.load(path, split="test")
        clean.save(tmp_path / "own")
        for source in (tmp_path / "own", clean):
            with pytest.raises(DataError, match="names no splits"):
                tacit.load(source, split="train")

    def test_a_camera_matters_only_if_it_is_chosen(self, path):
        h5py = pytest.importorskip("h5py")
        with h5py.File(path, "r+") as file:
            del file["data/demo_2/obs/wrist_image"]
        with pytest.raises(DataError, match="missing from 1 episode: demo_2"):
            tacit.load(path)
        with h5py.File(path, "r+") as file:
            file["data/demo_2/obs/wrist_image"] = FRAMES[:6]
        with pytest.raises(DataError, match="6 rows in obs/wrist_image for 7 actions"):
            tacit.load(path)
        assert np.array_equal(tacit.load(path, obs="arm=obs/arm").observations["arm"], STATES)


@pytest.mark.parametrize("library", ["zarr", "av"])
def test_a_missing_library_names_its_extra(library, tmp_path, monkeypatch):
    path = (
        robots.write_zarr(tmp_path) if library == "zarr" else robots.write_lerobot(tmp_path, "v3.0")
    )
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(MissingExtraError, match=r"tacit-rl\[robots\]"):
        tacit.load(path)


@pytest.mark.filterwarnings("ignore:The camera")
@pytest.mark.parametrize(
    ("name", "episodes", "steps", "shapes"),
    [
        ("pusht.zarr", 206, 25_650, [(5,)]),
        ("adroit_door.pickle", 25, 6_729, [(39,)]),
        ("lerobot_v1_pusht.arrow", 1, 161, [(2,)]),
        pytest.param(
            "lerobot_v2_pick_and_place", 5, 2_096, [(256, 256, 3), (44,)], marks=pytest.mark.slow
        ),
    ],
)
def test_what_people_recorded(name, episodes, steps, shapes, shared_data):
    data = tacit.load(shared_data / "people" / name)
    assert (len(data), data.steps) == (episodes, steps)
    assert [leaf.shape[1:] for leaf in trees.leaves(data.observations)] == shapes
