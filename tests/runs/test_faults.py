"""Whatever stops a run, its folder resumes to the bits of a run that nothing stopped."""

import errno
import functools
import itertools
import os
import signal
import subprocess
import sys
import time

import filelock
import jax.numpy as jnp
import numpy as np
import pytest

import tacit
from tacit.core import compilation, journal
from tacit.core.errors import RunError
from tacit.runs import chunking
from tacit.runs.folder import RunFolder
from tests.probes import Counter, Quiz, Walk, bits, stop_at

SMALL = tacit.PPO(envs=4, horizon=16, hidden=(16,))


def train(env=Quiz(), **options):  # noqa: B008
    return tacit.train(SMALL, env, **{"steps": 640, "evaluations": 2, "episodes": 2, **options})


@functools.cache
def unbroken():
    return bits(train().state)


@pytest.mark.slow
def test_a_full_disk_at_any_write(tmp_path, monkeypatch):
    real = os.fsync
    for failing in itertools.count():
        writes, out = itertools.count(), tmp_path / str(failing)

        def fsync(descriptor, writes=writes, failing=failing):
            if next(writes) >= failing:
                os.ftruncate(descriptor, max(0, os.fstat(descriptor).st_size - 7))
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(os, "fsync", fsync)
        try:
            train(out=out)
            break
        except tacit.TacitError as error:
            complaint = str(error)
        assert "No space left" in complaint
        monkeypatch.setattr(os, "fsync", real)
        assert bits(train(out=out, resume=True).state) == unbroken()
        assert [row["round"] for row in journal.read(out / "metrics.jsonl")] == [*range(1, 11)]
    assert failing >= 9  # The config, the result, the report, and three files at each of two saves.


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_run_first(number, tmp_path):
    with pytest.raises(KeyboardInterrupt, match="resume=True"):
        train(out=tmp_path, callback=lambda row: row["round"] == 5 and signal.raise_signal(number))
    assert len(journal.read(tmp_path / "metrics.jsonl")) == 5
    assert bits(train(out=tmp_path, resume=True).state) == unbroken()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_a_run_is_scored_says_how_to_resume(number, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tacit.PPO, "summary", lambda *_: signal.raise_signal(number))
        with pytest.raises(KeyboardInterrupt, match="resume=True"):
            train(out=tmp_path)
    assert len(journal.read(tmp_path / "metrics.jsonl")) == 10
    assert bits(train(out=tmp_path, resume=True).state) == unbroken()
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path, callback=stop_at(320))
    newest = max((tmp_path / "checkpoints").iterdir())
    newest.write_bytes(newest.read_bytes()[:-1])
    with pytest.warns(tacit.TacitWarning, match="the one before"):
        assert bits(train(out=tmp_path, resume=True).state) == unbroken()


