"""Files that earlier releases wrote. They must open, whole, in every later one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tacit
from tacit.core.storage import FORMAT_VERSION
from tests.probes import Quiz
from tests.stored.write import AIRL, DATASETS, RUN, episodes, outputs


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="v{}".format)
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"v{request.param}"), tmp_path / "stored")


@pytest.mark.parametrize("name", DATASETS)
def test_episodes(name, stored):
    data = tacit.load(stored / name)
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([2, 1], [True, False])
    for part in ("observations", "actions", "rewards", "final_observations"):
        assert np.array_equal(getattr(data, part), getattr(episodes(), part))


def test_policies_a_reward_and_a_front(stored):
    expected = json.loads((stored / "expected.json").read_text())
    for name, numbers in expected["outputs"].items():
        assert outputs(tacit.load_policy(stored / name)) == pytest.approx(numbers, 1e-4, 1e-7)
    reward = tacit.load_reward(stored / "run").predict([1, 0.5], 1)
    assert reward == pytest.approx(expected["reward"], 1e-4)
    front = tacit.load_front(stored / "front")
    assert front.means.tolist() == expected["front"]
    assert front.policy([0.3, 0.7]).predict([1, 0.5]) in Quiz().action_space


def test_an_unfinished_run_goes_on_with_its_recording(stored):
    options = {"out": stored / "run", "record": stored / "log", "resume": True}
    before = (stored / "run" / "metrics.jsonl").read_text().splitlines()
    run = tacit.train(AIRL, Quiz(), episodes(), **RUN, **options)
    assert run.metrics[0]["seconds"] == json.loads(before[0])["seconds"]
    assert (len(run.metrics), tacit.load(stored / "log").steps) == (4, 32)


@pytest.mark.parametrize(("name", "shown"), [("run", "airl"), ("study", "value-iteration")])
def test_a_report_is_drawn_again(name, shown, stored, cli):
    assert cli("report", stored / name).status == 0
    assert shown in (stored / name / "report.html").read_text()
