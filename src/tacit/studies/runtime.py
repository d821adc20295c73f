"""The devices and the settings of JAX under which a study's workers compute."""

import itertools
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

from tacit.core.errors import SettingError

_SETTINGS = ("JAX_PLATFORMS", "JAX_ENABLE_X64", "JAX_DEFAULT_MATMUL_PRECISION")
_LIST_DEVICES = "import jax; print(*(each.device_kind for each in jax.devices()), sep='\\n')"


class Runtime(NamedTuple):
    """Workers use the CPU, unless they are local and the user has chosen JAX's platform.

    Attributes:
        variables: The user's settings that change results, as a worker's environment has them.
        accelerators: The kind of each one that the workers share.
    """

    variables: dict[str, str]
    accelerators: list[str]

    @classmethod
    def for_workers(cls, *, local: bool) -> "Runtime":
        variables = {"JAX_PLATFORMS": "cpu", **_user_settings()}
        if not local or variables["JAX_PLATFORMS"] == "cpu":
            return cls(variables | {"JAX_PLATFORMS": "cpu"}, [])
        # Or planning would take most of the first one's memory.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        return cls(variables, _devices(variables))

    @property
    def version(self) -> str:
        """What a stage's result depends on. That is not the number of devices."""
        return repr([self.variables, sorted(set(self.accelerators))])

    def turns(self) -> Iterator[dict[str, str]]:
        """The variables of one worker after another. Each sees one GPU, the next in turn."""
        if not self.accelerators:
            return itertools.repeat(self.variables)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else map(str, range(len(self.accelerators)))
        return ({**self.variables, "CUDA_VISIBLE_DEVICES": name} for name in itertools.cycle(names))


def _user_settings() -> dict[str, str]:
    found = {"XLA_FLAGS": flags} if (flags := os.environ.get("XLA_FLAGS")) else {}
    if "jax" in sys.modules or os.environ.keys() & _SETTINGS:
        import jax

        values = {name: jax.config.values[name.lower()] for name in _SETTINGS}
        found |= {name: str(value) for name, value in values.items() if value}
    return found


def _devices(variables: dict[str, str]) -> list[str]:
    """Asked in another process, which lets go of them as it ends."""
    command = [sys.executable, "-P", "-c", _LIST_DEVICES]
    asked = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if asked.returncode:
        raise SettingError(
            f"JAX finds no device for JAX_PLATFORMS={variables['JAX_PLATFORMS']}. Install its "
            "build for that platform, or unset the variable to use the CPU."
        )
    return asked.stdout.splitlines()