def test_a_host_simulator_is_replayed_into_the_middle_of_its_episode(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(Walk, out=tmp_path, callback=stop_at(128))
    assert bits(train(Walk, out=tmp_path, resume=True).state) == bits(train(Walk).state)


def test_a_simulator_that_does_not_repeat_itself_is_reported(tmp_path):
    env = functools.partial(Walk, repeatable=False)
    with pytest.raises(KeyboardInterrupt):
        train(env, out=tmp_path, callback=stop_at(128))
    with pytest.warns(tacit.TacitWarning, match="didn't repeat"):
        assert train(env, out=tmp_path, resume=True).result["steps"] == 640


def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    class Exploding(Counter):
        def step(self, state, action, key):
            return state + 1, jnp.where(state < 50, 1.0, 3e38), False

    monkeypatch.setattr(chunking, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(tacit.TacitError, match=r"diverged at step 256.*last good checkpoint"):
        train(Exploding(time_limit=100), out=tmp_path, evaluations=10)
    assert max((tmp_path / "checkpoints").iterdir()).name.endswith("3")
    assert tacit.load_policy(tmp_path).predict([0.0]) in (0, 1)
    assert not (tmp_path / "result.json").exists()


def test_a_folder_is_never_taken_over_by_accident(tmp_path):
    def intruder(row):
        with pytest.raises(tacit.TacitError, match="Another process"):
            train(out=tmp_path / "run", resume=True)

    train(out=tmp_path / "run", callback=intruder)
    before = (tmp_path / "run" / "policy").read_bytes()
    for options, message in [
        ({"out": tmp_path / "run"}, "already holds a run"),
        ({"out": tmp_path / "run", "resume": True, "seed": 1}, "seed was 0, and is now 1"),
        ({"out": tmp_path / "run", "resume": True, "steps": 64}, "already past"),
        ({"out": tmp_path}, "holds other files"),
        ({"out": tmp_path / "run" / "policy"}, "Can't write"),
    ]:
        with pytest.raises(tacit.TacitError, match=message):
            train(**options)
    assert (tmp_path / "run" / "policy").read_bytes() == before


@pytest.mark.parametrize(
    ("resume", "message"), [(False, "already holds a run"), (True, "seed was 1, and is now 0")]
)
def test_a_run_that_found_the_folder_empty_yields_to_a_quicker_one(
    resume, message, tmp_path, monkeypatch
):
    def overtaken(lock):
        monkeypatch.undo()
        train(out=tmp_path, seed=1)
        return lock.acquire()

    monkeypatch.setattr(filelock.FileLock, "acquire", overtaken)
    with pytest.raises(RunError, match=message):
        train(out=tmp_path, resume=resume)
    assert bits(tacit.load_policy(tmp_path)) == bits(train(seed=1).policy)


def test_a_run_that_has_written_nothing_yet_holds_its_folder(tmp_path):
    folder = RunFolder(tmp_path, resume=False)
    with pytest.raises(RunError, match=r"Another process is working in .* another --out"):
        train(out=tmp_path)
    folder.release()
    assert bits(train(out=tmp_path).state) == unbroken()


def test_a_run_that_failed_in_its_first_round_gives_up_its_folder(tmp_path):
    class Broken(Walk):
        def step(self, action):
            raise OSError("unplugged")

    with pytest.raises(tacit.TacitError, match="unplugged"):
        train(Broken, out=tmp_path)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(RunError, match="already holds a run"):
        train(out=tmp_path)
    (tmp_path / "notes.txt").unlink()
    assert bits(train(out=tmp_path).state) == unbroken()


def test_what_a_killed_writer_left_behind_is_cleared_away(tmp_path):
    (tmp_path / ".log-v0.1234abcd.partial" / "new").mkdir(parents=True)
    (tmp_path / ".config.json.1234abcd.partial").touch()
    train(out=tmp_path)
    assert not list(tmp_path.glob(".*.partial"))


def test_a_result_does_not_outlive_its_policy(tmp_path):
    with tacit.DAggerRounds(tacit.DAgger(round_steps=2, updates=10), Walk, tmp_path) as rounds:
        rounds.finish()
        rounds.collect(lambda _: [0.0, 0.0])
        rounds.update()
        assert not (tmp_path / "result.json").exists()
        assert rounds.finish().result["steps"] == 2


def test_a_finished_run_can_be_made_longer(tmp_path):
    train(out=tmp_path)
    with pytest.warns(tacit.TacitWarning, match="planned for 640"):
        run = train(out=tmp_path, resume=True, steps=1280)
    assert [row["round"] for row in run.metrics] == [*range(1, 21)]


@pytest.mark.slow
def test_kills_at_random_moments(tmp_path):
    program = (
        "import sys, tacit.cli; from tacit.runs import chunking;"
        "chunking._CHECKPOINT_SECONDS = chunking._CHUNK_SECONDS = 0; sys.exit(tacit.cli.main())"
    )
    flags = ["train", "ppo", "--env", "CartPole-v1", "--steps", "300000", "--resume", "--out"]
    command, rng = [sys.executable, "-c", program, *flags], np.random.default_rng(0)
    subprocess.run([*command, tmp_path / "whole"], check=True)
    metrics = tmp_path / "killed" / "metrics.jsonl"
    for kill in range(6):
        with subprocess.Popen([*command, tmp_path / "killed"]) as process:
            while process.poll() is None and len(journal.read(metrics)) <= 15 * kill:
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.1))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    subprocess.run([*command, tmp_path / "killed"], check=True)
    assert (tmp_path / "killed" / "policy").read_bytes() == (
        tmp_path / "whole" / "policy"
    ).read_bytes()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts a process's mappings")
def test_compiled_programs_are_dropped_before_they_use_up_the_mappings(monkeypatch):
    train()
    count, held = compilation.mappings, compilation.mappings()
    monkeypatch.setattr(compilation, "mappings", lambda: 2**62)
    compilation.make_room()
    assert count() < held - 200
