"""The doubly robust estimator, intervals, and the ranking of several policies."""

import numpy as np
import pytest

import tacit
from tacit import Episodes, TacitWarning
from tacit.core.errors import DataError, SettingError
from tacit.offline import doubly_robust, valuation
from tests.offline.logs import SMALL, fork


def always_zero(observation):
    return 0


def always_one(observation):
    return 1


def confounded():
    """The logger knew of a windfall of 1, which comes half the time, and then mostly took action 1.

    Actions change nothing, so every policy earns 0.5.
    """
    rng = np.random.default_rng(0)
    windfall = rng.random(4000) < 0.5
    follows = rng.random(4000) < 0.9
    return {
        "obs": np.zeros(4000),
        "action": (windfall == follows).astype(int),
        "reward": windfall.astype(float),
        "terminated": np.ones(4000, bool),
        "chance": np.where(follows, 0.9, 0.1),
    }


def test_the_correction_solves_the_bellman_equation_of_the_errors():
    """One state, with errors of 1 and 3 at weights of 3 to 1, for ever at a discount of 0.5."""
    ones = np.ones((2, 1))
    found = doubly_robust.correction(
        ones, ones / 2, np.array([1.0, 3]), np.array([3.0, 1]), ones[0]
    )
    assert found.coefficients == pytest.approx([3], rel=0.02)
    assert found.influence == pytest.approx([-0.75, 0.75], rel=0.04)


def test_fitted_propensities_find_the_rate_in_each_state():
    states = np.repeat([-1.0, 1], 2000)
    agrees = np.arange(4000) % 10 < np.where(states < 0, 2, 7)
    found = doubly_robust.fitted_propensities(np.stack([np.ones(4000), states], axis=1), agrees)
    assert found[[0, -1]] == pytest.approx([0.2, 0.7], abs=0.01)


def test_the_interval_of_a_coin_is_the_binomial_one():
    heads = np.arange(400) % 2.0
    data = Episodes.from_lengths(
        np.zeros((400, 1)), np.zeros(400, int), heads, lengths=[1] * 400, terminated=True
    )
    found = tacit.estimate(always_zero, data, SMALL)
    assert found.interval == pytest.approx((0.5 - 0.049, 0.5 + 0.049), abs=0.01)
    # The policy is the logger, so their luck cancels.
    assert found.gain_interval == pytest.approx((0, 0), abs=0.015)


def test_logged_propensities_correct_what_the_observations_hide():
    blind = tacit.estimate(always_one, tacit.load(confounded()), SMALL)
    assert blind.mean == pytest.approx(0.9, abs=0.03)
    with pytest.warns(TacitWarning, match="estimators disagree"):
        found = tacit.estimate(always_one, tacit.load(confounded(), propensity="chance"), SMALL)
    assert found.estimators == pytest.approx({"fqe": 0.9, "doubly_robust": 0.5}, abs=0.05)
    assert found.interval[0] < 0.5 < found.interval[1]
    assert not found.trusted


def test_propensities_that_are_of_something_else_are_noticed():
    table = confounded() | {"chance": np.full(4000, 0.2)}
    with pytest.warns(TacitWarning, match="2.5 times as often"):
        tacit.estimate(always_one, tacit.load(table, propensity="chance"), SMALL)
    with pytest.raises(DataError, match="propensity is 90"):
        tacit.estimate(always_one, tacit.load(table | {"chance": [90] * 4000}, propensity="chance"))


@pytest.mark.parametrize(
    ("cell", "fault"), [("-0.7", "logarithm"), ("0", "above 0"), ("", "empty")]
)
def test_a_bad_propensity_is_named_by_its_line(tmp_path, cell, fault):
    (path := tmp_path / "log.csv").write_text(f"obs,action,p\n1,0,0.5\n2,1,{cell}\n3,1,0.5\n")
    with pytest.raises(DataError, match=f"(?s)3.*'p'.*{fault}"):
        tacit.load(path, propensity="p")


def test_propensities_follow_their_steps(tmp_path):
    rows = "episode,step,obs,action,p\nb,1,4,0,.4\na,0,1,0,.1\nb,0,3,1,.3\na,1,2,1,.2\n"
    (path := tmp_path / "log.csv").write_text(rows)
    tacit.load(path, propensity="p").save(tmp_path / "log")
    data = tacit.load(tmp_path / "log")
    assert data.propensities.tolist() == [0.1, 0.2, 0.3, 0.4]
    assert Episodes.concatenate([data[1], data[0]]).propensities.tolist() == [0.3, 0.4, 0.1, 0.2]


def test_no_discount_needs_episodes_that_terminate():
    undiscounted = SMALL.replace(gamma=1.0)
    assert tacit.estimate(always_one, fork(), undiscounted).mean == pytest.approx(1, abs=0.01)
    cut = fork().replace(terminated=np.arange(300) > 0)
    with pytest.raises(SettingError, match="1 of 300 were cut"):
        tacit.estimate(always_one, cut, undiscounted)
    with pytest.raises(SettingError, match="1 of 300 were cut"):
        tacit.train(tacit.IQL(gamma=1.0), data=cut)


def test_cut_episodes_go_on_with_the_risk_of_ending_that_the_log_shows():
    """Every step earns 1, and is the last with a chance of a half: 1/(1 − 0.9/2) in all."""
    lengths, terminated = np.tile([1, 1, 2, 2], 50), np.tile([True, True, True, False], 50)
    data = Episodes.from_lengths(
        np.zeros((300, 1), "f4"),
        np.zeros(300, int),
        np.ones(300),
        lengths=lengths,
        terminated=terminated,
        final_observations=np.zeros((200, 1), "f4"),
    )
    assert valuation.log_value(data, 0.9).starts.mean() == pytest.approx(1 / 0.55, rel=1e-3)


def test_too_few_episodes_leave_only_the_bounds():
    with pytest.warns(TacitWarning) as caught:
        found = tacit.estimate(always_one, fork()[0], SMALL)
    assert any("1 episode," in str(each.message) for each in caught)
    assert found.interval == (0, 1)


def test_several_policies_are_ranked_by_their_lower_bounds(cli, tmp_path):
    fork().save(tmp_path / "log")
    names = [f"{__name__}:always_zero", f"{__name__}:always_one"]
    flags = (*names, "--data", tmp_path / "log", "--gamma", 0.9, "--hidden", 16, "--batch", 64)
    ranked = cli("evaluate", *flags, "--json").json["policies"]
    assert [own["policy"] for own in ranked] == names[::-1]
    assert [own["gain"] for own in ranked] == pytest.approx([0.533, -0.267], abs=0.02)
    assert cli("evaluate", *flags).out.splitlines()[1].startswith(names[1])
    assert "one at a time" in cli("evaluate", *names, "--env", "CartPole-v1").err
