import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import tacit
from tests.probes import OneState, Walk, on_host

SMALL = tacit.PPO(envs=4, horizon=12, hidden=(8,), gamma=0.9, learning_rate=0.01)


@pytest.mark.parametrize(
    ("env", "value"),
    [
        (OneState(time_limit=3), 10),
        (on_host(OneState(time_limit=3)), 10),
        (OneState(ends_after=1), 1),
        (OneState(ends_after=1, time_limit=1), 1),
        (OneState(time_limit=3, pay=-1e5), -1e6),
    ],
    ids=["truncated", "truncated on the host", "terminated", "both at once", "huge rewards"],
)
def test_the_learnt_value(env, value):
    run = tacit.train(SMALL, env, steps=48 * 100, evaluations=0, episodes=1)
    assert run.state.critic(np.zeros((1, 1), "f4")).item() == pytest.approx(value, rel=0.01)


@pytest.mark.slow
def test_the_policy_keeps_exploring_while_every_reward_is_the_same():
    run = tacit.train(tacit.PPO(), "MountainCar-v0,goal_velocity=1", steps=150_000, evaluations=0)
    assert run.metrics[-1]["entropy"] > 0.8


def test_training_episodes_are_tallied_across_rounds():
    run = tacit.train(SMALL, OneState(time_limit=29, pay=2.0), steps=48 * 5, evaluations=0)
    assert [row.get("episode_return") for row in run.metrics] == [None, None, 58, None, 58]


@pytest.mark.slow
def test_the_policy_holds_still_while_a_new_critic_warms_up():
    start = tacit.train(SMALL, Walk, steps=48, evaluations=0, episodes=1).policy
    obs = np.float32([[1, 2], [-1, 0]])
    for rounds, still in ((10, True), (12, False)):
        run = tacit.train(SMALL, Walk, init=start, steps=48 * rounds, evaluations=0, episodes=1)
        assert np.array_equal(run.policy.predict(obs), start.predict(obs)) == still


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "least"), [("CartPole-v1", 490), ("Pendulum-v1", -200), ("Acrobot-v1", -100)]
)
def test_the_defaults_solve_classic_control_in_gymnasium_itself(env, least):
    run = tacit.train(tacit.PPO(), env, evaluations=0)
    assert tacit.evaluate(run.policy.predict, env, 30).mean > least


@pytest.mark.slow
def test_a_squashed_policy_that_is_pressed_against_its_bound_learns_on_calmly():
    spaces = gymnasium.make("Pendulum-v1").observation_space, Box(-2, 2, (1,))
    policy = tacit.Policy.create(*spaces, (8,), np.random.default_rng(0), log_std=-2, squash=True)
    policy = policy.replace(torso=policy.torso.rescaled(1, 20))
    ppo = tacit.PPO(envs=4, horizon=64, warmup=0)
    run = tacit.train(ppo, "Pendulum-v1", init=policy, steps=512, evaluations=0, episodes=1)
    assert max(row["kl"] for row in run.metrics) < 0.01
