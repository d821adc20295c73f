"""`tacit play`."""

import contextlib
import dataclasses
import itertools
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tyro

from tacit.cli import outputs, terminal
from tacit.cli.parsing import Switch, parse
from tacit.core import seeds, storage
from tacit.core.errors import EnvError, FileError
from tacit.core.settings import checked
from tacit.data.episodes import Episodes
from tacit.data.formats import load
from tacit.data.transitions import Transitions
from tacit.envs import factory
from tacit.envs.agents import as_agent
from tacit.envs.games.match import legal_moves
from tacit.envs.games.seating import FixedPartnerEnv
from tacit.envs.host.host_vec import HostVecEnv
from tacit.envs.rollouts import as_episodes
from tacit.nn import user_networks


@dataclasses.dataclass(frozen=True, kw_only=True)
class Play:
    """Take the partner's seat in a game, and have your moves recorded as data."""

    policy: tyro.conf.Positional[str]
    """Who takes the other seat: a policy file, a run folder, module:function or a script."""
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
    """Your seat, 1 or 2."""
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
    first = sum(map(len, earlier))
    for game in itertools.islice(_games(env, seed, first), count):
        games.append(game)
        # After each game, so that a closed terminal loses none that was finished.
        Episodes.concatenate([*earlier, as_episodes(env, games)]).save(out)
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


def _games(env: FixedPartnerEnv, seed: int, first: int) -> Iterator[Transitions]:
    """Each game that the person finishes."""
    seat, rng = env.make(), seeds.generator(seed)
    envs, person = HostVecEnv.open(env.through(seat), 1), as_agent(partial(_ask, env, seat), env)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        for number in itertools.count(first):
            print(f"\nGame {number + 1}")
            (game,) = envs.episodes([seeds.derive(seed, number)], person, sys.maxsize, rng)
            print(f"{seat.match.show(env.seat)}\nScore: {game.reward.sum():g}")
            yield game


def _ask(env: FixedPartnerEnv, seat: Any, view: Any) -> int:
    """The person's move. If they stop, that is the end of the input."""
    print(seat.match.show(env.seat))
    space, names = seat.action_space, seat.match.game.move_names
    legal = {names[move - space.start]: move for move in legal_moves(space, view)}
    while True:
        typed = " ".join(input(f"Your move ({', '.join(legal)}; q stops): ").lower().split())
        if typed in ("q", "quit"):
            raise EOFError
        exact = [name for name in legal if name.lower() == typed]
        if len(meant := exact or [name for name in legal if name.lower().startswith(typed)]) == 1:
            return int(legal[meant[0]])
        print("That is not one of the moves.")
