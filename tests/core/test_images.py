import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import tacit
from tacit.nn import images
from tacit.nn.encoder import Encoder
from tests.probes import bits


def picture(*shape):
    return Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize(
    ("space", "found"),
    [
        (picture(84, 96, 3), [(84, 96, 3)]),
        (picture(4, 84, 96), [(84, 96, 4)]),
        (picture(4, 20, 16, 3), [(20, 16, 12)]),
        (picture(16, 16), [(16, 16, 1)]),
        (picture(7, 7, 3), []),
        (picture(128), []),
        (Box(0, 1, (32, 32, 3)), [(32, 32, 3)]),
        (Box(-1, 1, (32, 32, 3)), []),
    ],
)
def test_what_counts_as_an_image(space, found):
    assert Encoder.create(space).images == found


def test_channels_can_stand_first_or_last():
    last = np.random.default_rng(0).integers(0, 256, (2, 16, 20, 3), np.uint8)
    rows = images.as_rows(picture(16, 20, 3), [last])
    assert rows[1, :3] == pytest.approx(last[1, 0, 0] / 127.5 - 1, abs=1e-6)
    assert np.array_equal(rows, images.as_rows(picture(3, 16, 20), [last.transpose(0, 3, 1, 2)]))


def test_a_layer_is_a_strided_convolution():
    rng = np.random.default_rng(0)
    stem, maps = images.Convolutions.create((16, 20, 3), rng), rng.normal(size=(2, 16, 20, 3))
    assert stem.strides == (2,)
    kernel = stem.weights[0].reshape(2, 2, 2, 2, 3, 16).transpose(0, 2, 1, 3, 4, 5)
    expected = jax.lax.conv_general_dilated(
        maps.astype("f4"),
        kernel.reshape(4, 4, 3, 16),
        (2, 2),
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    expected = np.maximum(np.asarray(expected), 0).reshape(2, -1)
    assert stem(maps.reshape(2, -1)) == pytest.approx(expected, abs=1e-2)


class Stripes(tacit.Environment):
    """A small bar lies anywhere in the picture. Is it upright?"""

    observation_space = Dict(camera=picture(2, 17, 17), battery=Box(0, 1, (1,)))
    action_space = Discrete(2)

    def reset(self, key):
        return jax.random.randint(key, (3,), jnp.array([0, 3, 3]), jnp.array([2, 14, 14]))

    def observe(self, state):
        upright, y, x = state
        down, across = jnp.abs(jnp.arange(17) - y)[:, None], jnp.abs(jnp.arange(17) - x)
        bar = (down <= 3 * upright) & (across <= 3 - 3 * upright)
        return {"camera": jnp.stack([255 * bar, 0 * bar]), "battery": jnp.ones(1)}

    def step(self, state, action, key):
        return self.reset(key), action == state[0], False


def expert(obs):
    return int(obs["camera"][0].any(axis=1).sum() > 1)


def test_a_clone_reads_pictures_that_it_never_saw(tmp_path):
    data = tacit.collect(expert, Stripes(time_limit=10), 12)
    assert data.observations["camera"].dtype == np.uint8
    run = tacit.train(tacit.BC(hidden=(16,), batch=32), Stripes(time_limit=10), data, steps=300)
    assert run.score.mean > 9
    run.policy.save(tmp_path / "policy")
    assert bits(tacit.load_policy(tmp_path / "policy")) == bits(run.policy)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["PPO", "SAC", "GAIL", "AIRL", "BAIL", "IQL"])
def test_learners_convolve_and_keep_pictures_as_bytes(name):
    algorithm, env = getattr(tacit, name)(), Stripes(time_limit=10)
    small = {"hidden": (16,), "envs": 4, "horizon": 16, "batch": 16, "replay": 500, "updates": 8}
    paths = {path: path.rpartition(".")[2] for path in algorithm.to_dict()}
    algorithm = algorithm.replace(**{p: small[key] for p, key in paths.items() if key in small})
    data = tacit.collect(expert, env, 50, noise=0.5) if algorithm.inputs.data else None
    run = tacit.train(algorithm, env, data, steps=128, evaluations=0, episodes=1)
    assert len(run.policy.torso.stems) == 1
    large = [leaf for leaf in jax.tree.leaves(run.state) if leaf.ndim > 1 and leaf.size > 100_000]
    assert all(leaf.dtype == np.uint8 for leaf in large)
