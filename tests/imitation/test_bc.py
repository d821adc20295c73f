import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box

import tacit
from tacit.core.stacks import stacked
from tacit.imitation.bc import hold_out, with_openings
from tacit.nn.heads import GaussianHead, SquashedGaussianHead
from tacit.nn.torsos import MLP, Ensemble
from tests.probes import exported_actions

QUICK = tacit.BC(hidden=(16,), check_every=50)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def in_episodes(observations, actions, length=10, **options):
    ends = np.arange(1, len(actions) + 1) % length == 0
    return tacit.Episodes.from_arrays(observations, actions, truncations=ends, **options)


@pytest.mark.slow
@pytest.mark.parametrize("stated", [Box(np.float32([0, -5]), np.float32([100, -1])), None])
def test_an_expert_that_always_plays_one_lopsided_action(stated):
    data = in_episodes(noise(200, 3), np.tile([70.0, -2.0], (200, 1)), action_space=stated)
    policy = tacit.train(QUICK, data=data, steps=1000).policy
    np.testing.assert_allclose(policy.predict(noise(5, 3)), [[70, -2]] * 5, rtol=0.02)


def test_with_no_environment_the_policy_reaches_the_logged_actions():
    obs = noise(200, 1)
    policy = tacit.train(QUICK, data=in_episodes(obs, 2 * np.sign(obs)), steps=2000).policy
    np.testing.assert_allclose(policy.predict([[-1.5], [1.5]]), [[-2], [2]], atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm", [QUICK, tacit.GAIL(), tacit.AIRL()], ids=["bc", "gail", "airl"]
)
def test_a_single_step_is_enough_to_train(algorithm):
    data = tacit.Episodes.from_arrays([[0.0] * 4], [1], next_observations=[[0.1] * 4])
    run = tacit.train(algorithm, "CartPole-v1", data, steps=4000, evaluations=0)
    losses = [row.get("discriminator_loss", row.get("loss")) for row in run.metrics]
    assert losses[-1] < losses[0]


def test_a_constant_column_that_moves_a_little_moves_the_action_a_little():
    obs = np.c_[noise(200), np.full(200, 0.3)]
    policy = tacit.train(QUICK, data=in_episodes(obs, obs[:, :1]), steps=1000).policy
    assert abs(policy.predict([0.5, 0.301]) - policy.predict([0.5, 0.3])).item() < 0.01


def test_whole_episodes_are_held_out():
    data = in_episodes(np.repeat(np.arange(20.0), 10), np.zeros(200, int))
    training, held = hold_out(data, 0.1, np.random.default_rng(0))
    assert (training.steps, held.steps) == (180, 20)
    assert not set(training.observations) & set(held.observations)
    assert hold_out(data[0], 0.9, np.random.default_rng(0))[1] is None


def test_it_stops_early_on_noise_and_keeps_the_best_policy():
    data = in_episodes(noise(200, 8), np.random.default_rng(1).integers(2, size=200))
    run = tacit.train(QUICK.replace(patience=3, noise_margin=0), data=data)
    losses = [row["held_out_loss"] for row in run.metrics]
    assert run.result["held_out_loss"] == min(losses) == losses[-4]
    assert run.result["steps"] == 50 * len(losses) < 1000
    assert 0 < run.result["held_out_accuracy"] < 1


def test_for_continuous_actions_the_held_out_error_picks_the_policy():
    obs = noise(100, 6)
    data = in_episodes(obs, np.sin(obs[:, :1]))
    run = tacit.train(QUICK.replace(noise_margin=0), data=data, steps=3000)
    by_error, by_loss = (
        min(run.metrics, key=lambda row: row[name]) for name in ("held_out_error", "held_out_loss")
    )
    assert by_loss["step"] != by_error["step"]
    assert run.result["held_out_error"] == by_error["held_out_error"]


def test_actions_outside_the_bounds_are_clipped_with_a_warning():
    data = in_episodes(noise(20, 3), np.full((20, 1), 3.5))
    with pytest.warns(tacit.TacitWarning, match="20 of the data's 20 actions lie outside"):
        run = tacit.train(QUICK, "Pendulum-v1", data, steps=500, evaluations=0)
    assert run.policy.predict(data.observations[0]).item() == pytest.approx(2, abs=0.1)


def test_the_first_twentieth_of_each_episode_counts_several_times():
    counts = np.bincount(with_openings(np.array([40, 3]), 4))
    assert counts.tolist() == [4, 4] + [1] * 38 + [4, 1, 1]


@pytest.mark.parametrize(("opening", "expected"), [(1, 0.05), (19, 0.5)])
def test_openings_weigh_on_the_action_as_often_as_they_count(opening, expected):
    first = (np.arange(200) % 20 == 0)[:, None] * 1.0
    data = in_episodes(np.zeros((200, 1)), first, length=20, action_space=Box(0, 1, (1,)))
    policy = tacit.train(QUICK.replace(opening=opening, validation=0), data=data, steps=500).policy
    assert policy.predict([0]).item() == pytest.approx(expected, abs=0.02)


def test_joints_get_their_own_defaults_and_reach_their_bounds():
    obs = noise(200, 1)
    actions = np.c_[np.sign(obs), obs.clip(-1, 1) / 2, np.full(200, -1)]
    data = in_episodes(obs, actions, action_space=Box(-1, 1, (3,)))
    policy = tacit.train(QUICK, data=data, steps=2000).policy
    assert (type(policy.head), policy.torso.activation) == (SquashedGaussianHead, "silu")
    assert policy.torso.weights[0].shape == (1, 16)
    np.testing.assert_allclose(policy.predict([[0.6]]), [[1, 0.3, -1]], atol=0.05)


def test_joints_without_bounds_are_not_squashed():
    data = in_episodes(noise(20, 1), noise(20, 3), action_space=Box(-np.inf, np.inf, (3,)))
    assert type(tacit.train(QUICK, data=data, steps=50).policy.head) is GaussianHead


@pytest.mark.parametrize("hidden", [(), (5,), (5, 4)])
def test_an_ensemble_gives_the_mean_of_its_members_outputs(hidden):
    rng, rows = np.random.default_rng(0), noise(6, 3).astype("f4")
    members = [MLP.create([3, *hidden, 2], rng) for _ in range(3)]
    members = jax.tree.map(lambda leaf: leaf + rng.standard_normal(leaf.shape, "f4"), members)
    ensemble, mean = Ensemble(stacked(members)), np.mean([mlp(rows) for mlp in members], axis=0)
    with jax.default_matmul_precision("highest"):
        for given in (rows, jnp.asarray(rows)):
            np.testing.assert_allclose(ensemble(given), mean, atol=1e-5)


def test_members_differ_and_make_one_ordinary_policy(tmp_path):
    data = in_episodes(obs := noise(200, 1), obs / 2)
    run = tacit.train(QUICK.replace(members=2), data=data, steps=1000, out=tmp_path)
    policy = tacit.load_policy(tmp_path)
    first, second = policy.torso.members.weights[0]
    assert first.shape == (1, 16)
    assert np.abs(first - second).max() > 0.1
    assert policy.predict([1.0]).item() == pytest.approx(0.5, abs=0.03)
    batch = np.float32([[-1], [0.3]])
    assert exported_actions(policy, batch, tmp_path) == pytest.approx(policy.predict(batch), 1e-4)
    with pytest.raises(tacit.TacitError, match="Leave out --members"):
        tacit.train(QUICK.replace(members=2), data=data, init=run.policy)
