"""Which columns hold the observations, the actions and so on: as the user says, or by name."""

import dataclasses
import fnmatch
import functools
import itertools
import math
import re
import unicodedata
import urllib.parse
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

from tacit.core import cells
from tacit.core.errors import DataError
from tacit.core.trees import Tree
from tacit.core.wording import listed, shown

Selector: TypeAlias = str | int | Sequence[str | int]
"""Names, positions from 0, patterns (`q_*`), ranges (`x..z`, `0:4`) or some of an array's columns
(`state[:2]`). `none` picks nothing."""

Keyed: TypeAlias = Selector | Mapping[str, Selector]
"""Or a selector for each key of a Dict, which as text is `pixels=img,arm=x,y`."""

Hints: TypeAlias = Mapping[str, Any]
"""A selector for some of the `ROLES`, and any of the `OPTIONS`."""

Roles: TypeAlias = dict[str, list[str]]

FLAGS = ("terminated", "truncated", "done", "start")
ROLES = ("obs", "action", "reward", "next_obs", *FLAGS, "episode", "step", "propensity")
OPTIONS = ("categorical", "missing", "sheet", "layout", "seat")
_SINGLE = (*FLAGS, "step", "propensity")

TUPLE_PART = "_index_"
"""As in Minari, `obs/_index_0` is the first part of a Tuple observation."""

_OBSERVATIONS = "observations observation obs ob o"
_STATES = "states state s"
_SPELLINGS = {
    "obs": f"{_OBSERVATIONS} {_STATES}",
    "action": "actions action acts act acs ac a",
    "reward": "rewards reward rews rew r next_reward",
    "terminated": "terminated terminations termination terminals terminal is_terminal term "
    "is_terminated next_terminated",
    "truncated": "truncated truncations truncation timeouts timeout time_out is_truncated trunc "
    "time_limit_truncated next_truncated",
    "done": "done dones d is_done is_last episode_end end_of_episode episode_terminals next_done",
    "start": "episode_starts episode_start start starts is_first first restart reset new_episode",
    "episode": "episode episodes episode_id episode_ids episode_index episode_idx episode_number "
    "episode_num ep ep_id eps_id trajectory trajectory_id traj traj_id",
    "step": "step t timestep time_step step_id step_index step_idx step_number episode_step "
    "frame_index iteration",
    "stream": "env env_id env_index env_idx worker worker_id",
    "lengths": "lengths episode_lengths ep_lens traj_lengths",
    "ends": "episode_ends",
}
_SPELT = {w.replace("_", ""): role for role, words in _SPELLINGS.items() for w in words.split()}

_VECTORS = ("obs", "action", "reward")
_STEM = re.compile(r"([a-z]+)_?(.*)")
_NEXT = re.compile(r"^(?:next|new)_?|_next(?=$|[_/\[])|_(?:prime|tp1)(?=$|[_/\[])|'")
_LATER = re.compile(r"_(new|after|post|following|successor)(?![a-z])")
_EARLIER = re.compile(r"_(old|before|pre|current)(?![a-z])")
_ASIDE = re.compile(
    r"(log_?)?(probs?|probability|logits?|p|pi)|dist_inputs|masks?|space|dim|shape|size|mean|std|"
    r"var|values?|noise|names?|labels?|to_go|rms"
)
"""What follows a stem in columns that are about a vector, and not of it: `action_log_prob`."""
_CLOCK = re.compile(r"(time(stamp)?|frame|date(time)?|seconds)([ _#]*\(?(m?s|sec)?\)?)", re.I)
_INDEXED = re.compile(r"(.+)\[ *(?:(-?\d+)|(-?\d+)? *: *(-?\d+)?) *\] *")


class Part(str):
    """A column's name, which also knows its key in a Dict, and which of its entries are taken."""

    key: str | None
    entries: int | slice | None

    @classmethod
    def of(cls, name: str, key: str | None, entries: int | slice | None) -> Self:
        part = cls(name)
        part.key, part.entries = key, entries
        return part


class Term(str):
    """A column's name, with its weight in the reward. With a `word`, it is 1 where that stands."""

    weight: float
    word: str | None

    @classmethod
    def of(cls, name: str, weight: float, word: str | None) -> Self:
        term = cls(name)
        term.weight, term.word = weight, word
        return term


