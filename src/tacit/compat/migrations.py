"""Files of earlier format versions, as today's code expects them.

In version 1 a policy was an encoder, a `network` with a `body` and a `log_std`, and a `codec`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

ADDED_SETTINGS: dict[str, Any] = {
    "history": 1,
    "overlap": False,
    "network": None,
    "critic_network": None,
    "reward_network": None,
    "optimiser": None,
    "noise_margin": 0.0,
    "standardise": False,
    "float_images": False,
    "preset": "auto",
    "chunk": 1,
    "execute": 1,
    "keypoints": False,
    "shift": 0.0,
    "input_noise": 0.0,
    "flow": False,
    "n_step": 1,
    "averaging": 0.0,
    "layer_norm": False,
    "actions": True,
    "columns": [],
    "endings": False,
    "cap": None,
    "fall": 0.5,
    "steepness": 10.0,
    "median": False,
    "likelihood": False,
    "sharpness": 1.0,
    "pull": 0.4,
    "fixed_sampler": False,
}
"""Each setting that a stored run may lack, with the value that behaves as that run did."""

_ONLY_A_POLICY = ("bc", "dagger", "bail", "bail-progressive", "top-share")
_RELEASED = {
    *_ONLY_A_POLICY,
    *("gail", "airl", "dac", "iql", "td3bc", "dqn", "ppo", "sac"),
    *("maxent-irl", "mce-irl", "population-irl", "pooled-irl", "meta-airl", "value-iteration"),
    *("modular-ppo", "maml", "self-play", "goal-dqn", "nsga2"),
}
_USERS_PATHS = {
    r"^(learner|expert)_position\.": r"\1.envs.",
    r"^earned$": "returns",
    r"\.codec\.": ".head.",
    r"\.network\.log_std$": ".head.log_std",
    r"(\.network)?\.body\.": ".torso.",
    r"(?<!\.head)\.log_std$": ".head",
}
_GAME_PATHS = {r"\.states\.unpaid$": ".states.pending_reward"}
_ACTOR = r"(best|actor|checkpoints\.\d+)"
_CHECKPOINT_PATHS = {
    r"^(learner|expert)_position\.": r"\1.envs.",
    r"\bearned$": "returns",
    r"^state\.chance$": "state.epsilon",
    r"^state\.worth$": "state.weights",
    r"moments\.": "opt_state.",
    r"\blearner\.(actor|log_temperature|critics|critic_|targets)": r"networks.\1",
    r"\.history\.": ".reservoir.",
    r"\.codec\.": ".head.",
    r"\b(policy|pattern)\.network\.log_std": r"\1.head.log_std",
    r"\b(policy|pattern)\.network\.(body\.)?": r"\1.torso.",
    r"\.(start|shifts)\.body\.": r".\1.",
    rf"{_ACTOR}\.log_std": r"\1.head",
    rf"{_ACTOR}\.(body\.|(?=task|partners|risks|tolerance))": r"\1.torso.",
}


def module(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    """The description of a policy, a reward or a front."""
    content = header["content"]
    content = _module(content, arrays) if header["format_version"] == 1 else content
    if content["module"] in ("policy", "chunked-policy"):  # It may have seen any log.
        content["fields"].setdefault("provenance", {"provenance": {}, "recipe": None})
    return content


def config(stored: dict[str, Any]) -> dict[str, Any]:
    """A run's `config.json`."""
    if "sections" in stored:
        return stored
    inputs = {name: stored[name] for name in ("related", "returns") if stored.get(name)}
    if stored["init"] and stored["algorithm"] in _ONLY_A_POLICY:  # It overruled these, unsaid.
        untrue = ("hidden", "activation")
        stored["settings"] = {k: v for k, v in stored["settings"].items() if k not in untrue}
    sections = ["front", "tabular", "log", "partners"]  # Each draws only what the folder has.
    return {**stored, "inputs": inputs, "sections": sections, "migrated": True}


def settings(stored: Mapping[str, Any], paths: Iterable[str]) -> dict[str, Any]:
    """A run's settings, with those among `paths` that were added since."""
    names = {path: path.rpartition(".")[2] for path in paths}
    return {p: ADDED_SETTINGS[name] for p, name in names.items() if name in ADDED_SETTINGS} | {
        **stored
    }


def fingerprint_paths(stored: Mapping[str, Any] | None) -> Callable[[str], str]:
    """Names for a policy's arrays that sort as they did when this run's config was written."""
    if not (stored and stored.get("migrated")):
        return str
    return lambda path: _renamed(
        path,
        {
            r"head\.log_std": "network.log_std",
            r"head\.": "codec.",
            r"torso\.(?=weights|biases|stems)|torso\.scores\.": "network.body.",
            r"torso\.": "network.",
        },
    )


