import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tacit import Episodes
from tacit.offline.monte_carlo import augmented_returns, continued_returns, discounted_returns


def log(rewards, lengths, terminated, states=None, finals=None):
    states = np.arange(len(rewards)) if states is None else states
    return Episodes.from_lengths(
        np.float32(states)[:, None],
        np.zeros(len(rewards), int),
        np.float64(rewards),
        lengths=lengths,
        terminated=terminated,
        final_observations=None if finals is None else np.float32(finals)[:, None],
    )


def test_nothing_crosses_the_end_of_an_episode():
    data = log([1, 1, 1, 5], [3, 1], terminated=True)
    assert discounted_returns(data, 0.5).tolist() == [1.75, 1.5, 1, 5]
    assert augmented_returns(data, 0.5, horizon=100).tolist() == [1.75, 1.5, 1, 5]
    assert continued_returns(data, 0.5).tolist() == [1.75, 1.5, 1, 5]


def test_a_cut_episode_goes_on_from_the_state_nearest_its_last():
    # The plain returns are 8, 8, 8, 8. The nearest state to 6 is 5, which the last step may use.
    data = log([4, 4, 4, 8], [4], terminated=False, states=[0, 5, 20, 30], finals=[6])
    assert augmented_returns(data, 0.5, 4).tolist() == [8, 8 + 1, 8 + 2, 8 + 4]


def test_a_late_step_joins_early_enough_to_fill_the_horizon():
    # The plain returns are 1, 2, 4, 8. The nearest state is the fourth, but it has one term left.
    data = log([0, 0, 0, 8], [4], terminated=False, states=[0, 1, 2, 3], finals=[4])
    assert augmented_returns(data, 0.5, 4).tolist() == [1, 2 + 8 / 8, 4 + 4 / 4, 8 + 2 / 2]


def test_a_short_cut_episode_does_not_look_cheap():
    returns = augmented_returns(log([-1, -1], [2], terminated=False), 0.9, horizon=200)
    assert returns == pytest.approx([-10, -10])


def test_continued_returns_look_past_the_time_limit():
    assert continued_returns(log([1, 1, 1], [3], False), 0.9) == pytest.approx([10, 10, 10])
    assert continued_returns(log([-8, 2], [2], False), 0.5).tolist() == [-6, 4]


@given(st.integers(0, 2**32), st.lists(st.booleans(), min_size=1, max_size=4), st.integers(1, 12))
def test_augmenting_agrees_with_the_definition(seed, terminated, limit):
    rng, count, gamma = np.random.default_rng(seed), len(terminated), 0.9
    rewards, states = rng.normal(size=(2, count, limit))
    finals = rng.normal(size=count)
    expected = []
    for reward, obs, final, ended in zip(rewards, states, finals, terminated, strict=True):
        plain = [reward[i:] @ gamma ** np.arange(limit - i) for i in range(limit)]
        for i in range(limit):
            nearest = np.abs(obs - final)[: limit - i + 1].argmin()
            expected.append(
                plain[i] + (i > 0 and not ended) * gamma ** (limit - i) * plain[nearest]
            )
    data = log(rewards.ravel(), [limit] * count, terminated, states.ravel(), finals)
    assert augmented_returns(data, gamma, limit) == pytest.approx(expected)
