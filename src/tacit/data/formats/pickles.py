"""Pickles, read without running them.

Nothing that a pickle names is ever imported. NumPy's and the standard containers' names lead to the
checked builders here. An instance of any other class becomes a tuple or dict of its fields, and a
call of any other name is refused.
"""

import functools
import math
import pickle
import pickletools
import re
import types
from collections.abc import Callable, Mapping
from typing import IO, Any, ClassVar, NoReturn

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space

from tacit.core.errors import DataError
from tacit.core.wording import shown
from tacit.data import memory

_COUNTERS = {
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_LONG = {
    opcode.code.encode("latin1"): _COUNTERS[opcode.arg.n]
    for opcode in pickletools.opcodes
    if opcode.arg and opcode.arg.n in _COUNTERS
}
"""The instructions whose content follows its length, and the bytes in which that is written."""

_NUMBERED = {"LONG_BINPUT": rb"...\0", "PUT": rb"\d{1,7}\n"}
"""The instructions that number an object for later reference, with numbers below 2**24."""


def recognises(head: bytes) -> bool:
    return bool(
        re.match(rb"\x80[\x02-\x05]|\([ld]p[01]\n|[\]}]q[\0\1]|\(*c[\w.]+\n\w+\n[pq]", head)
    )


def load(file: IO[bytes]) -> Any:
    """The arrays and plain containers in a pickle or a joblib file."""
    start, content = file.tell(), file.read()
    # Joblib writes its arrays' bytes between the instructions.
    is_plain = b"joblib" not in content and are_orderly(content)
    # A Stable-Baselines3 buffer has a device and random generators, which are of no use here.
    lenient = b"optimize_memory_usage" in content or b"stable_baselines3" in content[:64]
    del content
    file.seek(start)
    if is_plain and not lenient:
        return _Quick(file, encoding="latin1").load()
    return Unpickler(file, lenient=lenient).load()


class _Quick(pickle.Unpickler):
    """The unpickler that is written in C, for pickles whose instructions are known to be orderly.

    It clears as much memory as an object's number asks for, so that one damaged byte could
    otherwise take all there is.
    """

    def find_class(self, module: str, name: str) -> Any:
        return _builder(_BUILDERS, module, name, lenient=False)


class Unpickler(pickle._Unpickler):
    """`known` adds builders by their dotted names. If `lenient`, other calls give empty dicts.

    This is the unpickler that is written in Python. It is slow, and safe with any bytes.
    """

    def __init__(
        self,
        file: IO[bytes],
        known: Mapping[str, Callable[..., Any]] = types.MappingProxyType({}),
        *,
        lenient: bool = False,
    ) -> None:
        super().__init__(file, encoding="latin1")
        self._lenient = lenient
        self._known = {**_BUILDERS, **known, "joblib.NumpyArrayWrapper": _joblib_array(file)}

    def find_class(self, module: str, name: str) -> Any:
        return _builder(self._known, module, name, self._lenient)

    def load(self) -> Any:
        try:
            return super().load()
        except (EOFError, KeyError, IndexError) as error:
            raise pickle.UnpicklingError("its instructions break off") from error

    def _load_bytearray(self: Any) -> None:
        """The standard method clears the claimed length before it reads any of it."""
        self.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch: ClassVar = {**pickle._Unpickler.dispatch, pickle.BYTEARRAY8[0]: _load_bytearray}


class _Fields(dict[str, Any]):
    """An object's attributes. `kind` is the name of its class."""

    kind = ""

    def __setstate__(self, state: Any) -> None:
        for part in state if isinstance(state, tuple) else (state,):
            self.update(part if isinstance(part, dict) else {})


class _Ordered(dict[Any, Any]):
    def __setstate__(self, _: Any) -> None:
        """Attributes of an `OrderedDict` are not among its items."""


def _builder(known: Mapping[str, Any], module: str, name: str, lenient: bool) -> Any:
    package = "joblib" if "joblib" in module else module.partition(".")[0]
    package = {"__builtin__": "builtins", "copy_reg": "copyreg"}.get(package, package)
    return known.get(f"{package}.{name}") or _stand_in(f"{module}.{name}", lenient)


def _stand_in(name: str, lenient: bool) -> type:
    class StandIn:
        def __new__(cls, *fields: Any) -> Any:  # Pickle calls only this to make an instance.
            return fields or _named(name)

    class Uncallable(type):
        def __call__(cls, *_: Any) -> Any:
            return _named(name) if lenient else _refuse(name)

    return Uncallable(name.replace("\0", ""), (StandIn,), {})


def _named(kind: str) -> _Fields:
    fields = _Fields()
    fields.kind = kind
    return fields


def _refuse(name: str) -> NoReturn:
    raise DataError(
        f"This pickle asks to run {shown(name)}, and Tacit runs no code from a file. If you trust "
        "it, open it yourself and pass the result to tacit.load, or save its arrays with np.savez."
    )


class _Dtype:
    """Keeps only a type's code and byte order. NumPy would trust the flags that come with them."""

    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biufOSUMm":
            raise DataError(f"The pickle holds an array of {self.dtype}. Save plain numbers.")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if self.dtype.kind != "O":
            self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray):
    def __new__(cls, *_: Any) -> "_Array":
        return super().__new__(cls, (0,))

    def __setstate__(self, state: Any) -> None:
        *_, shape, kind, fortran, content = state
        dtype = _dtype(kind)
        content = content.encode("latin1") if isinstance(content, str) else content
        size = math.prod(shape) * (1 if dtype.kind == "O" else dtype.itemsize)
        if type(content) is not (list if dtype.kind == "O" else bytes) or len(content) != size:
            raise ValueError(f"an array's content doesn't fill its shape {shape}")
        super().__setstate__((1, shape, dtype, fortran, content))


