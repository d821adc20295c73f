import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tacit.core import spaces
from tacit.envs import factory, registration

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")

PUMP = {
    "Acrobot-v1": lambda seen: 2 * int(seen[5] > 0),
    "MountainCar-v0": lambda seen: 2 * int(seen[1] >= 0),
    "MountainCarContinuous-v0": lambda seen: np.float32([0.9 if seen[1] >= 0 else -0.9]),
}
"""Random actions don't reach these goals."""


@pytest.mark.parametrize("name", [*registration.TWINS, "Pendulum-v1,g=3.5"])
def test_a_twin_takes_gymnasiums_steps(name):
    found = factory.resolve(name)
    twin, real = found.compiled, found.make()
    assert (twin.observation_space, twin.action_space) == (
        real.observation_space,
        real.action_space,
    )
    assert twin.time_limit == real.spec.max_episode_steps

    @jax.jit
    def step(state, action):
        state, reward, terminated = twin.step(state, action, jax.random.key(0))
        return twin.observe(state), reward, terminated

    real.action_space.seed(0)
    seen, terminations = real.reset(seed=0)[0], 0
    for count in range(1500):
        pumped = name in PUMP and count % 8
        action = PUMP[name](seen) if pumped else real.action_space.sample()
        ours = step(np.float32(real.unwrapped.state), spaces.clip(twin.action_space, action))
        seen, reward, terminated, truncated, _ = real.step(action)
        np.testing.assert_allclose(ours[0], seen, atol=1e-4, rtol=1e-4)
        assert (ours[1], ours[2]) == (pytest.approx(reward, abs=1e-4), terminated)
        terminations += terminated
        if terminated or truncated:
            seen, _ = real.reset()
    assert terminations or name.startswith("Pendulum")


@pytest.mark.parametrize("name", registration.TWINS)
def test_a_twin_starts_where_gymnasium_does(name):
    found = factory.resolve(name)
    ours, real = (
        jax.vmap(found.compiled.reset)(jax.random.split(jax.random.key(0), 2000)),
        found.make(),
    )
    theirs = np.array([(real.reset(seed=seed), real.unwrapped.state)[1] for seed in range(2000)])
    levels = [0, 0.25, 0.5, 0.75, 1]
    gap = np.abs(np.quantile(ours, levels, axis=0) - np.quantile(theirs, levels, axis=0))
    assert np.all(gap <= 0.05 * np.ptp(theirs, axis=0))


def test_an_option_that_the_twin_lacks_takes_the_host_path():
    assert factory.resolve("CartPole-v1,sutton_barto_reward=true").compiled is None
    assert factory.resolve("CartPole-v1,max_episode_steps=7").compiled.time_limit == 7
    assert factory.resolve("gymnasium.envs:CartPole-v1").compiled is not None


@pytest.mark.filterwarnings("ignore:.*Box observation space")
def test_fixed_cartpole_lasts_500_steps_and_pays_only_while_the_pole_is_up():
    env = gymnasium.make("tacit/FixedCartPole-v0")
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=0)
    _, rewards, terminated, truncated, _ = zip(*(env.step(0) for _ in range(500)), strict=True)
    assert 7 <= sum(rewards) <= 10
    assert (any(terminated), truncated.index(True)) == (False, 499)
