import math

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from jax.flatten_util import ravel_pytree

import tacit
from tacit.data.transitions import Transitions
from tacit.nn.distributions import log_tanh_slope
from tacit.rl.returns import n_step_transitions
from tacit.rl.sac import soft_value
from tacit.runs.spec import RunSpec
from tests.probes import Corridor, OneState, Quiz

SMALL = tacit.SAC(hidden=(16,), batch=32, replay=256, learning_rate=0.01, target_rate=0.1)


def uniform(obs_space, action_space, **options):
    policy = tacit.Policy.create(obs_space, action_space, (), np.random.default_rng(0), **options)
    return policy.replace(torso=policy.torso.rescaled(0, 0))


def test_the_slope_of_tanh_stays_finite():
    found = log_tanh_slope(np.float32([0, 1, -40]))
    assert found == pytest.approx([0, math.log(1 - math.tanh(1) ** 2), math.log(4) - 80], abs=1e-5)


def test_choices_are_weighed_exactly():
    policy = uniform(Box(0, 1, (1,)), MultiDiscrete([3, 2], start=[1, 0]))
    obs = np.float32([[0], [1]])
    found = soft_value(policy, lambda obs, action: 10 * obs[:, 0] + action.prod(axis=1), obs, None)
    assert found.q == pytest.approx([1, 11])
    assert found.entropy == pytest.approx([math.log(6)] * 2) == found.most_entropy


def test_forbidden_actions_have_no_weight():
    policy = uniform(Dict(action_mask=MultiBinary(3), at=Discrete(1)), Discrete(3))
    obs = {"action_mask": np.int32([[1, 0, 1], [0, 1, 0]]), "at": np.int32([0, 0])}
    found = soft_value(policy, lambda obs, action: action**2, obs, None)
    assert found.q == pytest.approx([2, 1])
    assert found.most_entropy == pytest.approx([math.log(2), 0])


def test_a_squashed_draw_loses_the_entropy_that_tanh_takes():
    spaces, obs, noise = (Box(0, 1, (1,)), Box(0, 10, (1,))), np.float32([[0]]), np.float32([[2]])
    clipped, squashed = uniform(*spaces), uniform(*spaces, squash=True)
    gaussian = 2 + math.log(2 * math.pi) / 2
    expected = [5 + 5 * math.tanh(2), gaussian + math.log(1 - math.tanh(2) ** 2), 0, 0]
    for policy, parts in [(squashed, expected), (clipped, [10, gaussian, 0, 1])]:
        found = soft_value(policy, lambda _, action: action[:, 0], obs, noise)
        assert np.ravel(found) == pytest.approx(parts, abs=1e-5)


@pytest.mark.parametrize(("ends_after", "value"), [(-1, 10), (1, 1)], ids=["cut", "terminated"])
def test_a_time_limit_is_bootstrapped_and_an_end_is_not(ends_after, value):
    env = OneState(ends_after=np.int32(ends_after), pay=1000.0, time_limit=3)
    sac = SMALL.replace(gamma=0.9, temperature=1e-6)
    run = tacit.train(sac, env, steps=3200, evaluations=0, episodes=1)
    assert run.metrics[-1]["q"] == pytest.approx(value, rel=0.02)


@pytest.mark.slow
def test_a_clone_with_continuous_actions_does_not_collapse():
    quiz = Quiz(answers="box")
    clone = tacit.train(tacit.BC(), quiz, tacit.collect(quiz.expert(), quiz, 20), steps=500)
    # SMALL's critics are too narrow to find the peak that the clone stands on.
    run = tacit.train(tacit.SAC(gamma=0.3, batch=64), quiz, steps=8000, init=clone.policy)
    assert min(row.get("return_mean", 5) for row in run.metrics) > 4.5


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "length"), [(0, 20), (1, 1)], ids=["stays", "leaves"])
def test_dac_ends_its_episodes_as_the_expert_does(answer, length):
    env = Corridor(time_limit=20)
    data = tacit.collect(lambda _: answer, env, 10)
    run = tacit.train(tacit.DAC(learner=SMALL, batch=32), env, data, steps=6400, evaluations=0)
    assert run.result["length_mean"] == length


def test_too_many_actions_are_refused():
    class Keyboard(OneState):
        action_space = MultiBinary(9)

    with pytest.raises(tacit.TacitError, match=r"more than 256.*PPO"):
        tacit.train(tacit.SAC(), Keyboard())


