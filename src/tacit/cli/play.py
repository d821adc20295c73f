"""`tacit play`."""

import contextlib
import dataclasses
import itertools
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tyro
from gymnasium.wrappers import RecordEpisodeStatistics

from tacit.cli import outputs, terminal
from tacit.cli.parsing import Switch, parse
from tacit.core import seeds, storage
from tacit.core.errors import EnvError, FileError, SettingError, require
from tacit.core.settings import checked
from tacit.data.episodes import Episodes
from tacit.data.formats import load
from tacit.data.transitions import Transitions
from tacit.envs import factory
from tacit.envs.agents import as_agent
from tacit.envs.builtin.overcooked import Overcooked
from tacit.envs.games.factories import FixedPartnerEnv
from tacit.envs.games.match import CompiledMatch, legal_moves
from tacit.envs.host.host_vec import HostVecEnv
from tacit.envs.rollouts import as_episodes
from tacit.nn import user_networks

if TYPE_CHECKING:
    from tacit.partners.kitchen_page import KitchenPage


@dataclasses.dataclass(frozen=True, kw_only=True)
class Play:
    """Take the partner's seat in a game, and have your moves recorded as data."""

    policy: tyro.conf.Positional[str]
    """Who takes the other seats: a policy file, a run folder, module:function or a script."""
    env: str
    """One of Tacit's games, such as tacit/Blocks-v0."""
    out: str | None = None
    """The file for your games. Default: a new one in the working folder."""
    network: tuple[str, ...] = ()
    """As module:function, a network of your own that it was trained with."""
    append: Switch = False
    """Add to the games that the file holds."""
    episodes: int | None = None
    """How many games to play. Default: until you type q."""
    seat: int = 2
    """Your seat, from 1."""
    web: bool | None = None
    """Play in real time in a browser, and not in the terminal. Default: for Overcooked."""
    port: int = 0
    """The page's port. Default: any free one."""
    seed: int = 0
    """Decides the games."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Play, "play", arguments)
    count = checked("episodes", options.episodes, int | None, at_least=1)
    seed = checked("seed", options.seed, int, at_least=0)
    with user_networks.offered(*options.network):
        env = factory.resolve(options.env, options.policy, options.seat)
    if not isinstance(env, FixedPartnerEnv) or env.game.compiled is None:
        raise EnvError(
            "`tacit play` needs one of Tacit's games, which `tacit list` names, or a tacit.Game. "
            "For another game, record the moves yourself and clone them with `tacit train bc`."
        )
    out = Path(options.out or next(outputs.unused("play-{}.tacit"))).expanduser()
    earlier, games = _earlier_games(out, options.append, env), list[Transitions]()
    first, instance = sum(map(len, earlier)), RecordEpisodeStatistics[Any, Any](env.make())
    with contextlib.closing(_person(env, instance, options)) as person:
        for game in itertools.islice(_games(env, instance, person, seed, first), count):
            games.append(game)
            # After each game, so that a closed terminal loses none that was finished.
            Episodes.concatenate([*earlier, as_episodes(env, games)]).save(out)
            person.end(float(game.reward.sum()))
    if not games:
        print("\nNo game was finished, so nothing was recorded.")
        return
    mean = np.mean([game.reward.sum() for game in games])
    print()
    terminal.print_rows([("games", len(games)), ("mean score", f"{mean:.4g}"), ("file", out)])


def _earlier_games(out: Path, append: bool, env: FixedPartnerEnv) -> list[Episodes]:
    try:  # Now, and not when a game would be lost.
        out.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise storage.write_error(out, error) from error
    if not out.exists():
        return []
    if not append or not storage.is_archive(out):
        remedy = ", or add --append" if storage.is_archive(out) else ""
        raise FileError(f"{out} exists. Choose another name{remedy}.")
    return [load(out).fitted_to(env.observation_space, env.action_space, env.name)]


def _person(env: FixedPartnerEnv, instance: Any, options: Play) -> "_Terminal | KitchenPage":
    is_kitchen = isinstance(env.game.compiled, Overcooked)
    if not (is_kitchen if options.web is None else options.web):
        return _Terminal(instance.unwrapped.match, env.seat)
    if not is_kitchen:
        raise SettingError(f"Only Overcooked has a page. For {env.name}, leave out --web.")
    for library in ("starlette", "uvicorn"):
        require(library, extra="web")
    from tacit.partners.kitchen_page import KitchenPage

    port = checked("port", options.port, int, at_least=0, below=2**16)
    return KitchenPage(instance, env.seat, env.time_limit, port)


def _games(
    env: FixedPartnerEnv, instance: Any, person: Any, seed: int, first: int
) -> Iterator[Transitions]:
    """Each game that the person finishes."""
    envs, rng = HostVecEnv.open(env.through(instance), 1), seeds.generator(seed)
    agent = as_agent(person.choose, env)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        for number in itertools.count(first):
            person.begin(number)
            (game,) = envs.episodes([seeds.derive(seed, number)], agent, sys.maxsize, rng)
            yield game


class _Terminal:
    """A person who types each move."""

    def __init__(self, match: CompiledMatch, seat: int) -> None:
        self._match, self._seat = match, seat

    def begin(self, number: int) -> None:
        print(f"\nGame {number + 1}")

    def choose(self, view: Any) -> int:
        """If they stop, that is the end of the input."""
        print(self._match.show(self._seat))
        space: Any = self._match.sides[self._seat].action_space
        names = self._match.game.move_names
        legal = {names[move - space.start]: move for move in legal_moves(space, view)}
        while True:
            typed = " ".join(input(f"Your move ({', '.join(legal)}; q stops): ").lower().split())
            if typed in ("q", "quit"):
                raise EOFError
            exact = [name for name in legal if name.lower() == typed]
            meant = exact or [name for name in legal if name.lower().startswith(typed)]
            if len(meant) == 1:
                return int(legal[meant[0]])
            print("That is not one of the moves.")

    def end(self, score: float) -> None:
        print(f"{self._match.show(self._seat)}\nScore: {score:g}")

    def close(self) -> None:
        return
