"""Arrays, frames, pickles and other libraries' files."""

import collections
import dataclasses
import io
import json
import os
import pickle
import sys
import zipfile

import h5py
import joblib
import minari
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import tacit
from benchmarks import loading
from tacit.core import trees
from tacit.core.errors import DataError, FileError, MissingExtraError, TacitError
from tacit.data import memory
from tacit.data.formats import targets

SPANS = ((0, 3), (3, 5), (5, 9))
Step = collections.namedtuple("Step", "state action reward next_state terminated truncated")


@dataclasses.dataclass
class Record:
    state: np.ndarray
    action: int
    reward: float
    next_state: np.ndarray
    terminated: bool
    truncated: bool


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def episodes_of(steps):
    return [{key: array[a:b] for key, array in steps.items()} for a, b in SPANS]


def tuples_of(steps, order="s a r s' t u"):
    fields = dict(zip(["s", "a", "r", "t", "u", "s'"], steps.values(), strict=True))
    return list(zip(*(fields[name] for name in order.split()), strict=True))


def test_every_public_file_matches_its_known_figures(shared_data):
    datasets = json.loads((shared_data / "truth.json").read_text())["datasets"]
    wrong = {name: loading.mismatches(shared_data, name, known) for name, known in datasets.items()}
    assert len(wrong) >= 24
    assert not {name: figures for name, figures in wrong.items() if figures}


@pytest.mark.parametrize(
    "names",
    [
        "observations actions rewards terminals timeouts next_observations",
        "obs acts rews terminated truncated next_obs",
        "states actions rewards terminations truncations next_states",
        "State Action Reward Terminal TimeLimit.truncated NextState",
        "obs act rew term trunc obs2",
        "s a next.reward next.terminated next.truncated s2",
    ],
)
def test_named_arrays_under_the_usual_spellings(names, steps, clean, tmp_path, assert_same):
    arrays = dict(zip(names.split(), steps.values(), strict=True))
    np.savez_compressed(tmp_path / "a.npz", **arrays, infos=np.array([os.system] * 9))
    assert_same(tacit.load(tmp_path / "a.npz"), clean)
    assert_same(tacit.load(save_hdf5(tmp_path / "a", arrays)), clean)


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"dtype": ">f4"}])
def test_large_next_observations_however_they_are_stored(options, tmp_path):
    states = np.arange(400_001, dtype=np.float32)
    with h5py.File(tmp_path / "a", "w") as file:
        file.update(obs=np.delete(states, 7)[:-1], acts=np.zeros(399_999))
        file.create_dataset("next_obs", data=np.delete(states, 8)[1:], **options)
    data = tacit.load(tmp_path / "a")
    assert (data.lengths[0], data.final_observations.tolist()) == (7, [7, 400_000])


def test_done_beside_timeouts_is_not_a_termination(steps, clean, assert_same):
    steps["dones"] = steps.pop("terminations") | steps["truncations"]
    assert_same(tacit.load(steps), clean)


def test_groups_give_dict_observations(tmp_path):
    arrays = {"obs/arm": np.ones((3, 2)), "obs/eye": np.zeros((3, 4, 4), "u1"), "acts": [0, 1, 0]}
    arrays["camera1/focus"] = 2.8
    data = tacit.load(save_hdf5(tmp_path / "a", arrays))
    assert data.spaces()[0] == Dict(arm=Box(-np.inf, np.inf, (2,)), eye=Box(0, 255, (4, 4), "u1"))


def test_a_group_for_each_episode(steps, clean, tmp_path, assert_same):
    numbered = zip((2, 9, 10), episodes_of(steps), strict=True)
    arrays = {f"data/demo_{i}/{key}": part for i, each in numbered for key, part in each.items()}
    assert_same(tacit.load(save_hdf5(tmp_path / "a", arrays)), clean)


def test_an_axis_of_episodes():
    arrays = {"obs": np.arange(24.0).reshape(2, 4, 3), "acts": np.ones((2, 3, 1))}
    data = tacit.load(arrays)
    assert (data.lengths.tolist(), data.final_observations[:, 0].tolist()) == ([3, 3], [9, 21])
    padded = tacit.load({**arrays, "episode_lengths": [1, 3]})
    assert (padded.lengths.tolist(), padded.final_observations[:, 0].tolist()) == ([1, 3], [3, 21])


