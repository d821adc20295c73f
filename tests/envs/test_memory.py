"""Whatever acts keeps its state through an episode, and loses it at the end."""

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode

import tacit
from tacit.core import seeds, spaces
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.stacks import stacked
from tacit.envs import agents, factory, rollouts, trials
from tacit.envs.games.game import Game
from tacit.envs.games.partners import Partner
from tacit.nn.agent import FrameStack
from tests.envs.test_rollouts import batched, both_paths
from tests.envs.test_vector import vector
from tests.partners.games import Matching, Relay

LINE = Box(0, 99, (1,))


class Lagging(Module):
    """Its action is the observation before this one, times a gain."""

    gain: np.ndarray
    frames: FrameStack = FrameStack(spaces.Frozen(spaces.History(LINE, 2)))

    def initial_state(self, copies):
        return self.frames.initial_state(copies)

    def step(self, state, obs, key):
        state, window = self.frames.step(state, obs)
        return state, self.gain * window[0]


LAGGING = Lagging(np.float32(1))


class Clock(tacit.Environment):
    """Shows the step, from 1. The reward is the action."""

    observation_space = action_space = LINE

    def reset(self, key):
        return jnp.ones(1)

    def step(self, state, action, key):
        return state + 1, action[0], False


class ClockGame(Clock, Game):
    def turn(self, state):
        return (state[0].astype(int) + 1) % 2

    def view(self, state, seat):
        return state


class Tally:
    """Counts the steps since its reset, and keeps each episode's count."""

    def __init__(self):
        self.counts = []

    def reset(self):
        self.counts.append(0)

    def act(self, obs):
        self.counts[-1] += 1
        return self.counts[-1] % 3


def two_rollouts(envs, agent, horizon):
    states, found = (envs.reset(seeds.key(0)), agent.initial_state(envs.width)), []
    for number in range(2):
        *states, steps = envs.rollout(states[0], agent, states[1], horizon, seeds.key(number))
        found.append(steps)
    return found


@both_paths
def test_a_state_outlasts_a_rollout_but_not_an_episode(path):
    first, second = two_rollouts(batched(path(Clock(time_limit=3))), LAGGING, 2)
    assert np.ravel([first.action[:, 1], second.action[:, 1]]).tolist() == [1, 1, 2, 1]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_copy_of_a_vector_environment_has_its_own_state(mode):
    class Stepping:
        def initial_state(self, copies):
            return np.zeros(copies, int)

        def step(self, state, obs, key):
            assert state.tolist() == obs[:, 0].tolist()
            return state + 1, 1 + state % 2

    _, steps = two_rollouts(batched(vector(mode, 1, 2, 5), 3), Stepping(), 4)
    assert steps.action.T.tolist() == [[1, 1, 1, 1], [1, 2, 1, 2], [1, 1, 2, 1]]


@both_paths
def test_whole_episodes_and_noise_carry_the_state(path):
    env = factory.resolve(path(Clock(time_limit=4)))
    for episode in rollouts.play(env, agents.noisy(LAGGING, LINE, 1e-3), 3, 0):
        assert episode.reward == pytest.approx([1, 1, 2, 3], abs=0.01)


@both_paths
def test_trials_give_each_agent_its_own_state(path):
    class Twice(Clock):
        reward_space = Box(0, 99, (2,))

        def step(self, state, action, key):
            return state + 1, jnp.tile(action, 2), False

    env, both = (
        factory.resolve(path(Twice(time_limit=4))),
        stacked([LAGGING, Lagging(np.float32(2))]),
    )
    assert trials.trials(env, both, 2, 0)[..., 0].tolist() == [[7, 7], [14, 14]]
    assert trials.traces(env, both, 1, 0, 4)[1][0].actions.ravel().tolist() == [2, 2, 4, 6]


@pytest.mark.parametrize("compiled", [True, False])
def test_a_partner_remembers_its_own_views_of_this_game(compiled):
    env = factory.resolve(ClockGame(time_limit=6), lambda obs: obs)
    env = env._beside([Partner("lagging", {1: LAGGING}, 0)], ids=False)
    envs = batched(env if compiled else env.make)
    _, steps = two_rollouts(envs, Lagging(np.float32(0)), 2)
    assert steps.reward[:, 0].tolist() == [4, 2]


def test_in_both_seats_each_has_its_own_memory():
    env = factory.resolve(ClockGame(time_limit=6))
    (episode,) = rollouts.play(env, env.adapt(LAGGING), 1, 0)
    assert episode.reward.tolist() == [1, 2, 1, 2, 3, 4]
    assert factory.resolve(Matching, "self").adapt(LAGGING).agent is LAGGING


def test_a_memory_in_both_seats_needs_turns_that_alternate():
    class Greedy(ClockGame):
        def turn(self, state):
            return jnp.int32(state[0] > 2)

    for game in (Relay, Greedy(time_limit=6)):
        with pytest.raises(SettingError, match="only if turns alternate"):
            factory.resolve(game, "self").adapt(LAGGING)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_an_object_is_reset_for_each_episode(noise):
    tacit.collect(tally := Tally(), Clock(time_limit=4), 3, noise=noise)
    assert tally.counts == [4, 4, 4]


def test_an_object_is_reset_before_it_joins_an_episode_midway():
    agent = agents.FunctionAgent(tally := Tally(), LINE, Discrete(3))
    state, _ = agent.step(np.ones(1, bool), np.zeros((1, 1)), None)
    agent.step(state, np.zeros((1, 1)), None)
    assert tally.counts == [2]


def test_an_object_as_a_partner_is_in_one_game_at_a_time():
    env = factory.resolve(Matching, tally := Tally())
    policy = tacit.Policy.create(env.observation_space, Discrete(3), (), np.random.default_rng(0))
    tacit.evaluate(policy, env, 3)
    assert tally.counts == [4, 4, 4]


def test_an_environment_says_what_a_run_needs_to_know():
    names = ["CartPole-v1", "tacit/Jungle-v0", "tacit/Arms-v0"]
    assert [factory.resolve(name).sections for name in names] == [(), ("tabular",), ("partners",)]
    alone = factory.resolve("tacit/Arms-v0").identity()
    assert (alone["partners"], alone["seat"], alone["env.n"]) == ([], None, 4)
    env = factory.resolve("tacit/Arms-v0", "0,1,2,3", seat=2)
    assert env.partner_names == ["0,1,2,3"]
    assert env.identity() == alone | {"partners": [env.partners[0].agents[0]], "seat": 2}
