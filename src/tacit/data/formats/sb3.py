"""Stable-Baselines3's MLP policies, read without torch and without running their pickles."""

import base64
import io
import json
import re
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space

from tacit.core import spaces
from tacit.core.errors import DataError, TacitWarning
from tacit.data.formats import pickles, tensors, weights
from tacit.data.formats.weights import Layer
from tacit.data.tables.steps import natural
from tacit.nn.encoder import Encoder, Normaliser
from tacit.nn.heads import CategoricalHead, GaussianHead, Head, SquashedGaussianHead
from tacit.nn.policy import Policy

_ACTORS = {
    "action_net": ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"),
    "actor.mu": ("actor.latent_pi", "actor.mu"),
    "q_net.q_net": ("q_net.q_net",),
}
"""The modules from observation to action, by the last: PPO and A2C; SAC, TD3 and kin; DQN."""

_SDE_CLIP = 2.0


def read(archive: zipfile.ZipFile, path: Path) -> Policy:
    facts = json.loads(archive.read("data"))
    state, options = tensors.load(archive.read("policy.pth")), facts.get("policy_kwargs") or {}
    last = next((name for name in _ACTORS if _layers(state, name)), None)
    is_custom = "features_extractor_class" in options or "sde_net_arch" in options
    if last is None or is_custom or any(re.search("features_extractor|lstm", k) for k in state):
        raise DataError(
            "Only the MLP policies of PPO, A2C, SAC, TQC, TD3, DDPG and DQN can be read, and "
            "this is another. Wrap its predict method in a function, and give that."
        )
    obs_space, action_space = (
        _space(_unpickled(facts[f"{kind}_space"])) for kind in ("observation", "action")
    )
    layers = [layer for module in _ACTORS[last] for layer in _layers(state, module)]
    layers[0] = (layers[0][0][_input_order(obs_space)], layers[0][1])
    default = "Tanh" if last == "action_net" else "ReLU"
    activation = re.findall(r"\w+", str(options.get("activation_fn", default)))[-1].lower()
    head: Head
    if not isinstance(action_space, Box):
        head, layers[-1] = (
            CategoricalHead(spaces.Frozen(action_space)),
            _as_logits(layers[-1], action_space),
        )
    elif last == "actor.mu" or options.get("squash_output"):
        head = SquashedGaussianHead.create(action_space)
    else:  # PPO's and A2C's actions are not scaled to their bounds, only clipped.
        size = action_space.low.size
        head = GaussianHead(
            spaces.Frozen(action_space), None, np.zeros(size, "f4"), np.ones(size, "f4")
        )
    if (
        last == "actor.mu"
        and facts.get("use_sde")
        and (clip := options.get("clip_mean", _SDE_CLIP))
    ):
        layers = _clipped(layers, clip, activation)
    log_std = state.get("log_std")
    constant = None if log_std is None or log_std.ndim > 1 else log_std
    return weights.build(_encoder(obs_space, path), layers, activation, head, constant)


def _layers(state: Mapping[str, np.ndarray], module: str) -> list[Layer]:
    pattern = re.compile(rf"({re.escape(module)}(\.\d+)?)\.weight")
    names = sorted((found[1] for key in state if (found := pattern.fullmatch(key))), key=natural)
    return [(state[f"{name}.weight"].T, state[f"{name}.bias"]) for name in names]


def _unpickled(entry: Mapping[str, str]) -> Any:
    content = base64.b64decode(entry[":serialized:"])
    return pickles.Unpickler(io.BytesIO(content), lenient=True).load()


def _space(fields: Any) -> Space:
    """A space of Gym or Gymnasium, from its attributes."""
    match fields.kind.rpartition(".")[2]:
        case "Box":
            low, high = np.asarray(fields["low"]), np.asarray(fields["high"])
            return Box(low, high, dtype=low.dtype.type)
        case "Discrete":
            return Discrete(int(fields["n"]), start=int(fields.get("start", 0)))
        case "MultiDiscrete":
            return MultiDiscrete(np.asarray(fields["nvec"]))
        case "MultiBinary":
            return MultiBinary(np.asarray(fields["n"]).tolist())
        case "Dict":
            return Dict([(key, _space(part)) for key, part in fields["spaces"].items()])
    raise DataError(f"The policy has a space that Tacit can't use: {fields.kind}.")


def _input_order(space: Space) -> np.ndarray:
    """For each of Tacit's inputs, its place among SB3's, which follow a Dict's own order."""
    parts = dict(space.spaces) if isinstance(space, Dict) else {"": space}
    if any(
        isinstance(p, Box) and p.dtype == np.uint8 and len(p.shape) == 3 for p in parts.values()
    ):
        raise DataError("The policy looks at images. Only policies of vectors can be read.")
    ends = np.cumsum([Encoder.create(part).size for part in parts.values()])
    places = dict(zip(parts, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    order = sorted(parts, key=lambda key: (not isinstance(parts[key], Box), key))
    return np.concatenate([places[key] for key in order])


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


def _encoder(space: Space, path: Path) -> Encoder:
    """A zip doesn't hold `VecNormalize`'s statistics. RL Zoo saves them in a folder beside it."""
    size = sum(part.low.size for part, _ in spaces.parts(space) if isinstance(part, Box))
    normaliser = Normaliser.create(size, limit=None)
    places = (path.with_suffix("") / "vecnormalize.pkl", path.with_name("vecnormalize.pkl"))
    if saved := next((place for place in places if place.is_file()), None):
        with saved.open("rb") as file:
            wrapper = pickles.Unpickler(file, lenient=True).load()
        if wrapper["norm_obs"]:
            mean, variance = (np.ravel(wrapper["obs_rms"].get(key, ())) for key in ("mean", "var"))
            if not isinstance(space, Box) or len(mean) != size:
                raise DataError(f"{saved} doesn't fit {spaces.describe(space)}. Move it away.")
            warnings.warn(f"Observations are normalised by {saved}.", TacitWarning, stacklevel=2)
            scale = np.sqrt(variance + wrapper["epsilon"])
            normaliser = Normaliser.fixed(mean, scale, float(wrapper["clip_obs"]))
    return Encoder(spaces.Frozen(space), normaliser)
