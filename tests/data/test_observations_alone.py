"""Data without actions, as motion capture or a tracked video gives it."""

import json
import pickle

import numpy as np
import pytest

import tacit
from tacit.core.errors import DataError

FIRST, SECOND = np.arange(24.0).reshape(12, 2), -np.arange(30.0).reshape(15, 2)
BOTH, LENGTHS = np.concatenate([FIRST, SECOND]), [12, 15]
ENDS = np.isin(np.arange(27), [11, 26])


def check(data, lengths=LENGTHS, observations=BOTH):
    assert (data.actions, data.action_space, data.lengths.tolist()) == (None, None, lengths)
    assert data.observations.tolist() == observations.tolist()


@pytest.mark.parametrize(
    "source",
    [
        [FIRST, SECOND],
        [{"obs": FIRST}, {"obs": SECOND}],
        {"obs": [FIRST, SECOND]},
        {"obs": BOTH, "done": ENDS},
        {"obs": BOTH, "episode_lengths": LENGTHS},
        {"obs": BOTH, "actions": np.zeros(27), "rewards": np.ones(27), "done": ENDS},
        [{"state": row, "done": end} for row, end in zip(BOTH, ENDS, strict=True)],
        tacit.Episodes.from_arrays(BOTH, np.zeros(27), truncations=ENDS),
    ],
    ids=["arrays", "episodes", "lists", "flags", "lengths", "unwanted", "steps", "dataset"],
)
def test_what_a_program_holds_opens(source):
    check(tacit.load(source, action="none"))


def test_columns_without_a_role_are_the_observation(tmp_path):
    rows = [f"{int(row >= 12)},{x},{y}\n" for row, (x, y) in enumerate(BOTH)]
    (path := tmp_path / "walk.csv").write_text("".join(["episode,hip,knee\n", *rows]))
    check(tacit.load(path, action="none"))
    with pytest.raises(DataError, match="observations alone, give --action none"):
        tacit.load(path)


@pytest.mark.parametrize("clock", ["time", "Time (s)", "Frame#", "timestamp"])
def test_a_clock_is_no_observation(clock, tmp_path):
    rows = [f"{row / 30},{x},{y}\n" for row, (x, y) in enumerate(FIRST)]
    (path := tmp_path / "walk.csv").write_text("".join([f"{clock},hip,knee\n", *rows]))
    check(tacit.load(path, action="none"), [12], FIRST)


@pytest.mark.parametrize(
    "source", [[FIRST, SECOND], {"obs": BOTH, "episode": np.repeat([0, 1], LENGTHS)}]
)
def test_clips_without_a_flag_are_truncated(source):
    assert tacit.load(source, action="none").with_time_limit(500).truncated.tolist() == [True, True]


def test_a_folder_of_bare_arrays_has_an_episode_in_each(tmp_path):
    np.save(tmp_path / "take1.npy", FIRST)
    np.save(tmp_path / "take2.npy", SECOND)
    check(tacit.load(tmp_path, action="none"))


def test_files_side_by_side_need_none_for_the_actions(tmp_path):
    np.save(tmp_path / "observations.npy", BOTH)
    np.save(tmp_path / "dones.npy", ENDS)
    check(tacit.load(tmp_path, action="none"))


def test_a_spare_observation_is_the_final_one(tmp_path):
    episodes = [{"obs": obs, "rewards": np.ones(len(obs) - 1)} for obs in (FIRST, SECOND)]
    (tmp_path / "paths.pkl").write_bytes(pickle.dumps(episodes))
    data = tacit.load(tmp_path / "paths.pkl", action="none")
    check(data, [11, 14], BOTH[~ENDS])
    assert data.final_observations.tolist() == BOTH[ENDS].tolist()


def test_each_observation_but_an_episodes_last_has_a_next_one():
    steps = tacit.Episodes.from_arrays(BOTH, None, truncations=ENDS).transitions()
    assert steps.next_observation.tolist() == [*FIRST[1:].tolist(), *SECOND[1:].tolist()]


@pytest.mark.parametrize("ending", ["tacit", "csv", "parquet"])
def test_it_converts_and_is_inspected(ending, cli, tmp_path):
    tacit.Episodes.from_arrays(BOTH, None, truncations=ENDS).save(source := tmp_path / "source")
    cli("convert", source, path := tmp_path / f"copy.{ending}")
    check(tacit.load(path, action=None if ending == "tacit" else "none"))
    facts = json.loads(cli("inspect", path, "--action", "none", "--json").out)
    assert (facts["action_space"], facts["steps"], facts["truncated"]) == (None, 27, 2)


def test_joined_with_data_that_has_actions_it_has_none_and_says_so():
    parts = [tacit.Episodes.from_arrays(*p) for p in ((FIRST, None), (SECOND, np.zeros(15)))]
    check(data := tacit.Episodes.concatenate(parts))
    assert "Only some parts have actions, so all actions are left out." in data.notes


def test_one_observation_past_the_time_limit_is_no_overrun_and_shorter_episodes_terminated():
    data = tacit.load({"obs": BOTH, "done": ENDS}, action="none").with_time_limit(14)
    assert data.terminated.tolist() == [True, False]
    assert not any("ran past" in note for note in data.guesses())
