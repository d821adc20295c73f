"""An environment from its id or `module:maker`. Workers import this, and must not wait for JAX."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from tacit.core import imports
from tacit.core.errors import EnvError, MissingExtraError, TacitError, install_line
from tacit.envs.host.guards import WarnOnce


@dataclasses.dataclass(frozen=True)
class Maker:
    """`spec` is the id's entry in the registry, for a process that may have none, or another."""

    env_id: str
    options: dict[str, Any]
    spec: EnvSpec | None

    def __call__(self, **more: Any) -> Any:
        with _explained(self.env_id), WarnOnce():
            if names_maker(self.env_id):
                return _called(self.env_id, self.options | more)
            return _registered(self.env_id, self.spec, self.options | more)


def observing(space: gymnasium.Space, make: Callable[[], gymnasium.Env]) -> gymnasium.Env:
    """What `make` gives, with another observation space."""
    env: gymnasium.Env = gymnasium.Wrapper(make())
    env.observation_space = space
    return env


def names_maker(name: str) -> bool:
    """Whether `module:Name` is a class or function. An id that the module registers comes first."""
    if script := re.fullmatch(r"(.+)\.py(?::(.*))?", name):
        raise EnvError(
            f"{name} names a file, and not a module. From the file's folder, write "
            f"{Path(script[1]).name}:{script[2] or 'NAME'}, with the id that it registers, or its "
            "environment's class, after the colon."
        )
    if not imports.names_function(name):
        return False
    module, _, attribute = name.partition(":")
    with _explained(name):
        home = imports.find(f"{module}:")
    is_id = any(
        spec.name == attribute and not spec.namespace for spec in gymnasium.registry.values()
    )
    return not is_id and hasattr(home, attribute.partition(".")[0])


def _called(name: str, options: dict[str, Any]) -> Any:
    limit = options.pop("max_episode_steps", None)
    with imports.from_working_folder():
        made = imports.find(name)(**options)
    if limit is None:
        return made
    if not isinstance(made, gymnasium.Env):
        raise EnvError(
            f"{name} gives no single Gymnasium environment, so it can't take max_episode_steps. "
            "A tacit.Environment takes time_limit."
        )
    return gymnasium.wrappers.TimeLimit(made, limit)


def _registered(env_id: str, spec: EnvSpec | None, options: dict[str, Any]) -> gymnasium.Env:
    if (
        not spec
        and ":" not in env_id
        and env_id not in gymnasium.registry
        and find_spec("mo_gymnasium")
    ):
        import_module("mo_gymnasium")  # That registers its ids.
    with imports.from_working_folder() if ":" in env_id else contextlib.nullcontext():
        if spec and (module := env_id.rpartition(":")[0]):
            import_module(module)
        return gymnasium.make(spec or env_id, **{"disable_env_checker": True, **options})


@contextlib.contextmanager
def _explained(env_id: str) -> Iterator[None]:
    try:
        yield
    except TacitError:
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        extra = next((name for name in ("mujoco", "box2d") if name in str(error).lower()), None)
        remedy = install_line(extra) if extra else str(error)
        raise MissingExtraError(f"{env_id} needs a package that is missing. {remedy}") from error
    except gymnasium.error.UnregisteredEnv as error:
        module, _, name = env_id.rpartition(":")
        remedy = (
            f"{module} registers no such id, and has no class or function called {name}."
            if module
            else "For one of your own, write module:Id or module:Class. "
            "MO-Gymnasium's ids need: pip install mo-gymnasium"
        )
        if not module and re.match(r"ALE/|\w+NoFrameskip-v", name):
            remedy = f"For Atari, write ale_py:{name}, which needs: pip install ale-py"
        raise EnvError(f"There is no environment {env_id!r}. {error} {remedy}") from error
    except Exception as error:
        if isinstance(error, ImportError) and env_id.startswith("gym_pusht:"):
            raise MissingExtraError(
                f"{env_id} can't be imported: {str(error).split('. ')[0]}. {install_line('pusht')} "
                "&& pip install --no-deps gym-pusht"
            ) from error
        cause = str(error) or type(error).__name__
        raise EnvError(f"Can't make the environment {env_id!r}: {cause}") from error
