"""The success rate and the highest reward, from a simulator's `info` to the report."""

import json

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList

import tacit
from tacit.envs import factory
from tests.envs.simulators import FORMS, Lottery

LOTTERY = "tests.envs.simulators:Lottery"


def idle():
    spaces = Lottery.observation_space, Lottery.action_space
    return tacit.Policy.create(*spaces, (4,), np.random.default_rng(0))


def check(score):
    """A `Lottery` gives a reward of 2 at the step that succeeds, and 0.5 at any other."""
    assert 0 < score.success_rate < 1
    assert score.successes.tolist() == (score.max_rewards == 2).tolist()
    assert score.max_reward == pytest.approx(0.5 + 1.5 * score.success_rate)


@pytest.mark.parametrize(
    ("successes", "episodes", "interval"),
    [(9, 20, (0.2582, 0.6579)), (0, 50, (0, 0.0713)), (10, 10, (0.7225, 1)), (1, 1, (0.2065, 1))],
)
def test_the_interval_is_wilsons(successes, episodes, interval):
    ones = np.ones(episodes)
    score = tacit.Score(ones, ones, successes=np.arange(episodes) < successes)
    low, high = score.success_interval
    assert (low, high) == pytest.approx(interval, abs=1e-4)
    assert 0 <= low <= score.success_rate == successes / episodes <= high <= 1


@pytest.mark.parametrize("key", ["is_success", "success"])
@pytest.mark.parametrize("form", FORMS)
def test_an_episode_succeeds_if_any_step_says_so(key, form):
    check(tacit.evaluate(idle(), lambda: Lottery(key, form), 20))


def test_workers_report_the_same_successes():
    here, there = (
        tacit.evaluate(idle(), factory.resolve(LOTTERY).hosted(workers, 60), 19)
        for workers in (0, 2)
    )
    check(there)
    assert here.successes.tolist() == there.successes.tolist()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("form", FORMS)
def test_a_vector_environment_credits_each_episode_with_its_own_steps(mode, form):
    envs = SyncVectorEnv([lambda: Lottery(form=form)] * 3, autoreset_mode=mode)
    check(tacit.evaluate(idle(), envs, 41))


def test_a_vector_environment_may_give_a_list_of_infos():
    check(tacit.evaluate(idle(), DictInfoToList(SyncVectorEnv([Lottery] * 3)), 20))


def test_without_a_report_there_is_no_rate():
    score = tacit.evaluate(idle(), lambda: Lottery(key="other"), 20)
    assert (score.successes, score.success_rate, score.success_interval) == (None, None, None)
    assert set(score.max_rewards) == {0.5, 2}
    assert tacit.Score(score.returns, score.lengths).to_dict()["max_reward"] is None


@pytest.mark.parametrize("value", ["yes", 0.5, [True, False], {"task": True}])
def test_what_is_no_truth_value_is_left_out_with_a_warning(value, monkeypatch):
    monkeypatch.setattr("tacit.envs.host.guards.WarnOnce._shown", set())
    monkeypatch.setitem(FORMS, "odd", lambda _: value)
    with pytest.warns(tacit.TacitWarning, match=r"info\['success'\] is not always true or false"):
        assert tacit.evaluate(idle(), lambda: Lottery("success", "odd"), 2).success_rate is None


def test_the_commands_and_a_runs_files_have_the_rate(cli, tmp_path):
    idle().save(policy := tmp_path / "policy")
    playing = (policy, "--env", LOTTERY, "--episodes", 20)
    score = tacit.evaluate(policy, Lottery, 20)
    low, high = score.success_interval
    line = f"success rate  {score.success_rate:.1%} [{low:.1%}, {high:.1%}]"
    assert line in cli("evaluate", *playing).out
    collected = cli("collect", *playing, "--out", tmp_path / "data", "--json").json
    assert collected.items() >= score.to_dict().items()

    inputs = ("--env", LOTTERY, "--data", tmp_path / "data", "--out", tmp_path / "a")
    outcome = cli("train", "bc", *inputs, "--steps", 400, "--evaluations", 2, "--workers", 0)
    result = json.loads((tmp_path / "a/result.json").read_text())
    assert f"{result['success_rate']:.1%} [" in outcome.out
    rows = map(json.loads, (tmp_path / "a/metrics.jsonl").read_text().splitlines())
    (row,) = (row for row in rows if "return_mean" in row)
    assert row["max_reward"] == 0.5 + 1.5 * row["success_rate"]
    page = (tmp_path / "a/report.html").read_text()
    assert f"{result['success_rate']:.1%} [" in page
    assert "<h2>Success</h2>" in page


@pytest.mark.slow
@pytest.mark.parametrize("key", ["success", "other"])
def test_a_study_has_the_rate_where_it_is_reported(key, tmp_path):
    tacit.collect(idle(), Lottery, 20).save(tmp_path / "data")
    (tmp_path / "study.toml").write_text(f"""
        seeds = 1
        steps = 400
        evaluations = 2
        methods.bc.hidden = [4]
        tasks.lottery = {{env = "{LOTTERY},key={key}", data = "data"}}
    """)
    results = tacit.run_study(tmp_path / "study.toml", tmp_path / "out", workers=1)
    found = {row["metric"]: row["value"] for row in results.rows}
    assert not results.failures
    assert ("<h2>Success" in (tmp_path / "out/report.html").read_text()) == (key == "success")
    if key == "success":
        assert found["max reward"] == pytest.approx(0.5 + 1.5 * found["success rate"])
        assert found["interim success rate"] == found["success rate"]
    else:
        assert set(found) == {"return", "length", "interim return"}
