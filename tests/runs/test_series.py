"""A series of policies, kept along a run."""

import pytest

import tacit
from tests.probes import Quiz, bits, stop_at

PPO = tacit.PPO(envs=4, horizon=16, minibatch=32, hidden=(16,))


def test_a_policy_is_kept_at_the_first_round_past_each_mark_however_the_run_is_broken(tmp_path):
    def series(name, **options):
        how = {"keep_every": 150, "evaluations": 0, "episodes": 2, "out": tmp_path / name}
        tacit.train(PPO, Quiz(), steps=640, **how, **options)
        kept = sorted((tmp_path / name / "policies").iterdir())
        return {int(path.name[5:]): bits(tacit.load_policy(path).torso) for path in kept}

    whole = series("whole")
    assert list(whole) == [192, 320, 512, 640]
    assert whole[512] != whole[640] == bits(tacit.load_policy(tmp_path / "whole").torso)
    with pytest.raises(KeyboardInterrupt):
        series("broken", callback=stop_at(256))
    assert series("broken", resume=True) == whole


def test_a_series_needs_a_folder():
    with pytest.raises(tacit.TacitError, match="Name one with out="):
        tacit.train(PPO, Quiz(), keep_every=10)