def _joblib_array(file: IO[bytes]) -> type:
    class JoblibArray(_Array):
        """Joblib pickles an array's description, and writes its bytes after that."""

        def __setstate__(self, state: Any) -> None:
            shape, dtype = state["shape"], _dtype(state["dtype"])
            if dtype.kind == "O":
                content = Unpickler(file).load().ravel().tolist()
            else:
                if state.get("numpy_array_alignment_bytes"):
                    file.read(file.read(1)[0])
                memory.check(size := math.prod(shape) * dtype.itemsize, "An array")
                content = file.read(size)
            super().__setstate__((shape, state["dtype"], state["order"] == "F", content))

    return JoblibArray


def _dtype(kind: Any) -> np.dtype:
    if not isinstance(kind, _Dtype):
        raise ValueError("an array has no type")
    return kind.dtype


def _scalar(kind: Any, content: bytes | str) -> Any:
    raw = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(raw, _dtype(kind))[0]


def _from_buffer(buffer: Any, kind: Any, shape: Any, order: Any, axes: Any = None) -> np.ndarray:
    flat = np.frombuffer(buffer, _dtype(kind))
    return flat.reshape(shape).transpose(axes) if axes else flat.reshape(shape, order=order)


def _reconstructor(cls: Any, _: Any, state: Any) -> Any:
    """How the two oldest protocols make an instance."""
    return state if isinstance(state, tuple) else cls.__new__(cls)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy._reconstruct": _Array,
    "numpy._frombuffer": _from_buffer,
    "numpy.scalar": _scalar,
    "collections.deque": lambda items=(), _=None: list(items),
    "collections.OrderedDict": lambda items=(): _Ordered(items),
    "collections.defaultdict": lambda _=None: {},
    "builtins.set": lambda items=(): list(items),
    "builtins.bytes": lambda: b"",
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "copyreg._reconstructor": _reconstructor,
}


def are_orderly(content: bytes) -> bool:
    """Whether each instruction lies within its frame, and none gives a huge number."""
    at, frame_end = 0, 0
    while True:
        end = frame_end if (is_framed := at < frame_end) else len(content)
        at = run.end() if (run := _short().match(content, at, end)) else at
        code = content[at : min(at + 1, end)]
        if code in _LONG:
            start = at + 1 + _LONG[code]
            at = start + int.from_bytes(content[at + 1 : start], "little")
        elif code == pickle.FRAME and not is_framed:
            at += 9
            frame_end = at + int.from_bytes(content[at - 8 : at], "little")
        elif code or not is_framed:
            return code == pickle.STOP
        if at > end or frame_end > len(content):
            return False


@functools.cache
def _short() -> re.Pattern[bytes]:
    """A run of all other instructions. One match passes thousands, far quicker than a loop."""
    counted = b"|".join(re.escape(bytes([size])) + b".{%d}" % size for size in range(256))
    codes: dict[bytes, bytes] = {}
    for opcode in pickletools.opcodes:
        code, size = opcode.code.encode("latin1"), opcode.arg.n if opcode.arg else 0
        if code in (*_LONG, pickle.FRAME, pickle.STOP):
            continue
        if opcode.name in _NUMBERED:
            argument = _NUMBERED[opcode.name]
        elif size == pickletools.UP_TO_NEWLINE:
            argument = rb"[^\n]*\n" * (2 if opcode.name in ("GLOBAL", "INST") else 1)
        else:
            argument = b"(?:%s)" % counted if size < 0 else b"." * size
        codes[argument] = codes.get(argument, b"") + re.escape(code)
    forms = b"|".join(b"[%s]%s" % (starts, argument) for argument, starts in codes.items())
    return re.compile(b"(?:%s)++" % forms, re.DOTALL)


def space(given: Any) -> Any:
    """A space of Gym or Gymnasium, from its pickled attributes. None for any other."""
    if isinstance(given, Space):
        return given
    match getattr(given, "kind", "").rpartition(".")[2]:
        case "Box":
            low, high = np.asarray(given["low"]), np.asarray(given["high"])
            return Box(low, high, dtype=low.dtype.type)
        case "Discrete":
            return Discrete(int(given["n"]), start=int(given.get("start", 0)))
        case "MultiDiscrete":
            return MultiDiscrete(np.asarray(given["nvec"]))
        case "MultiBinary":
            return MultiBinary(np.asarray(given["n"]).tolist())
        case "Dict":
            return Dict({key: space(part) for key, part in given["spaces"].items()})
    return None
