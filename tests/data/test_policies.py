"""Policies that other programs saved."""

import base64
import io
import json
import pickle
import sys
import types
import zipfile

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import tacit
from tacit.core.errors import FileError, TacitWarning

RNG = np.random.default_rng(0)
OBS_SPACE, ACTION_SPACE = Box(-9, 9, (3,)), Box(np.float32([0, -5]), np.float32([100, -1]))
X = RNG.normal(size=(50, 3)).astype(np.float32)


def relu(x):
    return np.maximum(x, 0)


def scaled(code):
    return ACTION_SPACE.low + (code + 1) / 2 * (ACTION_SPACE.high - ACTION_SPACE.low)


@pytest.fixture
def sb3(tmp_path, monkeypatch):
    """Writes two layers as SB3 and torch would. Gives the file, and the layers as a function."""

    def rebuild(*_): ...

    torch = types.ModuleType("torch")
    torch.FloatStorage = type("FloatStorage", (), {"__module__": "torch"})
    torch._rebuild_tensor_v2 = rebuild
    rebuild.__module__, rebuild.__qualname__ = "torch", "_rebuild_tensor_v2"
    monkeypatch.setitem(sys.modules, "torch", torch)

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", torch.FloatStorage, value[1:]) if str(value)[:1] == "@" else None

        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            strides = tuple(stride // 4 for stride in value.strides)
            return rebuild, (f"@{id(value)}", 0, value.shape, strides)

    def write(names, action_space, outputs, obs_space=OBS_SPACE, inputs=3, **facts):
        rng = np.random.default_rng(1)
        sizes = [(8, inputs), (8,), (outputs, 8), (outputs,)]
        keys = [f"{name}.{part}" for name in names.split() for part in ("weight", "bias")]
        state = {k: rng.normal(size=s).astype("f4") for k, s in zip(keys, sizes, strict=True)}
        Pickler(index := io.BytesIO(), 2).dump(state)
        with zipfile.ZipFile(tensors := io.BytesIO(), "w") as archive:
            archive.writestr("archive/data.pkl", index.getvalue())
            for array in state.values():
                archive.writestr(f"archive/data/{id(array)}", array.tobytes())
        for key, space in {"observation_space": obs_space, "action_space": action_space}.items():
            space.seed(0)  # Its generator is then in the pickle, as a call that must not be made.
            facts[key] = {":serialized:": base64.b64encode(pickle.dumps(space)).decode()}
        with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
            archive.writestr("data", json.dumps(facts))
            archive.writestr("policy.pth", tensors.getvalue())
        w0, b0, w1, b1 = state.values()
        return tmp_path / "model.zip", lambda x, between: between(x @ w0.T + b0) @ w1.T + b1

    return write


PPO, SAC = "mlp_extractor.policy_net.0 action_net", "actor.latent_pi.0 actor.mu"
RELU = {"policy_kwargs": {"activation_fn": "<class 'torch.nn.modules.activation.ReLU'>"}}


@pytest.mark.parametrize(
    ("names", "action_space", "outputs", "facts", "between", "action"),
    [
        (PPO, ACTION_SPACE, 2, {}, np.tanh, lambda y: y.clip(ACTION_SPACE.low, ACTION_SPACE.high)),
        (PPO, Discrete(4), 4, RELU, relu, lambda y: y.argmax(1)),
        (PPO, MultiBinary(3), 3, {}, np.tanh, lambda y: y > 0),
        (
            PPO,
            MultiDiscrete([2, 3]),
            5,
            {},
            np.tanh,
            lambda y: np.c_[y[:, :2].argmax(1), y[:, 2:].argmax(1)],
        ),
        (SAC, ACTION_SPACE, 2, {}, relu, lambda y: scaled(np.tanh(y))),
        (
            f"{SAC}.0",
            ACTION_SPACE,
            2,
            {"use_sde": True},
            relu,
            lambda y: scaled(np.tanh(y.clip(-2, 2))),
        ),
        ("actor.mu.2 actor.mu.10", ACTION_SPACE, 2, {}, relu, lambda y: scaled(np.tanh(y))),
        ("q_net.q_net.0 q_net.q_net.2", Discrete(4), 4, {}, relu, lambda y: y.argmax(1)),
    ],
    ids=["ppo", "discrete", "binary", "multi", "sac", "sac with sde", "td3", "dqn"],
)
def test_sb3_policies_act_as_their_layers_say(
    names, action_space, outputs, facts, between, action, sb3
):
    path, network = sb3(names, action_space, outputs, **facts)
    policy = tacit.load_policy(path)
    assert policy.action_space == action_space
    np.testing.assert_allclose(policy.predict(X), action(network(X, between)), atol=1e-3)


def test_sb3_takes_a_dicts_parts_in_its_own_order(sb3):
    path, network = sb3(PPO, Box(-99, 99, (2,)), 2, Dict(a=Discrete(2), b=OBS_SPACE), inputs=5)
    actions = tacit.load_policy(path).predict({"a": np.ones(50, int), "b": X})
    np.testing.assert_allclose(actions, network(np.c_[[[0, 1]] * 50, X], np.tanh), atol=1e-4)


def test_sb3s_normaliser_is_found_beside_it(sb3):
    path, network = sb3(PPO, Box(-99, 99, (2,)), 2)
    statistics = {"mean": np.ones(3), "var": np.full(3, 0.25)}
    wrapper = {"norm_obs": True, "obs_rms": statistics, "epsilon": 0, "clip_obs": 3}
    path.with_name("vecnormalize.pkl").write_bytes(pickle.dumps(wrapper))
    with pytest.warns(TacitWarning, match="vecnormalize.pkl"):
        actions = tacit.load_policy(path).predict(X)
    np.testing.assert_allclose(actions, network((2 * X - 2).clip(-3, 3), np.tanh), atol=1e-4)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (PPO, {"activation_fn": "<class 'torch.nn.ELU'>"}, "'elu'"),
        ("features_extractor.cnn.0 action_net", {}, "Only the MLP policies"),
    ],
)
def test_other_sb3_policies_are_refused(names, options, message, sb3):
    with pytest.raises(FileError, match=message):
        tacit.load_policy(sb3(names, ACTION_SPACE, 2, policy_kwargs=options)[0])


