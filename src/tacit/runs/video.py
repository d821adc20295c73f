"""Films of a policy's episodes."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from tacit.core import storage
from tacit.core.errors import EnvError, FileError, MissingExtraError, install_line, require
from tacit.core.storage import PathLike
from tacit.envs.agents import Agent
from tacit.envs.factory import EnvFactory
from tacit.envs.host.making import Maker
from tacit.envs.rollouts import play

EPISODES = 3
_ENDINGS = (".mp4", ".gif")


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


def film(
    env: EnvFactory, player: Agent, path: PathLike, episodes: int, seed: int, max_steps: int | None
) -> None:
    """Play the first few episodes one after another, in a copy of `env` that draws itself."""
    if (target := Path(path).expanduser()).suffix.lower() not in _ENDINGS:
        raise FileError(f"A video's name must end in {' or '.join(_ENDINGS)}, and {path} doesn't.")
    imageio, made = require("imageio.v2", extra="video"), _rendering(env)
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
                list(play(filmed, player, min(episodes, EPISODES), seed, max_steps))
            shutil.copyfile(draft, temporary)
    finally:
        if not env.borrowed:
            made.close()


def _rendering(env: EnvFactory) -> gymnasium.Env:
    made = env.make()
    if env.vector is None and made.render_mode == "rgb_array":
        return made
    able = "rgb_array" in made.metadata.get("render_modes", ())
    if not env.borrowed:
        made.close()
        if able and isinstance(env.make, Maker):
            return env.make(render_mode="rgb_array")
    raise EnvError(
        f"Give {env.name} as a single environment that was made with render_mode='rgb_array'."
        if able
        else f"{env.name} can't draw itself: 'rgb_array' is not among its render modes."
    )
