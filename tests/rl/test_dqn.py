"""DQN, on probes whose values are known."""

import numpy as np
import pytest
from gymnasium.spaces import Box

import tacit
from tacit.nn.encoder import WholeNumberEncoder
from tests.probes import OneState
from tests.tradeoffs.probes import MENU

SMALL = tacit.DQN(envs=4, batch=32, hidden=(16,), replay=1024, target_lag=5, learning_rate=0.01)
QUIETLY = {"episodes": 1, "evaluations": 0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "value"),
    [(OneState(ends_after=1, pay=1e4), 1e4), (OneState(pay=-1e-3, time_limit=1), -2e-3)],
    ids=["terminated", "truncated"],
)
def test_only_a_truncated_step_bootstraps_at_any_scale(env, value):
    state = tacit.train(SMALL.replace(gamma=0.5), env, steps=30_000, **QUIETLY).state
    values = state.learning.online(state.encoder(np.zeros((1, 1), "f4")))
    assert values.ravel() == pytest.approx([value, value], rel=0.02)


def test_weights_pick_one_point_of_a_front_in_scaled_costs():
    run = tacit.train(SMALL.replace(weights=(2, 2)), MENU, steps=1000, **QUIETLY)
    assert (run.front.means.tolist(), run.front.points[0].weights) == ([[3, 300]], (0.5, 0.5))


def test_small_whole_numbers_are_also_one_hot():
    encoder = WholeNumberEncoder.create(Box(np.array([0, 5]), np.array([2, 6]), dtype=np.int32))
    assert encoder(np.float32([[2, 5]])).tolist() == [[2, 5, 0, 0, 1, 1, 0, 0]]
    assert encoder.size == 8
    assert WholeNumberEncoder.create(Box(0, 10**6, (2,), np.int64)).size == 2
