"""A run under way, with its metrics, evaluations and checkpoints, and the `Run` that it ends as."""

import contextlib
import dataclasses
import functools
import math
import re
import shlex
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from tacit.compat import migrations
from tacit.core import arrays, imports
from tacit.core.display import Displayed
from tacit.core.errors import DivergedError, RunError, SettingError, TacitWarning
from tacit.core.provenance import Provenance
from tacit.core.registry import ALGORITHMS, SECTIONS
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.envs.rollouts import BLOCK, CAP, WIDTH
from tacit.nn import Policy, Reward, user_networks
from tacit.report.run_page import draw_run, read_config
from tacit.report.section import Outcome
from tacit.runs.evaluation import evaluate
from tacit.runs.folder import RunFolder
from tacit.runs.recording import Recording
from tacit.runs.score import Score
from tacit.runs.spec import RunSpec, default_episodes, evaluation_seed

_OTHERS_STATE = re.compile(r"^(learner|expert)\.envs|\.optax_state")
"""An environment, or a user's optimiser, may hold any number. What comes of it is checked."""
_MOST_ROWS = 2000
"""A run with more rounds than this logs only every so many."""
_ON_THE_CURVE = ("return_mean", "return_std", "max_reward", "success_rate", "success_interval")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run(Displayed):
    """A finished run.

    Attributes:
        policy: The final policy.
        reward: The inferred reward, if the method infers one.
        score: The final evaluation, if there was an environment.
        result: The content of `result.json`.
        metrics: The rows of `metrics.jsonl`.
        config: The content of `config.json`.
        folder: Where the run was written, if anywhere.
        state: The algorithm's final state. Its structure may change between releases.
        artifacts: Whatever else the method made, by name.
    """

    policy: Policy
    reward: Reward | None
    score: Score | None
    result: dict[str, Any]
    metrics: list[dict[str, Any]]
    config: dict[str, Any]
    folder: Path | None
    state: Any
    artifacts: dict[str, Any]
    _spec: RunSpec

    @property
    def front(self) -> Any:
        """The Pareto front, if the run had several objectives."""
        return self.artifacts.get("front")

    def __repr__(self) -> str:
        scored = "" if self.score is None else f", return {self.score}"
        return f"<Run: {self.config['algorithm']}, {self.result['steps']:,} steps{scored}>"


