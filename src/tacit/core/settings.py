"""Immutable values whose fields are documented, checked settings."""

import dataclasses
import math
import numbers
import operator
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self, TypeVar, dataclass_transform

import numpy as np

from tacit.core.errors import SettingError, suggest

T = TypeVar("T")

_LIMITS = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}
_TYPE_NAMES = {int: "a whole number", float: "a finite number", bool: "true or false", str: "text"}


def setting(default: T, doc: str, **limits: float) -> T:
    """Declare a field. The limits are any of `above`, `at_least`, `below` and `at_most`."""
    return dataclasses.field(default=default, metadata={"help": doc, "limits": limits})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """Subclasses are frozen, keyword-only dataclasses that check their fields when made."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    def __new__(cls, **given: Any) -> Self:
        for name in given:
            cls._check_known(name)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        kinds = typing.get_type_hints(type(self))
        for field in self._fields():
            value, kind = getattr(self, field.name), kinds[field.name]
            limits = field.metadata.get("limits", {})
            object.__setattr__(self, field.name, checked(field.name, value, kind, **limits))

    def replace(self, **changes: Any) -> Self:
        """A copy with other values. Nested settings take a mapping, or a dotted name."""
        values = {field.name: getattr(self, field.name) for field in self._fields()}
        for path, value in changes.items():
            name, _, rest = path.replace("-", "_").partition(".")
            self._check_known(name)
            value = {rest: value} if rest else value
            nested = isinstance(values[name], Settings) and isinstance(value, Mapping)
            values[name] = values[name].replace(**value) if nested else value
        return type(self)(**values)

    def fill(self, **defaults: Any) -> Self:
        """A copy in which the given settings take these values, if they were left as None."""
        return self.replace(**{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def to_dict(self) -> dict[str, Any]:
        """Every setting by its dotted name, as JSON holds it. `replace` takes the result."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value, _ in self.documented()
        }

    def documented(self, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
        """The dotted name, value and description of every setting."""
        for field in self._fields():
            value = getattr(self, field.name)
            if isinstance(value, Settings):
                yield from value.documented(f"{prefix}{field.name}.")
            else:
                yield prefix + field.name, value, field.metadata.get("help", "")

    @classmethod
    def _fields(cls) -> tuple[dataclasses.Field[Any], ...]:
        return dataclasses.fields(typing.cast(Any, cls))

    @classmethod
    def _check_known(cls, name: str) -> None:
        known = [field.name for field in cls._fields()]
        if name not in known:
            raise SettingError(f"{cls.__name__} has no setting {name!r}. {suggest(name, known)}")


def checked(name: str, value: Any, kind: Any, **limits: float) -> Any:
    """`value` as a plain instance of the type `kind`, within `limits`, or a `SettingError`."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        if value is None and type(None) in arguments:
            return None
        *others, last = (option for option in arguments if option is not type(None))
        for option in others:
            try:
                return checked(name, value, option, **limits)
            except SettingError:
                continue
        return checked(name, value, last, **limits)
    if origin is Literal:
        if value not in arguments:
            raise SettingError(f"{name} can't be {value!r}. {suggest(str(value), arguments)}")
        return value
    if origin is tuple:
        if not isinstance(value, tuple | list):
            raise SettingError(f"{name} must be a list, not {value!r}.")
        return tuple(checked(f"Each of {name}", item, arguments[0], **limits) for item in value)
    if not _is_a(value, kind):
        expected = _TYPE_NAMES.get(kind, f"an instance of {kind.__name__}")
        raise SettingError(f"{name} must be {expected}, not {value!r}.")
    if kind not in (int, float):
        return value
    for limit, bound in limits.items():
        if not _LIMITS[limit](value, bound):
            raise SettingError(f"{name} must be {limit.replace('_', ' ')} {bound}, not {value}.")
    return kind(value)


def _is_a(value: Any, kind: type) -> bool:
    if kind not in (int, float):
        return isinstance(value, kind)
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        return False
    return kind is float or value == math.floor(value)
