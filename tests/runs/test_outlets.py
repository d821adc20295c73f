"""What a run or an evaluation can write besides its folder's own files."""

import struct

import imageio.v2 as imageio
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import tacit
from tests.probes import Quiz, Walk, bits, stop_at

SMALL = tacit.PPO(envs=4, horizon=16, hidden=(16,))
SHORT = {"steps": 640, "evaluations": 2, "episodes": 2}


def scalars(folder, tag):
    found = []
    for path in sorted(folder.iterdir()):
        rest = path.read_bytes()
        while rest:
            (length,) = struct.unpack("<Q", rest[:8])
            event, rest = Event.FromString(rest[12 : 12 + length]), rest[16 + length :]
            found += [(event.step, v.simple_value) for v in event.summary.value if v.tag == tag]
    return found


def test_tensorboard_and_a_callback_get_every_row(tmp_path):
    rows = []
    run = tacit.train(SMALL, Quiz(), **SHORT, out=tmp_path, tensorboard=True, callback=rows.append)
    assert rows == run.metrics
    logged = scalars(tmp_path / "tensorboard", "entropy")
    assert logged == [(row["step"], pytest.approx(row["entropy"])) for row in rows]


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_a_video_has_a_frame_for_every_state(name, cli, tmp_path):
    flags = ("--env", "CartPole-v1", "--episodes", 2, "--max-steps", 5, "--video", tmp_path / name)
    assert cli("evaluate", "tests.runs.test_outlets:left", *flags).status == 0
    frames = imageio.mimread(tmp_path / name)
    assert frames[0].shape[:2] == (400, 600)
    assert np.abs(frames[0][..., :3].astype(int) - frames[-1][..., :3]).max() > 100
    assert len(frames) == 12 or name == "a.gif"  # A GIF merges frames that are alike.
    assert [path.name for path in tmp_path.iterdir()] == [name]


def left(observation):
    return 0


@pytest.mark.parametrize(
    ("env", "name", "message"),
    [(Walk, "a.mp4", "can't draw itself"), ("CartPole-v1", "a.avi", r"\.mp4 or \.gif")],
)
def test_a_video_that_can_not_be_made_is_refused(env, name, message, tmp_path):
    with pytest.raises(tacit.TacitError, match=message):
        tacit.evaluate(left, env, video=tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_seeds_one_by_one_are_the_runs_that_train_gives():
    runs = tacit.train_seeds(SMALL, Quiz(), seeds=2, seed=3, batched=False, **SHORT)
    assert bits(runs[1].state) == bits(tacit.train(SMALL, Quiz(), seed=4, **SHORT).state)


@pytest.mark.slow
def test_batched_seeds_learn_as_they_do_alone_and_resume_to_the_same_bits(tmp_path):
    options = {"seeds": 2, "batched": True, **SHORT}
    whole = tacit.train_seeds(SMALL, Quiz(), **options)
    for seed, run in enumerate(whole):
        alone = tacit.train(SMALL, Quiz(), seed=seed, **SHORT)
        assert run.metrics[2]["entropy"] == pytest.approx(alone.metrics[2]["entropy"], abs=1e-4)
    with pytest.raises(KeyboardInterrupt):
        tacit.train_seeds(SMALL, Quiz(), **options, out=tmp_path, callback=stop_at(320))
    max((tmp_path / "seed-1" / "checkpoints").iterdir()).unlink()  # As after a kill between saves.
    resumed = tacit.train_seeds(SMALL, Quiz(), **options, out=tmp_path, resume=True)
    assert [bits(run.state) for run in resumed] == [bits(run.state) for run in whole]
    with pytest.raises(tacit.TacitError, match="compiled environment"):
        tacit.train_seeds(SMALL, Walk, **options)


def test_the_command_trains_seeds_and_resumes_one_of_them(cli, tmp_path):
    flags = ("--env", "FrozenLake-v1", "--episodes", 1, "--seeds", 2, "--out", tmp_path, "--json")
    runs = cli("train", "value-iteration", *flags).json["runs"]
    assert [run["folder"] for run in runs] == [str(tmp_path / f"seed-{n}") for n in (0, 1)]
    again = cli("train", "value-iteration", "--out", runs[1]["folder"], "--resume", "--json").json
    assert again["folder"] == runs[1]["folder"]