@dataclasses.dataclass(frozen=True)
class Group:
    """Columns that lie side by side in one array, and a row's shape if their names give it."""

    names: Sequence[str]
    shape: tuple[int, ...] | None = None


class Meaning(NamedTuple):
    """What a name says. `next_state_x` has the role `next_obs`, stem `state` and part `x`."""

    role: str | None
    stem: str = ""
    part: str = ""

    @property
    def numbers(self) -> tuple[int, ...]:
        """The position that a part such as `3` or `[1][2]` gives. Empty for any other."""
        numbered = re.fullmatch(r"[\d_\[\]]+", self.part)
        return tuple(map(int, re.findall(r"\d+", self.part))) if numbered else ()


class SharedHints(dict[str, Any]):
    """Hints for several files. Columns that an earlier file had too are read in its order."""

    def __init__(self, hints: Hints) -> None:
        super().__init__(hints)
        self._orders: dict[tuple[str, frozenset[str]], list[str]] = {}

    def ordered(self, role: str, names: list[str]) -> list[str]:
        return list(self._orders.setdefault((role, frozenset(names)), names))


def assign(names: Sequence[str], hints: Hints) -> Roles:
    """The columns of each role that the table has."""
    roles = {role: select(names, selector, role) for role, selector in selectors(hints)}
    taken = {name for chosen in roles.values() for name in chosen}
    free = {name: meaning(name) for name in names if name not in taken}
    for name in (name for name in ("obs", "state", "s") if name in free):
        if f"{name}2" in free and f"{name}1" not in free:  # As Spinning Up names the next one.
            free[f"{name}2"] = Meaning("next_obs", name)
    after = _later_twins([name for name, meant in free.items() if meant.role == "obs"])
    if after and not hints.keys() & {"obs", "next_obs"}:
        roles |= {"obs": list(after), "next_obs": list(after.values())}
    for role in ROLES:
        if role not in roles:
            roles[role] = _by_name(role, free)
        if isinstance(hints, SharedHints):
            roles[role] = hints.ordered(role, roles[role])
    if after and set(roles["obs"]) == set(after) and "next_obs" not in hints:
        roles["next_obs"] = [after[name] for name in roles["obs"]]
    elif "next_obs" not in hints:
        roles["next_obs"] = _successors(roles["obs"], free, roles["next_obs"])
    if "episode" not in hints:  # Parallel environments each count their own episodes.
        roles["episode"] += [name for name, meant in free.items() if meant.role == "stream"]
    needed = ["obs"] if without_actions(hints) else ["obs", "action"]
    if without_actions(hints) and not roles["obs"] and "obs" not in hints:
        spare = [name for name, meant in free.items() if meant.role is None]
        roles["obs"] = [name for name in spare if not _CLOCK.fullmatch(name)]
    if missing := [role for role in needed if not roles[role]]:
        raise _unnamed(missing, names)
    counts = Counter(names)
    for role, chosen in roles.items():
        if role in _SINGLE and len(chosen) > 1:
            raise DataError(f"{flag(role)} takes one column, not {listed(chosen)}.")
        if twice := [name for name in chosen if counts[name] > 1]:
            raise DataError(f"Two columns are called '{shown(twice[0])}'. Rename one.")
    return {role: roles[role] for role in ROLES if roles[role]}


def selectors(hints: Hints) -> list[tuple[str, Keyed]]:
    return [(role, hint) for role, hint in hints.items() if role not in OPTIONS]


def options(hints: Hints) -> dict[str, Any]:
    return {name: hints[name] for name in OPTIONS if name in hints}


def categorical(names: Sequence[str], hints: Hints) -> dict[str, list[cells.Label]]:
    """The columns that are declared to hold categories, each with those if they are listed."""
    given = hints.get("categorical", {})
    if isinstance(given, str) and given not in names:
        terms = given.split(",")
        keyed = next((index for index, term in enumerate(terms) if "=" in term), len(terms))
        given = dict.fromkeys(terms[:keyed], ()) | _by_key(terms[keyed:], "categorical")
    elif not isinstance(given, Mapping):
        given = dict.fromkeys([given] if isinstance(given, str | int) else given, ())
    found: dict[str, list[cells.Label]] = {}
    for selector, stated in given.items():
        labels = [label for label in map(cells.label, stated or ()) if label is not None]
        if len({*map(cells.key, labels)}) < len(stated or ()):
            raise DataError(f"--categorical must list each of '{shown(selector)}' once, by name.")
        found |= dict.fromkeys(select(names, [selector], "categorical"), labels)
    return found


