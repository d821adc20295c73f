"""Stable-Baselines3's MLP policies, read without torch and without running their pickles."""

import base64
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Space

from tacit.core import spaces
from tacit.core.cells import natural
from tacit.core.errors import DataError, TacitWarning
from tacit.core.storage import PathLike
from tacit.core.wording import shown
from tacit.data.formats import pickles, tensors, vec_normalize, weights
from tacit.data.formats.weights import Layer
from tacit.nn.encoder import Encoder, Normaliser
from tacit.nn.heads import CategoricalHead, GaussianHead, Head, SquashedGaussianHead
from tacit.nn.policy import Policy


class _Actor(NamedTuple):
    """The modules from observation to action, and the defaults of their class's arguments."""

    modules: tuple[str, ...]
    activation: str
    squashes: bool


_ON_POLICY = ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net")
_ACTORS = {
    "action_net.weight": _Actor(_ON_POLICY, "Tanh", False),  # PPO, A2C and TRPO
    "action_net.0.": _Actor(("action_net",), "ReLU", True),  # ARS
    "actor.mu.": _Actor(("actor.latent_pi", "actor.mu"), "ReLU", True),  # SAC, TD3 and their kin
    "q_net.q_net.": _Actor(("q_net.q_net",), "ReLU", False),  # DQN
}
"""By how the name of a tensor of theirs starts."""

_LIBRARY = ("stable_baselines3.", "sb3_contrib.")
_SDE_CLIP = 2.0
_BATCH_NORM_EPSILON = 1e-3
_LOG_STD_RANGE = (-20.0, 2.0)

_UNCLIPPED = 2.0**30
"""A normaliser clips all its columns. Those that `VecNormalize` left alone are divided by this,
which keeps them within the limit and loses no bit, and their weights are multiplied by it."""


def recognises(archive: zipfile.ZipFile) -> bool:
    return any(name == "policy.pth" or name.endswith("/data.pkl") for name in archive.namelist())


def read(archive: zipfile.ZipFile, path: Path, statistics: PathLike | None) -> Policy:
    """From what `model.save` or `model.policy.save` wrote."""
    facts, options, state = _contents(archive, path)
    actor = _actor(facts, options, state, path)
    obs_space, action_space = (
        _space(_value(facts[f"{kind}_space"]), path) for kind in ("observation", "action")
    )
    parts = dict(obs_space.spaces) if isinstance(obs_space, Dict) else {"": obs_space}
    activation = _class_name(options.get("activation_fn", actor.activation)).lower()
    layers = list(_layers(state, actor.modules, options))
    head, layers, log_std = _head(action_space, actor, layers, state, options)
    clip = options.get("clip_mean", _SDE_CLIP)
    if "actor.mu" in actor.modules and facts.get("use_sde") and 0 < clip < np.inf:
        layers = _clipped(layers, clip, activation)
    rows = _rows_by_part(layers[0][0], parts)
    found = vec_normalize.find(_model(facts, parts, path), statistics)
    normaliser, weight = _inputs(parts, rows, found)
    encoder, layers[0] = Encoder(spaces.Frozen(obs_space), normaliser), (weight, layers[0][1])
    return weights.build(encoder, layers, activation, head, log_std)


def _contents(archive: zipfile.ZipFile, path: Path) -> tuple[Any, Any, dict[str, np.ndarray]]:
    """The model's attributes, its policy's arguments, and its tensors."""
    if "policy.pth" in archive.namelist():
        facts = json.loads(archive.read("data"))
        return facts, facts.get("policy_kwargs") or {}, tensors.load(archive.read("policy.pth"))
    saved = tensors.load(path.read_bytes())
    if not isinstance(saved, dict) or set(saved) != {"state_dict", "data"}:
        raise DataError(
            "This PyTorch file doesn't say what network it holds. Give the zip that "
            "Stable-Baselines3's model.save writes, or save the weights as arrays in an .npz."
        )
    return saved["data"], saved["data"], saved["state_dict"]