@pytest.fixture
def weights():
    rng = np.random.default_rng(2)
    shapes = {"W0": (3, 8), "b0": 8, "W1": (8, 1), "b1": 1, "obs_mean": 3}
    arrays = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    return {**arrays, "obs_std": np.array([1, 2, 0.01]), "activation": "relu"}


@pytest.mark.parametrize(
    ("output", "action"),
    [("clip", lambda y: y.clip(-1, 1)), ("tanh", np.tanh), ("linear", lambda y: y)],
)
def test_weight_arrays(output, action, weights, tmp_path):
    np.savez(tmp_path / "a.npz", **weights, output=output)
    hidden = relu((X - weights["obs_mean"]) / weights["obs_std"] @ weights["W0"] + weights["b0"])
    expected = action(hidden @ weights["W1"] + weights["b1"])
    tacit.load_policy(tmp_path / "a.npz").save(tmp_path / "policy")
    policy = tacit.load_policy(tmp_path / "policy")
    np.testing.assert_allclose(policy.predict(X), expected, atol=1e-3)
    fitted = policy.fitted_to(OBS_SPACE, Box(-0.5, 0.5, (1,)), "a test")
    np.testing.assert_allclose(fitted.predict(X), expected.clip(-0.5, 0.5), atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"W1": np.ones((1, 8))}, r"Layer 1 has a weight \(1, 8\)"),
        ({"b0": np.full(8, np.nan)}, "not finite"),
        ({"output": "softmax"}, "softmax"),
        ({"activation": None}, "lacks activation"),
    ],
)
def test_weights_that_make_no_policy(change, message, weights, tmp_path):
    np.savez(tmp_path / "a.npz", **{k: v for k, v in (weights | change).items() if v is not None})
    with pytest.raises(FileError, match=message):
        tacit.load_policy(tmp_path / "a.npz")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "env", "episodes", "least"),
    [
        ("sb3_ppo_CartPole-v1.zip", "CartPole-v1", 10, 500),
        ("sb3_ppo_Pendulum-v1.zip", "Pendulum-v1", 50, -220),
        ("hopper.npz", "Hopper-v5", 1, 3600),
    ],
)
def test_published_experts_earn_their_returns(name, env, episodes, least, shared_data):
    policy = tacit.load_policy(shared_data / "experts" / name)
    assert tacit.evaluate(policy, env, episodes).mean >= least