def without_actions(hints: Hints) -> bool:
    return isinstance(hint := hints.get("action"), str) and hint == "none"


def counting(present: Container[str]) -> str:
    """The role whose rows count the steps. Observations may hold each episode's last one too."""
    return next(role for role in (*ROLES[1:], "obs") if role in present)


def describe(roles: Roles, names: Sequence[str]) -> list[str]:
    """Notes on which columns were taken for what, and which were not read."""
    given = "; ".join(f"{flag(role)} {listed(map(spelt, each), 6)}" for role, each in roles.items())
    used = {name for chosen in roles.values() for name in chosen}
    unused = dict.fromkeys(
        name.partition("/")[0] + "/…" * ("/" in name) for name in names if name not in used
    )
    return [f"Columns read: {given}."] + [f"Columns left unread: {listed(unused)}."] * bool(unused)


def spelt(name: str) -> str:
    """A chosen column as a flag gives it, such as `arm=state[:2]`."""
    if isinstance(name, Term):
        return name + f":{name.word}" * bool(name.word) + f"={name.weight:g}"
    key, entries = getattr(name, "key", None), getattr(name, "entries", None)
    if isinstance(entries, slice):
        entries = f"{entries.start}:{entries.stop}".replace("None", "")
    return f"{key}=" * bool(key) + name + f"[{entries}]" * (entries is not None)


def flag(role: str) -> str:
    return f"--{role.replace('_', '-')}"


def select(names: Sequence[str], selector: Keyed, role: str) -> list[str]:
    if isinstance(selector, str) and selector not in names:
        terms = [] if selector == "none" else selector.split(",")
        is_keyed = "=" in selector.partition(",")[0] and not _matching(names, terms[0])
        selector = _by_key(terms, role) if is_keyed else terms
    if isinstance(selector, Mapping) and role == "reward":
        return [term for part in selector.items() for term in _terms(names, *part)]
    if isinstance(selector, Mapping):
        return _select_by_key(names, selector, role)
    chosen, known = [], set(names)
    for term in map(str, [selector] if isinstance(selector, str | int) else selector):
        found = [term] if term in known else _matching(names, term) or _indexed(names, term)
        if not found:
            raise DataError(
                f"{flag(role)} asks for '{shown(term)}', and no column matches. "
                + f"Give every part a {'weight' if role == 'reward' else 'key'}, or none. "
                * ("=" in term)
                + f"The columns are: {listed(names, 60)}."
            )
        chosen += found
    return chosen


def alike(models: Sequence[str], names: Sequence[str]) -> Sequence[str]:
    """The next observation's columns with the observation's keys and indices, if they have none."""
    if len(models) != len(names) or any(isinstance(name, Part) for name in names):
        return names
    return [
        Part.of(name, model.key, model.entries) if isinstance(model, Part) else name
        for model, name in zip(models, names, strict=True)
    ]


def arrange(names: Sequence[str]) -> Tree:
    """The groups that columns form: one, or a dict or tuple of them if they have keys or paths."""
    keys = [getattr(name, "key", None) for name in names]
    if all(keys):
        return {
            key: group([n for n, k in zip(names, keys, strict=True) if k == key]) for key in keys
        }
    heads = {name.partition("/")[0] for name in names}
    if len(heads) == 1 and all("/" in name for name in names):
        return _nest([(name, name.partition("/")[2]) for name in names])
    return group(names)


def group(names: Sequence[str]) -> Group:
    """`x[0][0]` to `x[1][2]` are a 2 × 3 array. Any other columns are simply side by side."""
    tails = [re.search(r"(\[\d+\])*$", name) for name in names]
    indices = [tuple(map(int, re.findall(r"\d+", tail[0] if tail else ""))) for tail in tails]
    shape = tuple(index + 1 for index in indices[-1])
    grid = itertools.islice(itertools.product(*map(range, shape)), len(names) + 1)
    return Group(names, shape if shape and indices == list(grid) else None)


