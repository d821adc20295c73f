"""What happens between chunks of training: metrics, evaluation and checkpoints."""

import contextlib
import dataclasses
import math
import shlex
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from tacit.core import arrays
from tacit.core.errors import DivergedError, EnvError, RunError, SettingError, TacitWarning
from tacit.core.policy import Policy
from tacit.core.reward import Reward
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.imitation.dagger import DAgger
from tacit.report import tabular
from tacit.report.run import draw_run
from tacit.rl.loop import Loop
from tacit.runs import fronts, interrupts, logs, pairs
from tacit.runs.aggregation import Aggregation
from tacit.runs.evaluation import Score, evaluate
from tacit.runs.folder import RunFolder
from tacit.runs.generations import Generations
from tacit.runs.job import Job, default_episodes, evaluation_seed
from tacit.runs.progress import progress_bar
from tacit.runs.recording import Recording
from tacit.tradeoffs.front import Front
from tacit.tradeoffs.nsga2 import NSGA2

_CHUNK_SECONDS = 0.5
_CHECKPOINT_SECONDS = 10.0
_MOST_ROWS = 2000
"""A run with more rounds than this logs only every so many."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A finished run.

    Attributes:
        policy: The final policy.
        reward: The inferred reward, if the method infers one.
        front: The Pareto front, if the run had several objectives.
        score: The final evaluation, if there was an environment.
        result: The content of `result.json`.
        metrics: The rows of `metrics.jsonl`.
        config: The content of `config.json`.
        folder: Where the run was written, if anywhere.
        state: The algorithm's final state. Its structure may change between releases.
    """

    policy: Policy
    reward: Reward | None
    front: Front | None
    score: Score | None
    result: dict[str, Any]
    metrics: list[dict[str, Any]]
    config: dict[str, Any]
    folder: Path | None
    state: Any
    _job: Job

    def __repr__(self) -> str:
        scored = "" if self.score is None else f", return {self.score}"
        return f"<Run: {self.config['algorithm']}, {self.result['steps']:,} steps{scored}>"


