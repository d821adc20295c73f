"""What a simulator returns is checked against its space, however it is stepped."""

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import VectorEnv

import tacit
from tacit.core import trees
from tacit.core.errors import EnvError
from tacit.envs import factory

IMAGE, BYTES = Box(0, 255, (3, 16, 16), np.uint8), Box(0, 255, (1,), np.uint8)
LINE = Box(-1, 1, (2,))
MISFITS = [
    (IMAGE, np.zeros((16, 16, 3), np.uint8), r"Box\(3, 16, 16\)"),
    (BYTES, np.array([0.7]), r"Box\(1,\) in \[0, 255\]: 0.7"),
    (BYTES, np.array([300]), r"Box\(1,\) in \[0, 255\]: 300"),
    (Discrete(5), 5, r"Discrete\(5\): 5"),
    (Discrete(5), -1, r"Discrete\(5\): -1"),
    (Discrete(5), 2.7, r"Discrete\(5\): 2.7"),
    (Discrete(5, start=1), 0, r"Discrete\(5, start=1\): 0"),
    (MultiDiscrete([2, 4]), np.array([3, 1]), r"MultiDiscrete\(\[2 4\]\): 3"),
    (Dict(on=MultiBinary(2)), {"on": np.array([0, 2])}, r"on: MultiBinary\(2\)\): 2"),
    (Tuple([Box(0, 1, (2, 3))]), (np.zeros((3, 2)),), r"Box\(2, 3\)"),
]


def single(space, obs, reward=0.0, terminated=True, truncated=False):
    class Fixed(gymnasium.Env):
        observation_space, action_space = space, Discrete(2)

        def reset(self, *, seed=None, options=None):
            return space.sample(), {}

        def step(self, action):
            return obs, reward, terminated, truncated, {}

    return Fixed


def vector(space, obs, reward=0.0, terminated=True, truncated=False):
    class Fixed(VectorEnv):
        single_observation_space, single_action_space, num_envs = space, Discrete(2), 2

        def reset(self, *, seed=None, options=None):
            return trees.stack(2 * [space.sample()]), {}

        def step(self, actions):
            return trees.stack(2 * [obs]), 2 * [reward], 2 * [terminated], 2 * [truncated], {}

    return Fixed()


def compiled(space, obs, reward=0.0, terminated=True, base=tacit.Environment):
    class Fixed(base):
        observation_space, action_space = space, Discrete(2)

        def reset(self, key):
            return jnp.int32(0)

        def turn(self, state):
            return state % 2

        def view(self, state, seat):
            return obs

        def observe(self, state):
            return obs

        def step(self, state, action, key):
            return state + 1, reward, terminated

    return Fixed()


def game(*arguments, **options):
    return compiled(*arguments, **options, base=tacit.Game)


def untrained(env):
    found = factory.resolve(env)
    spaces = found.observation_space, found.action_space
    return tacit.Policy.create(*spaces, (), np.random.default_rng(0))


@pytest.mark.parametrize("kind", [single, vector, compiled, game])
@pytest.mark.parametrize(("space", "obs", "message"), MISFITS)
def test_an_observation_outside_its_space_is_refused(kind, space, obs, message):
    env = kind(space, obs)
    with pytest.raises(EnvError, match=f"Fixed.*{message}"):
        tacit.evaluate(lambda obs: 0, env, 1)
    if kind is compiled:
        with pytest.raises(EnvError, match=f"Fixed.*{message}"):
            tacit.evaluate(untrained(env), env, 1)


def test_a_worker_refuses_it_too():
    with pytest.raises(EnvError, match=r"Discrete\(5\): 5"):
        tacit.train(tacit.PPO(envs=2), single(Discrete(5), 5), steps=1, workers=1)


@pytest.mark.parametrize("kind", [single, vector, compiled, game])
@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"obs": np.array([1j, 0])}, "real numbers"),
        ({"reward": None}, "real numbers"),
        ({"reward": "1"}, "real numbers"),
        ({"reward": 1j}, "real numbers"),
        ({"terminated": 0.5}, "0.5.* as terminated"),
        ({"terminated": "False"}, "terminated"),
        ({"terminated": np.array([True, True])}, "terminated"),
    ],
)
def test_numbers_and_flags_of_the_wrong_kind_are_refused(kind, wrong, message):
    env = kind(LINE, **{"obs": np.zeros(2)} | wrong)
    with pytest.raises(EnvError, match=message):
        tacit.evaluate(untrained(env), env, 1)


@pytest.mark.parametrize("kind", [single, vector])
def test_an_info_in_the_place_of_a_flag_is_refused(kind):
    with pytest.raises(EnvError, match="as truncated"):
        tacit.evaluate(lambda obs: 0, kind(LINE, [0, 0], truncated={"lives": 1}), 1)


@pytest.mark.parametrize("kind", [single, vector, compiled])
@pytest.mark.parametrize(
    ("space", "obs", "kept"),
    [
        (LINE, [0.5, 1], [0.5, 1]),
        (LINE, np.float64([[7, -9]]), [7, -9]),
        (Box(0, 9, (4,)), np.array([[1, 2], [3, 4]]), [1, 2, 3, 4]),
        (Discrete(5), np.array([4]), 4),
        (Discrete(5), 2.0, 2),
        (BYTES, 255.0, [255]),
        (MultiBinary(2), [True, False], [1, 0]),
    ],
)
def test_harmless_forms_work(kind, space, obs, kept):
    env = kind(space, obs, reward=np.array([2]), terminated=np.array([1.0]))
    data = tacit.collect(untrained(env), env, 1)
    assert (data.final_observations.tolist(), data.returns.tolist()) == ([kept], [2])
