"""From a command's words to its options."""

import contextlib
import decimal
import difflib
import io
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import tyro

from tacit.core.errors import SettingError

T = TypeVar("T")

Inline: TypeAlias = Annotated[T, tyro.conf.arg(name="")]
"""A group of flags that appear without a prefix."""

Switch: TypeAlias = Annotated[bool, tyro.conf.FlagCreatePairsOff]
"""A flag with no value and no `--no-` form."""

_CONSTRUCTORS = tyro.constructors.ConstructorRegistry()


@_CONSTRUCTORS.primitive_rule
def _code(kind: tyro.constructors.PrimitiveTypeInfo) -> Any:
    if kind.type is not Any:
        return None
    return tyro.constructors.PrimitiveConstructorSpec(
        1, "MODULE:FUNCTION", lambda words: words[0], lambda _: True, lambda code: [str(code)]
    )


@_CONSTRUCTORS.primitive_rule
def _whole_numbers(info: tyro.constructors.PrimitiveTypeInfo) -> Any:
    """Every flag that takes a whole number also takes `1e6`."""
    if info.type is not int:
        return None
    return tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar="INT",
        instance_from_str=lambda words: _whole(words[0]),
        is_instance=lambda value: isinstance(value, int),
        str_from_instance=lambda value: [str(value)],
    )


def _whole(word: str) -> int:
    with contextlib.suppress(ValueError, ArithmeticError):
        if float(word).is_integer() and (exact := decimal.Decimal(word)) == int(exact):
            return int(exact)
    raise ValueError(f"{word!r} is not a whole number, such as 200000 or 2e5")


def parse(options: type[T], command: str, arguments: Sequence[str], **extra: Any) -> T:
    """The dataclass `options`, filled from the command line."""

    def read(words: Sequence[str]) -> tuple[T, list[str]]:
        found: tuple[T, list[str]] = tyro.cli(
            options,
            prog=f"tacit {command}",
            args=words,
            return_unknown_args=True,
            config=(tyro.conf.PositionalMetavarFromFieldName, tyro.conf.DisallowNone),
            registry=_CONSTRUCTORS,
            **extra,
        )
        return found

    parsed, left = read(arguments)
    if left:
        fault = _fault(left[0], arguments, listed_flags(read))
        raise SettingError(f"{fault} `tacit {command} --help` lists the options.")
    return parsed


def listed_flags(read: Callable[[Sequence[str]], object]) -> list[str]:
    """The flags that a reader of arguments lists when it is asked for help."""
    shown = io.StringIO()
    with contextlib.redirect_stdout(shown), contextlib.suppress(SystemExit):
        read(["--help"])
    entries = re.findall(r"^\W (-[\w.-]+(?:, --[\w.-]+)*)", shown.getvalue(), re.MULTILINE)
    return [flag for entry in entries for flag in entry.split(", ") if flag.startswith("--")]


def _fault(word: str, arguments: Sequence[str], known: Sequence[str]) -> str:
    """Why no option took this word, and what may have been meant."""
    if word.startswith("--"):
        name = word.partition("=")[0]
        nested = [flag for flag in known if flag.endswith(f".{name[2:]}")]
        meant = nested or difflib.get_close_matches(name, known, n=1, cutoff=0.75)
        return f"There is no option {name}." + f" Did you mean {' or '.join(meant)}?" * bool(meant)
    flag = next((w for w in arguments[: arguments.index(word)][::-1] if w.startswith("--")), None)
    if flag in ("--obs", "--action", "--reward", "--next-obs", "--episode"):
        return f"{word!r} is left over. Join the columns of {flag} with commas, and no spaces."
    return f"{word!r} is left over. Name the option that it is for, or leave it out."
