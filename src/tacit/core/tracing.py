"""Settings as arguments of compiled code, so that another learning rate compiles nothing.

A real number is traced. Whole numbers size arrays, and a zero turns its term off, so those stay
part of the program, as all other settings do.
"""

import copy
from typing import Any, ClassVar, Self

import jax
import numpy as np

from tacit.core.settings import Settings


class TracedSettings(Settings):
    """Settings that are a tree whose leaves are their real numbers.

    Attributes:
        traced: Whether this very class is such a tree. Tacit's own are. Another's code may branch
            on its numbers, so it has to say so itself.
        static_settings: Real numbers that size arrays, such as a share of a batch.
    """

    traced: ClassVar[bool]
    static_settings: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.traced = vars(cls).get("traced", cls.__module__.startswith("tacit."))
        if cls.traced:
            jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def switched(self, **switches: bool) -> Self:
        """`replace` for compiled code, which can't check the numbers again."""
        vars(made := copy.copy(self)).update(switches)
        return made

    def _flatten(self) -> tuple[list[Any], Any]:
        values = {field.name: getattr(self, field.name) for field in self._fields()}
        # JAX rebuilds trees around any placeholders, which must come out as leaves again.
        if (names := vars(self).get("_leaf_names")) is None:
            names = tuple(name for name, value in values.items() if self._is_traced(name, value))
        leaves = [values.pop(name) for name in names]
        return [np.float32(x) if type(x) is float else x for x in leaves], (names, *values.items())

    @classmethod
    def _unflatten(cls, static: Any, leaves: Any) -> Any:
        (names, *rest), made = static, object.__new__(cls)
        vars(made).update([*rest, *zip(names, leaves, strict=True)], _leaf_names=names)
        return made._noting(())

    def _is_traced(self, name: str, value: Any) -> bool:
        if isinstance(value, TracedSettings):
            return value.traced
        return type(value) is float and value != 0 and name not in self.static_settings


def is_on(weight: Any) -> bool:
    """Whether a setting that may be traced is neither 0 nor None."""
    return isinstance(weight, jax.Array) or bool(weight)
