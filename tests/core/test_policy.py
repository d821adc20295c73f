import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import tacit
from tacit.nn.distributions import Categorical, Gaussian
from tacit.nn.encoder import Encoder
from tacit.nn.layers import activate
from tacit.nn.torsos import MLP

OBS_SPACE = Dict(speed=Box(-9, 9, (2,)), gear=Discrete(3))


def policy(obs_space=OBS_SPACE, action_space=Box(-2, 2, (2,)), **options):  # noqa: B008
    made = tacit.Policy.create(obs_space, action_space, (8,), np.random.default_rng(0), **options)
    return made.replace(torso=made.torso.rescaled(300, 0))


def test_categorical_by_hand():
    distribution = Categorical(jnp.log(jnp.array([[[0.25, 0.75], [0.5, 0.5]]])))
    assert distribution.log_prob(jnp.array([[1, 0]])).item() == pytest.approx(np.log(0.375))
    assert distribution.entropy().item() == pytest.approx(0.562335 + 0.693147, rel=1e-5)


def test_gaussian_by_hand():
    distribution = Gaussian(jnp.array([[1.0]]), jnp.log(jnp.array([2.0])))
    assert distribution.log_prob(jnp.array([[3.0]])).item() == pytest.approx(-2.112086, rel=1e-5)
    assert distribution.entropy().item() == pytest.approx(2.112086, rel=1e-5)


@pytest.mark.parametrize("key", [jax.random.key(0), np.random.default_rng(0)], ids=["jax", "numpy"])
def test_samples_follow_the_distribution(key):
    choices = Categorical(np.log(np.tile([[[0.2, 0.8]]], (5000, 1, 1)))).sample(key)
    numbers = Gaussian(np.full((5000, 1), 3.0), np.log([0.5])).sample(key)
    assert choices.mean() == pytest.approx(0.8, abs=0.02)
    assert (numbers.mean(), numbers.std()) == pytest.approx((3, 0.5), abs=0.03)


@pytest.mark.parametrize(
    "action_space",
    [
        Box(0, 5, (2, 2), np.int64),
        Box(-1, 1, ()),
        Discrete(3, start=-1),
        MultiDiscrete([3, 2]),
        MultiBinary(3),
    ],
    ids=str,
)
def test_predict_gives_actions_of_the_space_for_one_observation_or_many(action_space):
    actor, batch = policy(Box(-9, 9, (2,)), action_space), np.linspace(-9, 9, 100).reshape(50, 2)
    actions = actor.predict(batch, deterministic=False, seed=0)
    assert actions.shape == (50, *action_space.shape)
    assert all(actor.predict(row.tolist()) in action_space for row in batch)
    assert all(actions[row, ...] in action_space for row in range(50))
    assert np.array_equal(actions, actor.predict(batch, deterministic=False, seed=0))


def test_numpy_and_compiled_code_agree():
    actor = policy()
    batch = {"speed": np.float32([[1, 2], [-3, 0.5]]), "gear": np.int32([2, 0])}
    with jax.default_matmul_precision("highest"):
        compiled = jax.jit(tacit.Policy.mode)(actor, batch)
    np.testing.assert_allclose(actor.mode(batch), compiled, atol=1e-4)


def test_dict_keys_may_come_in_any_order_and_a_missing_one_is_named():
    actor = policy()
    one, other = {"speed": [0.1, 0.2], "gear": 1}, {"gear": 1, "speed": [0.1, 0.2]}
    assert np.array_equal(actor.predict(one), actor.predict(other))
    for key in one:
        with pytest.raises(tacit.TacitError, match=f"'{key}' is missing"):
            actor.predict({k: v for k, v in one.items() if k != key})


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"speed": [1, 2, 3], "gear": 0}, r"shape \(3,\)"),
        ({"speed": [1, np.nan], "gear": 0}, "column 1.*not finite"),
        ({"speed": [1, 2], "gear": 3}, r"Discrete\(3\)"),
        ({"speed": ["a", "b"], "gear": 0}, "real numbers"),
    ],
)
def test_predict_says_what_is_wrong_with_an_observation(observation, message):
    with pytest.raises(tacit.TacitError, match=message):
        policy().predict(observation)


