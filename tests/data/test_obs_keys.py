"""Choosing a Dict's parts, and some of an array's columns."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import tacit
from tacit.core.errors import DataError, TacitWarning
from tests.data.robot_files import ACTIONS, FRAMES, STATES

ARRAYS = {"img": FRAMES, "state": STATES, "action": ACTIONS}


@pytest.mark.parametrize(
    "obs",
    [
        "arm=state[:2], state[-1], goal = state[2:4]",
        {"arm": ["state[0:2]", "state[4]"], "goal": "state[2:-1]"},
    ],
)
@pytest.mark.parametrize("ending", [".hdf5", ".parquet", ".csv", ".npz"])
def test_keys_and_columns_in_any_format(obs, ending, tmp_path, cli):
    rows = {"state": STATES[:-1], "next_state": STATES[1:], "action": ACTIONS[:-1]}
    np.savez(tmp_path / "a.npz", **rows)
    if ending != ".npz":
        assert not cli("convert", tmp_path / "a.npz", tmp_path / f"a{ending}", "--fill").status
        name = "observations" if ending == ".hdf5" else "observation"
        obs = json.loads(json.dumps(obs).replace("state", name))
    data = tacit.load(tmp_path / f"a{ending}", obs=obs)
    for found, states in ((data.observations, STATES[:-1]), (data.final_observations, STATES[-1:])):
        assert list(found) == ["arm", "goal"]
        assert np.allclose(found["arm"], states[:, [0, 1, 4]])
        assert np.allclose(found["goal"], states[:, 2:4])


def test_keys_for_the_columns_of_a_table(written):
    path = written("x,y,q_0,q_1,k=v,push\n1,2,3,4,5,0\n6,7,8,9,10,1\n")
    data = tacit.load(path, obs="place=x..y,joints=q_*,last=4", action="push")
    found = {key: part[0].tolist() for key, part in data.observations.items()}
    assert found == {"place": [1, 2], "joints": [3, 4], "last": 5}
    assert tacit.load(path, obs="k=v,x", action="push").observations[0].tolist() == [5, 1]


def test_one_array_can_hold_observations_and_actions(tmp_path):
    np.savez(tmp_path / "a.npz", log=STATES, other=ACTIONS)
    data = tacit.load(tmp_path / "a.npz", obs="log[:3]", action="log[3:]")
    assert np.array_equal(np.hstack([data.observations, data.actions]), STATES)


def test_a_plain_list_joins_an_image_with_a_warning():
    with pytest.warns(TacitWarning, match="'img' holds images.*pixels=img"):
        assert tacit.load(ARRAYS, obs="img,state[:2]").observations.shape == (16, 16 * 32 * 3 + 2)


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"obs": "arm=state[:9]"}, r"no arm=state\[:9\]: a row of 'state' has shape \(5,\)"),
        ({"obs": "state[5]"}, r"no state\[5\]"),
        ({"obs": "state[2:2]"}, r"no state\[2:2\]"),
        ({"obs": "pixels=image"}, "asks for 'image', and no column matches"),
        ({"obs": "a=img,a=state"}, "key 'a' twice"),
        ({"obs": "=img"}, "needs one key and its columns"),
        ({"obs": {"a": "none"}}, "needs one key and its columns"),
        ({"obs": "state,pixels=img"}, "Give every part a key"),
        ({"action": "a=action"}, "Only observations can be a Dict"),
    ],
)
def test_a_bad_choice(hints, message):
    with pytest.raises(DataError, match=message):
        tacit.load(ARRAYS, **hints)


def test_inspecting_against_an_environment_with_more_keys(tmp_path, cli, monkeypatch):
    class Arm(gymnasium.Env):
        observation_space = Dict(arm=Box(-9, 9, (2,)), goal=Box(-9, 9, (3,)))
        action_space = Box(-9, 9, (2,))

    monkeypatch.setitem(
        gymnasium.registry, "Arm-v0", gymnasium.envs.registration.EnvSpec("Arm-v0", Arm)
    )
    np.savez(path := tmp_path / "a.npz", **ARRAYS)
    found = cli("inspect", path, "--obs", "arm=state[:2]", "--env", "Arm-v0", "--json").json
    assert list(found["observation_space"]["spaces"]) == ["arm"]
