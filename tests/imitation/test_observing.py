"""Imitation from observations alone, and rewards that need no discriminator."""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from scipy import stats

import tacit
from tacit.core.errors import DataError, SettingError, SpaceError
from tacit.imitation.density import KernelDensity
from tests.probes import Corridor

QUIET = {"evaluations": 0, "episodes": 20, "progress": False}
PPO = tacit.PPO(envs=4, horizon=32, minibatch=32, hidden=(16,), learning_rate=0.005, gamma=0.9)
SAC = tacit.SAC(batch=64, hidden=(32,), learning_rate=0.003, gamma=0.9, warmup=0)


class Walk(tacit.Environment):
    """Shows the time, the place and a constant, and pays for each step to the right."""

    time_limit: int = eqx.field(static=True, default=8)
    observation_space = Box(-9, 9, (3,))
    action_space = Discrete(2)

    def reset(self, key):
        return jnp.array([0.0, 0.0, 5.0])

    def step(self, state, action, key):
        return state + jnp.array([1.0, 2.0 * action - 1, 0.0]), action, False


class NamedWalk(Walk):
    observation_space = Dict(time=Box(0, 9, (1,)), place=Box(-9, 9, (1,)))

    def observe(self, state):
        return {"time": state[:1], "place": state[1:2]}


WHOLE = tacit.load([np.c_[np.arange(9.0), np.arange(9.0), np.full(9, 5.0)]], action="none")
PLACES = tacit.load([np.arange(9.0)[:, None]], action="none")


@pytest.mark.parametrize(
    "method",
    [
        tacit.GAIL(learner=PPO),
        pytest.param(tacit.AIRL(learner=PPO), marks=pytest.mark.slow),
        pytest.param(tacit.DAC(learner=SAC), marks=pytest.mark.slow),
        pytest.param(tacit.Density(learner=PPO, of="pairs"), marks=pytest.mark.slow),
    ],
    ids=lambda method: type(method).__name__,
)
def test_it_learns_from_one_walk_without_actions(method):
    run = tacit.train(method, Walk(), WHOLE, steps=6000, **QUIET)
    assert (run.score.mean, run.config["settings"]["actions"]) == (8, False)


@pytest.mark.slow
def test_a_reward_reads_only_the_demonstrated_columns(tmp_path):
    method = tacit.AIRL(learner=PPO, columns=(1,))
    assert tacit.train(method, Walk(), PLACES, steps=6000, out=tmp_path, **QUIET).score.mean == 8
    left, right, later = tacit.load_reward(tmp_path).predict([[2, -2, 5], [2, 2, 5], [7, 2, 0]])
    assert left < right == later


@pytest.mark.parametrize("actions", [None, np.ones(8, int)], ids=["none", "unwanted"])
def test_the_policy_sees_the_keys_that_the_demonstration_lacks(actions):
    data = tacit.Episodes.from_arrays({"place": PLACES.observations[:8]}, actions)
    method = tacit.Density(learner=PPO, actions=False)
    run = tacit.train(method, NamedWalk(), data, steps=6000, **QUIET)
    assert (run.score.mean, set(run.policy.observation_space)) == (8, {"time", "place"})
    assert any("only the policy sees them: time" in note for note in run.config["notes"])


@pytest.mark.parametrize(
    ("method", "data", "error", "message"),
    [
        (tacit.BC(), WHOLE, DataError, "BC needs actions.*use dac, gail"),
        (tacit.SQIL(), WHOLE, DataError, "SQIL needs actions"),
        (tacit.PPO(), WHOLE, DataError, "PPO needs actions"),
        (tacit.GAIL(actions=True), WHOLE, DataError, "GAIL needs actions"),
        (tacit.GAIL(), PLACES, SpaceError, "give --columns"),
        (tacit.GAIL(columns=(0, 1)), PLACES, SpaceError, "the 2 --columns"),
        (tacit.GAIL(columns=(1,), actions=True), PLACES, SettingError, "--columns or --actions"),
        (tacit.GAIL(columns=(3,)), PLACES, SettingError, "from 0 to 2"),
        (tacit.Density(of="actions"), WHOLE, SettingError, "no actions"),
    ],
)
def test_what_cannot_work_is_refused_with_the_way_round(method, data, error, message):
    with pytest.raises(error, match=message):
        tacit.train(method, Walk(), data)


@pytest.mark.slow
def test_columns_are_picked_from_whole_observations():
    method = tacit.Density(learner=PPO, columns=(1,))
    whole, part = (tacit.train(method, Walk(), d, steps=128, **QUIET) for d in (WHOLE, PLACES))
    rows = [[2, -2, 5], [2, 2, 5]]
    assert whole.reward.predict(rows).tolist() == part.reward.predict(rows).tolist()


def test_no_step_is_worse_than_an_end_that_a_steady_expert_avoids():
    data = tacit.load([np.random.default_rng(0).normal(0, 0.01, (8, 3))], action="none")
    reward = tacit.train(tacit.Density(learner=PPO), Walk(), data, steps=128, **QUIET).reward
    assert reward.predict([[8, 8, 5]])[0] > reward.terminal * (1 - PPO.gamma) / PPO.gamma


def test_the_kernel_density_is_the_mean_of_gaussians():
    points, rows = np.float32([[0, 0], [1, 2]]), np.float32([[0, 1], [30, 30]])
    each = [stats.multivariate_normal(point, 0.25).logpdf(rows) for point in points]
    found = KernelDensity(points, np.float32(0.5))(rows)
    padded = KernelDensity(np.vstack([points, rows]), np.float32(0.5), np.float32(len(points)))
    np.testing.assert_allclose(padded(rows), found, rtol=1e-6)
    assert found[:, 0] == pytest.approx(np.logaddexp(*each) - np.log(2), rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("method", [tacit.SQIL(learner=SAC), tacit.Density(learner=PPO)], ids=repr)
@pytest.mark.parametrize(("action", "length"), [(0, 10), (1, 1)], ids=["stays", "leaves"])
def test_episodes_end_as_the_experts_do(method, action, length):
    env = dataclasses.replace(Corridor(), time_limit=10)
    data = tacit.collect(lambda observation: action, env, 5)
    assert tacit.train(method, env, data, steps=3000, **QUIET).score.lengths.mean() == length


@pytest.mark.parametrize(
    ("method", "data"),
    [
        (tacit.Density(learner=PPO, history=2), None),
        pytest.param(tacit.AIRL(learner=PPO, columns=(1,)), PLACES, marks=pytest.mark.slow),
    ],
    ids=["density", "airl"],
)
@pytest.mark.slow
def test_an_exported_reward_is_that_of_predict(method, data, cli, tmp_path):
    data = data or tacit.collect(lambda observation: 1, Walk(), 1)
    reward = tacit.train(method, Walk(), data, steps=512, out=tmp_path / "run", **QUIET).reward
    cli("export", tmp_path / "run" / "reward", path := tmp_path / "reward.onnx")
    obs = np.random.default_rng(0).uniform(0, 8, (4, reward.history, 3)).astype(np.float32)
    inputs = {"observation": obs[:, 0], "terminated": np.float32([0, 0, 1, 0])}
    if reward.action_encoder is None:
        expected = reward.predict(obs[:, 0], terminated=inputs["terminated"])
    else:
        inputs |= {"observation": obs, "action": np.int64([0, 1, 1, 0])}
        expected = reward.predict((obs[:, 0], obs[:, 1]), inputs["action"], inputs["terminated"])
    (found,) = onnxruntime.InferenceSession(path).run(["reward"], inputs)
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-5)
