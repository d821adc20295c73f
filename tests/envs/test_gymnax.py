import gymnax
import jax
import numpy as np
import pytest

import tacit
from tacit.envs import factory


def untrained(env):
    found = factory.resolve(env)
    spaces = (found.observation_space, found.action_space)
    return tacit.Policy.create(*spaces, (), np.random.default_rng(0))


def test_the_time_limit_truncates_and_a_fall_terminates():
    env, params = gymnax.make("CartPole-v1")
    policy, short = untrained(env), (env, params.replace(max_steps_in_episode=4))
    cut, fallen = (tacit.collect(policy, each, 5) for each in (short, env))
    assert (cut.lengths.tolist(), cut.terminated.any()) == ([4] * 5, False)
    assert fallen.terminated.all()
    assert (np.abs(fallen.final_observations[:, [0, 2]]) > [2.4, 0.209]).any(axis=1).all()


def test_steps_are_those_of_gymnax():
    found, key = factory.resolve("gymnax/Pendulum-v1,g=5"), jax.random.key(0)
    env, params = gymnax.make("Pendulum-v1")
    state, torque = found.compiled.reset(key), np.float32([1.5])
    moved, reward, _ = found.compiled.step(state, torque, key)
    seen, _, paid, *_ = env.step(key, state[1], torque, params.replace(g=5))
    assert found.compiled.observe(moved).tolist() == pytest.approx(seen.tolist(), abs=1e-6)
    assert (float(reward), found.time_limit) == (pytest.approx(float(paid)), 200)


@pytest.mark.slow
def test_ppo_learns_on_the_compiled_path():
    run = tacit.train(tacit.PPO(), "gymnax/CartPole-v1", steps=100_000, evaluations=0)
    assert run.result["path"] == "compiled"
    assert run.score.mean > 400


@pytest.mark.parametrize(
    ("name", "message"), [("CartPol-v1", "'CartPole-v1'"), ("CartPole-v1,gravty=1", "'gravity'")]
)
def test_a_misspelling_is_named(name, message):
    with pytest.raises(tacit.TacitError, match=f"Did you mean {message}"):
        factory.resolve(f"gymnax/{name}")
