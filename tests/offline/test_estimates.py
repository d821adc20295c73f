"""Fitted Q evaluation."""

import numpy as np
import pytest
from gymnasium.spaces import Box

import tacit
from tacit import Episodes, TacitWarning
from tacit.core.errors import DataError, SpaceError
from tests.offline.logs import SMALL, bandit, fork, quick
from tests.probes import OneState


def two_steps():
    states, rewards = np.tile([[0.0], [1.0]], (20, 1)), np.tile([0.0, 1], 20)
    return Episodes.from_arrays(states, np.zeros(40, int), rewards, terminations=rewards == 1)


def always_zero(observation):
    return 0


def test_a_reward_one_step_away_is_discounted_once(cli, tmp_path):
    two_steps().save(tmp_path / "log")
    flags = (f"{__name__}:always_zero", "--data", tmp_path / "log", "--gamma", 0.9)
    found = cli("evaluate", *flags, "--json").json
    assert found["return_mean"] == pytest.approx(0.9, abs=0.005)
    assert found["log_return"] == pytest.approx(0.9)
    assert (found["episodes"], found["action_distance"], found["trusted"]) == (20, 0, True)
    assert "no reason for doubt" in cli("evaluate", *flags).out


def test_a_log_may_be_anything_that_load_takes():
    data = two_steps()
    arrays = {name: getattr(data, name) for name in ("observations", "actions", "rewards")}
    found = tacit.estimate(always_zero, {**arrays, "terminated": data.rewards == 1}, SMALL)
    assert found.log_return == pytest.approx(0.9)


@pytest.mark.parametrize(("action", "value"), [(0, 0.1), (1, 0.9)])
def test_it_is_the_policy_that_is_judged_and_not_the_log(action, value):
    found = tacit.estimate(lambda observation: action, fork(), SMALL)
    assert found.mean == pytest.approx(value, abs=0.01)
    assert found.log_return == pytest.approx((0.9 + 2 * 0.1) / 3)
    assert found.trusted


@pytest.mark.parametrize(("ends_after", "value", "logged"), [(-1, 10, 2.71), (1, 1, 1)])
def test_it_looks_past_a_time_limit_but_not_past_an_end(ends_after, value, logged):
    data = tacit.collect(always_zero, OneState(ends_after=ends_after, time_limit=3), 10)
    with pytest.warns(TacitWarning, match="constant"):
        found = tacit.estimate(always_zero, data, SMALL)
    assert (found.mean, found.log_return_continued) == pytest.approx((value, value), rel=0.01)
    assert found.log_return == pytest.approx(logged)


def test_a_value_far_from_the_logs_own_is_reached():
    actions = np.tile([0, 0, 0, 1], 100)
    cut = np.arange(400) % 4 == 3
    data = Episodes.from_arrays(np.zeros((400, 1)), actions, 1000.0 * actions - 1000, None, cut)
    data = data.replace(has_final=np.ones(100, bool), final_observations=np.zeros((100, 1)))
    assert tacit.estimate(always_zero, data, SMALL).mean == pytest.approx(-10_000, rel=0.02)
    assert tacit.estimate(lambda observation: 1, data, SMALL).mean == pytest.approx(0, abs=200)
    with pytest.warns(TacitWarning, match="not settled"):
        tacit.estimate(always_zero, data, SMALL.replace(iterations=5, learning_rate=0.1))


def test_it_warns_of_actions_that_the_log_never_tried():
    with pytest.warns(TacitWarning, match="Around 100% of its states, the log never tried"):
        found = tacit.estimate(lambda observation: 1, two_steps(), SMALL)
    assert (found.trusted, found.action_distance) == (False, 1)


def test_a_function_is_not_held_to_the_range_of_the_logged_actions():
    with pytest.warns(TacitWarning, match="never tried"):
        found = tacit.estimate(lambda observation: [8.0], bandit(), SMALL)
    assert found.action_distance == pytest.approx(np.sqrt(64 + 2.125) / 2)


def test_logged_actions_beyond_the_bounds_are_mentioned():
    data = bandit().replace(action_space=Box(-1, 1, (1,)))
    with pytest.warns(TacitWarning, match="outside the bounds"):
        found = tacit.estimate(lambda observation: [0.5], data, SMALL)
    assert found.mean == pytest.approx(-2, abs=0.05)


def test_the_seed_decides_the_estimate():
    first, again, other = (tacit.estimate(always_zero, fork(), SMALL, seed=s) for s in (1, 1, 2))
    assert first.mean == again.mean != other.mean


def test_a_log_must_have_rewards_and_fit_the_policy():
    with pytest.raises(DataError, match="needs rewards"):
        tacit.estimate(always_zero, fork().replace(rewards=None))
    chooser = tacit.Policy.create(*fork().spaces(), (4,), np.random.default_rng(0))
    with pytest.raises(SpaceError, match="doesn't fit the policy"):
        tacit.estimate(chooser, bandit())


@pytest.mark.parametrize(
    "flags", [(), ("--env", "CartPole-v1", "--data", "log"), ("--env", "CartPole-v1", "--gamma", 0)]
)
def test_the_command_takes_an_environment_or_a_log(cli, flags):
    outcome = cli("evaluate", "policy", *flags)
    assert outcome.status == 2
    assert "--data" in outcome.err


def test_a_run_tells_what_was_kept_and_its_estimated_return(cli, tmp_path):
    fork().save(tmp_path / "log")
    small = [
        f"--{k}={v[0] if k.endswith('hidden') else v}"
        for k, v in quick("bail").to_dict().items()
        if k.endswith(("hidden", "updates", "gamma", "learning_rate"))
    ]
    out = tmp_path / "run"
    flags = ("--data", tmp_path / "log", *small, "--cap", "auto", "--steps", 500, "--out", out)
    result = cli("train", "bail", *flags, "--json").json
    assert result["estimate"]["return_mean"] == pytest.approx(0.9, abs=0.02)

    with np.load(out / "selection.npz") as steps:
        assert steps["kept"].sum() == result["kept"]
        assert not steps["kept"][(steps["step"] == 0) & (steps["episode"] % 3 > 0)].any()
    page = (out / "report.html").read_text()
    for words in (f"{result['kept']} of 600 steps", "Estimated discounted", '"Cap"', "log&#x27;s"):
        assert words in page
    assert "estimated return" in cli("train", "bail", "--out", out, "--resume").out