class Driver:
    """One run under way. `command` is the command line that asked for it, if one did."""

    def __init__(
        self,
        spec: RunSpec,
        out: PathLike | None = None,
        *,
        resume: bool = False,
        episodes: int | None = None,
        evaluations: int = 20,
        keep_every: int | None = None,
        record: PathLike | None = None,
        command: list[str] | None = None,
    ) -> None:
        if resume and out is None:
            raise SettingError("To resume, name the run's folder with --out (out=).")
        self._keep_every = checked("keep_every", keep_every, int | None, at_least=1)
        if keep_every and out is None:
            raise SettingError("The policies are kept in the run's folder. Name one with out=.")
        self._episodes = checked("episodes", episodes, int | None, at_least=1)
        self._evaluations = checked("evaluations", evaluations, int, at_least=0)
        self.sections = [SECTIONS.find(name)() for name in spec.sections]
        resumed = out if resume else None
        self._recording = None if record is None else Recording(record, spec, resumed)
        self._spec, self._rows, self._written = spec, list[dict[str, Any]](), 0
        self.score: Score | None = None
        self._started = time.monotonic()
        self._saved_step: int | None = None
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

    def advance(self, rounds: int) -> list[dict[str, Any]]:
        """Train for at most this many rounds, and return the new rows of metrics."""
        with self.explaining():
            found = self.trainer.advance(self.span(rounds))
        return self.log(found)

    def rehearsal(self) -> Callable[[], object] | None:
        """What another thread can call, to compile the evaluator while the trainer compiles."""
        env = self._spec.scored_in
        if (
            env is None
            or env.compiled is None
            or self.trainer.path == "host"
            or self.trainer.finished
        ):
            return None
        episodes = min(self._episodes or default_episodes(env), WIDTH * max(1, len(env.each())))
        steps = min(BLOCK, env.time_limit or CAP)
        return functools.partial(evaluate, self.policy, env, episodes, max_steps=steps)

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Errors of training in the block say what the user can do."""
        try:
            yield
        except DivergedError as error:
            raise self._diverged(self.trainer.done + 1, str(error).rstrip(".").lower()) from None
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise SettingError(
                "One round needs more memory than there is. Lower the batch, the updates in a "
                "round, or the networks' widths."
            ) from error

    def span(self, rounds: int) -> int:
        """As many of these rounds as come before the next evaluation, or policy to keep."""
        trainer = self.trainer
        if every := self._keep_every:
            rounds = min(
                rounds, math.ceil((every - trainer.steps_done % every) / trainer.round_steps)
            )
        return int(min(rounds, self._stride - trainer.done % self._stride))

    def log(self, found: list[dict[str, float]]) -> list[dict[str, Any]]:
        """Take in the metrics of the rounds just trained, with an evaluation if one is due."""
        trainer, rows = self.trainer, list[dict[str, Any]]()
        every = math.ceil(trainer.rounds / _MOST_ROWS)
        for number, metrics in enumerate(found, trainer.done - len(found) + 1):
            if bad := [name for name, value in metrics.items() if not math.isfinite(value)]:
                raise self._diverged(number, f"{bad[0]} is {metrics[bad[0]]}")
            if number % every == 0 or number % self._stride == 0 or number == trainer.rounds:
                step = self._step_of(number)
                rows.append({"round": number, "step": step, "seconds": self._seconds, **metrics})
        self._rows += rows
        before, keep = self._step_of(trainer.done - len(found)), self._keep_every
        if self._folder and keep and trainer.steps_done // keep > before // keep:
            self.policy.save(self._folder.path / "policies" / f"step-{trainer.steps_done:012d}")
        if rows and trainer.done % self._stride == 0 and not trainer.finished:
            rows[-1] |= self._interim_score()
        return rows

    def checkpoint(self) -> None:
        """Save all that a resumed run needs, and the policy so far. Raises if it has diverged."""
        trainer = self.trainer
        snapshot = trainer.snapshot()
        own = (array for name, array in snapshot.items() if not _OTHERS_STATE.search(name))
        if not all(np.isfinite(array).all() for array in own):
            raise self._diverged(trainer.done, "some of its numbers are not finite")
        if self._folder is not None:
            self._folder.append_metrics(self._rows[self._written :])
            self._written = len(self._rows)
            if self._recording is not None:
                self._recording.checkpoint(self._folder.path)
            self._folder.write_checkpoint(trainer.done, self._seconds, snapshot)
            self.policy.save(self._folder.path / "policy")
            if (reward := self._reward()) is not None:
                reward.save(self._folder.path / "reward")
            self._saved_step = trainer.steps_done

    def finish(self) -> Run:
        self.checkpoint()
        return self.conclude()

    def conclude(self, *, progress: bool = False) -> Run:
        """After the last checkpoint, score the policy, and write the result and the report."""
        spec, trainer, seconds = self._spec, self.trainer, self._seconds
        env, state = spec.scored_in, arrays.to_host(trainer.state)
        score = None if env is None else self._evaluate(self._episodes or default_episodes(env))
        if self._recording is not None:
            self._provenance = spec.provenance(self._recording.save())
            if self._folder is not None:
                self.policy.save(self._folder.path / "policy")
        outcome, found = self._outcome(state, progress), spec.algorithm.summary(state)
        for section in self.sections:
            found |= section.conclude(outcome)
        result = {
            **({} if score is None else score.to_dict()),
            **found,
            "steps": trainer.steps_done,
            "seconds": seconds,
            "path": trainer.path,
        }
        if self._folder is not None:
            self._folder.write_result(result)
            draw_run(self._folder.path)
        written = (result, self._rows, self.config, self.path)
        return Run(outcome.policy, self._reward(), score, *written, state, outcome.artifacts, spec)

    def how_to_resume(self) -> str:
        if self.path is None:
            return "Nothing was saved, as the run has no folder."
        if self.config["command"] is None:
            return "To go on, make the same call with resume=True."
        if any(flag.startswith("--seeds") for flag in self.config["command"]):
            return "To go on, give the same command with --resume."
        folder = shlex.quote(str(self.path))
        if (name := self.config["algorithm"]) not in ALGORITHMS:
            name = imports.name_of(self._spec.algorithm)
        return f"Go on with: tacit train {name} --out {folder} --resume"

    @property
    def path(self) -> Path | None:
        return None if self._folder is None else self._folder.path

    @property
    def policy(self) -> Policy:
        policy: Policy = arrays.to_host(self._spec.algorithm.policy(self.trainer.state))
        problem = self.trainer.problem
        policy = policy.with_schema(problem.schema)
        if policy.provenance is None or problem.init is not None:  # Else it is an inner run's.
            # The recipe makes the final policy, and not this one.
            recipe = self._provenance.recipe if self.trainer.finished else None
            known = dataclasses.replace(self._provenance, recipe=recipe)
            policy = dataclasses.replace(policy, provenance=known)
        return policy.replace(head=policy.head.expecting_masks()) if problem.masked else policy

    @functools.cached_property
    def _provenance(self) -> Provenance:
        return self._spec.provenance()

    @property
    def _seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)

    @property
    def _stride(self) -> float:
        """The rounds from one evaluation to the next."""
        return math.ceil(self.trainer.rounds / self._evaluations) if self._evaluations else math.inf

    def _reward(self) -> Reward | None:
        return arrays.to_host(self._spec.algorithm.reward(self.trainer.state))

    def _open(self, stack: contextlib.ExitStack, command: list[str] | None) -> None:
        """Build the trainer, and bring it to where the folder's run stopped."""
        spec, folder = self._spec, self._folder
        if stored := folder and read_config(folder.path):
            folder.check_same(stored, spec.identity(migrations.fingerprint_paths(stored)))
        description = spec.description()
        record = None if self._recording is None else self._recording.add
        run = spec.algorithm, spec.problem, spec.steps, spec.seed
        self.trainer = spec.trainer(*run, self.path, record)
        stack.callback(self.trainer.close)
        how = {"path": self.trainer.path, "command": command}
        self.config: dict[str, Any] = spec.identity() | description | how
        if folder is None:
            return
        if own := user_networks.signatures(self.trainer.state):  # A name doesn't show the code.
            self.config["network_signatures"] = own
            if stored and not user_networks.agree(own, stored.get("network_signatures", ())):
                raise RunError(
                    f"{folder.path} holds a different run: a function given builds another "
                    "network than it did. Resume with the first, or use a new folder."
                )
        if stored and (checkpoint := folder.read_checkpoint()) is not None:
            snapshot = migrations.checkpoint(*checkpoint, stored)
            self.trainer.restore(checkpoint.header["rounds"], snapshot)
            self._started -= checkpoint.header["seconds"]
            self._saved_step = self.trainer.steps_done
            self._check_length(stored)
            if self._recording is not None:
                self._recording.restore(folder.path, self.trainer.done)
        folder.write_config(self.config)
        self._rows = folder.rewind(self.trainer.done, self.trainer.steps_done)
        self._written = len(self._rows)
        if self._saved_step is None:
            self.checkpoint()

    def _check_length(self, stored: Mapping[str, Any]) -> None:
        planned, steps = stored["steps"], self._spec.steps
        if steps == planned or not self.trainer.scheduled:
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
        env = self._spec.scored_in
        # The only instance of an environment is in the middle of a training episode.
        if env is None or (env.borrowed and self.trainer.holds_env):
            return {}
        if env.compiled is None:
            episodes = min(self._episodes or 4, 10)
        else:
            episodes = self._episodes or default_episodes(env)
        with warnings.catch_warnings(action="ignore", category=TacitWarning):
            self.score = self._evaluate(episodes)
            figures = self.score.to_dict()
            found = {name: figures[name] for name in _ON_THE_CURVE if figures[name] is not None}
            for section in self.sections:
                found |= section.interim(self._outcome(self.trainer.state))
        return found

    def _outcome(self, state: Any, progress: bool = False) -> Outcome:
        spec = self._spec
        problem = spec.problem.replace(sampler=self.trainer.sampler)
        how = spec.steps, spec.seed, self.path, self._episodes, progress
        return Outcome(spec.algorithm, problem, state, self.policy, *how, artifacts={})

    def _evaluate(self, episodes: int) -> Score:
        policy, env = self.policy, self._spec.problem.env
        assert env is not None
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(policy)):
            raise self._diverged(self.trainer.done, "the policy's weights are not finite")
        return evaluate(policy, env, episodes, seed=evaluation_seed(self._spec.seed))

    def _step_of(self, number: int) -> int:
        """The steps taken by the end of a recent round."""
        trainer = self.trainer
        return trainer.steps_done + (number - trainer.done) * trainer.round_steps

    def _diverged(self, number: int, symptom: str) -> DivergedError:
        kept = ""
        if self._folder is not None and self._saved_step is not None:
            step = self._saved_step
            kept = f" {self._folder.path} keeps the last good checkpoint, from step {step:,}."
        return DivergedError(
            f"Training diverged at step {self._step_of(number):,}: {symptom}. Lower "
            f"the learning rate, or look for huge values in the observations and rewards.{kept}"
        )
