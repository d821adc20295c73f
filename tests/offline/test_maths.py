import math

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from tacit import BAIL, Episodes
from tacit.nn.torsos import MLP
from tacit.offline.envelope import Envelope, Fit, Sample, envelope_loss
from tacit.offline.evidence import EvaluationSet
from tacit.offline.iql import advantage_weights, expectile_loss, reward_scale
from tacit.offline.selection import automatic_cap, best_of_each_band, merits, scores, threshold
from tacit.offline.support import Support
from tacit.offline.td3bc import pulls, weighted_value
from tacit.rl.algorithm import Problem
from tacit.rl.critic import polyak_update, td_target
from tests.offline.logs import SMALL


def log(rewards, lengths, terminated):
    zeros = np.zeros((len(rewards), 1))
    return Episodes.from_lengths(zeros, zeros, rewards, lengths=lengths, terminated=terminated)


def test_the_envelope_loses_more_for_being_low():
    values, returns = np.float32([3, 1, 0]), np.float32([1, 2, 9])
    assert envelope_loss(values, returns, np.float32([1, 1, 0]), 1000) == (4 + 1000) / 2


def test_the_highest_return_is_never_held_out():
    data, returns = log(np.zeros(10), [10], True), np.arange(10.0)
    problem = Problem(*data.spaces(), data=data)
    for seed in range(5):
        weight = Sample.of(problem, returns, 0.9, np.random.default_rng(seed)).points.weight
        assert weight.tolist() == [0] * 9 + [1]


def test_the_envelope_goes_back_after_four_worse_checks():
    def level(height):
        return MLP((np.zeros((1, 1), "f4"),), (np.float32([height]),), "relu")

    fit, heights = Fit(level(0), None, level(0), np.inf, 0), []
    for height, loss in enumerate([5.0, 6, 3, 4, 4, 4, 4, 4]):
        fit = Envelope().after_check(fit._replace(network=level(height)), loss)
        heights.append((fit.network.biases[0].item(), fit.best.biases[0].item()))
    assert heights == [(0, 0), (1, 0), (2, 2), (3, 2), (4, 2), (5, 2), (2, 2), (7, 2)]


@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1, -100), (1e-6, 0), (1000, -5500)])
def test_the_ratio_ignores_the_sign_and_scale_of_returns(factor, shift):
    returns, envelope = np.array([0.0, 3, 8, 9]), np.array([2.0, 4, 10, 9])
    found = scores("ratio", factor * returns + shift, factor * envelope + shift)
    assert found == pytest.approx([0, 0.75, 0.8, 1])


def test_a_return_above_a_low_envelope_ranks_first():
    assert scores("ratio", np.array([0.0, 1, 9]), np.array([5.0, -3, 10])).argmax() == 1
    assert scores("margin", np.array([0.0, 1, 9]), np.array([5.0, -3, 10])).tolist() == [-5, 4, -1]


def test_the_threshold_passes_the_top_share_and_at_least_one():
    values = np.array([[4.0, 1, 3, 2], [10, 40, 20, 30]])
    assert threshold(values, 0.5).tolist() == [3, 30]
    assert [threshold(values[0], share) for share in (0.01, 1)] == [4, 1]


def test_the_cap_tops_the_first_window_that_a_return_exceeds():
    envelope, returns = np.array([5.0, 90, 7, 100, 8, 6]), np.array([9.0, 1, 7.5, 1, 1, 1])
    assert automatic_cap(returns, envelope, window=2) == 8
    assert automatic_cap(envelope - 1, envelope, window=2) == 100


@pytest.mark.parametrize("cap", [None, "auto"])
def test_padding_changes_no_score_and_no_threshold(cap):
    bail, steps = BAIL(cap=cap), np.random.default_rng(0).normal(size=(2, 12_000))
    steps[1] += 4
    ranked, found = bail.ranked(*steps)
    padded, same = bail.ranked(*np.tile(steps, 5), np.arange(60_000) < 12_000)
    assert (same, padded[:12_000].tolist()) == (found, ranked.tolist())
    assert threshold(padded, 0.25, 12_000) == threshold(ranked, 0.25)