def test_axes_of_time_and_environment_are_not_taken_for_episodes():
    arrays = {"obs": np.ones((5, 2, 3)), "acts": np.ones((5, 2)), "dones": np.eye(5, 2)}
    with pytest.raises(DataError, match="time and environment"):
        tacit.load(arrays)


@pytest.mark.parametrize("extra", [{"episode_lengths": [1, 3]}, {"episode_ends": [1, 4]}])
def test_an_array_of_lengths_or_ends(extra):
    data = tacit.load({"obs": np.ones((4, 2)), "acts": np.ones((4, 2)), **extra})
    assert data.lengths.tolist() == [1, 3]


def test_imitations_npz(tmp_path):
    np.savez(
        tmp_path / "a.npz",
        obs=np.arange(7.0)[:, None],
        acts=np.arange(5),
        indices=[2],
        terminal=[True, False],
        infos=np.array([os.system] * 5),
    )
    data = tacit.load(tmp_path / "a.npz")
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([2, 3], [True, False])
    assert (data.final_observations.tolist(), data.rewards) == ([[2], [6]], None)


FRAMES = {
    "pandas": pd.DataFrame,
    "pandas with a named index": lambda cells: pd.DataFrame(cells).set_index("actions"),
    "pandas with nullable types": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "arrow": pa.table,
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind, steps, clean, assert_same):
    assert_same(tacit.load(FRAMES[kind]({k: v.tolist() for k, v in steps.items()})), clean)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_may_nest_and_must_be_complete(frame):
    cells = {"obs": [{"x": 1.0, "y": [2, 3]}, {"x": 4.0, "y": [5, 6]}], "action": [0, 1]}
    assert tacit.load(frame(cells)).observations["y"].tolist() == [[2, 3], [5, 6]]
    with pytest.raises(DataError, match=r"row 1 .*'reward' is empty"):
        tacit.load(frame({**cells, "reward": [1.0, None]}))


@pytest.mark.parametrize("write", [pa.parquet.write_table, pa.feather.write_feather])
@pytest.mark.parametrize("by_episode", [False, True])
def test_parquet_and_arrow(write, by_episode, steps, clean, tmp_path, assert_same):
    rows = episodes_of(steps) if by_episode else [{k: steps[k][i] for k in steps} for i in range(9)]
    write(pa.table({key: [row[key].tolist() for row in rows] for key in steps}), tmp_path / "a")
    assert_same(tacit.load(tmp_path / "a"), clean)


PICKLED = {
    "tuples": tuples_of,
    "next state second": lambda steps: tuples_of(steps, "s s' a r t u"),
    "next state last": lambda steps: tuples_of(steps, "s a r t u s'"),
    "with infos": lambda steps: [(*step, {"lives": 3}) for step in tuples_of(steps)],
    "lists": lambda steps: [list(step) for step in tuples_of(steps)],
    "deque": lambda steps: collections.deque(tuples_of(steps), 100),
    "named tuples": lambda steps: [Step(*step) for step in tuples_of(steps)],
    "dataclasses": lambda steps: [Record(*step) for step in tuples_of(steps)],
    "dicts": lambda steps: [Step(*step)._asdict() for step in tuples_of(steps)],
    "an array a field": lambda steps: tuple(map(np.array, zip(*tuples_of(steps), strict=True))),
    "lists of steps": lambda steps: [tuples_of(steps)[a:b] for a, b in SPANS],
    "episodes": episodes_of,
    "ragged arrays": lambda steps: {k: [steps[k][a:b] for a, b in SPANS] for k in steps},
    "arrays": lambda steps: collections.OrderedDict(steps),
    "fortran order": lambda steps: {key: np.asfortranarray(steps[key]) for key in steps},
    "big-endian": lambda steps: {key: steps[key].astype(">f8") for key in steps},
}


@pytest.mark.parametrize("form", PICKLED)
def test_pickles(form, steps, clean, written, assert_same):
    content = PICKLED[form](steps)
    assert_same(tacit.load(content), clean)
    for protocol in range(6):
        assert_same(tacit.load(written(pickle.dumps(content, protocol))), clean)


