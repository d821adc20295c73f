"""The stages that most studies are made of: train, score and record."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import tacit
from tacit.core.errors import SettingError, suggest
from tacit.studies.stage import Pending, Stage

if TYPE_CHECKING:
    from tacit.rl.algorithm import Algorithm

_FILES = ("data", "init", "expert", "reward")
_OPTIONS = (*_FILES, "expert_env", "steps", "episodes", "evaluations")


def training(algorithm: "Algorithm[Any]", env: Any = None, *, seed: int, **options: Any) -> Stage:
    """A stage that is the run `tacit.train(algorithm, env, seed=seed, **options)`.

    The options are `data`, `steps`, `init`, `expert`, `expert_env`, `reward`, `episodes` and
    `evaluations` (default 0), and any of them may come from another stage. What can be checked
    without those stages is checked now.

    The result has the run's `policy` and `reward`, the keys of its `result.json`, and `curve`:
    the `step` and the `return` of each evaluation.
    """
    for name in options:
        if name not in _OPTIONS:
            raise SettingError(f"Training has no option {name!r}. {suggest(name, _OPTIONS)}")
    given = {k: _as_file(v) if k in _FILES else v for k, v in options.items() if v is not None}
    stage = Stage.verbatim(train, algorithm=algorithm, env=env, **given, seed=seed)
    if seed == 0:  # Every study has this seed, and the others would only repeat the check.
        _check(algorithm, env, **given)
    return stage


def train(algorithm: "Algorithm[Any]", env: Any, **options: Any) -> dict[str, Any]:
    run = tacit.train(algorithm, env, **{"evaluations": 0, **options}, progress=False)
    rows = [*run.metrics, {**run.result, "step": run.result["steps"]}]
    scored = [row for row in rows if "return_mean" in row]
    curve = {"step": [r["step"] for r in scored], "return": [r["return_mean"] for r in scored]}
    return {"policy": run.policy, "reward": run.reward, **run.result, "curve": curve}


def score(policy: Any, env: Any, episodes: int | None, seed: int) -> dict[str, Any]:
    """Score a policy on the episodes that end a run with this seed."""
    from tacit.envs import source
    from tacit.runs import job

    found = source.resolve(env)
    episodes = episodes or job.default_episodes(found)
    return tacit.evaluate(policy, found, episodes, seed=job.evaluation_seed(seed)).to_dict()


def demonstrate(expert: Any, env: Any, episodes: int, seed: int) -> "tacit.Episodes":
    return tacit.collect(expert, env, episodes, seed=seed).replace(rewards=None)


def _as_file(value: Any) -> Any:
    """Text that names a file becomes a `Path`, so that its content is hashed and shipped."""
    if isinstance(value, list | tuple):
        return [_as_file(item) for item in value]
    is_file = isinstance(value, str) and (Path(value).expanduser().exists() or ":" not in value)
    return Path(value) if is_file else value


def _check(algorithm: "Algorithm[Any]", env: Any, **options: Any) -> None:
    from tacit.core.settings import checked
    from tacit.runs import job

    known = {k: v for k, v in {"env": env, **options}.items() if not _is_pending(v)}
    checked("episodes", known.pop("episodes", None), int | None, at_least=1)
    checked("evaluations", known.pop("evaluations", 0), int, at_least=0)
    inputs = {name: options.get(name) for name in ("data", "expert", "expert_env", "reward")}
    if isinstance(algorithm, Pending) or _is_pending(env):
        return
    if isinstance(algorithm, job.Algorithm):
        job.check_inputs(algorithm, False, env=env, **inputs)
    if any(map(_is_pending, options.values())):
        checked("steps", known.get("steps"), int | None, at_least=1)
        if env is not None:
            job.source.resolve(env)
    else:
        job.Job.prepare(algorithm, **known)


def _is_pending(value: Any) -> bool:
    return isinstance(value, Pending) or (isinstance(value, list) and any(map(_is_pending, value)))
