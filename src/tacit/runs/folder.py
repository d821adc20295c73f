"""A run's folder. Whenever the process dies, what is in it can be resumed."""

import contextlib
import os
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tacit.compat import migrations
from tacit.core import journal, locks, storage
from tacit.core.errors import FileError, RunError, TacitWarning
from tacit.core.storage import Archive, PathLike

_KEPT_CHECKPOINTS = 2

_FIRST = "checkpoints/round-000000000"
_AT_THE_START = {"config.json", "metrics.jsonl", "policy", "reward", _FIRST}


class RunFolder:
    """Held by one process at a time, from when it is made until `release`."""

    def __init__(self, path: PathLike, *, resume: bool) -> None:
        self.path = Path(path).expanduser()
        self._config, self._checkpoints = self.path / "config.json", self.path / "checkpoints"
        self._metrics, self._result = self.path / "metrics.jsonl", self.path / "result.json"
        self._held, self._is_new = contextlib.ExitStack(), not os.path.lexists(self.path)
        self._held.enter_context(locks.exclusive(self.path, lambda: self._check_free(resume)))
        own = (self.path, self._checkpoints, self.path / "recording", *self.path.glob("rounds/*"))
        for folder in own:
            storage.clear_leftovers(folder)
        if not resume and self._config.exists():
            self._forget()

    def release(self) -> None:
        """A folder that was made for a run which never began goes again."""
        if self._is_new and not self._config.exists():
            with contextlib.suppress(OSError):
                (self.path / ".lock").unlink()
                self.path.rmdir()
        self._held.close()

    def check_same(self, stored: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
        """Raise if the run that is here, whose config is `stored`, is another."""
        settings = migrations.settings(stored["settings"], identity["settings"])
        inputs = dict.fromkeys([*stored["inputs"], *identity["inputs"]])
        was = {**stored, **inputs, **stored["inputs"], **settings}
        now = {**identity, **inputs, **identity["inputs"], **identity["settings"]}
        changes = [
            f"{name} was {was.get(name)}, and is now {value}"
            for name, value in now.items()
            # What only a later release records has no stored value to differ from.
            if name not in ("settings", "inputs") and was.get(name, value) != value
        ]
        if changes:
            raise RunError(
                f"{self.path} holds a different run: {'; '.join(changes[:3])}. Resume it as it was "
                "started, or start from its policy in a new folder with --init."
            )

    def write_config(self, config: Mapping[str, Any]) -> None:
        storage.write_json(self._config, config)

    def write_result(self, result: Mapping[str, Any]) -> None:
        storage.write_json(self._result, result)

    def rewind(self, rounds: int, steps: int) -> list[dict[str, Any]]:
        """Forget the result, and what was logged or kept after this. Returns the other metrics."""
        for path in self.path.glob("policies/step-" + "[0-9]" * 12):
            if int(path.name.removeprefix("step-")) > steps:
                path.unlink()
        rows = [row for row in journal.read(self._metrics) if row["round"] <= rounds]
        journal.rewrite(self._metrics, rows)
        self._result.unlink(missing_ok=True)
        return rows

    def append_metrics(self, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            journal.append(self._metrics, rows)

    def write_checkpoint(
        self, rounds: int, seconds: float, snapshot: Mapping[str, np.ndarray]
    ) -> None:
        self._result.unlink(missing_ok=True)  # It is that of an earlier policy.
        path = self._checkpoints / f"round-{rounds:09d}"
        storage.write_archive(path, "checkpoint", {"rounds": rounds, "seconds": seconds}, snapshot)
        for old in [each for each in self._newest_first() if each <= path][_KEPT_CHECKPOINTS:]:
            old.unlink()

    def read_checkpoint(self) -> Archive | None:
        """The newest that is sound. Raises if going on would overwrite work that it lacks."""
        paths = self._newest_first()
        newest = int(paths[0].name.removeprefix("round-")) if paths else -1
        done = (
            [row["round"] for row in journal.read(self._metrics)] if self._result.exists() else []
        )
        if newest < max(done, default=0) and (self.path / "policy").exists():
            raise RunError(
                f"The checkpoint of the policy in {self.path} is gone, so resuming would overwrite "
                f"it. Start from it in a new folder, with --init {self.path} (init=)."
            )
        for path in paths:
            try:
                return storage.read_archive(path, "checkpoint")
            except FileError as error:
                if path == paths[-1]:
                    raise
                warnings.warn(f"{error} Trying the one before.", TacitWarning, stacklevel=2)
        return None

    def _newest_first(self) -> list[Path]:
        return sorted(self._checkpoints.glob("round-" + "[0-9]" * 9), reverse=True)

    def _never_began(self) -> bool:
        """Whether the run that is here stopped in its first round, and so has nothing to lose."""
        files = (path for path in self.path.rglob("[!.]*") if not path.is_dir())
        names = {path.relative_to(self.path).as_posix() for path in files}
        return _FIRST in names and names <= _AT_THE_START and not journal.read(self._metrics)

    def _forget(self) -> None:
        """Delete a run that never began. The config goes last, as it marks the rest as a run's."""
        for name in ("policy", "reward", "metrics.jsonl"):
            (self.path / name).unlink(missing_ok=True)
        shutil.rmtree(self._checkpoints)
        self._config.unlink()

    def _check_free(self, resume: bool) -> None:
        if self._config.exists():
            if not (resume or self._never_began()):
                raise RunError(
                    f"{self.path} already holds a run. Continue it with --resume (resume=True), "
                    "or choose another folder."
                )
        elif self.path.exists() and any(not p.name.startswith(".") for p in self.path.iterdir()):
            raise RunError(f"{self.path} holds other files, and no run. Choose an empty folder.")
