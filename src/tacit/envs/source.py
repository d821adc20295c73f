"""From whatever a user calls an environment to one description of it."""

import contextlib
import dataclasses
import functools
import inspect
import json
import os
import pkgutil
import re
import typing
from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium
from gymnasium.spaces import Box, Space

from tacit.core import spaces
from tacit.core.errors import EnvError, MissingExtraError, TacitError, install_line
from tacit.core.imports import from_working_folder
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.envs import registration
from tacit.envs.environment import Environment
from tacit.envs.tabular import files
from tacit.envs.wrappers import AsGymnasium


@dataclasses.dataclass(frozen=True)
class Source:
    """An environment's facts, and how to get copies of it.

    Attributes:
        make: Gives a Gymnasium copy, for the host path.
        compiled: The same for the compiled path, if there is one.
        borrowed: `make` always gives the user's one instance, which Tacit must not close.
    """

    name: str
    observation_space: Space
    action_space: Space
    reward_space: Box | None
    time_limit: int | None
    make: Callable[[], gymnasium.Env]
    compiled: Environment | None = None
    borrowed: bool = False

    def __post_init__(self) -> None:
        spaces.to_json(self.observation_space)
        if not isinstance(self.action_space, spaces.ARRAY_SPACES):
            raise EnvError(
                f"The actions of {self.name} are {self.action_space}. Tacit acts in Box, Discrete, "
                "MultiDiscrete and MultiBinary spaces; flatten others with a Gymnasium wrapper."
            )


EnvLike: TypeAlias = PathLike | gymnasium.Env | Callable[[], gymnasium.Env] | Environment | Source


def resolve(env: EnvLike) -> Source:
    """An id or a task's file may carry arguments, as in `Pendulum-v1,g=5,max_episode_steps=400`."""
    if isinstance(env, Source):
        return env
    if isinstance(env, str | os.PathLike):
        return _from_id(os.fspath(env))
    if isinstance(env, Environment):
        return _from_compiled(type(env).__name__, env, functools.partial(AsGymnasium, env))
    if isinstance(env, gymnasium.Env):
        return _from_host(env, lambda: env, borrowed=True)
    if callable(env):
        return _from_function(env)
    raise EnvError(
        "env must be a Gymnasium id, a single Gymnasium environment, a function that makes one, "
        f"or a tacit.Environment, not {type(env).__name__}."
    )


def _from_id(name: str) -> Source:
    env_id, *pairs = re.split(r",\s*(?=\w+=)", name)
    options = {key: _literal(text) for key, _, text in (pair.partition("=") for pair in pairs)}
    checked("max_episode_steps", options.get("max_episode_steps"), int | None, at_least=1)
    if env_id not in gymnasium.registry and files.names_file(env_id):
        task = files.read(env_id, options)
        return _from_compiled(name, task, functools.partial(AsGymnasium, task))
    make = functools.partial(_make, env_id, options)
    with make() as env:
        source = _from_host(env, make, name=name)
        twin = _twin(env.spec.id if env.spec else env_id, options, source.time_limit)
    return source if twin is None else _from_compiled(name, twin, make)


def _literal(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


def _make(env_id: str, options: dict[str, Any]) -> gymnasium.Env:
    try:
        with from_working_folder() if ":" in env_id else contextlib.nullcontext():
            return gymnasium.make(env_id, **{"disable_env_checker": True, **options})
    except TacitError:
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        extra = next((name for name in ("mujoco", "box2d") if name in str(error).lower()), None)
        remedy = install_line(extra) if extra else str(error)
        raise MissingExtraError(f"{env_id} needs a package that is missing. {remedy}") from error
    except gymnasium.error.UnregisteredEnv as error:
        raise EnvError(
            f"There is no environment {env_id!r}. {error} "
            "If a module of yours registers it, write the id as module:Id."
        ) from error
    except Exception as error:
        raise EnvError(f"Can't make the environment {env_id!r}: {error}") from error


def _twin(env_id: str, options: dict[str, Any], time_limit: int | None) -> Environment | None:
    """The compiled form of an id, unless it has none or lacks one of the options."""
    if env_id in registration.OWN:
        path, _ = registration.OWN[env_id]
    elif (path := registration.TWINS.get(env_id, "")) == "":
        return None
    cls = pkgutil.resolve_name(path)
    options = {key: value for key, value in options.items() if key != "max_episode_steps"}
    if not set(options) <= set(inspect.signature(cls).parameters):
        return None
    kinds = typing.get_type_hints(cls)
    for key, value in options.items():
        if kinds[key] in (bool, int, float):
            options[key] = checked(key, value, kinds[key])
    twin: Environment = cls(**options, time_limit=time_limit)
    return twin


def _from_function(make: Callable[[], Any]) -> Source:
    first = make()
    if isinstance(first, Environment):
        return resolve(first)
    if not isinstance(first, gymnasium.Env):
        raise EnvError(f"The env function must return a Gymnasium environment, not {first!r}.")
    second = make()
    if second.unwrapped is first.unwrapped:
        return resolve(first)
    with contextlib.closing(first), contextlib.closing(second):
        return _from_host(first, make)


def _from_compiled(name: str, env: Environment, make: Callable[[], gymnasium.Env]) -> Source:
    found = (env.observation_space, env.action_space, env.reward_space, env.time_limit)
    return Source(name, *found, make, compiled=env)


def _from_host(
    env: gymnasium.Env, make: Callable[[], gymnasium.Env], name: str = "", borrowed: bool = False
) -> Source:
    name = name or (env.spec.id if env.spec else type(env.unwrapped).__name__)
    found = (env.observation_space, env.action_space, _optional(env, "reward_space"))
    return Source(name, *found, _optional(env, "_max_episode_steps"), make, borrowed=borrowed)


def _optional(env: gymnasium.Env, attribute: str) -> Any:
    return env.get_wrapper_attr(attribute) if env.has_wrapper_attr(attribute) else None
