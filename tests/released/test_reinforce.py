"""An algorithm that a user wrote from the released manual still trains, unchanged."""

import numpy as np
import pytest

import tacit
from tests.probes import Quiz, bits, on_host, stop_at
from tests.released.pages import reinforce

ROUND = 4 * 16


def train(env, rounds, **options):
    options = {"steps": rounds * ROUND, "evaluations": 0, "episodes": 20, **options}
    return tacit.train(reinforce()(envs=4, horizon=16), env, **options)


def test_it_learns_discrete_actions_and_its_file_acts_alike(tmp_path):
    run = train(Quiz(), 40, out=tmp_path)
    assert run.score.mean > 4.5
    assert run.metrics[-1]["entropy"] < run.metrics[0]["entropy"]
    assert tacit.load_policy(tmp_path).predict([[-1, 0.5], [1, 0.5]]).tolist() == [1, -1]


@pytest.mark.slow
def test_it_learns_box_actions():
    assert train(Quiz(answers="box"), 150).score.mean > 4.5


@pytest.mark.slow
def test_it_learns_on_the_host():
    run = train(on_host(Quiz()), 40, workers=0)
    assert run.result["path"] == "host"
    assert run.score.mean > 4.5


@pytest.mark.slow
@pytest.mark.parametrize("answers", ["discrete", "box"])
def test_it_starts_from_a_policy(answers):
    quiz = Quiz(answers=answers)
    data = tacit.collect(quiz.expert(), quiz, 20)
    cloning = tacit.BC(hidden=(16,), batch=32, check_every=20, learning_rate=0.01)
    start = tacit.train(cloning, quiz, data, steps=400, evaluations=0, episodes=20).policy
    assert train(quiz, 1, init=start).score.mean > 4.5


@pytest.mark.slow
def test_resuming_gives_the_bits_of_an_unbroken_run(tmp_path):
    whole = train(Quiz(), 6, evaluations=2)
    with pytest.raises(KeyboardInterrupt):
        train(Quiz(), 6, evaluations=2, out=tmp_path, callback=stop_at(3 * ROUND))
    assert not (tmp_path / "result.json").exists()
    resumed = train(Quiz(), 6, evaluations=2, out=tmp_path, resume=True)
    assert bits(resumed.policy) == bits(whole.policy)
    entropies = ([row["entropy"] for row in run.metrics] for run in (resumed, whole))
    np.testing.assert_array_equal(*entropies)
