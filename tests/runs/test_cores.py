"""What runs side by side gives the bits that it gives alone."""

import contextlib
import itertools
import threading

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import tacit
from tacit.core import processes
from tacit.data import memory
from tacit.rl import loop
from tacit.runs.spec import RunSpec
from tests.envs.test_workers import FAULTY
from tests.probes import Quiz, bits

BRIEF = {"evaluations": 0, "episodes": 2}
STOCK = "Stock-v0"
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


@pytest.fixture(autouse=True)
def stock(monkeypatch):
    """A simulator as a library registers it. One that is named with its module is a user's own."""
    spec = EnvSpec(STOCK, "tests.envs.simulators:Faulty", max_episode_steps=23)
    monkeypatch.setitem(gymnasium.registry, STOCK, spec)


@pytest.mark.parametrize("env", [Quiz(), STOCK], ids=["compiled", "host"])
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


def test_seeds_take_turns_in_a_users_simulator_and_under_this_threads_settings(threads):
    tacit.train_seeds(SMALL_PPO, FAULTY, seeds=2, steps=96, workers=0, **BRIEF)
    with jax.log_compiles():
        tacit.train_seeds(SMALL_PPO, Quiz(), seeds=2, steps=96, **BRIEF)
    assert threads == {threading.main_thread()}


def test_seeds_take_turns_where_memory_is_short(threads, monkeypatch):
    free = itertools.cycle([1e9, 4e8])  # Before a seed is made, and after.
    monkeypatch.setattr(memory, "available", lambda: next(free))
    tacit.train_seeds(SMALL_PPO, Quiz(), seeds=2, steps=96, **BRIEF)
    assert threads == {threading.main_thread()}


def test_a_seed_that_diverges_lets_the_one_beside_it_finish(threads, monkeypatch, tmp_path):
    take = loop.Loop._take

    def spoilt(self, *chunk):
        return [row | ({"kl": np.nan} if self.seed == 0 else {}) for row in take(self, *chunk)]

    monkeypatch.setattr(loop.Loop, "_take", spoilt)
    with pytest.raises(tacit.TacitError, match=r"diverged.*seed-0"):
        tacit.train_seeds(SMALL_PPO, Quiz(), seeds=2, steps=240, out=tmp_path, **BRIEF)
    assert [path.parent.name for path in tmp_path.glob("*/result.json")] == ["seed-1"]


def test_so_does_one_whose_actions_are_not_finite(threads, monkeypatch, tmp_path):
    update = loop.Loop._update

    def spoiling(self, *rolled):
        metrics = update(self, *rolled)
        if self.seed == 1:
            self._carry = jax.tree.map(
                lambda leaf: leaf * np.nan if leaf.dtype == np.float32 else leaf, self._carry
            )
        return metrics

    options = {"steps": 240, "workers": 0, **BRIEF}
    monkeypatch.setattr(loop.Loop, "_update", spoiling)
    with pytest.raises(tacit.TacitError, match="diverged at step 96: the policy chose an action"):
        tacit.train_seeds(SMALL_PPO, STOCK, seeds=2, out=tmp_path, **options)
    assert [path.parent.name for path in tmp_path.glob("*/result.json")] == ["seed-0"]
    alone = tacit.train(SMALL_PPO, STOCK, **options).policy
    assert bits(tacit.load_policy(tmp_path / "seed-0")) == bits(alone)


def faulty(tmp_path):
    (broken := tmp_path / "broken").touch()
    return broken, {"env": f"{STOCK},fault=raises,broken={broken}", "out": tmp_path / "run"}


def test_a_fault_leaves_every_seed_at_its_last_round(threads, tmp_path):
    broken, where = faulty(tmp_path)
    options = {"seeds": 2, "steps": 240, "workers": 0, **BRIEF}
    with pytest.raises(tacit.TacitError, match="licence server"):
        tacit.train_seeds(SMALL_PPO, **where, **options)
    broken.unlink()
    resumed = tacit.train_seeds(SMALL_PPO, **where, **options, resume=True)
    whole = tacit.train_seeds(SMALL_PPO, STOCK, **options)
    assert [bits(run.state) for run in resumed] == [bits(run.state) for run in whole]


def overlapping_sac(overlap=True):
    return tacit.SAC(envs=2, horizon=8, updates=2, hidden=(8,), warmup=0, overlap=overlap)


def overlapping(env=STOCK, overlap=True, **options):
    return tacit.train(
        overlapping_sac(overlap), env, **{"steps": 160, "workers": 0, **BRIEF, **options}
    )


def test_an_overlapping_learner_acts_on_the_policy_of_one_round_before(tmp_path):
    for name, overlap in (("lagging", True), ("fresh", False)):
        overlapping(overlap=overlap, steps=32, record=tmp_path / name)
    lagging, fresh = (tacit.load(tmp_path / name).actions for name in ("lagging", "fresh"))
    assert np.isin(lagging, fresh).sum() == 16  # The first round's.


def test_it_has_the_same_bits_on_one_core_and_beside_other_seeds(threads, monkeypatch):
    alone = overlapping()
    beside, _ = tacit.train_seeds(overlapping_sac(), STOCK, seeds=2, steps=160, workers=0, **BRIEF)
    monkeypatch.setattr(processes, "cores", lambda: 1)
    assert bits(alone.state) == bits(beside.state) == bits(overlapping().state)


def test_an_overlapping_update_is_still_running_while_simulators_step(threads, monkeypatch):
    both, roll_out, update = threading.Barrier(2, timeout=60), loop.roll_out, loop.update
    spec = RunSpec.prepare(overlapping_sac(), env=STOCK)
    trainer = loop.Loop(spec.algorithm, spec.problem, 32, seed=0)

    def meeting(function, call):
        calls = itertools.count(1)
        return lambda *given: (next(calls) == call and both.wait(), function(*given))[1]

    monkeypatch.setattr(loop, "roll_out", meeting(roll_out, 2))
    monkeypatch.setattr(loop, "update", meeting(update, 1))
    with contextlib.closing(trainer):
        assert len(trainer.advance(2)) == 2


def test_it_has_the_same_bits_with_workers_and_after_a_fault(tmp_path):
    whole, (broken, where) = overlapping(), faulty(tmp_path)
    assert bits(overlapping(workers=2).state) == bits(whole.state)
    with pytest.raises(tacit.TacitError, match="licence server"):
        overlapping(**where)
    broken.unlink()
    resumed = overlapping(**where, resume=True)
    assert bits(resumed.state) == bits(whole.state)
    assert [row["round"] for row in resumed.metrics] == list(range(1, 11))
