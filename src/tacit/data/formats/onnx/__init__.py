"""Policies and rewards as ONNX models."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from gymnasium.spaces import Box, Dict, Space, Tuple

from tacit.core import arrays, spaces, storage, trees, values
from tacit.core.arrays import Array
from tacit.core.errors import require
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.core.version import __version__
from tacit.nn.policy import Policy
from tacit.nn.reward import Reward


def write_policy(policy: Policy, path: PathLike) -> None:
    on_device = jax.device_put(policy)

    def act(observation: Tree, noise: Any = None) -> jax.Array:
        obs = _as_batch(observation, policy.history)
        chosen = on_device.decide(obs, arrays.Drawn(noise), deterministic=True)
        return spaces.clip(policy.action_space, chosen)[0]

    inputs = {"observation": spaces.with_history(policy.observation_space, policy.history)}
    if size := policy.head.noise_size:
        inputs["noise"] = Box(-np.inf, np.inf, (size,))
    described = {
        "history": policy.history,
        "execute": policy.settings.get("execute"),
        "observation_space": spaces.to_json(policy.observation_space),
        "action_space": spaces.to_json(policy.action_space),
    }
    _write(act, inputs, {"action": _exchanged(policy.action_space)}, described, path)


def write_reward(reward: Reward, path: PathLike) -> None:
    on_device = jax.device_put(reward)

    def score(observation: Tree, terminated: jax.Array, action: Any = None) -> Array:
        obs, actions = _as_batch(observation, reward.history), trees.take(action, np.newaxis)
        return on_device(obs, actions, terminated[None])[0]

    inputs = {"observation": reward.encoder.space, "terminated": Box(0, 1, ())}
    described = {
        "history": reward.history,
        "observation_space": spaces.to_json(spaces.frame_space(reward.encoder.space)),
    }
    if reward.action_encoder is not None:
        inputs["action"] = reward.action_encoder.space
        described["action_space"] = spaces.to_json(reward.action_encoder.space)
    _write(score, inputs, {"reward": np.float32}, described, path)


def _write(
    function: Callable[..., Array],
    inputs: Mapping[str, Space],
    outputs: Mapping[str, Any],
    described: Mapping[str, Any],
    path: PathLike,
) -> None:
    """`function` is of one step. It runs the code of `predict`, so the two can't drift apart."""
    onnx = require("onnx", extra="onnx")
    from tacit.data.formats.onnx.nodes import Graph

    (batch,), names, shapes = jax.export.symbolic_shape("batch"), dict[str, Any](), []
    for name, space in inputs.items():
        frame, history = spaces.frame_space(space), spaces.history_of(space)
        names |= _named(frame, name)
        shapes.append(_shapes(frame, (batch, history) if history > 1 else (batch,)))
    graph = Graph.of(jax.make_jaxpr(jax.vmap(function))(*shapes), names, outputs)
    made = graph.model(producer_name="tacit", producer_version=__version__)
    header = {"format_version": storage.FORMAT_VERSION, **described}
    onnx.helper.set_model_props(made, {"tacit": json.dumps(header)})
    with storage.atomic(path) as temporary:
        temporary.write_bytes(made.SerializeToString())


def _shapes(space: Space, axes: tuple[Any, ...]) -> Tree:
    def many(like: np.ndarray) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((*axes, *like.shape[1:]), like.dtype)

    return trees.tree_map(many, values.zeros(space, 1))


def _as_batch(observation: Tree, history: int) -> Tree:
    """Of one. An input has a window's frames along its second axis."""
    obs = trees.take(observation, np.newaxis)
    return obs if history == 1 else tuple(trees.take(obs, np.s_[:, i]) for i in range(history))


def _named(space: Space, name: str) -> dict[str, Any]:
    """The name and type of each input, in the order of the observation's leaves."""
    if not isinstance(space, Dict | Tuple):
        return {name: _exchanged(space)}
    parts = (_named(space[key], f"{name}.{key}") for key in spaces.keys(space))
    return {path: kind for part in parts for path, kind in part.items()}


def _exchanged(space: Space) -> type:
    """Choices are 64-bit integers, as Gymnasium's are."""
    return values.working_dtype(space) if isinstance(space, Box) else np.int64
