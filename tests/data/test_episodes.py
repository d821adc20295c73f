import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st

import tacit
from tacit import Episodes
from tacit.core import storage
from tacit.core.errors import DataError, FileError, SettingError, SpaceError


def test_terminal_flags_split_episodes():
    data = Episodes.from_arrays(np.arange(8.0), np.zeros(8), terminations=[1, 0, 1, 0, 0, 0, 0, 1])
    assert data.lengths.tolist() == [1, 2, 5]
    assert data.terminated.all()


def test_no_step_crosses_a_timeout():
    data = Episodes.from_arrays(
        [0, 1, 10, 11], [0] * 4, truncations=[0, 1, 0, 1], next_observations=[1, 2, 11, 12]
    )
    assert data.truncated.tolist() == [True, True]
    assert data.transitions().next_observation.tolist() == [1, 2, 11, 12]


def test_without_next_observations_only_cloning_uses_the_last_steps():
    data = Episodes.from_arrays([0, 1, 10, 11], [0] * 4, truncations=[0, 1, 0, 1])
    steps = data.transitions()
    assert (steps.observation.tolist(), steps.next_observation.tolist()) == ([0, 10], [1, 11])
    assert data.transitions(need_next=False).size == 4


def test_steps_after_the_last_flag_are_kept_and_mentioned():
    data = Episodes.from_arrays(np.arange(5.0), np.zeros(5), terminations=[0, 1, 0, 0, 0])
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([2, 3], [True, False])
    assert "last 3 steps" in data.guesses()[0]


def test_a_table_without_ends_says_how_to_give_them():
    data = tacit.load({"obs": [0.5, 1.5], "action": [0, 1], "batch": [1, 2]})
    assert "--episode, --step or --done" in " ".join(data.notes)


def test_a_single_continuous_column_is_an_array_of_one_number():
    data = Episodes.from_arrays([0.5, 1.5], [0, 1])
    assert data.spaces()[0] == Box(-np.inf, np.inf, (1,))


def test_a_step_that_terminates_at_the_time_limit_is_terminated():
    data = Episodes.from_arrays([0.0], [0], terminations=[1], truncations=[1])
    assert data.terminated.tolist() == [True]


@pytest.mark.parametrize(("rows", "finals"), [(5, None), (7, [2, 6])])
def test_an_episode_may_hold_its_last_observation(rows, finals):
    data = tacit.load({"obs": np.arange(rows), "acts": [0] * 5, "dones": [0, 1, 0, 0, 1]})
    assert data.lengths.tolist() == [2, 3]
    assert (data.final_observations.tolist() if finals else data.final_observations) == finals


def test_arrays_may_hold_each_episodes_last_observation_too():
    data = Episodes.from_arrays(np.arange(7), [0] * 5, terminations=[0, 1, 0, 0, 1])
    assert data.observations.tolist() == [0, 1, 3, 4, 5]
    assert data.final_observations.tolist() == [2, 6]
    with pytest.raises(DataError, match=r"6 rows in observations and 5 in actions"):
        Episodes.from_arrays(np.arange(6), [0] * 5, terminations=[0, 1, 0, 0, 1])


def test_arrays_take_only_a_real_space():
    with pytest.raises(SpaceError, match="can't use the space discrete"):
        Episodes.from_arrays([0.5], [0], action_space="discrete")


def test_any_other_count_of_observations_gives_both_lengths():
    with pytest.raises(DataError, match=r"6 rows in observations and 5 in actions"):
        tacit.load({"obs": np.arange(6), "acts": [0] * 5, "dones": [0, 1, 0, 0, 1]})


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize("name", ["observations", "actions", "next_observations"])
def test_a_bad_number_is_found_by_row_and_column(name, bad):
    arrays = {key: np.zeros((20, 3)) for key in ("observations", "actions", "next_observations")}
    arrays[name][17, 2] = bad
    with pytest.raises(DataError, match=rf"{name}, row 17, column 2"):
        Episodes.from_arrays(**arrays)
    with pytest.raises(DataError, match=rf"row 17 .*'{name}'.* position 2"):
        tacit.load(arrays)


def test_the_largest_single_precision_numbers_are_finite():
    huge = np.full((3, 2), np.finfo(np.float32).max, np.float32)
    assert Episodes.from_arrays(huge, [0, 1, 0]).steps == 3


def test_read_only_and_mapped_arrays_work(steps, clean, tmp_path, assert_same):
    for name, array in steps.items():
        np.save(tmp_path / name, array)
    mapped = {name: np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in steps}
    for data in (Episodes.from_arrays(**mapped), tacit.load(mapped)):
        assert_same(data, clean)
        assert data.transitions().size == 9


@pytest.mark.parametrize(
    ("actions", "space"),
    [
        ([0.0, 1.0, 2.0], Discrete(3)),
        ([-1, 0, 1], Discrete(3, start=-1)),
        ([[0, 1], [2, 0], [1, 1]], MultiDiscrete([3, 2])),
        ([[0, 1], [1, 0], [1, 1]], MultiBinary(2)),
        ([[-2.0], [2.0], [2.0]], Box(-2, 2, (1,))),
        ([0.5, 2.0, 1.5], Box(0.5, 2, (1,))),
    ],
)
def test_the_action_space_is_guessed_aloud(actions, space):
    data = Episodes.from_arrays(np.zeros((3, 2)), actions)
    assert data.spaces()[1] == space
    assert any("action space is inferred" in guess for guess in data.guesses())


