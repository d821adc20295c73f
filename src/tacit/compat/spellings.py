"""Import paths, attributes and arguments that released programs use."""

import dataclasses
import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")

MOVED = {
    "tacit.core.policy": "tacit.nn.policy",
    "tacit.core.reward": "tacit.nn.reward",
    "tacit.envs.epidemic": "tacit.envs.builtin.epidemic",
    "tacit.partners.modules": "tacit.partners.modular",
    "tacit.runs.dagger": "tacit.imitation.dagger",
    "tacit.runs.discriminator": "tacit.imitation.discriminator",
    "tacit.runs.estimation": "tacit.offline.estimation",
    "tacit.runs.pairs": "tacit.partners.cross_play",
    "tacit.runs.registry": "tacit.core.registry",
    "tacit.runs.run": "tacit.runs.driver",
}
_RENAMED = {
    "tacit.envs.games.seating:as_pettingzoo": "tacit:as_pettingzoo",
    "tacit.rl.optimiser:Moments": "tacit.rl.optimiser:OptState",
    "tacit.rl.optimiser:fresh_moments": "tacit.rl.optimiser:init",
}
_FLAGS = ("related", "returns", "partners", "objectives", "weights")
"""Those that `Inputs` had beyond today's, in their order."""


class MovedModules:
    """An importer that answers an old path with the module at its new one."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


def of_module(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""

    def find(name: str) -> Any:
        if (today := _RENAMED.get(f"{module}:{name}")) is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return pkgutil.resolve_name(today)

    return find


class ReleasedPolicy:
    network = property(lambda self: self.params)
    codec = property(lambda self: self.head)


def policy_fields(policy: Any, changes: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Policy.replace`, with `network` as the fields that it stood for."""
    if (params := changes.pop("network", None)) is None:
        return changes
    return {"torso": params.torso, "head": policy.head.with_params(params.head), **changes}


class ReleasedProblem:
    related = property(lambda self: self.inputs.get("related", ()))
    returns = property(lambda self: self.inputs.get("returns"))


def released_flags(inputs: type[T]) -> type[T]:
    """Let `Inputs` take its old flags, which `heed_released_flags` turns into hooks."""
    plain = inputs.__init__

    @functools.wraps(plain)
    def init(self: Any, *arguments: Any, **keywords: Any) -> None:
        flags = {name: keywords.pop(name, False) for name in _FLAGS}
        plain(self, *arguments, **keywords)
        vars(self).update(flags)

    inputs.__init__ = init  # type: ignore[method-assign]
    return inputs


def heed_released_flags(algorithm: Any) -> None:
    if "inputs" not in vars(algorithm):
        return
    inputs = algorithm.inputs
    if inputs.objectives or inputs.weights:
        algorithm.vector_rewards = "only" if inputs.objectives else "too"
    paths = {
        "related": "tacit.inverse.related:RELATED",
        "returns": "tacit.offline.selection:RETURNS",
    }
    if own := [pkgutil.resolve_name(path) for flag, path in paths.items() if getattr(inputs, flag)]:
        algorithm.inputs = dataclasses.replace(inputs, own=(*inputs.own, *own))
    if inputs.partners:
        plain, told = algorithm.prepare, "tacit.partners.conditioned:with_partner_ids"
        algorithm.prepare = lambda self, given: plain(self, pkgutil.resolve_name(told)(self, given))
