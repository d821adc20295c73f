import json

import gymnasium
import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector.utils import batch_space

import tacit
from tacit.core.storage import FORMAT_VERSION
from tests.probes import ANSWERS, CUES, exported_actions


def lively(obs_space, action_space, **options):
    """A policy whose actions depend on what it sees, and often leave their bounds."""
    rng, many = np.random.default_rng(0), batch_space(obs_space, 50)
    many.seed(0)
    examples = (many.sample(), None)
    policy = tacit.Policy.create(obs_space, action_space, (8, 8), rng, examples=examples, **options)
    params = jax.tree.map(lambda w: w + 0.3 * rng.standard_normal(w.shape, "f4"), policy.params)
    return policy.with_params(params), many.sample()


@pytest.mark.parametrize(
    ("obs_space", "action_space"),
    [
        (Box(-5, 50, (3,), np.float64), ANSWERS["box"][0]),
        (Box(-1, 1, (2, 2)), Box(-3, 3, (2, 2), np.int64)),
        (CUES["discrete"][0], ANSWERS["discrete"][0]),
        (CUES["nested"][0], MultiDiscrete([3, 2], start=[1, 5])),
        (Box(0, 255, (3, 17, 20), np.uint8), MultiBinary(3)),
        (Dict(action_mask=MultiBinary(9), observation=Box(0, 1, (2,))), Discrete(9)),
    ],
)
def test_an_exported_policy_acts_as_predict_does(obs_space, action_space, tmp_path):
    policy, observations = lively(obs_space, action_space)
    expected = policy.predict(observations)
    assert len(np.unique(expected, axis=0)) > 1
    assert exported_actions(policy, observations, tmp_path) == pytest.approx(expected, abs=1e-3)


def test_the_command_exports_a_squashed_policy_for_any_batch(cli, tmp_path):
    options = {"activation": "silu", "squash": True, "state_dependent_std": True}
    policy, observations = lively(Box(-1, 1, (3,)), Box(-2, 6, (1,)), **options)
    policy.save(tmp_path / "policy")
    command = ("export", tmp_path / "policy", out := tmp_path / "policy.onnx")
    assert cli(*command).status == 0
    session = onnxruntime.InferenceSession(out)
    for batch in (observations[:1], observations):
        (actions,) = session.run(["action"], {"observation": batch})
        assert actions == pytest.approx(policy.predict(batch), abs=1e-5)
    assert json.loads(onnx.load(out).metadata_props[0].value)["format_version"] == FORMAT_VERSION
    assert "--overwrite" in cli(*command).err
    assert "name the file a.onnx" in cli(*command[:2], tmp_path / "a.pt").err


def test_the_adapter_answers_the_call_that_evaluate_policy_makes():
    env = gymnasium.make("CartPole-v1")
    policy, obs = lively(Box(-1, 1, (4,)), env.action_space)
    options = {"state": None, "episode_start": np.ones(50, bool), "deterministic": True}
    actions, state = tacit.AsSB3(policy).predict(obs, **options)
    assert (actions.tolist(), state) == (policy.predict(obs).tolist(), None)