def _actor(facts: Any, options: Any, state: Mapping[str, np.ndarray], path: Path) -> _Actor:
    extractor = _class_name(options.get("features_extractor_class", "FlattenExtractor"))
    if extractor not in ("FlattenExtractor", "CombinedExtractor") or any(
        "features_extractor" in name for name in state
    ):
        _refuse("a CNN or a feature extractor of its own")
    if any("lstm" in name for name in state):
        _refuse("an LSTM")
    starts = [start for start in _ACTORS if any(name.startswith(start) for name in state)]
    if not starts or options.get("sde_net_arch") is not None:
        _refuse("another kind of network")
    actor, policy_class = _ACTORS[starts[0]], facts.get("policy_class", {})
    if not (module := policy_class.get("__module__", _LIBRARY[0])).startswith(_LIBRARY):
        _warn(
            f"{path} has a policy class from {module}, whose code Tacit doesn't run. It is read as "
            "the library's own, so its actions are wrong if the class changes an activation or the "
            "forward pass. If so, wrap its predict method in a function, and give that."
        )
    elif starts[0] == "action_net.0.":
        if not policy_class:
            _refuse("outputs that may be squashed, which only the zip of model.save tells")
        return actor._replace(squashes=_class_name(_value(policy_class)) == "ARSPolicy")
    return actor


def _layers(
    state: Mapping[str, np.ndarray], modules: tuple[str, ...], options: Any
) -> Iterator[Layer]:
    """The linear layers. CrossQ's batch normalisation is folded into the layer after it."""
    scale, shift = np.ones(1), np.zeros(1)
    for module in modules:
        names = {name.rpartition(".")[0] for name in state if name.startswith(f"{module}.")}
        for name in sorted(names, key=natural):
            if f"{name}.ra_var" in state:
                epsilon = options.get("batch_norm_eps", _BATCH_NORM_EPSILON)
                scale = state[f"{name}.scale"] / np.sqrt(state[f"{name}.ra_var"] + epsilon)
                shift = state[f"{name}.bias"] - scale * state[f"{name}.ra_mean"]
                continue
            weight = state.get(f"{name}.weight", np.zeros(0)).T
            if weight.ndim != 2 or not re.fullmatch(r"(\.\d+)?", name.removeprefix(module)):
                _refuse(f"a layer of another kind, {shown(name)}")
            bias = state.get(f"{name}.bias", 0) + (shift[:, None] * weight).sum(axis=0)
            yield scale[:, None] * weight, bias
            scale, shift = np.ones(1), np.zeros(1)


def _head(
    space: Space, actor: _Actor, layers: list[Layer], state: Mapping[str, np.ndarray], options: Any
) -> tuple[Head, list[Layer], Any]:
    """The head, the layers that feed it, and the log standard deviation if there is a plain one."""
    frozen, (*hidden, last) = spaces.Frozen(space), layers
    if not isinstance(space, Box):
        return CategoricalHead(frozen), [*hidden, _as_logits(last, space)], None
    log_std = state["log_std"] if np.ndim(state.get("log_std", 0)) == 1 else None
    zeros, ones = np.zeros(space.low.size, "f4"), np.ones(space.low.size, "f4")
    if not options.get("squash_output", actor.squashes):  # Then actions are clipped, not scaled.
        return GaussianHead(frozen, None, zeros, ones), layers, log_std
    low, high = space.low.ravel() / 2, space.high.ravel() / 2
    centre, radius = (low + high).astype("f4"), np.where(high > low, high - low, 1).astype("f4")
    if "actor.log_std.weight" not in state:
        return SquashedGaussianHead(frozen, None, centre, radius), layers, log_std
    # The spread's layer reads what the mean's does, and so follows the same normalisation.
    branch = list(_layers(state, (*actor.modules[:-1], "actor.log_std"), options))[-1]
    both = (np.hstack([last[0], branch[0]]), np.concatenate([last[1], branch[1]]))
    return SquashedGaussianHead(frozen, None, centre, radius, _LOG_STD_RANGE), [*hidden, both], 0.0


def _as_logits(layer: Layer, space: Any) -> Layer:
    """The last layer with as many outputs for every choice as the widest has."""
    _, sizes = spaces.choices(space)
    # A binary choice has one logit there, for 1. That for 0 is zero.
    options = [[1] if isinstance(space, MultiBinary) else range(size) for size in sizes]
    slots = [index * sizes.max() + option for index, each in enumerate(options) for option in each]
    spread = np.eye(len(sizes) * sizes.max(), dtype=np.float32)[slots]
    return layer[0] @ spread, layer[1] @ spread


