"""From whatever a user calls a partner to an agent for each of the other seats."""

import contextlib
import numbers
import os
import re
import sys
import types
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cloudpickle
import jax
import numpy as np

from tacit.core import imports
from tacit.core.errors import FileError, SettingError, SpaceError
from tacit.data.formats.policies import split_statistics
from tacit.envs import agents
from tacit.envs.agents import FunctionAgent, PolicyAgent, PolicyLike
from tacit.envs.games.game import Game
from tacit.nn.agent import Agent, Memoryless
from tacit.nn.policy import Policy
from tacit.nn.roles import Side, own_policy

PartnerLike: TypeAlias = PolicyLike | Sequence[int] | Mapping[int, Any]
Partners: TypeAlias = PartnerLike | Sequence[PartnerLike]

POOLS = ("train", "test")
SELF = "self"

_SCRIPT = re.compile(r"\d{1,9}(,\d{1,9})+,?|\d{1,9},")
_NEXT_SEAT = re.compile(r"(?:^|\+)(\d{1,9})=")
_CHOICE = re.compile(r"(?P<path>.+)@(?P<choice>history|(?P<first>\d+)(-(?P<last>\d+))?)")


class Partner(NamedTuple):
    """Who takes the other seats.

    Attributes:
        agents: One for each of those seats.
        identity: How a modular agent knows a partner again, in any later process.
    """

    name: str
    agents: Mapping[int, Agent]
    identity: int

    def met_by(self, agent: Agent) -> Agent:
        """A modular agent with this partner's module alone, if it has one. Others are the same."""
        if not isinstance(agent, PolicyAgent):
            return agent
        return PolicyAgent(agent.policy.for_partner(self.identity), agent.deterministic)


class PartnerSlot(NamedTuple):
    """The seats that are left beside the `learner`. `game` is None unless it compiles."""

    game: Game | None
    name: str
    sides: Sequence[Side]
    learner: int

    @property
    def seats(self) -> list[int]:
        return [seat for seat in range(len(self.sides)) if seat != self.learner]


def listed(given: Partners) -> list[Any]:
    """One entry for each partner or pool that was given. A team, `2=A+3=B`, becomes a dict."""
    if isinstance(given, str) and _NEXT_SEAT.match(given) and not os.path.exists(given):  # noqa: PTH110
        _, *parts = _NEXT_SEAT.split(given)
        return [dict(zip(map(int, parts[::2]), parts[1::2], strict=True))]
    if not isinstance(given, list | tuple) or _is_script(given):
        return [given]
    return [entry for part in given for entry in listed(part)]


def path_in(entry: Any) -> tuple[Path, str] | None:
    """The file or folder that an entry names, if it names one, and the choice that follows it."""
    if isinstance(entry, os.PathLike):
        return Path(entry), ""
    if not isinstance(entry, str) or entry in (*POOLS, SELF) or _SCRIPT.fullmatch(entry):
        return None
    if (match := _CHOICE.fullmatch(entry)) and not os.path.exists(entry):  # noqa: PTH110
        return Path(match["path"]), f"@{match['choice']}"
    return None if imports.names_function(entry) else (Path(entry), "")


def open_all(given: Partners, slot: PartnerSlot) -> tuple[Partner, ...]:
    entries = enumerate(listed(given), 1)
    found = tuple(
        partner for number, entry in entries for partner in _open(entry, number, slot, slot.seats)
    )
    if not found:
        raise SettingError("The list of partners is empty. Give at least one.")
    return found


def members(pool: Policy, choice: str = "") -> dict[str, Policy]:
    """A self-play pool's policies by their labels: all members, or `@2`, `@0-3` or `@history`."""
    if not (found := pool.members(checkpoints=choice == "@history")):
        if choice:
            raise SettingError(f"Only a self-play pool has members to choose. Leave out {choice}.")
        return {"": pool}
    if not (match := _CHOICE.fullmatch(f"pool{choice}")) or not match["first"]:
        return found
    first, last, most = int(match["first"]), int(match["last"] or match["first"]), len(found) - 1
    if not first <= last <= most:
        raise SettingError(f"The pool has no {choice}. Choose from its members 0 to {most}.")
    return dict(list(found.items())[first : last + 1])


