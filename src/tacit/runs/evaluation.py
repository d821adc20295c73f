"""Scoring, recording and filming a policy."""

import itertools
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from tacit.core import seeds, storage
from tacit.core.errors import FileError, MissingExtraError, install_line, require
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.envs import agents, factory
from tacit.envs.agents import PolicyLike
from tacit.envs.factory import EnvFactory, EnvLike
from tacit.envs.games.partners import Partners
from tacit.envs.host.rendering import rendering
from tacit.envs.rollouts import Played, as_episodes, play, play_scored
from tacit.nn import Agent
from tacit.runs.score import Score, score_of

_FILMED_EPISODES = 3


def evaluate(
    policy: PolicyLike,
    env: EnvLike,
    episodes: int = 100,
    *,
    partners: Partners | None = None,
    seat: int = 1,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
    video: PathLike | None = None,
) -> Score:
    """Score a policy on the environment's own reward, and on the successes that it reports.

    Args:
        policy: A policy, its file, a run folder, a function from an observation to an action, or
            an object with such an `act`. If it has a `reset`, that is called for each episode.
        env: A Gymnasium id, environment or function that makes one, or a compiled environment.
        episodes: How many episodes to play to their end.
        partners: If `env` is a game, who takes the other seats. They play the episodes in turn.
        seat: The policy's seat at the game, from 1.
        seed: Decides the episodes, and the actions if they are drawn.
        deterministic: Take each most likely action, instead of drawing one.
        max_steps: Cut episodes here. By default that is the time limit, or else 10,000 steps.
        video: An `.mp4` or `.gif` file in which to film three episodes.
    """
    found, arguments = factory.resolve(env, partners, seat), _checked(episodes, seed, max_steps)
    if video is not None:
        _film(found, agents.as_agent(policy, found, deterministic=deterministic), video, *arguments)
    return score_of(_episodes(policy, found, *arguments, deterministic, noise=0))


def collect(
    policy: PolicyLike,
    env: EnvLike,
    episodes: int,
    *,
    partners: Partners | None = None,
    seat: int = 1,
    seed: int = 0,
    noise: float = 0.0,
    deterministic: bool = True,
    max_steps: int | None = None,
) -> Episodes:
    """Record a policy's episodes. The other arguments are those of `evaluate`.

    Args:
        noise: The standard deviation of Gaussian noise on continuous actions, in their own
            units. For discrete actions, the chance that one is replaced by a random one.
    """
    found = factory.resolve(env, partners, seat)
    return collect_scored(policy, found, episodes, seed, noise, deterministic, max_steps)[0]


def collect_scored(
    policy: PolicyLike,
    env: EnvFactory,
    episodes: int,
    seed: int,
    noise: float,
    deterministic: bool,
    max_steps: int | None,
) -> tuple[Episodes, Score]:
    """`collect`, with the episodes' score: they don't hold their successes themselves."""
    arguments = _checked(episodes, seed, max_steps)
    noise = checked("noise", noise, float, at_least=0)
    played = list(_episodes(policy, env, *arguments, deterministic, noise))
    return as_episodes(env, [episode.steps for episode in played]), score_of(played)


def _episodes(
    policy: PolicyLike,
    env: EnvFactory,
    episodes: int,
    seed: int,
    max_steps: int | None,
    deterministic: bool,
    noise: float,
) -> Iterator[Played]:
    def run(env: EnvFactory, agent: Agent, episodes: int, seed: int) -> Iterator[Played]:
        agent = agents.noisy(env.adapt(agent), env.action_space, noise)
        return play_scored(env, agent, episodes, seed, max_steps)

    pairs = env.each()
    agent = agents.as_agent(policy, pairs[0] if pairs else env, deterministic=deterministic)
    if not pairs:
        return run(env, agent, episodes, seed)
    share = math.ceil(episodes / len(pairs))
    each = [
        list(run(pair, pair.partners[0].met_by(agent), share, seeds.derive(seed, number)))
        for number, pair in enumerate(pairs[:episodes])
    ]
    return itertools.islice(itertools.chain(*zip(*each, strict=True)), episodes)


def _checked(episodes: int, seed: int, max_steps: int | None) -> tuple[int, int, int | None]:
    return (
        checked("episodes", episodes, int, at_least=1),
        checked("seed", seed, int, at_least=0),
        checked("max_steps", max_steps, int | None, at_least=1),
    )


class _Filmed(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, keep: Callable[[np.ndarray], None]) -> None:
        super().__init__(env)
        self._keep = keep

    def reset(self, **options: Any) -> Any:
        return self._shot(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._shot(self.env.step(action))

    def _shot(self, answer: Any) -> Any:
        try:
            self._keep(np.asarray(self.env.render()))
        except gymnasium.error.DependencyNotInstalled as error:
            raise MissingExtraError(f"{error}. {install_line('video')}") from error
        return answer


def _film(
    env: EnvFactory, agent: Agent, path: PathLike, episodes: int, seed: int, max_steps: int | None
) -> None:
    """Play the first few episodes one after another, in a copy of `env` that draws itself."""
    if (target := Path(path).expanduser()).suffix.lower() not in (".mp4", ".gif"):
        raise FileError(f"A video's name must end in .mp4 or .gif, and {path} doesn't.")
    imageio, made = require("imageio.v2", extra="video"), rendering(env)
    rate = made.metadata.get("render_fps") or 30
    options: dict[str, Any] = {"duration": 1000 / rate, "loop": 0}
    if target.suffix.lower() == ".mp4":
        require("imageio_ffmpeg", extra="video")
        # Otherwise it starts FFmpeg by forking, which can deadlock beside JAX's threads.
        os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
        options = {"fps": rate, "macro_block_size": 2, "ffmpeg_log_level": "error"}
    try:
        # The writer takes the format from the name, so it can't write to `atomic`'s file.
        with storage.atomic(target) as temporary, tempfile.TemporaryDirectory() as scratch:
            draft = Path(scratch, f"video{target.suffix.lower()}")
            with imageio.get_writer(draft, **options) as writer:
                filmed = env.through(_Filmed(made, writer.append_data))
                list(
                    play(filmed, env.adapt(agent), min(episodes, _FILMED_EPISODES), seed, max_steps)
                )
            shutil.copyfile(draft, temporary)
    finally:
        if not env.borrowed:
            made.close()