@pytest.mark.parametrize(
    ("given", "space"),
    [
        (Box(0, 5, (1,)), Box(0, 5, (1,))),
        ("continuous", Box(0, 2, (1,))),
        ("continuous:-3,3", Box(-3, 3, (1,))),
        ("discrete:5", Discrete(5)),
    ],
)
def test_the_guess_can_be_overruled(given, space):
    data = tacit.load({"obs": np.zeros((3, 2)), "act": [0.0, 1.0, 2.0]}, action_space=given)
    assert data.spaces()[1] == space
    assert not any("action space" in guess for guess in data.guesses())


@pytest.mark.parametrize(
    ("given", "error"),
    [("discrete:2", SpaceError), ("box", SettingError), ("continuous:1,0", SettingError)],
)
def test_a_space_that_cannot_be_right_is_refused(given, error):
    with pytest.raises(error):
        tacit.load({"obs": np.zeros((3, 2)), "act": [0, 1, 2]}, action_space=given)


@pytest.mark.parametrize(
    ("lengths", "limit", "terminated"),
    [
        ([200, 31, 200], None, [False, True, False]),
        ([37, 31, 12], None, [True, True, True]),
        ([37, 31, 12], 37, [False, True, True]),
        ([200, 31], 500, [True, True]),
        ([2, 2, 2], None, [True, True, True]),
    ],
)
def test_an_end_without_a_reason_is_judged_by_its_length(lengths, limit, terminated):
    episode = np.repeat(np.arange(len(lengths)), lengths)
    data = tacit.load({"obs": episode * 0.5, "action": episode, "episode": episode})
    assert data.with_time_limit(limit).terminated.tolist() == terminated
    assert any("doesn't say why" in guess for guess in data.guesses())


def test_picking_and_joining_episodes(clean, assert_same):
    assert clean[[2, 0]].actions.tolist() == [2, 2, 1, 0, 0, 1, 2]
    assert clean[-1].returns.tolist() == [5.75]
    assert_same(Episodes.concatenate(part for part in clean), clean)
    assert_same(tacit.load(list(clean)), clean)
    assert Episodes.concatenate([clean, clean.replace(rewards=None)]).rewards is None


def test_an_empty_pick_has_no_spaces_and_makes_no_file(clean, tmp_path):
    none = clean[clean.returns > 99]
    with pytest.raises(DataError, match="no episodes to infer spaces from"):
        none.spaces()
    with pytest.raises(DataError, match="no episodes to save"):
        none.save(tmp_path / "file")


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(st.tuples(st.integers(1, 5), st.booleans()), min_size=2, max_size=6),
    st.sets(st.sampled_from(["flags", "episode", "step", "start", "next_obs"]), min_size=1),
    st.randoms(),
)
def test_every_sign_of_an_end_splits_alike(episodes, signs, random):
    episodes = [(2, True), *episodes]
    rows = [
        {
            "obs": [number, step + 0.5],
            "action": step,
            "next_obs": [number, step + 1.5],
            "episode": number,
            "step": step,
            "start": step == 0,
            "terminated": step == length - 1 and terminated,
            "truncated": step == length - 1 and not terminated,
        }
        for number, (length, terminated) in enumerate(episodes)
        for step in range(length)
    ]
    kept = {"obs", "action", *signs, *["terminated", "truncated"] * ("flags" in signs)}
    mixed = random.sample(rows, len(rows)) if {"episode", "step"} <= signs else rows
    data = tacit.load([{key: row[key] for key in row if key in kept} for row in mixed])
    found = [(part.observations.tolist(), part.terminated[0]) for part in data]
    for number, (observations, terminated) in enumerate(sorted(found)):
        assert observations == [row["obs"] for row in rows if row["episode"] == number]
        assert "flags" not in signs or terminated == episodes[number][1]
    assert len(found) == len(episodes)


class TestTheFile:
    def test_keeps_everything(self, tmp_path):
        data = Episodes.from_arrays(
            {"a/b": np.float16([[1], [2]]), "pair": (np.uint8([1, 2]), np.float64([0.1, 0.2]))},
            [3, 4],
            [[1, 2], [3, 4]],
            observation_space=Dict({"a/b": Box(0, 9), "pair": Tuple([Discrete(3), Box(0, 1, ())])}),
        )
        data.save(tmp_path / "file")
        loaded = tacit.load(tmp_path / "file")
        assert loaded.fingerprint() == data.fingerprint()
        assert (loaded.observation_space, loaded.notes) == (data.observation_space, data.notes)

    def test_a_changed_number_is_noticed(self, clean, tmp_path):
        clean.save(path := tmp_path / "file")
        content = bytearray(path.read_bytes())
        content[-20] ^= 1
        path.write_bytes(content)
        with pytest.raises(FileError, match="checksum"):
            tacit.load(path)

    def test_a_newer_version_asks_for_an_upgrade(self, clean, tmp_path, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
            clean.save(tmp_path / "file")
        with pytest.raises(FileError, match="Upgrade"):
            tacit.load(tmp_path / "file")

    def test_is_laid_out_as_the_manual_says(self, clean, tmp_path):
        import safetensors

        clean.save(tmp_path / "file")
        with safetensors.safe_open(tmp_path / "file", "numpy") as file:
            header = json.loads(file.metadata()["tacit"])
            assert file.get_tensor(header["layout"]["lengths"]).tolist() == [3, 2, 4]
        assert (header["kind"], header["format_version"]) == ("dataset", 2)
