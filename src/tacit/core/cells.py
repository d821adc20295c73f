"""Numbers, times and labels from cells, as programs print them and people type them."""

import contextlib
import datetime
import math
import re
import unicodedata
from collections import Counter
from typing import Any, TypeAlias, cast

import numpy as np

from tacit.core.wording import shown

Label: TypeAlias = str | int | float

NO_NUMBER = "which is not a number. Correct it"
HOUR = 3600e6
"""In microseconds, as times are."""

_BLANKS = {"", "na", "n/a", "#n/a", "<na>", "null", "nan", "nat"}
_SLASHED = re.compile(r"^(\d\d?)[/-](\d\d?)[/-](\d{4})")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_MONTH = re.compile(
    r"(?:(?P<before>\d\d?)[ -])?(?P<month>[A-Za-z]{3})[a-z]*\.?(?: (?P<after>\d\d?),?)?[ -]"
    r"(?P<year>\d{4}),?"
)
_HALF_DAY = re.compile(r"(\d\d?)((?::\d\d)+(?:\.\d+)?) ?([ap])m$", re.IGNORECASE)
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(["true", "t", "yes", "y", "np.true_", "wahr", "vrai", "verdadero"], True),
    **dict.fromkeys(["false", "f", "no", "n", "np.false_", "falsch", "faux", "falso"], False),
    **dict.fromkeys(["", "na", "n/a", "#n/a", "<na>", "null", "none"], None),
}
_CALL = re.compile(r"[a-z][\w.]*\(([^()]*?)(?:,\s*\w+=[^()]*)?\)")
"""`array([1, 2], dtype=int8)`, `tensor(1.)`, `np.float32(0.5)`."""
_TOKEN = re.compile(r"[\[\]()]|[^\[\]()\s,;]+")
_PLAIN = {mark: re.compile(f"[-+0-9eE {mark}]*") for mark in ".,"}
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<group>[.,' ])\d{3}((?P=group)\d{3})*([.,]\d+)?")


class CellError(Exception):
    """The row of a cell that can't be read, and what is wrong with it."""


def is_numeric(column: Any) -> bool:
    """Whether it is an array of real numbers already, in memory or on disk."""
    return hasattr(column, "dtype") and column.dtype.kind in "biuf"


def numbers(column: Any, decimal: str = ".") -> np.ndarray:
    """The column as an array of real numbers, with a row for each cell. An empty one is NaN."""
    if is_numeric(column):
        return cast(np.ndarray, column)
    cells = column.tolist() if isinstance(column, np.ndarray) else column
    texts = sum(isinstance(cell, str) for cell in cells)
    if not texts and (array := _array(cells)) is not None:
        return array
    if texts == len(cells) and _PLAIN[decimal].fullmatch("".join(cells)):
        for dtype in (np.int64, np.float64):
            with contextlib.suppress(ValueError, OverflowError):
                return np.array([cell.replace(",", ".") for cell in cells], dtype)
    parsed = []
    for row, cell in enumerate(cells):
        try:
            parsed.append(_value(cell, decimal))
        except ValueError as error:
            raise CellError(row, f"holds '{shown(cell)}', {error}") from None
    return _aligned(parsed) if (array := _array(parsed)) is None else array


def label(cell: Any, decimal: str = ".") -> Label | None:
    """A cell as a category, or None if empty. `1`, `"1"` and `1.0` are one, and `"01"` is text."""
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if cell is None or text.lower() in _BLANKS:
        return None
    if not re.fullmatch(rf"-?(0|[1-9]\d{{0,14}})([.{decimal}]\d+)?", text):
        return text
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else number


def key(text: Any) -> str:
    """What two spellings of a label share."""
    return str(text if (found := label(text)) is None else found).casefold()


def natural(name: str) -> list[Any]:
    """A key that sorts `run9` before `run10`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def is_time(cell: Any) -> bool:
    is_span = isinstance(cell, datetime.timedelta | np.timedelta64)
    return is_span or is_date(cell) or bool(re.fullmatch(r"\s*\d\d?:\d\d.*", str(cell)))


def is_date(cell: Any) -> bool:
    pattern = r"\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T].*)?"
    return bool(re.fullmatch(pattern, _with_numbered_month(str(cell))))


def _with_numbered_month(text: str) -> str:
    """`31-Mar-2024` and `March 31, 2024` as `2024-3-31`."""
    if not (found := _NAMED_MONTH.match(text)) or (name := found["month"].lower()) not in _MONTHS:
        return text
    day = found["before"] or found["after"]
    return f"{found['year']}-{_MONTHS.index(name) + 1}-{day}{text[found.end() :]}"


def is_day_first(column: Any) -> bool | None:
    """Whether dates such as 01/02/2024 start with the day, if any of them shows it."""
    if not isinstance(column[0], str):
        return None
    found = [match for cell in column if (match := _SLASHED.match(str(cell).strip()))]
    first, second = (any(int(match[part]) > 12 for match in found) for part in (1, 2))
    return None if first == second else first


def clock(column: Any, day_first: bool | None) -> dict[str, np.ndarray]:
    """The `hour` that each cell shows and, for dates, the `weekday`, which is 0 on a Monday."""
    hours, are_dates = np.full(len(column), np.nan), True
    for row, cell in enumerate(column):
        if label(cell) is not None:
            try:
                hours[row] = _moment(cell, day_first, zones=False) / HOUR
            except ValueError:
                problem = f"holds '{shown(cell)}', which is no plain time. Write 2024-03-31 14:05"
                raise CellError(row, problem) from None
            are_dates &= is_date(cell)
    return {"hour": hours % 24, "weekday": (hours // 24 + 3) % 7} if are_dates else {"hour": hours}


def times(column: np.ndarray | list[Any], day_first: bool | None = None) -> tuple[str, np.ndarray]:
    """`"date"` or, for times of day, `"day"`, and each cell in microseconds, or else NaN.

    A ValueError says that not even the first is a time.
    """
    if isinstance(column, np.ndarray) and column.dtype.kind not in "OUS":
        if column.dtype.kind not in "Mm":
            raise ValueError("not times")
        column = list(column)
    moments = np.full(len(column), _moment(column[0], day_first), np.float64)
    for row, cell in enumerate(column):
        try:
            moments[row] = _moment(cell, day_first)
        except ValueError:
            moments[row] = np.nan
    is_day = isinstance(column[0], datetime.time) or bool(re.match(r"\s*\d+:", str(column[0])))
    return "day" if is_day else "date", moments


def _moment(cell: Any, day_first: bool | None, *, zones: bool = True) -> float:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        start: Any = np.zeros((), cell.dtype)
        return float((cell - start) / np.timedelta64(1, "us"))
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds() * 1e6
    text = cell.decode() if isinstance(cell, bytes) else str(cell).strip()
    text = _with_numbered_month(text)
    if day_first is not None:
        text = _SLASHED.sub(r"\3-\2-\1" if day_first else r"\3-\1-\2", text)
    text = _HALF_DAY.sub(lambda m: f"{int(m[1]) % 12 + 12 * (m[3] in 'pP')}{m[2]}", text)
    text = re.sub(r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1", text).replace("/", "-")
    if not re.match(r"\d{4}-\d\d?-|\d\d?:\d\d", text):
        raise ValueError("not a time")
    text = re.sub(r"(?<![\d.,])\d(?!\d)", r"0\g<0>", text.replace(" UTC", "Z"))
    moment = datetime.datetime.fromisoformat(f"1970-01-01 {text}" if text[2] == ":" else text)
    return round(moment.replace(tzinfo=(zones and moment.tzinfo) or datetime.UTC).timestamp() * 1e6)


def _array(cells: Any) -> np.ndarray | None:
    try:
        array = np.array(cells)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _aligned(parsed: list[Any]) -> np.ndarray:
    """One array from cells of which some are empty, or else an error at the odd one out."""
    arrays = {}
    for row, cell in enumerate(parsed):
        if cell is None or (isinstance(cell, float) and math.isnan(cell)):
            continue
        if (array := _array(cell)) is None:
            raise CellError(row, f"holds '{shown(cell)}', which is no array of numbers. Correct it")
        arrays[row] = array
    shapes = Counter(array.shape for array in arrays.values())
    usual = shapes.most_common(1)[0][0] if shapes else ()
    table = np.full((len(parsed), *usual), np.nan)
    for row, array in arrays.items():
        if array.shape != usual and not array.size == math.prod(usual) == 1:
            raise CellError(
                row, f"has shape {array.shape}, where other rows have {usual}. Make them all alike"
            )
        table[row] = array.reshape(usual)
    return table


def _value(cell: Any, decimal: str) -> Any:
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, str):
        return _text(cell, decimal)
    if isinstance(cell, list | tuple):
        parts = (_value(part, decimal) for part in cell)
        return [math.nan if part is None else part for part in parts]
    if cell is None or isinstance(cell, int | float | np.ndarray | np.generic):
        return cell
    try:
        return float(cell)  # A Decimal, for one.
    except TypeError:
        raise ValueError(NO_NUMBER) from None


def _text(text: str, decimal: str) -> Any:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    text = text.strip().lower()
    if "(" in text:
        text = _CALL.sub(r"\1", _CALL.sub(r"\1", text))
    if "..." in text:
        raise ValueError("which was printed with numbers left out. Save the whole vector")
    if grouped := _GROUPED.fullmatch(text):
        if grouped[3] and grouped[3][0] != grouped["group"]:
            return float(text.replace(grouped["group"], "").replace(",", "."))
        if grouped["group"] in ".," and grouped["group"] != decimal:
            raise ValueError("which may be thousands or a fraction. Write it without grouping")
    if _FRACTION.fullmatch(text):
        if "," in text and decimal != ",":
            raise ValueError("but other numbers have a decimal point. Put a vector in brackets")
        return float(text.replace(",", "."))
    if decimal == "," and "." not in text and re.search(r"\d[\s;]+[-+]?\d", text):
        text = text.replace(",", ".")
    return _nested(_TOKEN.findall(text), bracketed=text.startswith(("[", "(")))


def _nested(tokens: list[str], *, bracketed: bool) -> Any:
    if len(tokens) == 3 and tokens[0] == "(":
        raise ValueError("which may be a negative number or a vector. Write it without brackets")
    stack: list[list[Any]] = [[]]
    for token in tokens:
        if token in "[(":
            stack.append([])
        elif token not in "])":
            stack[-1].append(_scalar(token))
        elif len(stack) > 1:
            closed = stack.pop()
            stack[-1].append(closed)
        else:
            stack.clear()
            break
    if len(stack) != 1 or (bracketed and len(stack[0]) != 1):
        raise ValueError("whose brackets don't match. Correct it")
    return stack[0] if len(stack[0]) > 1 else next(iter(stack[0]), None)


def _scalar(token: str) -> float | None:
    if token in _WORDS:
        return _WORDS[token]
    try:
        if "_" in token:  # Python would take 1_2 for 12.
            raise ValueError
        return int(token) if len(token) < 19 and token.lstrip("+-").isdigit() else float(token)
    except ValueError:
        raise ValueError(NO_NUMBER) from None