def checkpoint(
    header: Mapping[str, Any], arrays: dict[str, np.ndarray], config: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    arrays = {_renamed(path, _GAME_PATHS): array for path, array in arrays.items()}
    if header["format_version"] > 1:
        return arrays
    # In the state of a user's own algorithm, only the policies and their weights have changed.
    rules = _CHECKPOINT_PATHS if config["algorithm"] in _RELEASED else _USERS_PATHS
    found = {_renamed(path, rules): array for path, array in arrays.items()}
    if rules is _USERS_PATHS:
        return arrays | found
    for side in ("learner", "expert"):  # A seat's moves weren't counted: turns had to alternate.
        if config.get("seat") and (steps := found.get(f"{side}.envs.elapsed")) is not None:
            found[f"{side}.envs.states.moves"] = 2 * steps + (config["seat"] - 1)
    if any(".torso.risks." in path for path in found):
        scores = {r"\.torso\.(?=weights|biases|stems)": ".torso.scores."}
        found = {_renamed(path, scores): array for path, array in found.items()}
    if config["algorithm"] in ("bail", "top-share"):
        return {path.replace("state.clone.", "state."): array for path, array in found.items()}
    if config["algorithm"] == "bc":  # Its lowest error was in the actions' own units.
        best = {path.rpartition(".")[2]: found[path] for path in found if "best_metrics" in path}
        lowest = best.get("held_out_error", best.get("held_out_loss", np.finfo(np.float32).max))
        radius = found.get("state.clones.0.policy.head.radius", np.ones(1)).mean(dtype=float)
        most = float(np.finfo(np.float32).max)
        found["state.lowest"] = np.array(min(float(lowest) / radius, most), np.float32)
    if (members := config["settings"].get("members", 1)) > 1:
        return found | _stacked_members(found, members)
    return found


def _renamed(path: str, rules: Mapping[str, str]) -> str:
    for old, new in rules.items():
        path = re.sub(old, new, path)
    return path


def _stacked_members(arrays: Mapping[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    """BC's best ensemble, from the one wide network whose middle layers were block-diagonal."""
    prefix, found = "state.best.torso.", dict[str, np.ndarray]()
    last = sum(path.startswith(f"{prefix}weights.") for path in arrays) - 1
    for layer in range(last + 1):
        weight, bias = (arrays[f"{prefix}{part}.{layer}"] for part in ("weights", "biases"))
        rows = np.split(weight, count) if layer else [weight] * count
        if layer == last:
            weights, biases = np.stack(rows) * (count if layer else 1), np.stack([bias] * count)
        else:
            weights = np.stack([np.split(own, count, 1)[i] for i, own in enumerate(rows)])
            biases = bias.reshape(count, -1)
        found |= {
            f"{prefix}members.weights.{layer}": weights,
            f"{prefix}members.biases.{layer}": biases,
        }
    return found


def _module(stored: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match stored:
        case {"module": "policy", "fields": fields}:
            return _policy(fields, arrays)
        case {"module": "goal-agent", "fields": fields}:
            head = fields.pop("codec") | {"module": "categorical"}
            return _made("goal-agent", head=head, **fields)
        case dict():
            return {key: _module(part, arrays) for key, part in stored.items()}
        case list():
            return [_module(item, arrays) for item in stored]
    return stored


def _policy(fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    network, codec, pool = fields["network"], dict(fields["codec"]["fields"]), {}
    if network["module"] == "population":
        members, earlier = network["fields"]["members"], network["fields"]["checkpoints"]
        network = members[0]
        pool = {
            "latest": [*map(_params, members)],
            "earlier": [[*map(_params, e)] for e in earlier],
        }
    params, head = _params(network)["fields"], _made("categorical", **codec)
    if fields["codec"]["module"] == "continuous":
        kind = "squashed-gaussian" if codec.pop("squash", False) else "gaussian"
        outputs = arrays[params["torso"]["fields"]["biases"][-1]["array"]]
        varies = outputs.size > arrays[params["head"]["array"]].size
        head = _made(
            kind, log_std=params["head"], log_std_range=[-5.0, 2.0] if varies else None, **codec
        )
    parts = {"encoder": fields["encoder"], "torso": params["torso"], "head": head}
    return _made("pool" if pool else "policy", **parts, **pool)


def _params(network: Mapping[str, Any]) -> Any:
    fields, torso = network["fields"], network
    if network["module"] == "actor":
        torso = fields["body"]
    elif network["module"] == "guarded":
        torso = _made(
            "guarded", scores=fields["body"], risks=fields["risks"], tolerance=fields["tolerance"]
        )
    return _made("params", torso=torso, head=fields.get("log_std"))


def _made(name: str, **fields: Any) -> dict[str, Any]:
    return {"module": name, "fields": fields}
