"""Keeping every step that a learner takes, as a log."""

import os
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tacit.core import arrays, storage, trees, values
from tacit.core.errors import FileError, RunError, SettingError
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.envs.rollouts import as_episodes
from tacit.runs.spec import RunSpec


class Recording:
    """A run's rounds. They are saved with its checkpoints, and become one file at its end.

    The file may exist only if the run whose folder is `resumed` has written it.
    """

    def __init__(self, path: PathLike, spec: RunSpec, resumed: PathLike | None) -> None:
        self._path, name = Path(path).expanduser(), type(spec.algorithm).__name__
        if reason := spec.trainer.cannot_record:
            raise SettingError(f"{name} {reason}.")
        if spec.problem.env is None or not spec.algorithm.inputs.env:
            raise SettingError(
                f"{name} takes no steps in an environment, so there is nothing to record. "
                "Use `tacit collect` on its policy."
            )
        if self._path.exists() and not (resumed and self._was_written_by(Path(resumed))):
            raise FileError(f"{path} exists. Give --record another name.")
        try:  # Now, and not when the run's steps would be lost.
            nearest = next(folder for folder in self._path.absolute().parents if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise storage.write_error(path, error) from error
        self._env, self._rounds, self._saved = spec.problem.env, list[Transitions](), 0

    def add(self, batch: Transitions) -> None:
        self._rounds.append(arrays.to_host(batch))

    def checkpoint(self, folder: Path) -> None:
        if new := self._rounds[self._saved :]:
            leaves = {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(trees.stack(new)))}
            header = {"file": os.path.relpath(self._path.resolve(), folder.resolve())}
            storage.write_archive(_part(folder, self._saved), "recording", header, leaves)
            self._saved = len(self._rounds)

    def restore(self, folder: Path, rounds: int) -> None:
        """Take up the first `rounds` rounds again."""
        obs = values.zeros(self._env.observation_space, 1)
        structure: Any = jax.tree.structure(Transitions(obs, 0, 0, obs, 0, 0))
        while len(self._rounds) < rounds:
            if not (path := _part(folder, len(self._rounds))).exists():
                raise RunError(
                    f"The run in {folder} wasn't recorded from its start. Resume it without "
                    "--record, or start anew."
                )
            leaves = storage.read_archive(path, "recording").arrays
            part = structure.unflatten([leaves[str(i)] for i in range(len(leaves))])
            self._rounds += [trees.take(part, i) for i in range(len(part.terminated))]
        del self._rounds[rounds:]
        self._saved = rounds

    def save(self) -> Episodes:
        """The episodes, in the order in which they ended. Any left open count as truncated."""
        steps = trees.concatenate(self._rounds)
        # A simulator that couldn't be resumed has dropped its episode, with no flag to say so.
        leaves = trees.leaves(steps.next_observation), trees.leaves(steps.observation)
        for next_obs, obs in zip(*leaves, strict=True):
            jumped = (next_obs[:-1] != obs[1:]).any(axis=tuple(range(2, obs.ndim)))
            steps.truncated[:-1] |= jumped & ~steps.terminated[:-1]
        length, width = steps.terminated.shape
        data = as_episodes(self._env, [trees.take(steps, np.s_[:, i]) for i in range(width)])
        data = data[np.argsort((data.starts + data.lengths - 1) % length, kind="stable")]
        data.save(self._path)
        return data

    def _was_written_by(self, folder: Path) -> bool:
        if not (first := _part(folder := folder.expanduser(), 0)).exists():
            return False
        named = storage.read_archive(first, "recording").header["file"]
        return bool((folder / named).resolve() == self._path.resolve())


def _part(folder: Path, first: int) -> Path:
    return folder / "recording" / f"from-round-{first:09d}"
