import collections

import pytest

import tacit
from tacit.studies import Plan
from tacit.studies.five_steps import RETRAINED, RETURN, FiveSteps, Method, record
from tacit.studies.plan import Agenda

TASKS = {likes: f"tacit/Jungle-v0,size=4x4,likes={likes}" for likes in ("soda", "water")}


def experiment(**changes):
    methods = {"bc": tacit.BC(), "airl": tacit.AIRL(), "population": tacit.PopulationIRL()}
    options = {
        "tasks": TASKS,
        "tests": {"soda": ["water"]},
        "expert": Method(tacit.ValueIteration(backup="causal")),
        "methods": {name: Method(algorithm) for name, algorithm in methods.items()},
        "learner": Method(tacit.PPO()),
        "m": (0, 1, 5),
        "n": (10, 20),
        "gamma": 0.9,
    }
    return FiveSteps(**options | changes)


def test_each_method_gets_the_steps_that_apply_to_it():
    experiment().plan(plan := Plan(), seed=0)
    counts = collections.Counter((row["method"], row["metric"]) for row in Agenda.of(plan).figures)
    assert counts == {
        ("expert", RETURN): 1,
        ("bc", RETURN): 2,
        ("airl", RETURN): 2,
        ("airl", RETRAINED): 2,
        ("population", RETURN): 6,
        ("population", RETRAINED): 6,
    }


def test_all_training_has_the_experiments_discount():
    airl = experiment().run("airl", "soda", 0, m=1)
    expert = airl.arguments["data"].arguments["expert"].stage
    assert airl.arguments["algorithm"].learner.gamma == expert.arguments["algorithm"].gamma == 0.9


def test_a_smaller_set_is_the_start_of_a_larger_one_and_has_no_rewards():
    expert = tacit.plan(TASKS["soda"], "causal").policy
    few, many = (record(expert, TASKS["soda"], count, seed=3) for count in (2, 150))
    assert (len(many), few.rewards) == (150, None)
    assert few.fingerprint() == many[:2].fingerprint() != many[100:102].fingerprint()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tests": {"soda": ["watr"]}}, "Did you mean 'water'"),
        ({"n": ()}, "population needs n"),
        ({"m": (-1,)}, "at least 0"),
        ({"methods": {"ppo": Method(tacit.PPO())}}, "doesn't learn from stored episodes"),
    ],
)
def test_a_mistake_is_named_before_any_work(changes, message):
    with pytest.raises(tacit.TacitError, match=message):
        experiment(**changes)


@pytest.mark.slow
def test_one_demonstration_is_enough_in_the_jungle(tmp_path, cli):
    flags = ("--seeds", 2, "--m", 0, 1, "--lambdas", "--workers", 1, "--out", tmp_path)
    assert cli("study", "few-shot-jungle", *flags).status == 0
    rows = [line.split(",") for line in (tmp_path / "results.csv").read_text().splitlines()]
    rows = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    chosen = [
        row for row in rows if (row["method"], row["metric"]) == ("population-irl", RETRAINED)
    ]
    one, none = ([float(row["value"]) for row in chosen if row["m"] == m] for m in "10")
    assert len(one) == 6
    assert sum(one) / 6 > 0.95 * (2 * 73.0633 + 74.0313) / 3 > sum(none) / 6
