"""Data that was once misread, or refused for the wrong reason, each with its right value."""

import bz2
import dataclasses
import datetime
import gzip
import json
import lzma
import os
import pickle
import subprocess
import sys
import warnings
import zlib
from pathlib import Path

import gymnasium
import h5py
import minari
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text, Tuple
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import tacit
from tacit import Episodes, TacitWarning
from tacit.core.errors import DataError
from tacit.data import memory
from tacit.data.formats import delimited, files, targets
from tacit.envs import factory
from tacit.runs import inputs

pytestmark = pytest.mark.filterwarnings("error::tacit.TacitWarning")


@pytest.fixture
def written(tmp_path):
    def write(content, name="file"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture(params=["csv", "Arrow"])
def parser(request, monkeypatch):
    if request.param == "Arrow":
        monkeypatch.setattr(delimited, "_SMALL", 0)


def steps(count, **more):
    rng = np.random.default_rng(count)
    return {"obs": rng.normal(size=(count, 3)), "actions": rng.normal(size=(count, 1)), **more}


def on(count, *rows):
    return np.isin(np.arange(count), np.hstack(rows))


def ended(lengths, flag="terminals"):
    return steps(sum(lengths), **{flag: on(sum(lengths), np.cumsum(lengths) - 1)})


def said(data):
    return " ".join(data.guesses())


def pendulum(lengths):
    env, rows = gymnasium.make("Pendulum-v1", max_episode_steps=-1), []
    for seed, length in enumerate(lengths):
        obs, _ = env.reset(seed=seed)
        for _ in range(length):
            rows.append(obs)
            obs, *_ = env.step([-obs[2] / 4])
    return {"obs": np.array(rows), "actions": np.zeros((len(rows), 1), np.float32)}


class TestBoundariesOutrankFlags:
    @pytest.mark.parametrize("flag", ["dones", "terminals"])
    def test_groups_whose_flag_stays_on(self, flag, tmp_path):
        with h5py.File(tmp_path / "a", "w") as file:
            for length in range(20, 32):
                arrays = steps(length, **{flag: np.arange(length) >= length - 5})
                file.create_group(f"data/demo_{length}").update(arrays)
        data = tacit.load(tmp_path / "a")
        assert (data.lengths.tolist(), data.terminated.all()) == (list(range(20, 32)), True)
        assert "on at 48 steps" in said(data)

    @pytest.mark.parametrize("hints", [{}, {"obs": "observation.state"}])
    def test_lerobot(self, hints, shared_data):
        data = tacit.load(shared_data / "people/lerobot_v1_pusht.arrow", **hints)
        assert (data.lengths.tolist(), data.observations.shape) == ([161], (161, 2))

    @pytest.mark.parametrize(
        ("column", "hints"),
        [
            ({"episode": np.arange(60) // 20}, {}),
            ({"demo": np.arange(60) // 20}, {"episode": "demo"}),
            ({"step": np.arange(60) % 20}, {}),
            ({"is_first": np.arange(60) % 20 == 0}, {}),
            ({"episode_ends": [20, 40, 60]}, {}),
        ],
    )
    def test_every_kind_of_boundary(self, column, hints):
        data = tacit.load(steps(60, done=np.arange(60) % 20 > 15, **column), **hints)
        assert data.lengths.tolist() == [20] * 3

    def test_a_flag_that_goes_off_again(self):
        groups = [steps(20, dones=on(20, 7, 19)), steps(21, dones=on(21, 20))]
        with pytest.warns(TacitWarning, match="--episode none"):
            assert tacit.load(groups).lengths.tolist() == [20, 21]
        assert tacit.load(groups, episode="none").lengths.tolist() == [8, 12, 21]

    def test_terminals_that_stay_on_until_the_timeout(self):
        time = np.arange(300) % 100
        arrays = steps(300, terminals=time >= 80, timeouts=time == 99)
        assert tacit.load(arrays).lengths.tolist() == [100] * 3
        obs, actions, *flags = arrays.values()
        assert Episodes.from_arrays(obs, actions, None, *flags).lengths.tolist() == [100] * 3

    @pytest.mark.parametrize("stays", [2, 20])
    def test_with_no_boundary_to_go_by_there_is_a_warning(self, stays, written, cli):
        arrays = steps(300, dones=np.arange(300) % 100 >= 100 - stays)
        with pytest.warns(TacitWarning, match="have a single step"):
            assert len(tacit.load(arrays)) == 3 * stays
        assert "have a single step" in cli("inspect", written(pickle.dumps(arrays))).out

    def test_short_games_may_have_single_steps(self):
        assert len(tacit.load(ended([1, 1, 1, 2, 1, 3, 1, 1], "dones"))) == 8


class TestTheTimeLimit:
    def test_steps_with_no_ends_are_cut_at_it(self, written, cli):
        path = written(pickle.dumps(pendulum([200] * 3)))
        found = cli("inspect", path, "--env", "Pendulum-v1", "--json").json
        assert (found["episodes"], found["truncated"], found["length_max"]) == (3, 3, 200)
        assert "Cut every 200 steps" in " ".join(found["guesses"])

    @pytest.mark.slow
    def test_training_says_so_too(self, written, cli, tmp_path):
        path = written(pickle.dumps(pendulum([200] * 3)))
        arguments = ["--env", "Pendulum-v1", "--steps", 10, "--out", tmp_path / "run"]
        assert "Cut every 200 steps" in cli("train", "bc", "--data", path, *arguments).err

    @pytest.mark.parametrize("lengths", [[200, 200, 200, 70], [200, 130]])
    def test_resets_show_where_a_flag_is_missing(self, lengths):
        arrays = {**pendulum(lengths), "terminals": on(sum(lengths), sum(lengths) - 1)}
        data = tacit.load(arrays).with_time_limit(200)
        assert (data.lengths.tolist(), data.terminated.sum()) == (lengths, 1)

    def test_arrays_and_several_files_are_cut_alike(self, written):
        arrays = steps(400)
        assert len(Episodes.from_arrays(*arrays.values()).with_time_limit(200)) == 2
        assert len(tacit.load([written(pickle.dumps(arrays))] * 2).with_time_limit(200)) == 4

    @pytest.mark.parametrize("column", ["episode", "dones"])
    def test_episodes_that_really_are_longer_stay_whole(self, column):
        time = np.arange(1200)
        ends = {"episode": time // 400, "dones": time % 400 == 399}[column]
        with pytest.warns(TacitWarning, match="3 episodes ran past .* 200"):
            data = tacit.load({**pendulum([400] * 3), column: ends}).with_time_limit(200)
        assert (data.lengths.tolist(), "ran past" in said(data)) == ([400] * 3, True)

    def test_hoppers_paths(self, shared_data):
        data = tacit.load(shared_data / "wild/hopper_paths.pkl")
        assert data.truncated.tolist() == [True, True]
        assert "2 reached a time limit of 1000" in said(data)

    def test_imitations_pickled_trajectories(self, written):
        trajectories = [
            Trajectory(np.ones((n + 1, 3)), np.ones(n, int), None, True, np.ones(n))
            for n in (500, 431, 77)
        ]
        data = tacit.load(written(pickle.dumps(trajectories)))
        assert data.terminated.tolist() == [False, True, True]

    @pytest.mark.parametrize("flag", ["terminals", "dones"])
    @pytest.mark.parametrize("odd", [13, 201, 400])
    def test_one_odd_episode_overturns_nothing(self, flag, odd):
        data = tacit.load(ended([200, 200, odd, 200, 57], flag))
        assert not data.terminated[data.lengths == 200].any()
        assert data.terminated[-1]
        with warnings.catch_warnings(action="ignore"):
            assert not data.with_time_limit(200).terminated[0]

    def test_a_limit_that_only_the_environment_knows(self):
        data = tacit.load(ended([37, 12, 30]))
        assert data.terminated.all()
        assert data.with_time_limit(37).terminated.tolist() == [False, True, True]

    def test_a_longer_limit_gives_the_terminations_back(self):
        assert tacit.load(ended([24] * 5)).with_time_limit(100).terminated.all()

    def test_the_user_or_the_file_may_insist(self):
        arrays = ended([50] * 3)
        assert tacit.load(arrays, terminated="terminals").with_time_limit(50).terminated.all()
        data = tacit.load({**arrays, "timeouts": np.zeros(150)}).with_time_limit(50)
        assert (data.terminated.all(), "which is believed" in said(data)) == (True, True)

    @pytest.mark.parametrize("target", ["tacit", "minari", "d4rl", "parquet", "csv"])
    def test_tacits_own_terminations_stay(self, target, tmp_path):
        arrays = (np.arange(153.0)[:, None], np.arange(150) % 2, np.ones(150))
        data = Episodes.from_lengths(*arrays, lengths=[50] * 3, terminated=True)
        targets.write(data, tmp_path / "a-v0", target)
        assert tacit.load(tmp_path / "a-v0").with_time_limit(50).fingerprint() == data.fingerprint()


@dataclasses.dataclass
class Trajectory:
    obs: np.ndarray
    acts: np.ndarray
    infos: None
    terminal: bool
    rews: np.ndarray


def labelled(labels):
    rows = (f"{label},{n}.5,0,{n}\n" * 2 for n, label in enumerate(labels, 1))
    return "episode,obs,action,reward\n" + "".join(rows)


@pytest.mark.usefixtures("parser")
class TestLabelsAndTimes:
    @pytest.mark.parametrize(
        "labels",
        [
            ["1.1", "1.10", "1.2"],
            ["1.1", "1.2", "1.10"],
            ["1e3", "1000", "10E2"],
            ["7", "07", "007"],
            [10**20, 10**20 + 1, 10**20 + 2],
            ["#1", "#2", "#3"],
            ["# 1", "# 2", "# 3"],
            ["#a", "#b", "#c"],
            ["#1", "#2", "spare"],
            ["v1.0", "v1", "v1.00"],
        ],
        ids=str,
    )
    def test_labels_are_text(self, labels, written):
        data = tacit.load(written(labelled(labels)))
        assert (data.returns.tolist(), data.returns.mean()) == ([2, 4, 6], 4)

    def test_a_label_spelt_in_two_ways_is_one(self, written):
        labels = ["Café 1", "Cafe\u0301\xa01", "2", "2.0", "2.000000e+00"]
        assert tacit.load(written(labelled(labels))).lengths.tolist() == [4, 6]

    def test_a_stray_zero_byte_leaves_a_table_text(self, written):
        assert len(tacit.load(written(labelled(["a\0", *range(20)])))) == 21

    def test_labels_in_a_file_of_their_own(self, written):
        obs, labels = written("1.5\n2.5\n3.5\n", "o.txt"), written("1.1\n1.10\n1.10\n", "e.txt")
        data = tacit.load(obs, action=written("0\n1\n0\n", "a.txt"), episode=labels)
        assert data.lengths.tolist() == [1, 2]

    @pytest.mark.parametrize("label", [True, False])
    @pytest.mark.parametrize(
        "form",
        ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%s"],
    )
    def test_rows_newest_first(self, form, label, written):
        start, hour = datetime.datetime(2024, 1, 31, 21), datetime.timedelta(hours=1)
        rows = [f"{'ab'[n // 3]},{start + n * hour:{form}},{n},0\n" for n in range(6)]
        path = written("run,when,obs,action\n" + "".join(rows[::-1]))
        data = tacit.load(path, step="when", **{"episode": "run"} if label else {})
        assert (data.observations.tolist(), len(data)) == (list(range(6)), 1 + label)

    @pytest.mark.parametrize(
        "times",
        [
            ["2024-10-27 02:10+01:00", "2024-10-27 02:50+02:00", "2024-10-27 02:30+02:00"],
            ["2024-01-01 10:00:01", "2024-01-01 10:00:00", "2024-01-01 10:00:00"],
            ["0:00:10", "23:59:50", "23:59:30"],
            [1_700_000_000_000_000_002, 1_700_000_000_000_000_001, 1_700_000_000_000_000_000],
        ],
        ids=["zones", "ties", "midnight", "nanoseconds"],
    )
    def test_awkward_times(self, times, written):
        rows = "".join(f"0,{time},{2 - n},0\n" for n, time in enumerate(times))
        data = tacit.load(written(f"episode,when,obs,action\n{rows}"), step="when")
        assert (data.observations.tolist(), len(data)) == ([0, 1, 2], 1)

    @pytest.mark.parametrize(
        "times",
        [
            ["06:00", "07:00", "21:00"],
            ["23:59", "00:01"],
            [
                f"2024-10-27 {time}"
                for time in ("01:50", "02:10", "02:30", "02:50", "02:10", "02:30")
            ],
        ],
        ids=["a long gap", "midnight", "summer time ends"],
    )
    def test_rows_in_order_stay_so(self, times, written):
        rows = "".join(f"0,{time},{n},0\n" for n, time in enumerate(times))
        data = tacit.load(written(f"episode,when,obs,action\n{rows}"), step="when")
        assert (data.observations.tolist(), len(data)) == (list(range(len(times))), 1)

    def test_shuffled_times_of_day(self, written):
        rows = "".join(
            f"0,{hour}:00,{hour},0\n" for hour in np.random.default_rng(0).permutation(24)
        )
        data = tacit.load(written(f"episode,when,obs,action\n{rows}"), step="when")
        assert data.observations.tolist() == list(range(24))

    @pytest.mark.parametrize(
        "column",
        [lambda n: 90 - n // 3, lambda n: 90 - n, lambda n: 19 - n % 20],
        ids=["a temperature", "a steady fall", "a countdown"],
    )
    def test_a_falling_column_that_is_named_like_a_counter(self, column, written):
        rows = "".join(f"{column(n)},{n},0,{int(n % 20 == 19)}\n" for n in range(60))
        data = tacit.load(written(f"T,obs,action,done\n{rows}"))
        assert (data.observations.tolist(), data.lengths.tolist()) == (list(range(60)), [20] * 3)

    @pytest.mark.parametrize("zone", [None, "Europe/Paris"])
    def test_times_in_frames_and_parquet(self, zone, tmp_path):
        when = pd.date_range("2024-01-01", periods=4, freq="100ms", tz=zone)
        frame = pd.DataFrame({"when": when, "obs": range(4), "action": 0}).iloc[[3, 1, 2, 0]]
        frame.to_parquet(tmp_path / "a")
        for source in (frame, tmp_path / "a"):
            assert tacit.load(source, step="when").observations.tolist() == [0, 1, 2, 3]

    @pytest.mark.parametrize("cells", ["Mon Tue Wed", "01/02/2024 02/02/2024 03/02/2024", "4 4 4"])
    def test_a_step_column_that_cannot_be_used_is_an_error(self, cells, written):
        content = "when,obs,action\n" + "".join(f"{cell},1,0\n" for cell in cells.split())
        for source in (written(content), pd.read_csv(written(content)).to_dict("list")):
            with pytest.raises(DataError, match=r"'when'.*--step|--step names 'when'"):
                tacit.load(source, step="when")


@pytest.mark.usefixtures("parser")
class TestAppendedTables:
    @pytest.mark.parametrize("above", ["", "\ufeff", "Robot log\n\n"])
    @pytest.mark.parametrize("second", [["3", "4"], ["1", "2"]])
    def test_the_header_stands_again(self, above, second, written):
        data = tacit.load(written(above + labelled(["1", "2"]) + above + labelled(second)))
        assert data.returns.tolist() == [2, 4, 2, 4]
        assert "the header" in said(data)

    def test_a_flag_parts_two_files_that_start_with_one_label(self, written):
        file = "episode,obs,action,done\n0,1,0,0\n0,2,0,1\n"
        assert tacit.load(written(file + file + "1,3,0,1\n")).lengths.tolist() == [2, 2, 1]

    def test_a_comment_that_starts_with_a_date(self, written):
        content = "episode,obs,action\nA,1,0\n# 2024-03-01 sensor swapped\nA,2,0\n"
        assert tacit.load(written(content)).observations.tolist() == [1, 2]

    def test_a_header_of_numbers_stands_again(self, written):
        data = tacit.load(written("0,1,2\n0.5,1.5,1\n" * 2), obs="0,1", action=2)
        assert data.observations.tolist() == [[0.5, 1.5]] * 2

    def test_a_header_in_another_order_is_not_passed_over(self, written):
        with pytest.raises(DataError, match="row 3 of the file"):
            tacit.load(written("obs,action\n1,0\naction,obs\n0,2\n"))

    def test_a_row_that_is_commented_out(self, written):
        data = tacit.load(written("episode,obs,action\n#0,1,0\n0,2,0\n#0,3,0\n0,4,0\n"))
        assert (data.observations.tolist(), len(data)) == ([2, 4], 1)


class TestUnknownNames:
    STATES = np.random.default_rng(0).normal(size=(33, 2)).round(3)
    ROWS = np.delete(np.arange(33), [10, 21, 32])

    def check(self, data):
        assert data.lengths.tolist() == [10] * 3
        assert data.observations.tolist() == self.STATES[self.ROWS].tolist()
        assert data.final_observations.tolist() == self.STATES[[10, 21, 32]].tolist()

    @pytest.mark.parametrize("form", ["arrays", "npz", "hdf5", "parquet", "lines", "csv"])
    def test_a_next_observation_is_found(self, form, tmp_path):
        obs, later, path = self.STATES[self.ROWS], self.STATES[self.ROWS + 1], tmp_path / "a.npz"
        arrays = {"obs": obs, "action": self.ROWS % 2, "noise": obs[::-1], "outcome": later}
        frame = pd.DataFrame({name: array.tolist() for name, array in arrays.items()})
        if form == "hdf5":
            with h5py.File(path, "w") as file:
                file.update(arrays)
        {
            "npz": lambda: np.savez(path, **arrays),
            "parquet": lambda: frame.to_parquet(path),
            "lines": lambda: frame.to_json(path, orient="records", lines=True),
            "csv": lambda: frame.to_csv(path),
        }.get(form, list)()
        self.check(tacit.load(arrays if form == "arrays" else path))

    @pytest.mark.parametrize(
        "names",
        ["obs_0 obs_1 y0 y1", "state_x state_v state_x_new state_v_new", "s0 s1 sp0 sp1"],
    )
    def test_one_in_several_columns(self, names, written):
        columns = np.hstack([self.STATES[self.ROWS], self.STATES[self.ROWS + 1]])
        frame = pd.DataFrame(columns, columns=names.split()).assign(action=0)
        self.check(tacit.load(written(frame.to_csv())))

    def test_a_likeness_that_does_not_last_is_no_next_observation(self):
        time = np.arange(500)
        assert len(tacit.load({"obs": time % 100, "action": time * 0, "line": time + 1})) == 1

    def test_nor_is_a_copy_of_an_observation_that_seldom_moves(self):
        obs = np.arange(40) // 8
        assert len(tacit.load({"obs": obs, "action": obs * 0, "level": obs})) == 1

    @pytest.mark.parametrize("cell", ["{}", '"[{} 0.5]"'])
    @pytest.mark.parametrize("spare", [0, 1])
    def test_a_row_of_states_and_a_row_of_actions(self, cell, spare, written):
        states = ",".join(cell.format(n) for n in range(8 + spare))
        with pytest.raises(DataError, match="one row of states and one of actions"):
            tacit.load(written(f"{states}\n0,1,0,1,0,1,0,1\n"))
        data = tacit.load(written(f"states,{states}\nactions,0,1,0,1,0,1,0,1\n"))
        assert (data.actions.tolist(), data.has_final.sum()) == ([0, 1] * 4, spare)

    def test_rows_whose_cells_span_many_lines(self, written):
        states = ",".join(f'"[{n}\n 0.5]"' for n in range(300))
        data = tacit.load(written(f"actions{',1' * 300}\nstates,{states}\n"))
        assert data.observations[-1].tolist() == [299, 0.5]


class TestText:
    @pytest.mark.parametrize("format", ["hdf5", "arrow"])
    def test_a_minari_set_with_text_parts(self, format, tmp_path):
        space = Dict(at=Box(0, 9, (2,)), mission=Text(9), pair=Tuple([Text(9), Discrete(4)]))
        (tmp_path / "data").mkdir()
        store = MinariStorage.new(tmp_path / "data", space, Discrete(2), data_format=format)
        store.update_metadata({"dataset_id": "a-v0", "minari_version": minari.__version__})
        obs = {"at": np.ones((3, 2), "f4"), "mission": ["go"] * 3, "pair": (["a"] * 3, [1, 2, 3])}
        ends = {"terminations": [False, True], "truncations": [False, False]}
        store.update_episodes(
            [EpisodeBuffer(observations=obs, actions=[0, 1], rewards=[0, 1], **ends)]
        )
        data = tacit.load(tmp_path)
        assert data.observation_space == Dict(at=space["at"], pair=Tuple([Discrete(4)]))
        assert data.observations["pair"][0].tolist() == [1, 2]
        assert "observations/mission" in said(data)

    @pytest.mark.parametrize("form", ["lines", "hdf5", "groups"])
    def test_words_beside_numbers_in_other_formats(self, form, written, tmp_path):
        line = {"obs": {"at": [1.5, 2], "mission": "go left"}, "action": 1}
        path = written(f"{json.dumps(line)}\n" * 2)
        if form != "lines":
            arrays = {"obs/at": [[1.5, 2]] * 2, "obs/mission": [b"go left"] * 2, "action": [1, 1]}
            with h5py.File(path, "w") as file:
                (file.create_group("demo_0") if form == "groups" else file).update(arrays)
        data = tacit.load(path)
        assert {key: part.tolist() for key, part in data.observations.items()} == {
            "at": [[1.5, 2]] * 2
        }
        assert "as not numbers: obs/mission" in said(data)


class TestReplayBuffers:
    """The library wrote these files: see `buffers/write.py`."""

    @pytest.mark.parametrize(
        ("name", "lengths"),
        [
            ("part_filled", [30, 50] * 7 + [30, 10]),
            ("wrapped", [50, 30, 20] * 2),
            ("her", [50, 30, 20] * 2),
            ("scaled", [30, 50, 10]),
            ("n_step", [30, 50, 10]),
            ("compact", [30, 50, 10]),
            ("compact_wrapped", [49, 30, 20]),
        ],
    )
    def test_the_steps_that_were_taken_in_their_order(self, name, lengths):
        data = tacit.load(Path(__file__).with_name("buffers") / f"{name}.pkl.gz")
        assert data.lengths.tolist() == lengths
        assert data.terminated.tolist() == [length in (30, 49) for length in lengths]
        assert data.has_final.all() != name.startswith("compact")
        for episode in data:
            obs = episode.observations
            env, number, time = (obs["observation"] if name == "her" else obs).T
            assert (np.ptp(env), np.ptp(number), set(np.diff(time))) == (0, 0, {1})
        obs_space, action_space = data.spaces()
        assert action_space == (Box(0, 10, (1,)) if name in ("scaled", "her") else Discrete(3))
        assert data.actions.shape == (data.steps, *action_space.shape)
        np.testing.assert_allclose(data.actions.ravel(), data.rewards, atol=1e-5)
        assert data.fitted_to(obs_space, action_space, "its spaces").steps == sum(lengths)

    @pytest.mark.parametrize(("ptr", "size", "obs"), [(3, 3, [5, 6, 2]), (2, 5, [2, 3, 4, 5, 6])])
    def test_a_ring_with_a_pointer_and_a_size(self, ptr, size, obs, written):
        ring = {"state": np.array([5, 6, 2, 3, 4]), "action": np.ones(5), "ptr": ptr, "size": size}
        assert tacit.load(written(pickle.dumps(ring))).observations.tolist() == obs

    def test_an_empty_one(self):
        arrays = dict.fromkeys(["observations", "actions", "rewards"], np.zeros((9, 1)))
        with pytest.raises(DataError, match="0 of its 9 rows"):
            tacit.load({**arrays, "pos": 0, "full": False})


class TestLimits:
    @pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zlib.compress])
    def test_a_file_that_unpacks_to_far_too_much(self, pack, written, monkeypatch):
        monkeypatch.setattr(files, "_ANY_GROWTH", 2**18)
        monkeypatch.setattr(files, "_MOST_GROWTH", 100)
        with pytest.raises(DataError, match="unpacks to over 100 times"):
            tacit.load(written(pack(b"obs,action\n" + b"0,0\n" * 2**17)))

    @pytest.mark.parametrize("above", ["", "obs,action\n" + "1,0\n" * 300])
    @pytest.mark.parametrize("pack", [bytes, gzip.compress])
    def test_an_endless_line(self, above, pack, written, monkeypatch):
        monkeypatch.setattr(delimited, "_LONGEST_LINE", 2**12)
        monkeypatch.setattr(delimited, "_PIECE", 2**10)
        with pytest.raises(DataError, match="4,096 characters"):
            tacit.load(written(pack(above.encode() + b"0" * 2**14)))

    def test_a_long_line_of_json_is_no_row(self, written, monkeypatch):
        monkeypatch.setattr(delimited, "_LONGEST_LINE", 2**10)
        content = json.dumps({"obs": [[0.5, 1]] * 999, "action": [0] * 999})
        assert tacit.load(written(gzip.compress(content.encode()))).steps == 999

    @pytest.mark.parametrize("separator", ", ")
    def test_too_many_columns(self, separator, written, monkeypatch):
        monkeypatch.setattr(delimited, "_MOST_COLUMNS", 50)
        with pytest.raises(DataError, match="50 cells"):
            tacit.load(written(f"0{separator}" * 52))

    def test_endless_empty_rows(self, written, monkeypatch):
        monkeypatch.setattr(delimited, "_MOST_SKIPPED", 50)
        with pytest.raises(DataError, match="rows hold no step"):
            tacit.load(written("obs,action\n1,0" + "\n" * 99))

    def test_compressed_hdf5_still_opens(self, written, tmp_path):
        with h5py.File(tmp_path / "a", "w") as file:
            file.update(steps(9))
        assert tacit.load(written(gzip.compress((tmp_path / "a").read_bytes()))).steps == 9

    @pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the copy needs a name")
    def test_a_killed_process_leaves_no_copy(self, tmp_path):
        os.mkfifo(pipe := tmp_path / "pipe")
        (scratch := tmp_path / "scratch").mkdir()
        command = [sys.executable, "-m", "tacit", "inspect", pipe]
        process = subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)})
        with pipe.open("wb", buffering=0) as file:
            file.write(b"0,0\n" * 2**21)  # This returns once most of it has been copied.
            process.terminate()
            assert process.wait() != 0
        assert not list(scratch.iterdir())

    @pytest.mark.parametrize(
        "content",
        [
            {"memory.max": 1000, "memory.current": 900},
            {"memory.max": 1000, "memory.current": 990, "memory.stat": "inactive_file 90"},
            {"job/step/memory.max": "max", "job/memory.max": 500, "job/memory.current": 400},
            {"memory/memory.limit_in_bytes": 1000, "memory/memory.usage_in_bytes": 900},
        ],
        ids=["in use", "cached", "a job's", "version 1"],
    )
    def test_a_containers_memory(self, content, tmp_path):
        content = {f"sys/fs/cgroup/{name}": text for name, text in content.items()}
        content |= {"proc/meminfo": "MemAvailable: 64 kB", "proc/self/cgroup": "0::/job/step"}
        for name, text in content.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        assert memory.available(tmp_path) == 100


def test_a_bandits_flags_end_every_step():
    arrays = {"obs": np.arange(200.0), "action": np.zeros(200), "terminals": np.ones(200)}
    assert len(tacit.load(arrays | {"timeouts": np.arange(200) == 199})) == 200


@pytest.mark.filterwarnings("error")
def test_single_choices_are_not_taken_for_episodes_that_met_a_time_limit():
    data = Episodes.from_lengths([0] * 9, [1] * 9, lengths=[1] * 9, terminated=True)
    assert inputs.episodes(data, None).terminated.all()


def test_terminations_at_the_limit_are_pointed_out_in_python():
    ends = np.arange(600) % 200 == 199
    data = Episodes.from_arrays(np.zeros((600, 3)), np.zeros((600, 1)), terminations=ends)
    with pytest.warns(TacitWarning, match="All 3 episodes of 200 steps"):
        inputs.episodes(data, factory.resolve("Pendulum-v1"))
