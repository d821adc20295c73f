"""Immutable values whose fields are documented, checked settings."""

import dataclasses
import functools
import math
import numbers
import operator
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias, TypeVar, dataclass_transform

import numpy as np

from tacit.core import imports
from tacit.core.errors import SettingError, suggest

T = TypeVar("T")

Code: TypeAlias = Annotated[Any, "module:function"]
"""A setting that is code: the thing itself, its name as `module:function`, or None."""

MOST = 1_000_000
"""The limit of a setting that sizes arrays, such as a batch."""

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
    """Subclasses are frozen, keyword-only dataclasses that check their fields when made.

    One remembers which of its settings the caller gave, since the others may yet be taken from
    elsewhere: from the run that is resumed, or from the default of a field that it is put into.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    def __new__(cls, **given: Any) -> Self:
        for name in given:
            cls._check_known(name)
        return super().__new__(cls)._noting(given)

    def __post_init__(self) -> None:
        kinds = typing.get_type_hints(type(self), include_extras=True)
        for field in self._fields():
            value, limits = getattr(self, field.name), field.metadata.get("limits", {})
            value = checked(field.name, value, kinds[field.name], **limits)
            if isinstance(value, Settings) and isinstance(default := field.default, Settings):
                given = () if value is default else value._given()
                value = value._with(value.unset(default._given()), given)
            object.__setattr__(self, field.name, value)

    def replace(self, **changes: Any) -> Self:
        """A copy with other values. Nested settings take a mapping, or a dotted name."""
        values: dict[str, Any] = {}
        for path, value in changes.items():
            name, _, rest = path.replace("-", "_").partition(".")
            self._check_known(name)
            value, old = {rest: value} if rest else value, values.get(name, getattr(self, name))
            nested = isinstance(old, Settings) and isinstance(value, Mapping)
            values[name] = old.replace(**value) if nested else value
        return self._with(values, [*self._given(), *values])

    def unset(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `values`, by dotted name, that are for settings the caller didn't give."""

        def is_unset(path: str) -> bool:
            *outer, name = path.split(".")
            return name not in functools.reduce(getattr, outer, self)._given()

        return {path: values[path] for path in self.to_dict() if path in values and is_unset(path)}

    def fill(self, **defaults: Any) -> Self:
        """A copy in which the given settings take these values, if they were left as None."""
        return self.replace(**{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def to_dict(self) -> dict[str, Any]:
        """Every setting by its dotted name, as JSON holds it. `replace` takes the result."""
        return {name: _as_json(value) for name, value, _ in self.documented()}

    def code(self, prefix: str = "") -> dict[str, Any]:
        """The settings that are code, by their dotted names. No file may decide one."""
        kinds, found = typing.get_type_hints(type(self), include_extras=True), dict[str, Any]()
        for name in (field.name for field in self._fields()):
            if isinstance(value := getattr(self, name), Settings):
                found |= value.code(f"{prefix}{name}.")
            elif kinds[name] == Code:
                found[prefix + name] = value
        return found

    def documented(self, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
        """The dotted name, value and description of every setting."""
        for field in self._fields():
            value = getattr(self, field.name)
            if isinstance(value, Settings):
                yield from value.documented(f"{prefix}{field.name}.")
            else:
                yield prefix + field.name, value, field.metadata.get("help", "")

    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in vars(self)["_given_names"]}

    def _noting(self, given: Iterable[str]) -> Self:
        object.__setattr__(self, "_given_names", tuple(sorted(set(given))))
        return self

    def _with(self, changes: Mapping[str, Any], given: Iterable[str]) -> Self:
        values = {field.name: getattr(self, field.name) for field in self._fields()}
        return type(self)(**{**values, **changes})._noting(given)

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
    if kind == Code:
        if not (is_code(value := imports.function(name, value)) or value is None):
            raise SettingError(f"{name} must be a function, or module:function, not {value!r}.")
        return value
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


def is_code(value: Any) -> bool:
    """An Optax transformation is a pair of functions."""
    parts = value if isinstance(value, tuple) and value else [value]
    return all(map(callable, parts))


def _as_json(value: Any) -> Any:
    if is_code(value):
        return imports.name_of(value)
    return list(value) if isinstance(value, tuple) else value


def _is_a(value: Any, kind: type) -> bool:
    if kind not in (int, float):
        return isinstance(value, kind)
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        return False
    return kind is float or value == math.floor(value)
