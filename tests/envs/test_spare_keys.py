"""An environment may have more Dict keys than the data or the policy."""

import functools

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from gymnasium.vector import SyncVectorEnv

import tacit
from tacit.core import spaces
from tacit.envs import factory

LINE = Box(-1, 1, (1,))
BRIEF = {"evaluations": 0, "episodes": 4}


class Signs(tacit.Environment):
    """The sign of the `cue` in `arm` is the right action. The other keys are of no use."""

    observation_space = Dict(arm=Dict(cue=LINE, heat=LINE), camera=Box(0, 255, (16, 16), np.uint8))
    action_space = Discrete(2)

    def reset(self, key):
        return jax.random.rademacher(key, (1,), jnp.float32)

    def observe(self, cue):
        return {"arm": {"cue": cue, "heat": jnp.zeros(1)}, "camera": jnp.zeros((16, 16), "uint8")}

    def step(self, cue, action, key):
        return self.reset(key), (cue[0] > 0) == action, False


ENV = Signs(time_limit=5)


def on_host():
    return factory.resolve(ENV).make()


def demonstrations(**more):
    cues = np.random.default_rng(0).choice([-1.0, 1.0], (200, 1))
    obs, ends = {"arm": {"cue": cues}, **more}, np.arange(200) % 5 == 4
    return tacit.Episodes.from_arrays(obs, (cues[:, 0] > 0).astype(int), truncations=ends)


@functools.cache
def cloned(history):
    return tacit.train(tacit.BC(history=history), ENV, demonstrations(), steps=400, **BRIEF)


def test_a_run_drops_the_keys_that_its_data_lacks_and_says_so():
    run = cloned(1)
    assert run.policy.observation_space == Dict(arm=Dict(cue=LINE))
    assert run.score.mean == 5
    assert sum(note.endswith(": arm/heat, camera.") for note in run.config["notes"]) == 1


@pytest.mark.parametrize("history", [1, 2])
@pytest.mark.parametrize("env", [ENV, on_host])
def test_a_policy_plays_there_and_the_whole_observation_is_collected(history, env):
    data = tacit.collect(cloned(history).policy, env, 3)
    assert data.returns.tolist() == [5] * 3
    assert data.observations["camera"].shape == (15, 16, 16)


def test_a_policy_takes_the_whole_dict():
    env, controller = on_host(), cloned(2).policy.controller()
    obs, _ = env.reset(seed=0)
    for _ in range(5):
        action = controller.act(obs)
        assert cloned(1).policy.predict(obs) == action
        obs, reward, *_ = env.step(action)
        assert reward == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "env", [ENV, on_host, lambda: SyncVectorEnv([on_host] * 2)], ids=["compiled", "host", "vector"]
)
def test_a_learner_that_acts_goes_on_from_such_a_policy(env):
    ppo = tacit.PPO(envs=2, horizon=16)
    run = tacit.train(ppo, env, init=cloned(1).policy, steps=32, **BRIEF)
    assert (run.policy.observation_space, run.score.mean) == (Dict(arm=Dict(cue=LINE)), 5)


def test_a_key_that_the_environment_lacks_is_taken_for_a_slip():
    with pytest.raises(tacit.TacitError, match="doesn't fit Signs"):
        tacit.train(tacit.BC(), ENV, demonstrations(img=np.zeros((200, 16, 16), np.uint8)))


def test_a_policy_still_needs_all_of_its_own_keys():
    env = gymnasium.wrappers.FilterObservation(on_host(), ["camera"])
    with pytest.raises(tacit.TacitError, match="policy's observations"):
        tacit.evaluate(cloned(1).policy, env, 1)


def test_an_action_mask_is_never_dropped():
    space = Dict(cue=LINE, heat=LINE, action_mask=MultiBinary(2))
    assert set(spaces.narrowed(space, Dict(cue=LINE))) == {"action_mask", "cue"}
