"""An algorithm's `act`, as a player that a pool of environments can call."""

import functools
from typing import Any

import equinox as eqx
import jax

from tacit.core import arrays, seeds
from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.core.trees import Tree
from tacit.envs.agents import Agent
from tacit.nn.policy import Policy
from tacit.rl.algorithm import Algorithm


class _Explorer(Module):
    algorithm: Algorithm[Any] = eqx.field(static=True)
    state: Any

    def __call__(self, observations: Tree, key: jax.Array) -> Array:
        return self.algorithm.act(self.state, observations, key)


def explorer(algorithm: Algorithm[Any], state: Any, *, on_host: bool) -> Agent:
    """The algorithm's `act` as a player."""
    if not on_host:
        return _Explorer(algorithm, state)
    if type(algorithm).act is Algorithm.act:  # NumPy is quicker, and never waits for a device.
        policy: Policy = arrays.to_host(algorithm.policy(state))
        return policy.sample
    leaves, structure = jax.tree.flatten(state)  # Once, and not at every step.
    act = _flat_act(algorithm, structure)
    return lambda observations, rng: act(leaves, observations, seeds.draw_key(rng))


@functools.lru_cache(maxsize=32)
def _flat_act(algorithm: Algorithm[Any], structure: Any) -> Any:
    def act(leaves: list[Array], observations: Tree, key: Array) -> Array:
        return algorithm.act(structure.unflatten(leaves), observations, arrays.as_key(key))

    return jax.jit(act)
