import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import tacit
from tacit.core import seeds
from tacit.envs import factory
from tacit.envs.host.host_vec import HostVecEnv
from tacit.nn.agent import Memoryless
from tests.probes import stop_at

every_mode = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)


class Countdown(gymnasium.Env):
    """Shows its step and the last action, and earns 1. Odd lengths terminate, and even are cut."""

    observation_space, action_space = Box(0, 100, (2,)), Discrete(2, start=1)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0, 0]), {}

    def step(self, action):
        assert action in self.action_space
        self.time += 1
        over, odd = self.time == self.length, self.length % 2 == 1
        return np.float32([self.time, action]), 1.0, over and odd, over and not odd, {}


def vector(mode, *lengths):
    return SyncVectorEnv([functools.partial(Countdown, n) for n in lengths], autoreset_mode=mode)


@every_mode
def test_a_reset_is_never_a_step_and_an_end_keeps_its_own_observation(mode):
    envs = HostVecEnv.open(factory.resolve(vector(mode, 1, 2, 5)), 3)
    envs.reset(seeds.key(0))
    agent = Memoryless(lambda obs, rng: rng.integers(1, 3, len(obs)))
    for round in range(20):
        *_, steps = envs.rollout(None, agent, None, 4, seeds.key(round))
        time = np.arange(4 * round, 4 * round + 4)[:, None] % [1, 2, 5]
        assert steps.observation[..., 0].tolist() == time.tolist()
        assert steps.next_observation.tolist() == np.stack([time + 1, steps.action], -1).tolist()
        assert steps.terminated.tolist() == (time == [0, -1, 4]).tolist()
        assert steps.truncated.tolist() == (time == [-1, 1, -1]).tolist()
        assert (steps.reward == 1).all()
    assert np.bincount(envs._spare[0][0] if envs._spare else [0]).max() < 15


@every_mode
def test_short_episodes_are_not_counted_more_often(mode):
    env = vector(mode, *range(1, 11))
    policy = tacit.Policy.create(
        Countdown.observation_space, Countdown.action_space, (), np.random.default_rng(0)
    )
    assert tacit.evaluate(policy, env, 20).mean == 5.5
    assert tacit.evaluate(lambda _: 2, env, 3).mean == 1  # A function sees the first copy alone.


@pytest.mark.slow
def test_ppo_learns_in_gymnasiums_own_vectorised_cartpole_and_resumes(tmp_path):
    env = gymnasium.make_vec("CartPole-v1", 16)
    options = {"steps": 30_000, "episodes": 16, "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        tacit.train(tacit.PPO(), env, **options, callback=stop_at(4096))
    with pytest.warns(tacit.TacitWarning, match="New episodes start"):
        run = tacit.train(tacit.PPO(), env, **options, resume=True)
    assert (run.result["path"], env.closed) == ("host", False)
    assert run.score.mean > 150
