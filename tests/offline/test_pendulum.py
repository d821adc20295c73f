"""From a real log, whose rewards are all negative, to a better policy, and on from there."""

import pytest

import tacit
from tacit.studies.shipped.learning_from_logs import normalised, scaled_overlap
from tacit.studies.shipped.logs import noisy_log, oracle_log, rank_correlation

ENV = "Pendulum-v1"
BAIL = tacit.BAIL().replace(**{"envelope.updates": 2000})


@pytest.fixture(scope="module")
def expert(shared_data):
    return shared_data / "experts" / "sb3_ppo_Pendulum-v1.zip"


@pytest.fixture(scope="module")
def log(expert):
    return noisy_log(expert, ENV, (0.3, 1.0, 2.0), steps=60_000, seed=100)


@pytest.fixture(scope="module")
def run(log):
    return tacit.train(BAIL, ENV, log, steps=4000, evaluations=0, episodes=500)


@pytest.mark.slow
def test_bail_beats_the_log(run, log):
    assert log.returns.mean() < -300 < -220 < run.score.mean


@pytest.mark.slow
def test_the_units_of_the_rewards_do_not_change_the_choice(log):
    assert scaled_overlap(BAIL, log, factor=1000, seed=0) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner", [tacit.PPO(), tacit.GAIL(), tacit.AIRL()], ids=["ppo", "gail", "airl"]
)
def test_going_on_from_its_policy_never_collapses(learner, run, expert):
    data = tacit.collect(expert, ENV, 20) if learner.inputs.data else None
    tuned = tacit.train(learner, ENV, data, init=run.policy, steps=60 * 2048, episodes=500)
    scores = [row["return_mean"] for row in (*tuned.metrics, tuned.result) if "return_mean" in row]
    assert len(scores) == 20
    assert min(scores) > run.score.mean - 40


def test_an_oracle_log_stops_at_the_limit_and_its_returns_do_not(expert):
    made = oracle_log(expert, ENV, (0.5,), steps=400, gamma=0.5, seed=0)
    log, returns = made["log"], made["returns"]
    assert log.lengths.tolist() == [200, 200]
    assert returns[:199] == pytest.approx(log.rewards[:199] + 0.5 * returns[1:200], abs=1e-5)
    assert returns[199] < log.rewards[199]


def test_the_figures_of_the_study():
    assert normalised(-400, random=-1200, expert=-200) == 80
    pairs = [(1, 10), (2, 30), (3, 20), (4, 1000)]
    assert rank_correlation([{"true": t, "estimated": e} for t, e in pairs]) == pytest.approx(0.8)
