import itertools

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import tacit
from tacit.core import seeds
from tacit.envs import factory
from tacit.envs.agents import PolicyAgent
from tacit.envs.host.host_vec import HostVecEnv
from tacit.envs.jax_vec import JaxVecEnv
from tests.probes import Counter, OneState, Walk, on_host

both_paths = pytest.mark.parametrize("path", [lambda env: env, on_host], ids=["compiled", "host"])


def untrained(env):
    found = factory.resolve(env)
    return tacit.Policy.create(
        found.observation_space, found.action_space, (), np.random.default_rng(0)
    )


def batched(env, width=2):
    found = factory.resolve(env)
    return JaxVecEnv(found.compiled, width) if found.compiled else HostVecEnv.open(found, width)


def rollout(env, horizon):
    envs, agent = batched(env), PolicyAgent(untrained(env))
    return envs.rollout(envs.reset(seeds.key(0)), agent, None, horizon, seeds.key(1))[2]


@both_paths
def test_the_last_step_keeps_its_own_next_observation(path):
    steps = rollout(path(Counter(time_limit=3)), 5)
    assert steps.observation[:, 0, 0].tolist() == [0, 1, 2, 0, 1]
    assert steps.next_observation[:, 0, 0].tolist() == [1, 2, 3, 1, 2]
    assert steps.truncated[:, 0].tolist() == [0, 0, 1, 0, 0]
    assert not steps.terminated.any()


@both_paths
def test_terminating_at_the_time_limit_is_terminating(path):
    steps = rollout(path(Counter(ends_after=3, time_limit=3)), 3)
    assert steps.terminated[:, 0].tolist() == [0, 0, 1]
    assert not steps.truncated.any()


def test_short_episodes_are_not_counted_more_often_on_the_host():
    lengths = itertools.count(1)

    class Graded(gymnasium.Env):
        observation_space, action_space = Discrete(1), Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.left = next(lengths)
            return 0, {}

        def step(self, action):
            self.left -= 1
            return 0, 1, self.left == 0, False, {}

    assert tacit.evaluate(untrained(Graded), Graded, 10).mean == 5.5


def test_short_episodes_are_not_counted_more_often_when_compiled():
    class Lottery(OneState):
        def reset(self, key):
            return jax.random.randint(key, (), 1, 11)

        def step(self, state, action, key):
            return state - 1, 1.0, state == 1

    score = tacit.evaluate(untrained(Lottery()), Lottery(), 2000)
    assert len(score.returns) == 2000
    assert score.mean == pytest.approx(5.5, abs=0.2)


@pytest.mark.slow
def test_an_endless_environment_trains_and_is_scored_up_to_a_stated_cap():
    with pytest.warns(tacit.TacitWarning, match="after 10,000 steps"):
        run = tacit.train(tacit.PPO(envs=2, horizon=8), OneState(), steps=64, episodes=2)
    assert run.score.mean == 10_000


@both_paths
def test_collecting_stops_at_max_steps(path):
    data = tacit.collect(untrained(Counter()), path(Counter()), 3, max_steps=7)
    assert (data.lengths.tolist(), data.truncated.all()) == ([7, 7, 7], True)
    assert data.final_observations.ravel().tolist() == [7, 7, 7]


def test_an_observation_that_the_simulator_overwrites_is_copied():
    data = tacit.collect(untrained(Walk), Walk, 1)
    assert len(np.unique(data.observations[:, 0])) == data.steps > 1


@pytest.mark.parametrize("function", [False, True], ids=["policy", "function"])
def test_noise_is_in_the_actions_units_and_what_is_recorded_is_what_was_played(function):
    policy = (lambda _: [0.0]) if function else untrained("Pendulum-v1")
    assert tacit.collect(policy, "Pendulum-v1", 5, noise=0.5).actions.std() == pytest.approx(
        0.5, abs=0.05
    )
    assert np.abs(tacit.collect(policy, "Pendulum-v1", 5, noise=9).actions).max() == 2


def test_a_function_gets_observations_in_the_environments_own_types():
    obs = {"place": np.array([1, 2]), "action_mask": np.int8([0, 1])}

    class Maze(gymnasium.Env):
        observation_space = Dict(place=Box(0, 3, (2,), int), action_mask=MultiBinary(2))
        action_space = Discrete(2)

        def reset(self, *, seed=None, options=None):
            return obs, {}

        def step(self, action):
            return obs, action, True, False, {}

    def expert(observation):
        table = np.eye(4, k=1, dtype=int)
        return table[*observation["place"]] * Maze.action_space.sample(observation["action_mask"])

    assert tacit.evaluate(expert, Maze, 1).mean == 1


def test_noise_is_added_to_an_action_that_is_already_within_bounds():
    actions = tacit.collect(lambda _: [50.0], "Pendulum-v1", 2, noise=0.5).actions
    assert (actions < 2).mean() == pytest.approx(0.5, abs=0.1)


def test_noise_on_choices_is_the_chance_of_a_random_one():
    data = tacit.collect(lambda _: 0, "MountainCar-v0", 10, noise=0.3)
    assert np.bincount(data.actions) / data.steps == pytest.approx([0.8, 0.1, 0.1], abs=0.03)


def test_a_users_instance_is_used_as_it_is_and_left_open():
    class Watched(Walk):
        closed = False

        def close(self):
            self.closed = True

    env = Watched()
    run = tacit.train(tacit.PPO(envs=4, horizon=8), env, steps=64, episodes=2)
    assert (run.result["steps"], run.result["path"], env.closed) == (64, "host", False)
    assert factory.resolve(lambda: env).borrowed


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ((np.array([0, np.nan]), 0, False, False, {}), "observations.*not finite"),
        ((np.zeros(2), np.inf, False, False, {}), "rewards.*not finite"),
        ((np.zeros(3), 0, False, False, {}), "doesn't fit its own space"),
        ((np.zeros(2), 0, False, {}), "old Gym"),
    ],
)
def test_an_environment_that_breaks_the_contract_is_blamed(outcome, message):
    class Broken(Walk):
        def step(self, action):
            return outcome

    with pytest.raises(tacit.TacitError, match=f"Broken.*{message}"):
        rollout(Broken, 3)


def test_an_unsupported_action_space_is_refused_at_once():
    class Nested(Walk):
        action_space = Dict(a=Box(0, 1))

    with pytest.raises(tacit.TacitError, match="flatten"):
        factory.resolve(Nested)


def test_a_policy_plays_within_its_own_bounds_as_predict_does():
    obs = factory.resolve("Pendulum-v1").observation_space
    policy = tacit.Policy.create(obs, Box(-0.5, 0.5, (1,)), (), np.random.default_rng(0))
    played = tacit.collect(policy, "Pendulum-v1", 1, deterministic=False).actions
    assert (played.min(), played.max()) == (-0.5, 0.5)