def _nest(paths: Sequence[tuple[str, str]]) -> Tree:
    branches: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for name, path in paths:
        key, _, rest = path.partition("/")
        branches[re.sub(r"(\[\d+\])+$", "", key)][spelt(name)] = name, rest
    tree = {}
    for key, below in branches.items():
        names, rests = zip(*below.values(), strict=True)
        branch = _nest(list(below.values())) if all(rests) else group(names)
        tree[urllib.parse.unquote(key)] = branch
    parts = [f"{TUPLE_PART}{index}" for index in range(len(tree))]
    return tuple(tree[part] for part in parts) if set(parts) == set(tree) else tree


def _by_key(terms: Sequence[str], role: str) -> dict[str, list[str]]:
    """A term without a key belongs to the key before it."""
    found: dict[str, list[str]] = {}
    for term in terms:
        if "=" in term:
            key, term = map(str.strip, term.split("=", 1))
            if key in found:
                raise DataError(f"{flag(role)} has the key '{shown(key)}' twice. Write KEY=A,B.")
            found[key] = []
        found[key].append(term)
    return found


def _terms(names: Sequence[str], selector: str, weight: Any) -> list[str]:
    """`cost` or `outcome:died`, with its weight."""
    try:
        (number,) = cells.numbers(weight if isinstance(weight, list) else [weight]).tolist()
    except (cells.CellError, ValueError):
        number = math.nan
    if not (isinstance(number, int | float) and math.isfinite(number)):
        raise DataError(
            f"The weight of '{shown(selector)}' must be one number, as in --reward gain=1,cost=-2."
        )
    column, colon, word = str(selector).partition(":")
    if not colon or _matching(names, selector):
        column, word = selector, ""
    return [Term.of(name, number, word or None) for name in select(names, [column], "reward")]


def _select_by_key(names: Sequence[str], keyed: Mapping[str, Selector], role: str) -> list[str]:
    if not role.endswith("obs"):
        raise DataError(f"Only observations can be a Dict. Give {flag(role)} without keys.")
    chosen: list[str] = []
    for key, selector in keyed.items():
        found = select(names, selector, role)
        if not (key and isinstance(key, str) and found) or getattr(found[0], "key", None):
            raise DataError(
                f"Each part of {flag(role)} needs one key and its columns, as in "
                f"pixels=img,arm=state[:2]. The part {shown(repr(key))} doesn't have that."
            )
        chosen += [Part.of(name, key, getattr(name, "entries", None)) for name in found]
    return chosen


def _indexed(names: Sequence[str], term: str) -> list[str]:
    """`state[:2]` is of the array `state`, or of the columns `state[0]`, `state[1]` and so on."""
    if not (split := _INDEXED.fullmatch(term)):
        return []
    single, start, stop = (None if text is None else int(text) for text in split.groups()[1:])
    if len(found := _matching(names, split[1])) == 1:
        return [Part.of(found[0], None, slice(start, stop) if single is None else single)]
    entries = slice(start, stop) if single is None else slice(single, single + 1 or None)
    return found[entries] if is_within(entries, len(found)) else []


def is_within(entries: int | slice, size: int) -> bool:
    """Whether this picks some of `size` entries, and reaches beyond none."""
    if isinstance(entries, int):
        return -size <= entries < size
    return bool(range(size)[entries]) and max(abs(entries.start or 0), entries.stop or 0) <= size


def _matching(names: Sequence[str], term: str) -> list[str]:
    if term in names:
        return [term]
    term = term.strip()
    if re.fullmatch(r"-?\d+", term):
        return [names[int(term)]] if -len(names) <= int(term) < len(names) else []
    if span := re.fullmatch(r"(-?\d+)?:(-?\d+)?", term):
        return list(names[int(span[1] or 0) : int(span[2] or len(names))])
    if ".." in term:
        first, last = (_matching(names, end) for end in term.split("..", 1))
        return (
            list(names[names.index(first[0]) : names.index(last[-1]) + 1]) if first and last else []
        )
    wanted = plain(term)
    if same := [name for name in names if plain(name) == wanted]:
        return same
    pattern = term.lower().replace("[", "[[]")
    patterns = (pattern, f"{pattern}/*", f"{pattern}[[]*")
    return [n for n in names if any(fnmatch.fnmatchcase(n.strip().lower(), p) for p in patterns)]