def _clipped(layers: list[Layer], limit: float, activation: str) -> list[Layer]:
    """With outputs clipped to ±limit, which is `relu(x + limit) - relu(x - limit) - limit`."""
    if activation != "relu":
        raise DataError("A SAC policy with state-dependent exploration needs ReLU to be read.")
    *hidden, (weight, bias) = layers
    one = np.eye(len(bias))
    both = (np.hstack([weight, weight]), np.concatenate([bias + limit, bias - limit]))
    return [*hidden, both, (np.vstack([one, -one]), np.full(len(bias), -limit))]


def _rows_by_part(weight: np.ndarray, parts: Mapping[str, Space]) -> dict[str, np.ndarray]:
    """The first layer's weights, which follow a Dict's own order."""
    for part in parts.values():
        is_bytes = isinstance(part, Box) and part.dtype == np.uint8 and len(part.shape) == 3
        if is_bytes and part == Box(0, 255, part.shape, np.uint8):
            _refuse("images among its observations")
    ends = np.cumsum([Encoder.create(part).size for part in parts.values()])
    return dict(zip(parts, np.split(weight, ends[:-1]), strict=True))


def _inputs(
    parts: Mapping[str, Space], rows: dict[str, np.ndarray], found: vec_normalize.Statistics | None
) -> tuple[Normaliser, np.ndarray]:
    """The normaliser, and the first layer's weights in the order of Tacit's encoder."""
    means, scales = (found.means, found.scales) if found else ({}, {})
    limit = found.clip if found and means and found.clip < np.inf else None
    boxes = sorted(key for key, part in parts.items() if isinstance(part, Box))
    mean, scale, weight = [np.zeros(0)], [np.zeros(0)], []
    for key in boxes:
        factor = 1.0 if limit is None or key in means else _UNCLIPPED
        mean.append(np.ravel(means.get(key, np.zeros(len(rows[key])))))
        scale.append(np.ravel(scales.get(key, np.full(len(rows[key]), factor))))
        weight.append(factor * rows[key])
    weight += [rows[key] for key in sorted(parts) if key not in boxes]
    return Normaliser.fixed(np.hstack(mean), np.hstack(scale), limit), np.vstack(weight)


def _space(fields: Any, path: Path) -> Space:
    """A space of Gym or Gymnasium, from its attributes."""
    if np.any(fields.get("start", 0)):
        _warn(
            f"{path} has a space that starts at {fields['start']}. Stable-Baselines3 counts from "
            "0 all the same, and so does this policy. Shift the environment with a wrapper."
        )
    if fields.kind.endswith(".Dict"):  # In the file's order, which is that of the network's inputs.
        return Dict([(key, _space(part, path)) for key, part in fields["spaces"].items()])
    if (space := pickles.space(fields)) is None:
        raise DataError(f"The policy has a space that Tacit can't use: {fields.kind}.")
    return Discrete(space.n) if isinstance(space, Discrete) else space


def _model(facts: Any, parts: Mapping[str, Space], path: Path) -> vec_normalize.Model:
    steps = facts.get("num_timesteps")
    finished = steps is not None and steps >= facts.get("_total_timesteps", 0)
    last, original = (_observations(facts.get(key)) for key in ("_last_obs", "_last_original_obs"))
    return vec_normalize.Model(path, parts, steps, finished, "buffer_size" in facts, last, original)


def _observations(entry: Any) -> vec_normalize.Parts:
    parts = vec_normalize.by_key(_value(entry))
    return {key: np.asarray(part) for key, part in parts.items()}


def _value(entry: Any) -> Any:
    """In a zip's JSON, what JSON can't hold is pickled."""
    if not isinstance(entry, dict) or ":serialized:" not in entry:
        return entry
    content = base64.b64decode(entry[":serialized:"])
    return pickles.Unpickler(io.BytesIO(content), lenient=True).load()


def _class_name(given: Any) -> str:
    """From a class, or from its `repr`."""
    return str(re.findall(r"\w+", str(given))[-1])


def _refuse(what: str) -> NoReturn:
    raise DataError(
        "Only the MLP policies of PPO, A2C, TRPO, SAC, TQC, CrossQ, TD3, DDPG, DQN and ARS can be "
        f"read, and this has {what}. Wrap its predict method in a function, and give that."
    )


def _warn(message: str) -> None:
    warnings.warn(message, TacitWarning, stacklevel=5)