class Driver:
    """Takes a job to its end. `command` is the command line that asked for it, if one did."""

    def __init__(
        self,
        job: Job,
        out: PathLike | None = None,
        *,
        resume: bool = False,
        episodes: int | None = None,
        evaluations: int = 20,
        estimate: bool | None = None,
        record: PathLike | None = None,
        command: list[str] | None = None,
    ) -> None:
        if resume and out is None:
            raise SettingError("To resume, name the run's folder with --out (out=).")
        self._episodes = checked("episodes", episodes, int | None, at_least=1)
        self._evaluations = checked("evaluations", evaluations, int, at_least=0)
        if checked("estimate", estimate, bool | None) and not job.algorithm.inputs.log:
            raise SettingError(
                "Only a run on a log ends with an estimate. Use `tacit evaluate --data` afterwards."
            )
        self._estimate = out is not None if estimate is None else estimate
        if record is not None and isinstance(job.algorithm, NSGA2):
            raise SettingError("NSGA2 keeps no steps to record. Use `tacit collect` on a point.")
        resumed = out if resume else None
        self._recording = None if record is None else Recording(record, job, resumed)
        self._job, self._rows, self._written = job, list[dict[str, Any]](), 0
        self._score: Score | None = None
        self._started = self._saved_at = time.monotonic()
        self._saved_round: int | None = None
        with contextlib.ExitStack() as stack:
            self._folder = None if out is None else RunFolder(out, resume=resume)
            if self._folder is not None:
                stack.callback(self._folder.release)
            self._open(stack, command)
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def run(
        self, *, callback: Callable[[dict[str, Any]], None] | None = None, progress: bool = True
    ) -> Run:
        trainer, chunk = self.trainer, 1
        title, size = self._config["algorithm"], trainer.round_steps
        with (
            interrupts.deferred() as interrupted,
            progress_bar(title, trainer.rounds * size, trainer.done * size, show=progress) as show,
        ):
            while not trainer.finished:
                began, before = time.monotonic(), trainer.done
                try:
                    rows = self.advance(chunk)
                except EnvError as error:
                    self.checkpoint()
                    raise EnvError(f"{error} {self._how_to_resume()}") from error.__cause__
                pace = (trainer.done - before) / (time.monotonic() - began + 1e-9)
                chunk = max(1, int(_CHUNK_SECONDS * pace))
                show(trainer.done * size, "" if self._score is None else f"return {self._score}")
                try:
                    for row in rows if callback is not None else ():
                        callback(dict(row))  # type: ignore[misc]
                    if interrupted.is_set():
                        raise KeyboardInterrupt(f"Interrupted. {self._how_to_resume()}")
                except BaseException:
                    self.checkpoint()
                    raise
                if time.monotonic() - self._saved_at > _CHECKPOINT_SECONDS:
                    self.checkpoint()
        return self.finish(progress=progress)

    def advance(self, rounds: int) -> list[dict[str, Any]]:
        """Train for at most this many rounds, and return the new rows of metrics."""
        trainer = self.trainer
        first = trainer.done + 1
        stride = math.ceil(trainer.rounds / self._evaluations) if self._evaluations else math.inf
        try:
            found = trainer.advance(int(min(rounds, stride - trainer.done % stride)))
        except DivergedError as error:
            raise self._diverged(first, str(error).rstrip(".").lower()) from None
        seconds, every = (
            round(time.monotonic() - self._started, 3),
            math.ceil(trainer.rounds / _MOST_ROWS),
        )
        rows = []
        for number, metrics in enumerate(found, first):
            if bad := [name for name, value in metrics.items() if not math.isfinite(value)]:
                raise self._diverged(number, f"{bad[0]} is {metrics[bad[0]]}")
            if number % every == 0 or number % stride == 0 or number == trainer.rounds:
                step = number * trainer.round_steps
                rows.append({"round": number, "step": step, "seconds": seconds, **metrics})
        if trainer.done % stride == 0 and not trainer.finished:
            rows[-1] |= self._interim_score()
        self._rows += rows
        return rows

    def checkpoint(self) -> None:
        """Save all that a resumed run needs, and the policy so far. Raises if it has diverged."""
        trainer = self.trainer
        snapshot = trainer.snapshot()
        if not all(np.isfinite(array).all() for array in snapshot.values()):
            raise self._diverged(trainer.done, "some of its numbers are not finite")
        if self._folder is not None:
            self._folder.append_metrics(self._rows[self._written :])
            self._written = len(self._rows)
            if self._recording is not None:
                self._recording.checkpoint(self._folder.path)
            self._folder.write_checkpoint(trainer.done, time.monotonic() - self._started, snapshot)
            self.policy.save(self._folder.path / "policy")
            if (reward := self._reward()) is not None:
                reward.save(self._folder.path / "reward")
            self._saved_round = trainer.done
        self._saved_at = time.monotonic()

    def finish(self, *, progress: bool = False) -> Run:
        """Score the policy, and write the result and the report."""
        self.checkpoint()
        trainer, env = self.trainer, self._job.scored_in
        seconds = round(time.monotonic() - self._started, 3)
        score = None if env is None else self._evaluate(self._episodes or default_episodes(env))
        state = arrays.to_host(trainer.state)
        folder = None if self._folder is None else self._folder.path
        if self._recording is not None:
            self._recording.save()
        front = fronts.final(self._job, state, folder, self._episodes)
        result = {
            **({} if score is None else score.to_dict()),
            **fronts.summary(front),
            **self._job.algorithm.summary(state),
            **({} if folder is None else pairs.verdict(self._job, self.policy)),
            **tabular.exact_figures(self._job.problem, self.policy),
            **logs.verdict(
                self._job.algorithm,
                self._job.problem,
                state,
                folder,
                seed=self._job.seed,
                estimate=self._estimate,
                progress=progress,
            ),
            "steps": trainer.done * trainer.round_steps,
            "seconds": seconds,
            "path": trainer.path,
        }
        if self._folder is not None:
            tabular.write_maps(self._folder.path, self._job.problem, self.policy, self._reward())
            self._folder.write_result(result)
            draw_run(self._folder.path)
        return Run(
            self.policy,
            self._reward(),
            front,
            score,
            result,
            self._rows,
            self._config,
            folder,
            state,
            self._job,
        )

    @property
    def policy(self) -> Policy:
        policy: Policy = arrays.to_host(self._job.algorithm.policy(self.trainer.state))
        return policy

    def _reward(self) -> Reward | None:
        reward: Reward | None = arrays.to_host(self._job.algorithm.reward(self.trainer.state))
        return reward

    def _open(self, stack: contextlib.ExitStack, command: list[str] | None) -> None:
        """Build the trainer, and bring it to where the folder's run stopped."""
        job, folder = self._job, self._folder
        identity = job.identity()
        stored = folder and folder.stored_config(identity)
        description = job.description()
        self.trainer: Loop | Aggregation | Generations
        if isinstance(job.algorithm, DAgger):
            self.trainer = Aggregation(job, None if folder is None else folder.path)
        elif isinstance(job.algorithm, NSGA2):
            self.trainer = Generations(job, job.algorithm)
        else:
            given = (job.algorithm, job.problem, job.steps, job.seed, job.demonstrator, job.reward)
            self.trainer = Loop(*given, None if self._recording is None else self._recording.add)
        stack.callback(self.trainer.close)
        self._config = {**identity, **description, "path": self.trainer.path, "command": command}
        if folder is None:
            return
        if stored and (checkpoint := folder.read_checkpoint()) is not None:
            self.trainer.restore(checkpoint.header["rounds"], checkpoint.arrays)
            self._started -= checkpoint.header["seconds"]
            self._saved_round = self.trainer.done
            self._check_length(stored)
            if self._recording is not None:
                self._recording.restore(folder.path, self.trainer.done)
        folder.write_config(self._config)
        self._rows = folder.rewind(self.trainer.done)
        self._written = len(self._rows)
        if self._saved_round is None:
            self.checkpoint()

    def _check_length(self, stored: Mapping[str, Any]) -> None:
        planned, steps = stored["steps"], self._job.steps
        if steps == planned or isinstance(self.trainer, Aggregation):  # DAgger has no schedule.
            return
        if self.trainer.rounds < self.trainer.done:
            raise RunError(f"The run is already past {steps:,} steps. Ask for {planned:,} or more.")
        warnings.warn(
            f"The run was planned for {planned:,} steps, and now goes to {steps:,}. Its step "
            "sizes follow the new length from here on.",
            TacitWarning,
            stacklevel=5,
        )

    def _interim_score(self) -> dict[str, Any]:
        env = self._job.scored_in
        # The only instance of an environment is in the middle of a training episode.
        if env is None or (
            env.borrowed and isinstance(self.trainer, Loop) and self._job.algorithm.inputs.env
        ):
            return {}
        episodes = self._episodes or default_episodes(env)
        with warnings.catch_warnings(action="ignore", category=TacitWarning):
            self._score = self._evaluate(episodes if env.compiled is not None else min(episodes, 4))
        folder = None if self._folder is None else self._folder.path
        front = fronts.interim(self._job, self.trainer.state, folder)
        return {"return_mean": self._score.mean, "return_std": self._score.std, **front}

    def _evaluate(self, episodes: int) -> Score:
        policy, env = self.policy, self._job.problem.env
        assert env is not None
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(policy)):
            raise self._diverged(self.trainer.done, "the policy's weights are not finite")
        return evaluate(policy, env, episodes, seed=evaluation_seed(self._job.seed))

    def _diverged(self, number: int, symptom: str) -> DivergedError:
        kept = ""
        if self._folder is not None and self._saved_round is not None:
            step = self._saved_round * self.trainer.round_steps
            kept = f" {self._folder.path} keeps the last good checkpoint, from step {step:,}."
        return DivergedError(
            f"Training diverged at step {number * self.trainer.round_steps:,}: {symptom}. Lower "
            f"the learning rate, or look for huge values in the observations and rewards.{kept}"
        )

    def _how_to_resume(self) -> str:
        if self._folder is None:
            return "Nothing was saved, as the run has no folder."
        if self._config["command"] is None:
            return "To go on, make the same call with resume=True."
        folder = shlex.quote(str(self._folder.path))
        return f"Go on with: tacit train {self._config['algorithm']} --out {folder} --resume"
