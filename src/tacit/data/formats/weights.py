"""Policies from plain weight arrays."""

import itertools
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium.spaces import Box, Discrete

from tacit.core import spaces
from tacit.core.errors import DataError
from tacit.core.wording import listed, shown
from tacit.nn.encoder import Encoder, Normaliser
from tacit.nn.heads import CategoricalHead, GaussianHead, Head, head_for
from tacit.nn.layers import Activation
from tacit.nn.policy import Policy
from tacit.nn.torsos import MLP

Layer: TypeAlias = tuple[np.ndarray, np.ndarray]
"""The weight and bias of `x @ weight + bias`."""

_OUTPUTS = ("linear", "clip", "tanh", "argmax")
_LOG_STD = -2.0
"""The spread of drawn actions where a file has none that is the same in every state."""


def read(arrays: Mapping[str, np.ndarray]) -> Policy:
    """From `W0`, `b0`, `W1`, ... and `activation`; `obs_mean`, `obs_std`, `output`, `log_std`."""
    count = next(index for index in itertools.count() if f"W{index}" not in arrays)
    needed = ["W0", *(f"b{index}" for index in range(count)), *["activation"] * (count > 1)]
    if missing := [name for name in needed if name not in arrays]:
        raise DataError(
            f"This is no policy: it lacks {listed(missing)}, and holds {listed(arrays) or 'none'}. "
            "Give a Tacit policy, a Stable-Baselines3 zip, or arrays W0, b0, W1, b1 and so on."
        )
    layers = [(arrays[f"W{index}"], arrays[f"b{index}"]) for index in range(count)]
    inputs, outputs = len(layers[0][0]), len(layers[-1][1])
    if (output := _text(arrays, "output", "linear")) not in _OUTPUTS:
        raise DataError(f"The output can't be '{shown(output)}'. Choose from: {listed(_OUTPUTS)}.")
    mean = np.broadcast_to(arrays.get("obs_mean", 0.0), inputs)
    std = np.broadcast_to(arrays.get("obs_std", 1.0), inputs)
    obs_space, bound = Box(-np.inf, np.inf, (inputs,)), np.inf if output == "linear" else 1.0
    head = head_for(Box(-bound, bound, (outputs,)), squash=output == "tanh")
    return build(
        Encoder(spaces.Frozen(obs_space), Normaliser.fixed(mean, std)),
        layers,
        _text(arrays, "activation", "tanh"),
        CategoricalHead(spaces.Frozen(Discrete(outputs))) if output == "argmax" else head,
        arrays.get("log_std"),
    )


def build(
    encoder: Encoder, layers: Sequence[Layer], activation: Any, head: Head, log_std: Any
) -> Policy:
    """A policy from another program's layers, once it is clear that they fit together."""
    if activation not in (known := typing.get_args(Activation)):
        raise DataError(f"The activation is '{shown(activation)}'. Tacit has {listed(known)}.")
    width = encoder.size
    for index, (weight, bias) in enumerate(layers):
        due = head.inputs if index == len(layers) - 1 else bias.size
        if weight.shape != (width, due) or bias.shape != (due,):
            raise DataError(
                f"Layer {index} has a weight {weight.shape} and a bias {bias.shape}, where "
                f"{width, due} and {(due,)} would fit. A layer computes x @ W + b."
            )
        width = due
    weights, biases = (
        tuple(np.array(a, np.float32, order="C") for a in each)
        for each in zip(*layers, strict=True)
    )
    actions = head.centre.size if isinstance(head, GaussianHead) else width
    spread = np.full(actions, _LOG_STD if log_std is None else log_std, np.float32)
    scale = encoder.normaliser.scale
    numbers = (*weights, *biases, spread, encoder.normaliser.mean, scale)
    if not all(np.isfinite(array).all() for array in numbers) or not scale.all():
        raise DataError("A weight is not finite, or a deviation is zero. Save the policy again.")
    return Policy(encoder, MLP(weights, biases, activation), head.with_params(spread))


def _text(arrays: Mapping[str, np.ndarray], name: str, default: str) -> str:
    return str(np.asarray(arrays.get(name, default)).astype(str).item()).lower()
