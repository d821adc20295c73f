"""An environment from its id. A worker imports this, and must not wait for JAX."""

import contextlib
import dataclasses
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from tacit.core.errors import EnvError, MissingExtraError, TacitError, install_line
from tacit.core.imports import from_working_folder


@dataclasses.dataclass(frozen=True)
class Maker:
    """`spec` is the id's entry in the registry, for a process that may not have it."""

    env_id: str
    options: dict[str, Any]
    spec: EnvSpec | None

    def __call__(self, **more: Any) -> gymnasium.Env:
        if self.spec is not None:
            gymnasium.registry.setdefault(self.spec.id, self.spec)
        return _make(self.env_id, self.options | more)


def _make(env_id: str, options: dict[str, Any]) -> gymnasium.Env:
    if ":" not in env_id and env_id not in gymnasium.registry and find_spec("mo_gymnasium"):
        import_module("mo_gymnasium")  # That registers its ids.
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
            "If a module of yours registers it, write the id as module:Id. "
            "MO-Gymnasium's ids need: pip install mo-gymnasium"
        ) from error
    except Exception as error:
        raise EnvError(f"Can't make the environment {env_id!r}: {error}") from error