@pytest.mark.parametrize("compress", [0, 3, "gzip", "xz"])
def test_joblib(compress, steps, clean, tmp_path, assert_same):
    joblib.dump({**steps, "notes": np.array([None, "a"])}, tmp_path / "a", compress=compress)
    assert_same(tacit.load(tmp_path / "a"), clean)


@pytest.mark.parametrize(
    "rows",
    [
        [(0, 1, 0.0, 1, False), (1, 1, 0.0, 2, False), (2, 0, 1.0, 3, True), (0, 1, 0.0, 4, True)],
        [(0, 1, 0.0, 5, True), (0, 1, 0.0, 2, True), (0, 0, 1.0, 3, True)],
    ],
)
def test_numbered_states_are_not_confused_with_actions_or_rewards(rows):
    found = tacit.load(rows).transitions()
    assert list(zip(*(part.tolist() for part in found[:5]), strict=True)) == rows


def test_trajectories_with_one_flag_each():
    data = tacit.load([{"obs": np.ones((5, 3)), "acts": np.ones(4), "terminated": True}] * 2)
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([4, 4], [True, True])


def test_a_shuffled_buffer_keeps_its_transitions(steps):
    shuffled = [tuples_of(steps, "s a r s' t")[i] for i in (5, 0, 8, 3, 1, 7, 4, 2, 6)]
    found = tacit.load(shuffled).transitions()
    assert found.next_observation.tolist() == [step[3].tolist() for step in shuffled]


@pytest.mark.parametrize("wrap", ["pickle", "npy", "npz"])
def test_a_pickle_that_asks_for_code_runs_none(wrap, tmp_path, written):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    file, trap = io.BytesIO(), np.array([Trap()])
    saves = {
        "pickle": lambda: pickle.dump([Trap()], file),
        "npy": lambda: np.save(file, trap),
        "npz": lambda: np.savez(file, obs=trap, acts=[0]),
    }
    saves[wrap]()
    with pytest.raises(DataError, match=r"asks to run \w+\.mkdir"):
        tacit.load(written(file.getvalue()))
    assert not (tmp_path / "sprung").exists()


def test_a_pickle_imports_nothing(written):
    with pytest.raises(DataError, match=r"asks to run this\.s"):
        tacit.load(written(b"\x80\x02cthis\ns\n)R."))
    assert "this" not in sys.modules


@pytest.mark.parametrize("format", ["hdf5", "arrow", "parquet"])
def test_minari_gives_what_minari_itself_reads(format, tmp_path, monkeypatch):
    seen = Dict(
        eye=Box(0, 255, (32, 32, 3), np.uint8, seed=0),
        pair=Tuple([Discrete(3, start=1), MultiBinary(2), Box(-1, 1, (2, 2))]),
        seed=0,
    )
    played, folder = MultiDiscrete([3, 2], seed=0), tmp_path / "lab/eye-v0/data"
    folder.mkdir(parents=True)
    store = MinariStorage.new(folder, seen, played, data_format=format)
    store.update_metadata({"dataset_id": "lab/eye-v0", "minari_version": minari.__version__})
    for length in (3, 1, 2):
        buffer = EpisodeBuffer(
            observations=trees.stack([seen.sample() for _ in range(length + 1)]),
            actions=np.array([played.sample() for _ in range(length)]),
            rewards=[0.5] * length,
            terminations=[False] * (length - 1) + [length > 1],
            truncations=[False] * (length - 1) + [length == 1],
        )
        store.update_episodes([buffer])
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    data = tacit.load("lab/eye-v0")
    assert (data.spaces(), data.terminated.tolist()) == ((seen, played), [True, False, True])
    for ours, theirs in zip(data, minari.load_dataset("lab/eye-v0"), strict=True):
        observed = trees.concatenate([ours.observations, ours.final_observations])
        np.testing.assert_equal((observed, ours.actions), (theirs.observations, theirs.actions))


