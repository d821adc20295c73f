"""Games of JaxMARL, on the compiled path."""

import functools
import json
import sys
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space

from tacit.core import arrays, values
from tacit.core.arrays import Array
from tacit.core.errors import EnvError, require, suggest
from tacit.core.settings import checked
from tacit.core.spaces import Frozen
from tacit.core.trees import Tree
from tacit.envs import gymnax
from tacit.envs.games.game import with_mask
from tacit.envs.games.simultaneous import Simultaneous
from tacit.nn.roles import Side

PREFIX = "jaxmarl/"


class World(NamedTuple):
    state: Any
    views: tuple[Tree, ...]
    rounds: Array


class JaxMARL(Simultaneous):
    """The seats are its `agents`, in order. If they take turns, all but one must pass."""

    alternates: ClassVar = True

    env: Any = eqx.field(static=True)
    frozen: tuple[tuple[Frozen, Frozen], ...] = eqx.field(static=True)

    @property
    def sides(self) -> Sequence[Side]:
        return [Side(obs.space, action.space) for obs, action in self.frozen]

    def deal(self, key: jax.Array) -> World:
        obs, state = self.env.reset(key)
        first = World(state, _views(self.env, obs, state), jnp.int32(0))
        # Some start with a whole 0, where a step leaves a fraction.
        idle = [jnp.asarray(values.zeros(side.action_space, 1)[0]) for side in self.sides]
        moved = jax.eval_shape(self._advance, first, idle, key)[0]
        typed: World = jax.tree.map(lambda a, b: jnp.asarray(a, b.dtype), first, moved)
        return typed

    def look(self, world: World, seat: int) -> Tree:
        return world.views[seat]

    def resolve(self, world: World, actions: Sequence[Array], key: jax.Array) -> tuple[Any, ...]:
        moved, rewards, done = self._advance(world, actions, key)
        # JaxMARL reports its time limit as an end like any other.
        over = done & (moved.rounds != (getattr(self.env, "max_steps", None) or -1))
        return arrays.typed_like(world, moved), rewards, over

    def _advance(self, world: World, actions: Sequence[Array], key: jax.Array) -> tuple[Any, ...]:
        env, joint = self.env, dict(zip(self.env.agents, actions, strict=True))
        obs, state, rewards, dones, _ = env.step_env(key, world.state, joint)
        each = jnp.array([jnp.reshape(rewards[agent], ()) for agent in env.agents], jnp.float32)
        moved = World(state, _views(env, obs, state), world.rounds + 1)
        return moved, each, jnp.reshape(dones["__all__"], ()).astype(bool)


def is_env(given: Any) -> bool:
    base = sys.modules.get("jaxmarl.environments.multi_agent_env")
    return base is not None and isinstance(given, base.MultiAgentEnv)


def adapted(env: Any, time_limit: int | None = None) -> JaxMARL:
    """Observations have the shapes that the game gives, which are not always those it declares."""
    views = jax.eval_shape(lambda key: _views(env, *env.reset(key)), jax.random.key(0))
    frozen = tuple(
        (Frozen(_space(view)), Frozen(gymnax.as_space(env.action_space(agent))))
        for agent, view in zip(env.agents, views, strict=True)
    )
    limits = filter(None, [time_limit, len(frozen) * (getattr(env, "max_steps", None) or 0)])
    return JaxMARL(env, frozen, time_limit=min(limits, default=None))


def make(env_id: str, options: dict[str, Any]) -> JaxMARL:
    """`options` are the game's own arguments."""
    own = {key: value for key, value in options.items() if key != "max_episode_steps"}
    limit = checked("max_episode_steps", options.get("max_episode_steps"), int | None, at_least=1)
    return adapted(_made(env_id.removeprefix(PREFIX), json.dumps(own)), limit)


@functools.cache
def _made(name: str, options: str) -> Any:
    """Once, since code is compiled anew for each instance."""
    jaxmarl, arguments = require("jaxmarl", extra="jaxmarl"), json.loads(options)
    if name not in jaxmarl.registered_envs:
        raise EnvError(f"JaxMARL has no {name!r}. {suggest(name, jaxmarl.registered_envs)}")
    if name == "overcooked" and isinstance(layout := arguments.get("layout"), str):
        known = jaxmarl.environments.overcooked.overcooked_layouts
        if layout not in known:
            raise EnvError(
                f"JaxMARL's overcooked has no layout {layout!r}. {suggest(layout, known)}"
            )
        arguments["layout"] = known[layout]
    try:
        return jaxmarl.make(name, **arguments)
    except (AssertionError, ImportError, TypeError, ValueError) as error:
        raise EnvError(f"JaxMARL can't make {name}: {error}") from error


def _views(env: Any, obs: Any, state: Any) -> tuple[Tree, ...]:
    views = [jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), obs[a]) for a in env.agents]
    if not isinstance(gymnax.as_space(env.action_space(env.agents[0])), Discrete):
        return tuple(views)
    try:
        masks = getattr(env, "get_legal_moves", env.get_avail_actions)(state)
    except NotImplementedError:
        return tuple(views)
    return tuple(
        {"observation": view, "action_mask": masks[agent].astype(bool)}
        for agent, view in zip(env.agents, views, strict=True)
    )


def _space(view: Tree) -> Space:
    if not isinstance(view, dict):
        return Box(-np.inf, np.inf, view.shape)
    if set(view) == {"observation", "action_mask"}:
        return with_mask(_space(view["observation"]), view["action_mask"].size)
    return Dict({key: _space(part) for key, part in view.items()})
