"""A quick look through a pickle's instructions, without carrying out any of them."""

import functools
import pickle
import pickletools
import re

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


def are_orderly(content: bytes) -> bool:
    """Whether each lies within its frame and the content, and none gives a huge number."""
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
