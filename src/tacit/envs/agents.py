"""Whatever picks actions in a rollout: a batch of observations and randomness in, actions out."""

from collections.abc import Callable
from typing import Any, TypeAlias

import equinox as eqx
import jax
import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core import arrays, imports, spaces, trees, values
from tacit.core.arrays import Array, Randomness
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.data.formats.policies import load_policy
from tacit.envs.factory import EnvFactory
from tacit.nn.heads import Choices, action_mask
from tacit.nn.policy import Policy
from tacit.nn.pool import Population

Agent: TypeAlias = Callable[[Tree, Any], Array]
"""One that is a `Module` can be compiled. Any other runs on the host, with a NumPy generator."""

PolicyLike: TypeAlias = Policy | PathLike | Callable[[Any], Any]


class PolicyAgent(Module):
    policy: Policy
    deterministic: bool = eqx.field(static=True, default=True)

    def __call__(self, observations: Tree, source: Randomness) -> Array:
        policy = self.policy
        chosen = (
            policy.mode(observations) if self.deterministic else policy.sample(observations, source)
        )
        return spaces.clip(policy.action_space, chosen)


class FunctionAgent:
    """A user's function, asked about one observation at a time, in the environment's own types."""

    def __init__(
        self, function: Callable[[Any], Any], observation_space: Space, action_space: Space
    ) -> None:
        self.function = function
        self._observation_space, self._action_space = observation_space, action_space

    def __call__(self, observations: Tree, source: Randomness) -> Array:
        rows = range(len(trees.leaves(observations)[0]))
        asked = (values.native(self._observation_space, trees.take(observations, i)) for i in rows)
        actions = [np.array(self.function(observation)) for observation in asked]
        return values.conform(self._action_space, actions, "function's actions")


def player(policy: PolicyLike, env: EnvFactory, *, deterministic: bool = True) -> Agent:
    """A player for `env`, from a policy, its file, a function, or `module:function`."""
    if isinstance(policy, str) and imports.names_function(policy):
        policy = imported(policy)
    if callable(policy):
        return FunctionAgent(policy, env.observation_space, env.action_space)
    fitted = single(policy).fitted_to(env.observation_space, env.action_space, env.name)
    return PolicyAgent(fitted, deterministic)


def single(policy: Any) -> Policy:
    """`as_policy`, with a self-play pool cut down to the member that it plays as."""
    found = as_policy(policy)
    network: Any = found.network
    return found.replace(network=network.members[0]) if isinstance(network, Population) else found


def as_policy(policy: Any) -> Policy:
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, str) or hasattr(policy, "__fspath__"):
        return load_policy(policy)
    raise SettingError(f"Expected a policy or the path of one, not {type(policy).__name__}.")


def imported(name: str) -> Any:
    """What `module:function` names."""
    try:
        return imports.find(name)
    except (ImportError, AttributeError) as error:
        raise SettingError(f"Can't find the function {name}: {error}.") from error


def noisy(inner: Agent, action_space: Space, noise: float) -> Agent:
    """With Gaussian noise on Box actions. For choices, `noise` is the chance of a random one."""
    if not isinstance(action_space, Box) and noise > 1:
        raise SettingError(f"For discrete actions, noise is a probability, so it can't be {noise}.")
    if noise == 0:
        return inner
    wrapped = _Noisy(inner, spaces.Frozen(action_space), np.float32(noise))
    return wrapped if isinstance(inner, Module) else wrapped.__call__


class _Noisy(Module):
    inner: Agent
    frozen: spaces.Frozen = eqx.field(static=True)
    noise: Array

    def __call__(self, observations: Tree, source: Randomness) -> Array:
        on_host = isinstance(source, np.random.Generator)
        own, first, second = [source] * 3 if on_host else jax.random.split(source, 3)  # type: ignore[arg-type]
        actions = self.inner(observations, own)
        if isinstance(self.frozen.space, Box):
            played = spaces.clip(self.frozen.space, actions)
            return played + self.noise * arrays.normal(first, actions.shape)
        xp, codec = arrays.namespace(actions), Choices(self.frozen)
        mask = action_mask(observations, self.frozen.space)
        uniform = codec.distribution(xp.zeros((len(actions), codec.outputs)), None, mask)
        replaced = arrays.uniform(first, (len(actions), 1)) < self.noise
        return codec.decode(xp.where(replaced, uniform.sample(second), codec.encode(actions)))
