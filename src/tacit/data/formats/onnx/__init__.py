"""Policies as ONNX models."""

import json
from typing import Any

import jax
import numpy as np
from gymnasium.spaces import Box, Dict, Space, Tuple

from tacit.core import arrays, spaces, storage, trees, values
from tacit.core.errors import require
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.core.version import __version__
from tacit.nn.policy import Policy


def write(policy: Policy, path: PathLike) -> None:
    """The model is traced from the code that `predict` runs, so the two can't drift apart."""
    onnx = require("onnx", extra="onnx")
    from tacit.data.formats.onnx.nodes import Graph

    on_device = jax.device_put(policy)

    def act(observation: Tree, noise: Any) -> jax.Array:
        obs = trees.take(observation, np.newaxis)
        if policy.history > 1:  # An input has the window's frames along its second axis.
            obs = tuple(trees.take(obs, np.s_[:, frame]) for frame in range(policy.history))
        chosen = on_device.decide(obs, arrays.Drawn(noise), deterministic=True)
        return spaces.clip(policy.action_space, chosen)[0]

    def many(like: np.ndarray) -> jax.ShapeDtypeStruct:
        window = [policy.history] * (policy.history > 1)
        return jax.ShapeDtypeStruct((batch, *window, *like.shape[1:]), like.dtype)

    (batch,) = jax.export.symbolic_shape("batch")
    model = values.zeros(policy.observation_space, 1)
    inputs, noise = _named(policy.observation_space, "observation"), None
    if size := policy.head.noise_size:
        inputs["noise"], noise = np.float32, jax.ShapeDtypeStruct((batch, size), np.float32)
    traced = jax.make_jaxpr(jax.vmap(act))(trees.tree_map(many, model), noise)
    graph = Graph.of(traced, inputs, {"action": _exchanged(policy.action_space)})
    made = graph.model(producer_name="tacit", producer_version=__version__)
    described = {
        "format_version": storage.FORMAT_VERSION,
        "history": policy.history,
        "execute": policy.settings.get("execute"),
        "observation_space": spaces.to_json(policy.observation_space),
        "action_space": spaces.to_json(policy.action_space),
    }
    onnx.helper.set_model_props(made, {"tacit": json.dumps(described)})
    with storage.atomic(path) as temporary:
        temporary.write_bytes(made.SerializeToString())


def _named(space: Space, name: str) -> dict[str, Any]:
    """The name and type of each input, in the order of the observation's leaves."""
    if not isinstance(space, Dict | Tuple):
        return {name: _exchanged(space)}
    parts = (_named(space[key], f"{name}.{key}") for key in spaces.keys(space))
    return {path: kind for part in parts for path, kind in part.items()}


def _exchanged(space: Space) -> type:
    """Choices are 64-bit integers, as Gymnasium's are."""
    return values.working_dtype(space) if isinstance(space, Box) else np.int64
