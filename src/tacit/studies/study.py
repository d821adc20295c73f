"""`Study`."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar

from tacit.core.errors import SettingError
from tacit.core.settings import Settings, setting
from tacit.studies.plan import Plan

_RESERVED = ("json", "out", "progress", "quick", "ray", "study", "workers")


def _seeds(default: int) -> int:
    return setting(default, "How many seeds to run, counting from 0.", at_least=1)


class Study(Settings):
    """An experiment. Its fields are its settings, and become flags of `tacit study`.

    The first line of a subclass's docstring is the report's title, and the rest its introduction.

    Attributes:
        quick: The settings that `--quick` changes.
    """

    seeds: int = _seeds(5)

    quick: ClassVar[Mapping[str, Any]] = {"seeds": 1}

    def __init_subclass__(cls) -> None:
        if isinstance(vars(cls).get("seeds"), int):  # Keep its description and its limit.
            cls.seeds, cls.__annotations__["seeds"] = _seeds(cls.seeds), int
        cls.__doc__ = inspect.cleandoc(cls.__doc__ or cls.__name__)
        super().__init_subclass__()
        if taken := [field.name for field in cls._fields() if field.name in _RESERVED]:
            raise SettingError(f"{taken[0]} is an option of every study. Rename that setting.")

    def plan(self, plan: Plan) -> None:
        """Tell `plan` which figures to compute and how to show them. This does no work itself."""
        raise SettingError(f"{type(self).__name__} needs a method plan(self, plan).")
