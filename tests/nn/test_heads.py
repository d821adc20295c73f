"""A head's draws, its density and its cloning loss describe one distribution."""

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import tacit
from tacit.nn.distributions import SquashedGaussian
from tacit.nn.heads import LEAST_CLONED_STD, head_for

BOUNDS = Box(-1, 1, (1,))


def squashed(mean, std):
    return SquashedGaussian(np.float32([[mean]]), np.log(np.float32([std])))


def test_a_squashed_density_by_hand():
    """At tanh 1, one deviation from the mean: N(1; 0, 1) / (1 − tanh² 1) = 0.24197 / 0.41997."""
    found = squashed(0, 1).log_prob(np.tanh(np.float32([[1]])))
    assert np.exp(found) == pytest.approx([0.57616], 1e-4)


@pytest.mark.parametrize(("mean", "std"), [(0, 1), (1.1, 0.14), (-2, 0.5)])
def test_a_squashed_density_integrates_to_one_and_gives_the_entropy(mean, std):
    grid = np.linspace(-0.9999, 0.9999, 200_001, dtype=np.float32)
    log_density = np.asarray(squashed(mean, std).log_prob(grid[:, None]), float)
    assert np.trapezoid(np.exp(log_density), grid) == pytest.approx(1, abs=2e-3)
    entropy = -np.trapezoid(np.exp(log_density) * log_density, grid)
    assert squashed(mean, std).entropy() == pytest.approx([entropy], abs=5e-3)


def test_a_saturated_action_has_the_mass_of_the_tail():
    assert np.exp(squashed(5, 1).log_prob(np.float32([[1]]))) == pytest.approx([0.5], abs=1e-2)


def test_a_squashed_clone_draws_as_its_data_does():
    rng = np.random.default_rng(0)
    obs, actions = rng.normal(size=(2000, 1)), rng.normal(0.8, 0.05, (2000, 1))
    data = tacit.Episodes.from_arrays(obs, actions, action_space=BOUNDS)
    policy = tacit.train(tacit.BC(squash=True, hidden=(8,)), data=data, steps=3000).policy
    drawn = policy.predict(obs, deterministic=False, seed=0)
    assert (np.median(drawn), drawn.std()) == pytest.approx((0.8, 0.05), abs=0.006)
    grid = np.linspace(-0.999, 0.999, 4001, dtype=np.float32)
    density = np.exp(policy.log_prob(np.zeros((len(grid), 1), "f4"), grid[:, None]))
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-2)


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize("state_dependent", [False, True])
def test_the_floor_of_the_spread_holds_and_passes_a_gradient(squash, state_dependent):
    head = head_for(BOUNDS, log_std=-9.0, squash=squash)
    head = head.with_state_dependent_std() if state_dependent else head
    outputs = np.zeros((1, head.inputs), np.float32)
    assert np.exp(head.with_std(least=0.15).distribution(outputs).log_std) == pytest.approx(0.15)

    def loss(log_std, action):
        return head.with_params(log_std).loss(jax.numpy.asarray(outputs), None, action).sum()

    floor = np.log(LEAST_CLONED_STD * np.sqrt(2 * np.pi))
    assert loss(head.params, np.zeros((1, 1))) == pytest.approx(floor, 1e-4)
    assert jax.grad(loss)(head.params, np.full((1, 1), 0.5)) < 0


@pytest.mark.slow
def test_forward_and_reverse_derivatives_agree_through_narrow_layers():
    policy = tacit.Policy.create(Box(-1, 1, (4,)), Discrete(2), (8,), np.random.default_rng(0))
    policy, obs = jax.device_put(policy), jax.numpy.arange(12.0).reshape(3, 4) / 12

    def logits(params, obs):
        return policy.with_params(params).distribution(obs).logits

    forward, reverse = (d(logits, (0, 1))(policy.params, obs) for d in (jax.jacfwd, jax.jacrev))
    for one, other in zip(jax.tree.leaves(forward), jax.tree.leaves(reverse), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-6)
    moved = (logits(policy.params, obs + 1e-2) - logits(policy.params, obs - 1e-2)) / 2e-2
    _, tangent = jax.jvp(lambda obs: logits(policy.params, obs), (obs,), (obs * 0 + 1,))
    np.testing.assert_allclose(tangent, moved, atol=1e-4)
