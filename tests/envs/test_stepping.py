"""A user's compiled environment gets the same checks wherever it is stepped."""

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box

import tacit
from tacit.core.errors import EnvError, SettingError
from tacit.core.stacks import stacked
from tacit.envs import factory
from tacit.envs.agents import PolicyAgent
from tacit.envs.trials import trials
from tests.envs.test_rollouts import both_paths, untrained
from tests.probes import OneState


def stepping_with(function):
    class Custom(OneState):
        def step(self, state, action, key):
            return function(state)

    return Custom(time_limit=3)


@both_paths
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda state: (state + 0.5, 1, False), r"state is int32\[\] after reset and float32\[\]"),
        (lambda state: (state[None], 1, False), r"and int32\[1\] after step"),
        (lambda state: ((state, state), 1, False), "state is .* after reset and .* after step"),
        (lambda state: (state, jnp.ones(2), False), r"shape \(2,\), but its reward_space is None"),
        (lambda state: (state, 1, jnp.ones(2)), "terminated must be one flag"),
        (lambda state: (state, 1, False, False), r"must return \(state, reward, terminated\)"),
    ],
)
def test_a_step_that_breaks_the_protocol_is_blamed(step, message, path):
    env = path(stepping_with(step))
    with pytest.raises(EnvError, match=f"Custom's .*{message}"):
        tacit.evaluate(untrained(env), env, 1)


@both_paths
def test_a_reward_and_a_flag_may_be_arrays_of_one_number(path):
    env = path(stepping_with(lambda state: (state + 1, jnp.ones(1), state[None] == 1)))
    assert tacit.evaluate(untrained(env), env, 2).returns.tolist() == [2, 2]


def test_an_observation_that_does_not_fit_its_space_is_blamed():
    class Wide(OneState):
        def observe(self, state):
            return jnp.zeros(2)

    with pytest.raises(EnvError, match=r"Wide's observation doesn't fit its own space, Box\(1,\)"):
        tacit.evaluate(untrained(Wide()), Wide(), 1)


@pytest.mark.parametrize("limit", [0, -2, 2.5])
def test_a_time_limit_counts_steps(limit):
    with pytest.raises(SettingError, match="time_limit must be"):
        OneState(time_limit=limit)


@both_paths
def test_trials_stop_at_the_time_limit_though_more_steps_are_allowed(path):
    class Two(OneState):
        reward_space = Box(0, 2, (2,))

        def step(self, state, action, key):
            return state, jnp.array([1, 2]), False

    env = factory.resolve(path(Two(time_limit=3)))
    players = stacked(2 * [PolicyAgent(untrained(env))])
    assert np.array_equal(trials(env, players, 1, 0, max_steps=10), [[[3, 6]], [[3, 6]]])