def _open(entry: Any, number: int, slot: PartnerSlot, seats: Sequence[int]) -> list[Partner]:
    if isinstance(entry, Mapping):
        return [_team(entry, number, slot)]
    if isinstance(entry, Policy):
        return _policies("" if entry.members() else f"policy {number}", entry, "", slot, seats)
    if (located := path_in(entry)) is not None:
        path, choice = located
        if not os.path.exists(split_statistics(path.expanduser())[0]):  # noqa: PTH110
            raise FileError(
                f"There is no file or folder {path}. A partner is a policy file, a run's folder, "
                "module:function or a script, and several are parted by spaces."
            )
        return _policies(str(path), agents.as_policy(path), choice, slot, seats)
    if isinstance(entry, str) and _SCRIPT.fullmatch(entry):
        entry = [int(part) for part in entry.rstrip(",").split(",")]
    if _is_script(entry):
        return [_scripted(entry, slot, seats)]
    if isinstance(entry, str) and entry in POOLS:
        if slot.game is None or entry not in slot.game.pools:
            raise SettingError(
                f"{slot.name} has no published partners called {entry!r}. Train some with "
                f"`tacit train self-play`, or write ./{entry} for a folder of that name."
            )
        return [_scripted(script, slot, seats) for script in slot.game.pools[entry]]
    if isinstance(entry, str) and entry == SELF:
        raise SettingError(
            "In self-play one policy takes all seats. Give no other partner with it."
        )
    if agents.is_function(function := imports.function("function", entry)):
        name = entry if isinstance(entry, str) else _name(function)
        each = {seat: FunctionAgent(function, *slot.sides[seat]) for seat in seats}
        if len(seats) > 1 and agents.has_memory(each[seats[0]]):
            raise SettingError(
                f"The partner {name} has one memory, and {slot.name} has {len(seats)} seats to "
                "fill. Give an object for each, as in partners={2: first, 3: second}."
            )
        return [Partner(name, each, _digest(function))]
    raise SettingError(
        f"A partner must be a script, a policy, its path or a function, not {entry!r:.80}."
    )


def _team(entries: Mapping[Any, Any], number: int, slot: PartnerSlot) -> Partner:
    """A player for each seat, counted from 1."""
    players = {str(seat): player for seat, player in entries.items()}
    if set(players) != set(map(str, wanted := [seat + 1 for seat in slot.seats])):
        raise SettingError(
            f"A team at {slot.name} needs a player for each of the seats {wanted}, and this one "
            f"names {list(entries)}. The learner has seat {slot.learner + 1} (--seat)."
        )
    found = {}
    for seat in slot.seats:
        found[seat], *more = _open(players[str(seat + 1)], number, slot, [seat])
        if more:
            raise SettingError(f"Seat {seat + 1} of a team takes one player. Choose one: POOL@0.")
    name = "+".join(f"{seat + 1}={player.name}" for seat, player in found.items())
    identity = zlib.crc32(str([player.identity for player in found.values()]).encode())
    each = {seat: player.agents[seat] for seat, player in found.items()}
    return Partner(name, each, identity) if len(found) > 1 else found[slot.seats[0]]


def _is_script(entry: Any) -> bool:
    is_row = isinstance(entry, list | tuple) or (isinstance(entry, np.ndarray) and entry.ndim == 1)
    return is_row and len(entry) > 0 and all(isinstance(item, numbers.Integral) for item in entry)


def _scripted(entries: Sequence[int], slot: PartnerSlot, seats: Sequence[int]) -> Partner:
    name = ",".join(map(str, entries))
    if slot.game is None:
        raise SettingError(f"{slot.name} has no scripts such as {name}. Give a function instead.")
    scripts = {seat: Memoryless(slot.game.script(entries, seat)) for seat in seats}
    return Partner(name, scripts, zlib.crc32(name.encode()))


def _policies(
    name: str, given: Policy, choice: str, slot: PartnerSlot, seats: Sequence[int]
) -> list[Partner]:
    def in_seat(policy: Policy, seat: int) -> Agent:
        own, where = own_policy(slot.sides, seat, policy), f"seat {seat + 1} of {slot.name}"
        return PolicyAgent(own.fitted_to(*slot.sides[seat], where), False)

    found = []
    for label, policy in members(given, choice).items():
        try:
            each = {seat: in_seat(policy, seat) for seat in seats}
        except SpaceError as error:
            raise SpaceError(f"The partner {name}{label} doesn't fit. {error}") from None
        weights = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(policy))
        found.append(Partner(name + label, each, zlib.crc32(weights)))
    return found


def _digest(function: Any) -> int:
    """Of a function's full name, or for a closure or an object, of its code and what it holds."""
    name, home = _name(function), getattr(function, "__module__", "")
    if "<" in name or not isinstance(function, types.FunctionType):
        with contextlib.suppress(Exception):  # It holds something that can't be pickled.
            return zlib.crc32(cloudpickle.dumps(function))
    if home == "__main__":  # A script has the name under which it would be imported.
        home = Path(getattr(sys.modules[home], "__file__", "")).stem
    return zlib.crc32(f"{home}:{name}".encode())


def _name(function: Any) -> str:
    return str(getattr(function, "__qualname__", type(function).__name__))
