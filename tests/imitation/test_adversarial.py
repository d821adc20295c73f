import functools

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest

import tacit
from tacit.imitation.adversarial import logistic_loss
from tacit.imitation.airl import shaped
from tacit.rl.algorithm import Problem
from tacit.runs.spec import RunSpec
from tests.probes import Corridor, Quiz, bits, on_host

SMALL = {
    "learner": {"envs": 4, "horizon": 32, "hidden": [16], "learning_rate": 0.01},
    "batch": 64,
    "replay": 512,
    "learning_rate": 0.005,
}
QUIET = {"evaluations": 0, "episodes": 10}
both = pytest.mark.parametrize("cls", [tacit.GAIL, tacit.AIRL])


@functools.cache
def trained(cls, rounds=60, **settings):
    data = tacit.collect(Quiz().expert(), Quiz(), 20)
    algorithm = cls(**settings).replace(**SMALL)
    return tacit.train(algorithm, Quiz(), data, steps=128 * rounds, **QUIET)


def test_shaping_by_hand():
    terminated = jnp.array([False, True])
    assert shaped(jnp.ones(2), 2.0, 10.0, terminated, 0.5).tolist() == [4, -1]


def test_each_terminated_step_counts_as_one_more_step_in_the_absorbing_state():
    loss = logistic_loss(jnp.zeros(3), jnp.array([False, False, True]), jnp.log(3.0))
    assert loss == pytest.approx((3 * np.log(2) + np.log(4 / 3)) / 4)


@pytest.mark.parametrize(("quits", "after"), [(1, [-3, -0.5]), (0, [-0.5, -0.5])])
def test_a_crash_does_not_earn_what_the_experts_ending_does(quits, after):
    env = Corridor(time_limit=20)
    spec = RunSpec.prepare(tacit.DAC(), env=env, data=tacit.collect(lambda _: quits, env, 1))
    found = spec.algorithm.reward_after_end(jnp.array(-0.5), jnp.array([-3.0, 1.0]))
    assert np.broadcast_to(found, 2).tolist() == after


@both
@pytest.mark.parametrize(("action", "length"), [(1, 1), (0, 20)], ids=["quits", "stays"])
def test_the_learner_ends_its_episodes_only_if_the_expert_does(cls, action, length):
    env = Corridor(time_limit=20)
    data = tacit.collect(lambda _: action, env, 10)
    run = tacit.train(cls().replace(**SMALL), env, data, steps=128 * 40, **QUIET)
    assert run.score.lengths.mean() == length
    if run.reward is not None:
        learner = tacit.PPO(**SMALL["learner"])
        again = tacit.train(learner, env, reward=run.reward, steps=128 * 40, **QUIET)
        assert again.score.lengths.mean() == length


@pytest.mark.slow
@both
def test_training_the_discriminator_alone_lowers_its_loss(cls):
    run, given = trained(cls, rounds=1), tacit.collect(lambda _: 0, Quiz(), 10)
    before = bits(run.state)
    for episodes in (None, given):
        discriminator = tacit.Discriminator(run)
        loss = discriminator.loss(episodes)
        discriminator.train(100, episodes)
        assert discriminator.loss(episodes) < loss - 0.05
    assert bits(run.state) == before


@pytest.mark.slow
@pytest.mark.parametrize("expert_env", [None, on_host(Quiz())], ids=["same", "another"])
def test_a_live_policy_is_an_expert(expert_env):
    options = {"expert": trained(tacit.GAIL).policy, "expert_env": expert_env, **QUIET}
    run = tacit.train(tacit.GAIL().replace(**SMALL), Quiz(), steps=128 * 30, **options)
    assert (run.score.mean, run.config["expert_return"]) == (5, 5)
    assert run.result["path"] == ("compiled" if expert_env is None else "host")


@pytest.mark.slow
def test_a_live_function_is_an_expert():
    gail = tacit.GAIL().replace(**SMALL)
    assert (
        tacit.train(gail, Quiz(), expert=Quiz().expert(), steps=128 * 20, **QUIET).score.mean == 5
    )


