"""What runs side by side gives the bits that it gives alone."""

import threading

import numpy as np
import pytest

import tacit
from tacit.core import processes
from tacit.rl import loop
from tests.envs.test_workers import FAULTY
from tests.probes import Quiz, bits

BRIEF = {"evaluations": 0, "episodes": 2}
SMALL_PPO = tacit.PPO(envs=3, horizon=16, hidden=(8,))


@pytest.fixture
def threads(monkeypatch):
    """With two cores, the threads in which compiled code is called."""
    found = set()
    monkeypatch.setattr(processes, "cores", lambda: 2)
    for name in ("run_chunk", "update"):

        def watched(*arguments, original=getattr(loop, name)):  # noqa: B008
            found.add(threading.current_thread())
            return original(*arguments)

        monkeypatch.setattr(loop, name, watched)
    return found


@pytest.mark.parametrize("env", [Quiz(), FAULTY], ids=["compiled", "host"])
def test_seeds_train_in_threads_and_each_is_the_run_that_it_is_alone(env, threads):
    options = {"steps": 240, "workers": None if isinstance(env, Quiz) else 0, **BRIEF}
    runs = tacit.train_seeds(SMALL_PPO, env, seeds=3, **options)
    assert threads - {threading.main_thread()}
    for seed, run in enumerate(runs):
        alone = tacit.train(SMALL_PPO, env, seed=seed, **options)
        assert bits(run.state) == bits(alone.state)
        assert [row["step"] for row in run.metrics] == [48, 96, 144, 192, 240]


def test_a_callback_gets_one_seed_after_another(threads):
    steps = []
    options = {"steps": 96, "callback": lambda row: steps.append(row["step"]), **BRIEF}
    tacit.train_seeds(SMALL_PPO, Quiz(), seeds=2, **options)
    assert steps == [48, 96, 48, 96]


def faulty(tmp_path):
    (broken := tmp_path / "broken").touch()
    return broken, {"env": f"{FAULTY},fault=raises,broken={broken}", "out": tmp_path / "run"}


def test_a_fault_leaves_every_seed_at_its_last_round(threads, tmp_path):
    broken, where = faulty(tmp_path)
    options = {"seeds": 2, "steps": 240, "workers": 0, **BRIEF}
    with pytest.raises(tacit.TacitError, match="licence server"):
        tacit.train_seeds(SMALL_PPO, **where, **options)
    broken.unlink()
    resumed = tacit.train_seeds(SMALL_PPO, **where, **options, resume=True)
    whole = tacit.train_seeds(SMALL_PPO, FAULTY, **options)
    assert [bits(run.state) for run in resumed] == [bits(run.state) for run in whole]


def overlapping(env=FAULTY, overlap=True, **options):
    sac = tacit.SAC(envs=2, horizon=8, updates=2, hidden=(8,), warmup=0, overlap=overlap)
    return tacit.train(sac, env, **{"steps": 160, "workers": 0, **BRIEF, **options})


def test_an_overlapping_learner_acts_on_the_policy_of_one_round_before(tmp_path):
    for name, overlap in (("lagging", True), ("fresh", False)):
        overlapping(overlap=overlap, steps=32, record=tmp_path / name)
    lagging, fresh = (tacit.load(tmp_path / name).actions for name in ("lagging", "fresh"))
    assert np.isin(lagging, fresh).sum() == 16  # The first round's.


def test_it_has_the_same_bits_with_workers_and_after_a_fault(tmp_path):
    whole, (broken, where) = overlapping(), faulty(tmp_path)
    assert bits(overlapping(workers=2).state) == bits(whole.state)
    with pytest.raises(tacit.TacitError, match="licence server"):
        overlapping(**where)
    broken.unlink()
    resumed = overlapping(**where, resume=True)
    assert bits(resumed.state) == bits(whole.state)
    assert [row["round"] for row in resumed.metrics] == list(range(1, 11))