def test_n_steps_become_one_until_an_episode_ends():
    """The columns go on, terminate, are reset, and leave off before they seem to go on."""
    obs = np.float32([[0, 0, 0, 0], [1, 1, 9, 9], [2, 2, 10, 10]])
    terminated = np.array([[0, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]], bool)
    rewards, actions = np.float32([[1] * 4, [2] * 4, [4] * 4]), np.arange(12).reshape(3, 4)
    following = obs + 1 + 8 * terminated * (obs == 0)
    steps = Transitions(obs, actions, rewards, following, terminated, None)
    whole, discounts = n_step_transitions(steps, 0.5)
    assert (whole.reward.tolist(), discounts.tolist()) == ([3, 2, 1, 1], [0.125, 0.25, 0.5, 0.5])
    assert whole.next_observation.tolist() == [3, 2, 1, 9]
    assert (whole.action.tolist(), whole.terminated.tolist()) == ([0, 1, 2, 3], [0, 1, 0, 1])
    two = steps._replace(reward=np.stack([rewards, -rewards], axis=2))
    whole, discounts = n_step_transitions(two, 0.5, most=2)
    assert whole.reward.T.tolist() == [[2, 2, 1, 1], [-2, -2, -1, -1]]
    assert discounts.tolist() == [0.25, 0.25, 0.5, 0.5]


class Lock(OneState):
    """Pays for 16 right moves in a row. A wrong one ends the episode."""

    observation_space = Discrete(17)

    def observe(self, state):
        return state

    def step(self, state, action, key):
        right = action == (state // 4) % 2
        return state + 1, right & (state == 15), ~right | (state == 15)


@pytest.mark.slow
@pytest.mark.parametrize("method", [tacit.SAC(hidden=(32, 32)), tacit.PPO()], ids=["sac", "ppo"])
def test_demonstrations_find_a_reward_that_exploring_would_miss(method):
    data = tacit.collect(lambda observation: observation // 4 % 2, Lock(), 1)
    steps = 4000 if method.off_policy else 60_000
    alone, helped = (
        tacit.train(method, Lock(), d, steps=steps, evaluations=0) for d in (None, data)
    )
    assert (alone.score.mean, helped.score.mean) == (0, 1)


def test_data_without_rewards_is_refused():
    data = tacit.collect(lambda observation: 1, Corridor(), 1).replace(rewards=None)
    with pytest.raises(tacit.TacitError, match="one reward for each of its steps"):
        tacit.train(SMALL, Corridor(), data)


def test_a_best_reward_that_cannot_be_replayed_is_pointed_out():
    data = tacit.collect(lambda observation: observation // 4 % 2, Lock(), 1)
    cut = tacit.Episodes.from_arrays(data.observations, data.actions, data.rewards)
    problem = RunSpec.prepare(SMALL, env=Lock(), data=data).problem.replace(data=cut)
    with pytest.warns(tacit.TacitWarning, match="highest reward, 1, is left out.*--terminated"):
        SMALL.sampler(problem, np.random.default_rng(0))


@pytest.mark.slow
def test_n_steps_follow_one_copy_whatever_the_number_of_copies():
    """One instance gives rollouts of one copy, so the setting `envs` must change nothing."""

    def learnt(envs):
        env = gymnasium.Wrapper(gymnasium.make("Pendulum-v1"))
        method = SMALL.replace(envs=envs, horizon=64 // envs, warmup=0)
        run = tacit.train(method, env, steps=256, evaluations=0, episodes=1)
        return [row["q_loss"] for row in run.metrics]

    assert learnt(4) == learnt(1)


def test_the_saved_policy_is_a_running_mean_of_the_one_that_explores():
    method = SMALL.replace(averaging=1.0, warmup=0, updates=2)
    spec = RunSpec.prepare(method, env=Lock())
    method, states = spec.algorithm, [spec.algorithm.init(spec.problem, np.random.default_rng(0))]
    steps = tacit.collect(lambda observation: observation // 4 % 2, Lock(), 1).transitions()
    rollout = jax.tree.map(lambda leaf: jnp.asarray(leaf)[:, None], steps)
    update = eqx.filter_jit(type(method).update)
    for number in range(3):
        states.append(update(method, states[-1], rollout, jax.random.key(number), jnp.zeros(()))[0])
    explored = [ravel_pytree(method.behaviour_policy(state).params)[0] for state in states[1:]]
    saved, _ = ravel_pytree(method.policy(states[-1]).params)
    assert np.abs(explored[0] - explored[2]).max() > 0.01
    assert np.asarray(saved) == pytest.approx(np.mean(explored, axis=0), abs=1e-5)
