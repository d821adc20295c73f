"""`tacit train --record`."""

import numpy as np
import pytest

import tacit
from tacit.core.errors import FileError, RunError, SettingError
from tests.offline.logs import fork
from tests.probes import Counter, Walk, bits, stop_at

PPO = tacit.PPO(envs=2, horizon=8, minibatch=16, hidden=(4,))


def train(env, **options):
    return tacit.train(PPO, env, steps=96, evaluations=3, episodes=1, **options)


@pytest.mark.slow
def test_every_step_is_kept_and_the_run_is_the_same(tmp_path):
    env = Counter(time_limit=10)
    assert bits(train(env, record=tmp_path / "log").state) == bits(train(env).state)
    data = tacit.load(tmp_path / "log")
    assert data.returns.tolist() == [10] * 8 + [8] * 2
    assert data.final_observations[:, 0].tolist() == data.lengths.tolist()
    assert data[4].observations[:, 0].tolist() == list(range(10))
    assert not data.terminated.any()


def test_a_resumed_run_records_what_an_unbroken_one_does(tmp_path):
    train(Walk, record=tmp_path / "whole")
    options = {"record": tmp_path / "resumed", "out": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        train(Walk, **options, callback=stop_at(48))
    train(Walk, **options, resume=True)
    whole = tacit.load(tmp_path / "whole")
    assert tacit.load(tmp_path / "resumed").fingerprint() == whole.fingerprint()
    assert np.abs(whole.actions).max() == 1


def test_no_episode_spans_a_simulator_that_could_not_be_resumed(tmp_path):
    options = {"env": lambda: Walk(repeatable=False), "record": tmp_path / "log"}
    with pytest.raises(KeyboardInterrupt):
        train(**options, out=tmp_path / "run", callback=stop_at(16))
    with pytest.warns(tacit.TacitWarning, match="didn't repeat"):
        train(**options, out=tmp_path / "run", resume=True)
    data = tacit.load(tmp_path / "log")
    assert data.steps == 96
    assert data.lengths.max() <= 23


def test_a_recording_that_cannot_be_whole_is_refused(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(Walk, out=tmp_path / "run", callback=stop_at(48))
    with pytest.raises(RunError, match="from its start"):
        train(Walk, out=tmp_path / "run", resume=True, record=tmp_path / "log")
    with pytest.raises(SettingError, match="nothing to record"):
        tacit.train(tacit.BC(), data=fork(), record=tmp_path / "log")


def test_a_run_replaces_no_file_but_its_own(tmp_path):
    (tmp_path / "log").write_text("mine")
    options = {"out": tmp_path / "run", "resume": True}
    for _ in range(2):
        with pytest.raises(FileError, match="exists"):
            train(Walk, record=tmp_path / "log", **options)
        train(Walk, record=tmp_path / "own", **options)
    assert tacit.load(tmp_path / "own").steps == 96
    assert (tmp_path / "log").read_text() == "mine"


def test_the_file_may_lie_anywhere_in_the_runs_folder(tmp_path):
    train(Walk, out=tmp_path, record=tmp_path / "logs" / "log")
    assert tacit.load(tmp_path / "logs" / "log").steps == 96


def test_a_path_that_cannot_be_written_fails_before_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FileError, match="Can't write"):
        train(Walk, record=tmp_path / "file" / "log", callback=stop_at(0))
