"""Runs that commit 5000cd6 wrote still open, act the same, and resume as they did then."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.released.cases import ARCHIVE, CASES, EXPECTED, Command, behaviour

THEN = json.loads(EXPECTED.read_text())
STAGES = ("unfinished", "finished")
QUICK = (
    *("ppo-init", "dac-box", "gail-host", "bc-members"),
    *("population-irl", "modular-ppo-pool", "command-bc"),
)

SAME_WEIGHTS = {"rtol": 1e-5, "atol": 1e-5}
TRAINED_ON = {"rtol": 1e-3, "atol": 1e-4}
"""Rounding may change. Lost Adam moments or a lost buffer move the numbers by far more."""

CORRECTED = {"bc-squash": {"loss", "held_out_loss"}, "ppo-init-sac": {"entropy"}}
"""Metrics that took a squashed policy's spread from before its tanh. The policies still match."""


def quick_for(names):
    return [pytest.param(name, marks=() if name in names else pytest.mark.slow) for name in CASES]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("released"), filter="data")
    return folder


@pytest.fixture
def copy_of(unpacked, tmp_path, monkeypatch):
    """Gives a copy of a stored run, and goes to where the paths of its inputs hold."""
    monkeypatch.chdir(unpacked)
    return lambda name, stage: shutil.copytree(Path(name, stage), tmp_path / stage)


def check_behaviour(folder, name, expected, tolerance):
    found = behaviour(folder, name)
    for key, then in expected.items():
        assert found[key].shape == np.shape(then), key
        np.testing.assert_allclose(found[key], then, **tolerance, err_msg=key)


def resume(name, folder, cli):
    if isinstance(case := CASES[name], Command):
        outcome = cli("train", case.name, "--out", folder, "--resume")
        assert outcome.status == 0, outcome.err
    else:
        case.train(folder, resume=True)


def rows_of(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{key: value for key, value in row.items() if key != "format_version"} for row in rows]


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("name", CASES)
def test_a_run_opens_and_acts_the_same(name, stage, copy_of):
    check_behaviour(copy_of(name, stage), name, THEN[name][stage], SAME_WEIGHTS)


@pytest.mark.parametrize("name", CASES)
def test_a_report_is_drawn(name, copy_of, cli):
    for stage in STAGES:
        outcome = cli("report", folder := copy_of(name, stage))
        assert outcome.status == 0, outcome.err
        assert (folder / "report.html").stat().st_size


@pytest.mark.parametrize("name", quick_for(QUICK))
def test_an_unfinished_run_goes_on_as_it_did(name, copy_of, cli):
    earlier = rows_of(folder := copy_of(name, "unfinished"))
    resume(name, folder, cli)

    rows = rows_of(folder)
    assert rows[: len(earlier)] == earlier  # Their times too, so they weren't trained again.
    for row, then in zip(rows[len(earlier) :], THEN[name]["rounds"], strict=True):
        for key in then.keys() - CORRECTED.get(name, set()):
            where = f"{key} in round {then['round']}"
            np.testing.assert_allclose(row[key], then[key], **TRAINED_ON, err_msg=where)
    check_behaviour(folder, name, THEN[name]["finished"], TRAINED_ON)
    assert (folder / "result.json").is_file()


@pytest.mark.parametrize("name", quick_for(["command-bc"]))
def test_resuming_a_finished_run_gives_the_same_policy(name, copy_of, cli):
    earlier = rows_of(folder := copy_of(name, "finished"))
    (folder / "policy").unlink()  # It must come from the checkpoint.
    resume(name, folder, cli)

    assert rows_of(folder) == earlier
    check_behaviour(folder, name, THEN[name]["finished"], SAME_WEIGHTS)