@pytest.mark.parametrize(
    ("obs_space", "listed"),
    [
        (Tuple([Discrete(5), Discrete(5)]), [(1, 2), (3, 4)]),
        (Tuple([Discrete(5), Box(0, 9, (2,))]), [(1, [2, 3]), (3, [4, 5]), (0, [6, 7])]),
        (OBS_SPACE, [{"speed": [1, 2], "gear": 0}, {"speed": [3, 4], "gear": 2}]),
        (Box(0, 9, (1,)), [1.0, 2.0, 3.0]),
    ],
    ids=["as many tuples as parts", "tuples", "dicts", "a column"],
)
def test_a_list_of_observations_is_a_batch(obs_space, listed):
    actor = policy(obs_space, Box(-99, 99, (2,)))
    each = [actor.predict(observation) for observation in listed]
    np.testing.assert_allclose(actor.predict(listed), each, atol=1e-3)


@pytest.mark.parametrize(("own", "other"), [((), (1,)), ((1,), ())])
@pytest.mark.parametrize("widen", [False, True])
def test_a_number_fits_an_array_of_one_number(own, other, widen):
    actor = policy(Box(-9, 9, own), Box(-99, 99, own))
    fitted = actor.fitted_to(Box(-9, 9, other), Box(-99, 99, other), "there", widen=widen)
    action = fitted.mode(np.full((1, *other), 0.5, "f4"))
    assert action.shape == (1, *other)
    assert action.item() == actor.predict(0.5).item()


def test_a_choice_is_no_action_of_a_box_of_one_number():
    with pytest.raises(tacit.TacitError, match=r"actions are Discrete\(2\)"):
        policy(OBS_SPACE, Discrete(2)).fitted_to(OBS_SPACE, Box(-1, 1, (1,)), "there")


@pytest.mark.parametrize(("action", "message"), [(None, "action too"), ([0, 1], "1, not 2")])
def test_a_reward_says_which_actions_it_lacks(action, message):
    encoder, network = Encoder.create(Discrete(2)), MLP.create([4, 1], np.random.default_rng(0))
    with pytest.raises(tacit.TacitError, match=message):
        tacit.Reward(encoder, encoder, network, np.float32(0)).predict(0, action)


def test_the_only_legal_action_is_taken_with_finite_entropy_and_gradients():
    actor = policy(Dict(observation=Box(-9, 9, (1,)), action_mask=MultiBinary(3)), Discrete(3))
    batch = {"observation": jnp.ones((3, 1)), "action_mask": jnp.eye(3, dtype=int)}
    assert actor.predict(batch, deterministic=False).tolist() == [0, 1, 2]
    entropy, gradient = jax.value_and_grad(
        lambda params: actor.with_params(params).distribution(batch).entropy().sum()
    )(actor.params)
    assert entropy == 0
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_a_normalising_policy_acts_alike_in_a_new_process(tmp_path):
    obs = np.random.default_rng(0).normal([100, 0], [10, 0.01], (20, 2)).astype("f4")
    actor = policy(Box(-np.inf, np.inf, (2,)), Box(-50, 50, (2,)), examples=(obs, obs))
    actor.save(tmp_path / "p")
    program = f"import tacit; print(tacit.load_policy('p').predict({obs.tolist()}).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert json.loads(printed) == actor.predict(obs).tolist()


def edit_header(path, change):
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["tacit"])
    change(header)
    arrays = {name: array.copy() for name, array in safetensors.numpy.load_file(path).items()}
    safetensors.numpy.save_file(arrays, path, {"tacit": json.dumps(header)})


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged or cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-2] + b"zz"), "checksum"),
        (lambda path: path.write_text("hello"), "policy"),
        (lambda path: path.unlink(), "no file"),
        (lambda path: edit_header(path, lambda h: h.update(format_version=99)), "Upgrade"),
        (
            lambda path: edit_header(path, lambda h: h["content"].update(module="os.system")),
            "damaged",
        ),
    ],
)
def test_a_bad_policy_file_gets_a_clear_error(harm, message, tmp_path):
    policy().save(tmp_path / "p")
    harm(tmp_path / "p")
    with pytest.raises(tacit.TacitError, match=message):
        tacit.load_policy(tmp_path / "p")


@pytest.mark.parametrize("xp", [np, jnp])
def test_silu_by_hand(xp):
    rows = xp.asarray(np.float32([-1000, 0, np.log(3), 1000]))
    assert activate("silu", rows).tolist() == pytest.approx([0, 0, 0.75 * np.log(3), 1000])
