import dataclasses
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import tacit
from tacit import Episodes


@pytest.fixture
def saved(tmp_path):
    def save(data):
        data.save(tmp_path / "data")
        return tmp_path / "data"

    return save


def test_the_figures(cli, clean, saved):
    found = cli("inspect", saved(clean), "--json").json
    expected = {"episodes": 3, "steps": 9, "terminated": 2, "truncated": 1, "length_max": 4}
    assert {key: found[key] for key in expected} == expected
    assert (found["return_mean"], found["warnings"]) == (pytest.approx(8 / 3), [])
    assert "3: 2 terminated, 1 truncated" in cli("inspect", saved(clean)).out


@pytest.mark.parametrize(("rewards", "mean"), [(None, None), (np.ones((9, 2)), [3, 3])])
def test_no_rewards_or_several(rewards, mean, cli, clean, saved, tmp_path):
    path = saved(clean.replace(rewards=rewards))
    assert cli("inspect", path, "--json", "--report", tmp_path / "page").json["return_mean"] == mean
    assert "return" in cli("inspect", path).out


def test_the_warnings(cli, saved):
    observations = [[1.0, 0, 0.5], [1, 1, 0], [1, 2, 0], [1, 0, 0.5], [1, 1, 0]]
    data = Episodes.from_arrays(observations, [0.5, 3, 0, 0.5, 3], terminations=[0, 1, 1, 0, 1])
    constant, outside, twice = cli("inspect", saved(data), "--env", "Pendulum-v1", "--json").json[
        "warnings"
    ]
    assert constant.endswith("observations[0].")
    assert "[-2, 2] in 2 steps, first in step 1" in outside
    assert "2 repeats 0" in twice


def test_the_environment_gives_the_time_limit(cli, written, monkeypatch):
    short = dataclasses.replace(gymnasium.spec("CartPole-v1"), id="Short-v0", max_episode_steps=37)
    monkeypatch.setitem(gymnasium.registry, short.id, short)
    rows = "".join(f"[{row} 0 0 0],0,{int(row in (4, 41))}\n" for row in range(42))
    path = written(f"obs,action,done\n{rows}")
    assert cli("inspect", path, "--json").json["truncated"] == 0
    limited = cli("inspect", path, "--env", short.id, "--json")
    assert limited.json["truncated"] == 1
    assert "doesn't fit Pendulum-v1" in cli("inspect", path, "--env", "Pendulum-v1").err


def test_the_page_keeps_text_as_text(cli, saved, tmp_path):
    data = Episodes.from_arrays({"<img src=x>": [1.5, 1.5]}, [0, 1], [1, 2])
    assert cli("inspect", saved(data), "--report", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page


def test_the_page_never_replaces_other_files(cli, clean, saved):
    path = saved(clean)
    assert cli("inspect", path, "--report", path).status == 2
    assert len(tacit.load(path)) == 3


def test_a_mistake_exits_with_2(cli, written):
    for arguments in ([], ["nowhere"], [written("x,y\n1,2\n")]):
        outcome = cli("inspect", *arguments, "--json")
        assert (outcome.status, outcome.out, outcome.err[:6]) == (2, "", "error:")


def test_neither_jax_nor_pandas_is_imported(written, tmp_path):
    path = written("obs,action\n[1 2 3 4],0\n\n[5 6 7 8],1\n")
    arguments = ["inspect", str(path), "--env", "CartPole-v1", "--report", str(tmp_path / "page")]
    code = (
        f"import sys, tacit.cli; assert tacit.cli.main({arguments}) == 0;"
        "assert not {'jax', 'pandas'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
