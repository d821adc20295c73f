import contextlib
import dataclasses
import os
import threading

import numpy as np
import pytest

import tacit
from tacit.core import processes, seeds
from tacit.envs import factory
from tacit.envs.host import host_vec
from tacit.envs.host.host_vec import HostVecEnv
from tacit.nn.agent import Memoryless
from tests.envs.simulators import Faulty, Telltale
from tests.probes import bits

FAULTY, TELLTALE = (f"tests.envs.simulators:{name}-v0" for name in ("Faulty", "Telltale"))


def train(env=FAULTY, **options):
    ppo = tacit.PPO(envs=3, horizon=16, hidden=(8,))
    return tacit.train(ppo, env, **{"steps": 240, "evaluations": 0, "episodes": 2, **options})


def processes_of(env, workers=None):
    with contextlib.closing(HostVecEnv.open(factory.resolve(env).hosted(workers, 60), 4)) as envs:
        envs.reset(seeds.key(0))
        *_, steps = envs.rollout(
            None, Memoryless(lambda *_: np.zeros((4, 1))), None, 2, seeds.key(1)
        )
    return set(steps.observation[..., 1].astype(int).ravel().tolist())


def test_workers_change_no_bit():
    alone, shared = (train(workers=workers) for workers in (0, 2))
    assert bits(alone.state) == bits(shared.state)
    assert alone.score.returns.tolist() == shared.score.returns.tolist()


def test_the_runs_process_shares_a_stock_simulator_with_a_worker_and_no_bit_changes(monkeypatch):
    monkeypatch.setattr(processes, "cores", lambda: 2)
    monkeypatch.setattr(host_vec, "_LEAST_SHARE", 1e-9)
    env = factory.resolve("Blackjack-v1").hosted(None, 60)
    with contextlib.closing(HostVecEnv.open(env, 3)):
        assert len(env.subprocess_pool.workers) == 1
    alone, shared = (train(env.name, workers=workers) for workers in (0, None))
    assert bits(alone.state) == bits(shared.state)


def test_where_copies_run(monkeypatch, capfd):
    monkeypatch.setattr(processes, "cores", lambda: 2)
    assert processes_of(Telltale) == processes_of(TELLTALE, workers=0) == {os.getpid()}
    capfd.readouterr()
    (own,) = processes_of(TELLTALE)
    slow = processes_of(f"{TELLTALE},delay=0.002")
    assert len(slow) == 2
    assert capfd.readouterr().out == ""
    for ended in (own, *slow):
        with pytest.raises(ProcessLookupError):
            os.kill(ended, 0)


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("raises", 0, r"OSError: the licence server is gone \(in raises, at line \d+ of simul"),
        ("raises", 2, r"OSError: the licence server is gone \(in raises"),
        ("exits", 0, "SystemExit: 3"),
        ("hangs", 0, r"no answer for 2 s \(in hangs"),
        pytest.param("hangs", 2, "no answer for 2 s", marks=pytest.mark.slow),
        ("dies", None, "died: it got signal 9"),
    ],
)
def test_a_fault_ends_the_run_with_a_checkpoint_of_its_last_round(
    fault, workers, message, tmp_path
):
    (broken := tmp_path / "broken").touch()
    options = {"env": f"{FAULTY},fault={fault},broken={broken}", "out": tmp_path / "run"}
    with pytest.raises(tacit.TacitError, match=f"Faulty-v0.*{message}.*resume=True"):
        train(**options, workers=workers, timeout=2)
    assert max((tmp_path / "run" / "checkpoints").iterdir()).name.endswith("02")
    broken.unlink()
    assert bits(train(**options, workers=0, resume=True).state) == bits(train(workers=0).state)


@pytest.mark.parametrize(("fault", "message"), [("raises", "OSError"), ("hangs", "no answer")])
def test_a_fault_in_the_runs_own_share_is_told_and_leaves_no_worker(
    fault, message, tmp_path, monkeypatch
):
    monkeypatch.setattr(processes, "cores", lambda: 2)
    monkeypatch.setattr(host_vec, "_LEAST_SHARE", 1e-9)
    (broken := tmp_path / "broken").touch()
    env = factory.resolve(f"{FAULTY},fault={fault},broken={broken}").hosted(None, 1)
    env = dataclasses.replace(env, isolated=False)  # As a stock simulator is.
    with contextlib.closing(HostVecEnv.open(env, 2)) as envs:
        assert len(env.subprocess_pool.workers) == 1
        envs.reset(seeds.key(0))
        still = Memoryless(lambda *_: np.zeros((2, 1)))
        with pytest.raises(tacit.TacitError, match=rf"{message}.*\(in {fault}"):
            envs.rollout(None, still, None, 50, seeds.key(1))
    assert not env.subprocess_pool.workers


def test_what_can_not_go_to_a_worker_is_refused():
    lock = threading.Lock()
    for env, message in [(Faulty(), "one instance"), (lambda: lock and Faulty(), "can't be sent")]:
        with pytest.raises(tacit.TacitError, match=message):
            train(env, workers=1)