@pytest.mark.slow
def test_a_fresh_learner_needs_only_the_saved_reward(tmp_path):
    class Unrewarded(Quiz):
        def step(self, state, action, key):
            return self.reset(key), 0.0, False

    trained(tacit.AIRL).reward.save(tmp_path / "reward")
    learner = tacit.PPO(**SMALL["learner"])
    run = tacit.train(learner, Unrewarded(), reward=tmp_path / "reward", steps=128 * 40, **QUIET)
    assert tacit.evaluate(run.policy, Quiz(), 10).mean == 5


@pytest.mark.slow
def test_a_state_only_reward_ignores_the_action():
    plain, state_only = trained(tacit.AIRL).reward, trained(tacit.AIRL, 3, state_only=True).reward
    assert plain.predict([-1, 0.5], 1) > plain.predict([-1, 0.5], -1)
    assert state_only.predict([-1, 0.5], 1) == state_only.predict([-1, 0.5])


@pytest.mark.slow
def test_the_wrapper_gives_the_reward_of_the_state_that_was_left():
    reward = trained(tacit.AIRL).reward
    env = tacit.LearntReward(on_host(Quiz())(), reward)
    obs, _ = env.reset(seed=0)
    for _ in range(5):
        next_obs, learnt, _, _, info = env.step(1)
        assert (learnt, info["true_reward"]) == (reward.predict(obs, 1), obs[0] < 0)
        obs = next_obs
    with pytest.raises(tacit.TacitError, match="reward's observations"):
        tacit.LearntReward(gymnasium.make("CartPole-v1"), reward)


def test_airl_names_what_the_data_lacks():
    data = tacit.Episodes.from_arrays([[0.0] * 4], [1])
    with pytest.raises(tacit.TacitError, match="needs next observations"):
        tacit.train(tacit.AIRL(), "CartPole-v1", data)


@pytest.mark.slow
@both
@pytest.mark.parametrize(
    ("env", "name", "least"), [("CartPole-v1", "cartpole", 430), ("Pendulum-v1", "pendulum", -260)]
)
def test_the_defaults_learn_from_real_files(cls, env, name, least, shared_data):
    data = shared_data / "demos" / "imitation" / f"{name}_final.npz"
    assert tacit.train(cls(), env, data, evaluations=0).score.mean > least


@pytest.mark.slow
def test_an_expert_that_always_pushes_left_is_not_mistaken_for_a_good_one():
    data = tacit.collect(lambda _: 0, "CartPole-v1", 50)
    run = tacit.train(tacit.GAIL(), "CartPole-v1", data, steps=200_000, evaluations=0)
    assert run.score.lengths.max() <= 12


@pytest.mark.slow
@both
def test_the_defaults_copy_an_expert_that_always_plays_one_lopsided_action(cls):
    quiz = Quiz(cues="discrete", answers="box")
    data = tacit.collect(lambda _: [70, -2], quiz, 20)
    policy = tacit.train(cls(), quiz, data, steps=300_000, evaluations=0).policy
    assert policy.predict(10) == pytest.approx([70, -2], rel=0.05)


@pytest.mark.parametrize(
    ("algorithm", "actions", "memory"),
    [
        (tacit.GAIL(), 3, 0.6),
        (tacit.AIRL(), 2, 0.6),
        (tacit.AIRL(), 3, 0),
        (tacit.AIRL(memory=0.5), 3, 0.5),
    ],
)
def test_airl_forgets_old_steps_where_there_are_joints(algorithm, actions, memory):
    space = gymnasium.spaces.Box(-1, 1, (actions,))
    assert algorithm.resolve(Problem(space, space)).memory == memory


@pytest.mark.parametrize(
    ("learner", "in_numpy"), [(tacit.PPO(), True), (tacit.SAC(), True), (tacit.DQN(), False)]
)
def test_a_learner_explores_on_the_host_as_it_does_alone(learner, in_numpy):
    """The other way is slower, and draws other numbers than a stored run's."""
    assert learner.only_samples == tacit.GAIL(learner=learner).only_samples == in_numpy