def test_an_unfinished_episode_gains_nothing_by_its_brevity():
    data = log([-1.0, -1, -1, -1, -2, -3, 5], [4, 1, 1, 1], [False, False, True, False])
    assert merits(data, limit=4).tolist() == [-4, -8, -3, 5]


def test_iql_losses():
    assert expectile_loss(np.float32([2, -1]), 0.7) == pytest.approx((0.7 * 4 + 0.3) / 2)
    weights = advantage_weights(np.float32([0, -1, 1e30]), temperature=3, most=100)
    assert weights == pytest.approx([1, math.exp(-3), 100])


def test_iql_scales_rewards_by_the_range_of_the_returns():
    assert reward_scale(log([1.0, 1, 5, 7], [2, 2], True)) == pytest.approx(2 / 10)
    assert reward_scale(log([1.0, 5], [2], True)) == 1 / 4
    assert reward_scale(log([0.0, 0], [2], True)) == 1


def test_td3bc_weighs_q_by_its_size():
    assert weighted_value(np.float32([-30, 10]), alpha=2.5) == pytest.approx(-2.5 * 10 / 20)
    assert weighted_value(np.zeros(2), alpha=2.5) == 0


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_pulls_have_a_mean_length_and_a_limit_whatever_the_scale(scale):
    slopes = scale * np.float32([[3, -4], [0, 0], [0, 0], [0, 35]])
    expected = np.array([[0.12, -0.16], [0, 0], [0, 0], [0, 0.8]])
    assert np.asarray(pulls(slopes, 0.4)) == pytest.approx(expected)
    assert not pulls(0 * slopes, 0.4).any()


def test_targets():
    ended = np.array([False, True])
    assert td_target(np.ones(2), np.full(2, 10.0), ended, 0.9).tolist() == [10, 1]
    assert polyak_update(0.0, 8.0, rate=0.5, updates=2) == 6


def support(data, chosen):
    data = data.fitted_to(*data.spaces(), "itself")
    return Support.of(EvaluationSet("unseen", data, chosen.astype(data.actions.dtype), 1), SMALL, 0)


@pytest.mark.parametrize(("columns", "expected"), [(8, 0.2**2 / (0.3**2 + 0.1**2)), (1, 0)])
def test_a_steady_push_extrapolates_only_among_sparse_states(columns, expected):
    rng = np.random.default_rng(0)
    states, actions = rng.normal(size=(8000, columns)), 0.3 * rng.normal(size=(8000, 1))
    ends = np.arange(8000) % 40 == 39
    data = Episodes.from_arrays(states, actions, states[:, 0], ends, action_space=Box(-1, 1, (1,)))
    assert support(data, 0 * actions + 0.2).extrapolation == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize(
    ("noise", "offset", "untried"), [(0.3, 0, 0), (0, 0, 0), (0, 0.4, 1), (0.1, 0.4, 1)]
)
def test_noise_in_a_log_covers_the_policies_within_it(noise, offset, untried):
    rng = np.random.default_rng(0)
    states = rng.uniform(-0.5, 0.5, (2000, 2))
    actions = states + noise * rng.normal(size=states.shape)
    data = Episodes.from_arrays(states, actions, states[:, 0], action_space=Box(-1, 1, (2,)))
    found = support(data, states + offset)[:2]
    assert found == pytest.approx((math.hypot(noise, offset), untried), abs=0.01)


def test_a_choice_is_untried_where_no_similar_state_has_it():
    states = np.tile([[0.0], [1.0]], (100, 1))
    actions = np.where(states[:, 0], 0, np.arange(200) // 2 % 2)
    data = Episodes.from_arrays(states, actions, action_space=Discrete(2))
    assert support(data, np.ones(200, int)) == (0.75, 0.5, 0)


def test_every_height_of_the_envelope_keeps_its_best_steps():
    envelope = np.repeat(np.arange(20.0), 10)
    ranked = envelope + np.tile(np.arange(10), 20) / 100  # One threshold would keep the top bands.
    assert np.flatnonzero(best_of_each_band(ranked, envelope, 0.1)).tolist() == [*range(9, 200, 10)]
    assert not best_of_each_band(ranked, 0 * envelope, 0.1).any()