def _by_name(role: str, free: Mapping[str, Meaning]) -> list[str]:
    found = {name: meant for name, meant in free.items() if meant.role == role}
    for is_weaker in (
        lambda meant: len(meant.stem) == 1 or meant.stem.startswith(("iteration", "next")),
        lambda meant: meant.stem in _STATES.split(),  # Beside observations, the simulator's.
    ):
        found = {name: meant for name, meant in found.items() if not is_weaker(meant)} or found
    whole = [name for name, meant in found.items() if not meant.part]
    numbered = sorted((meant.numbers, name) for name, meant in found.items() if meant.numbers)
    if len(whole) == 1 and not numbered:
        return whole
    if len(whole) > 1 and role == "step":  # Counters that disagree can't all be the episode's.
        return []
    if whole or len({meant.stem for meant in found.values()}) > 1 or 0 < len(numbered) < len(found):
        raise DataError(
            f"Any of {listed(found)} could be the {role} columns. Choose with {flag(role)}."
        )
    for (before, _), (after, name) in itertools.pairwise(numbered):
        if len(after) == 1 and after[0] != before[0] + 1:
            raise DataError(
                f"The numbers of the columns {listed(found)} skip or repeat at '{shown(name)}'. "
                f"If none is missing, choose them with {flag(role)}."
            )
    return [name for _, name in numbered] or list(found)


def _later_twins(observed: list[str]) -> dict[str, str]:
    """`state_x_new` for `state_x`, if every column is one of such a pair."""
    later = {_LATER.sub("", plain(name)): name for name in observed if _LATER.search(plain(name))}
    if not later:
        return {}
    earlier = {_EARLIER.sub("", plain(n)): n for n in observed if not _LATER.search(plain(n))}
    pairs = sorted(earlier, key=lambda bare: meaning(bare).numbers)
    return {earlier[bare]: later[bare] for bare in pairs} if later.keys() == earlier.keys() else {}


def _successors(observed: list[str], free: Mapping[str, Meaning], named: list[str]) -> list[str]:
    """The next observation's columns, in the order of the observation's."""
    by_name = {without_next(name): name for name in free}
    by_part = {free[name].part: name for name in named if free[name].part}
    paired = [by_name.get(plain(name)) or by_part.get(meaning(name).part) for name in observed]
    if all(paired):
        return [name for name in paired if name]
    is_its_own = all(meaning(n).role == "obs" and not isinstance(n, Part) for n in observed)
    return named if is_its_own else []


def _unnamed(missing: list[str], names: Sequence[str]) -> DataError:
    what = " or the ".join({"obs": "observations", "action": "actions"}[role] for role in missing)
    example = " ".join({"obs": "--obs A,B,C", "action": "--action D"}[role] for role in missing)
    return DataError(
        f"No column's name says that it holds the {what}. The columns are: {listed(names, 60)}. "
        f"Choose with {example}, and if need be with --reward, --done, --episode and so on. "
        "Each takes names, positions from 0, a range A..C, a pattern such as 'q_*', or a file."
        + " For observations alone, give --action none."
        * ("action" in missing)
    )


def plain(name: str) -> str:
    """A name in snake case, without a unit in brackets after it."""
    head, slash, path = unicodedata.normalize("NFKC", name).strip().partition("/")
    head = re.sub(r"\s+[(\[][^\d)\]][^)\]]*[)\]]$", "", head)
    head = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", head).lower()
    return re.sub(r"[\s_.:()-]+", "_", head).strip("_") + slash + path


def without_next(name: str) -> str | None:
    """The plain name of the column that this one is the next value of, if it says so."""
    bare, count = _NEXT.subn("", plain(name), count=1)
    return bare if count else None


@functools.lru_cache(2**16)
def meaning(name: str) -> Meaning:
    found = _meaning(plain(name))
    if found.role in (None, "obs") and (bare := without_next(name)):
        following = _meaning(bare)
        if following.role == "obs":
            return following._replace(role="next_obs")
    return found


def _meaning(name: str) -> Meaning:
    if role := _SPELT.get(name.replace("_", "")):
        return Meaning(role, name)
    if not (split := _STEM.fullmatch(name)) or _SPELT.get(split[1]) not in _VECTORS:
        return Meaning(None)
    found = Meaning(_SPELT[split[1]], split[1], split[2])
    if found.numbers or found.part.startswith("/"):
        return found
    vague = len(found.stem) < 3 or found.role == "reward" or _ASIDE.fullmatch(found.part)
    return Meaning(None) if vague else found