class TestSeveralFiles:
    def test_a_folder_is_read_in_natural_order(self, steps, clean, written, assert_same):
        folder = written("Recorded on Monday.\n", "logs/README.md").parent
        for number, episode in zip((2, 9, 10), episodes_of(steps), strict=True):
            np.savez(folder / f"run{number}.npz", **episode)
        assert_same(data := tacit.load(folder), clean)
        assert "README.md" in " ".join(data.notes)

    def test_a_damaged_file_in_a_folder_is_not_passed_over(self, clean, written):
        folder = written("obs,action\n1,x\n", "logs/b.csv").parent
        clean.save(folder / "a")
        with pytest.raises(DataError, match=r"b\.csv"):
            tacit.load(folder)

    def test_the_same_file_twice_counts_twice(self, written):
        assert len(tacit.load([written("obs,action\n1,0\n")] * 2)) == 2

    def test_a_file_that_differs_is_named(self, written):
        paths = [written("obs,action\n[1 2],0\n", "a"), written("obs,action\n[1 2 3],0\n", "b")]
        with pytest.raises(DataError, match=r"b: .*\[3\], not \[2\]"):
            tacit.load(paths)

    def test_a_file_for_each_role(self, steps, clean, tmp_path, assert_same):
        for name, array in steps.items():
            np.save(tmp_path / f"robot_{name}.npy", array)
        assert_same(tacit.load(tmp_path), clean)

    def test_a_flag_may_name_a_file(self, written):
        first, second = written("1.5 2\n3 4\n", "x.txt"), written("0\n1\n", "y.txt")
        for data in (tacit.load(first, action=second), tacit.load([second, first], action="y.txt")):
            assert (data.observations.tolist(), data.actions.tolist()) == (
                [[1.5, 2], [3, 4]],
                [0, 1],
            )


class TestBadInput:
    @pytest.fixture(params=["tacit", "d4rl", "parquet", "npz", "npy", "pickle", "arrow"])
    def whole(self, request, clean, steps, tmp_path):
        path, kind = tmp_path / "whole", request.param
        if kind in ("tacit", "d4rl", "parquet"):
            targets.write(clean, path, kind)
            return path.read_bytes()
        file = io.BytesIO()
        if kind == "npz":
            np.savez(file, **steps)
        elif kind == "npy":
            np.save(file, np.array(tuples_of(steps), object))
        elif kind == "arrow":
            pa.feather.write_feather(pa.table({k: v.tolist() for k, v in steps.items()}), file)
        else:
            pickle.dump(tuples_of(steps), file)
        return file.getvalue()

    def test_a_file_cut_short_is_refused(self, whole, written):
        for share in (0.02, 0.3, 0.6, 0.99):
            with pytest.raises(TacitError, match="cut short"):
                tacit.load(written(whole[: max(40, int(share * len(whole)))]))

    def test_a_header_that_claims_more_than_follows(self, written):
        file = io.BytesIO()
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)}
        np.lib.format.write_array_header_1_0(file, header)
        with zipfile.ZipFile(path := written(b"", "a.npz"), "w") as archive:
            archive.writestr("obs.npy", file.getvalue())
            archive.writestr("acts.npy", file.getvalue())
        for claimant in (path, written(file.getvalue())):
            with pytest.raises(FileError, match="claims 24,000,000,000,000 bytes"):
                tacit.load(claimant)

    def test_a_dataset_that_was_never_filled(self, tmp_path):
        with h5py.File(tmp_path / "a", "w") as file:
            for name in ("obs", "acts"):
                file.create_dataset(name, (10**11, 3), "f4", chunks=(1000, 3))
        with pytest.raises(FileError, match="never filled"):
            tacit.load(tmp_path / "a")

    def test_more_than_the_memory_holds(self, steps, tmp_path, monkeypatch):
        np.savez_compressed(tmp_path / "a.npz", **steps)
        monkeypatch.setattr(memory, "_TRIFLE", 0)
        monkeypatch.setattr(memory, "available", lambda: 10)
        with pytest.raises(DataError, match="GB of memory"):
            tacit.load(tmp_path / "a.npz")

    def test_an_unknown_format(self, written):
        with pytest.raises(DataError, match="no format that Tacit knows"):
            tacit.load(written(np.random.default_rng(0).bytes(999)))

    @pytest.mark.parametrize("content", [None, 3, [], [1, 2], {}, Discrete(2)])
    def test_a_value_that_holds_no_steps(self, content):
        with pytest.raises(DataError):
            tacit.load(content)

    def test_a_missing_extra_gives_the_install_line(self, steps, tmp_path, monkeypatch):
        save_hdf5(tmp_path / "a", steps)
        monkeypatch.setitem(sys.modules, "h5py", None)
        with pytest.raises(MissingExtraError, match=r"tacit-rl\[formats\]"):
            tacit.load(tmp_path / "a")
