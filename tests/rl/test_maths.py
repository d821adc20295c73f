import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Discrete

from tacit.data.buffer import Buffer
from tacit.nn.encoder import Encoder
from tacit.nn.torsos import Architecture
from tacit.rl import optimiser
from tacit.rl.critic import Critic
from tacit.rl.ppo import clipped_surrogate
from tacit.rl.returns import discounted_sums, generalised_advantages


def flags(*values):
    return jnp.array(values, bool)


def test_sums_stop_at_an_episodes_end():
    sums = discounted_sums(jnp.array([1.0, 1, 1, 5]), flags(0, 0, 1, 1), 0.5)
    assert sums.tolist() == [1.75, 1.5, 1, 5]


def test_the_discount_runs_along_time_and_not_along_objectives():
    assert discounted_sums(jnp.array([[1.0, 2], [1, 2]]), flags(0, 1), 0.5)[0].tolist() == [1.5, 3]


def test_advantages_bootstrap_at_a_truncation_and_not_at_a_termination():
    advantages = generalised_advantages(
        rewards=jnp.ones(4),
        values=jnp.array([2.0, 4, 2, 4]),
        next_values=jnp.array([4.0, 10, 4, 10]),
        terminated=flags(0, 1, 0, 0),
        truncated=flags(0, 0, 0, 1),
        gamma=0.5,
        gae_lambda=0.5,
    )
    assert advantages.tolist() == [1 - 0.75, -3, 1 + 0.5, 2]


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss"), [(2, 1, -1.2), (0.5, 1, -0.5), (2, -1, 2), (0.5, -1, 0.8)]
)
def test_the_surrogate_is_clipped_only_where_it_would_gain(ratio, advantage, loss):
    assert clipped_surrogate(jnp.log(ratio), jnp.array(advantage), 0.2) == pytest.approx(loss)


def test_new_units_move_the_critics_values_by_their_mean_error_alone():
    features, encoder = jnp.eye(3), Encoder.create(Discrete(3))
    critic = Critic.create(encoder, Architecture(()), np.random.default_rng(0))
    critic = jax.tree.map(lambda leaf: leaf + 1, critic)
    adapted = critic.adapted(jnp.array([12.0, 42.0]), jnp.array([10.0, 50.0]))
    assert adapted.scale > 5 * critic.scale
    np.testing.assert_allclose(adapted(features), critic(features) + 3, rtol=1e-2)


@pytest.mark.parametrize(
    ("rows", "size", "shape"), [(12, 4, (3, 4)), (13, 4, (3, 4)), (3, 64, (1, 3))]
)
def test_a_pass_visits_no_row_twice(rows, size, shape):
    passes = np.array(optimiser.shuffled(jax.random.key(0), rows, 40, size)).reshape(40, *shape)
    assert all(len(np.unique(each)) == each.size for each in passes)
    assert set(passes[:, 0].ravel()) == set(range(rows))


def test_adams_first_steps_have_the_length_of_the_rate():
    weights = {"a": jnp.array([1.0, -1.0])}
    moved, _, metric = optimiser.descend(
        lambda w, x: (w["a"] @ jnp.array([5.0, -0.1]), x),
        weights,
        optimiser.init(weights),
        jnp.array([1.0, 3.0]),
        rate=0.1,
    )
    assert (*moved["a"], metric) == pytest.approx((0.8, -0.8, 2), abs=1e-4)


def test_a_buffer_keeps_the_newest_rows_and_draws_only_real_ones():
    def drawn(buffer):
        return set(buffer[buffer.draw(jax.random.key(0), 200)].tolist())

    buffer = Buffer.empty(np.zeros(1, "i4"), 4).add(jnp.array([1, 2, 3]))
    assert drawn(buffer) == {1, 2, 3}
    assert drawn(buffer.add(jnp.array([4, 5]))) == {2, 3, 4, 5}
    assert drawn(buffer.add(jnp.arange(10, 20))) == {16, 17, 18, 19}
