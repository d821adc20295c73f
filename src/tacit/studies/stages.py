"""The stages that most studies are made of: train, score and record."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium

import tacit
from tacit.core import storage
from tacit.core.errors import SettingError, TacitWarning, suggest
from tacit.core.settings import checked
from tacit.studies.stage import File, Pending, Stage, TaskFile

if TYPE_CHECKING:
    from tacit.rl import Algorithm

_FILES = ("data", "init", "expert", "reward", "related", "returns", "answers")
_COUNTS = {"steps": 1, "episodes": 1, "evaluations": 0}
_OPTIONS = (*_FILES, "expert_env", "partners", "seat", "objectives", *_COUNTS)

FIGURES = {
    "hypervolume": ("front", "hypervolume"),
    "undominated points": ("front", "undominated"),
    "estimated return": ("estimate", "return_mean"),
    "estimated gain": ("estimate", "gain"),
    "held-out accuracy": ("", "held_out_accuracy"),
    "held-out error": ("", "held_out_error"),
}
"""What judges a run that has no one return, and where its result has that."""

_checked: set[str] = set()


def training(algorithm: "Algorithm[Any]", env: Any = None, *, seed: int, **options: Any) -> Stage:
    """A stage that is the run `tacit.train(algorithm, env, seed=seed, **options)`.

    The options are `data`, `steps`, `init`, `expert`, `expert_env`, `reward`, `related`,
    `returns`, `partners`, `seat`, `episodes` and `evaluations` (default 0), and the algorithm's own
    inputs. Any of them may come from another stage. What can be checked without those is
    checked before the study starts.

    The result has the run's `policy` and `reward`, the keys of its `result.json`, and `curve`:
    the `step` and the `return` of each evaluation. `success` has the `rate` and the `max_reward`,
    and `curve` the `success_rate`; each is None unless the environment reports success. `figures`
    has those of `FIGURES`, likewise None where the run has none.
    """
    from tacit.inverse.related import split_env

    for name in options:
        if name not in _OPTIONS and not algorithm.takes(name):
            raise SettingError(f"Training has no option {name!r}. {suggest(name, _OPTIONS)}")
    given = {k: _as_file(v) if k in _FILES else v for k, v in options.items() if v is not None}
    given |= {name: policy_file(given[name]) for name in ("init", "expert") if name in given}
    given = seating_files(given)
    if isinstance(related := options.get("related"), list | tuple):
        given["related"] = [
            (own[0], tracked(each[1])) if split_env(each)[1] and isinstance(each, tuple) else own
            for each, own in zip(related, given["related"], strict=True)
        ]
    if "expert_env" in given:
        given["expert_env"] = tracked(given["expert_env"])
    env = tracked(env)
    stage = Stage.verbatim(train, algorithm=algorithm, env=env, **given, seed=seed)
    # Checking reads the data, which is too slow to do again for every seed.
    if (call := repr([algorithm, env, given, _stamps(given.values())])) not in _checked:
        with warnings.catch_warnings(action="ignore", category=TacitWarning):  # The run warns.
            _check_run(algorithm, env, given)
        _checked.add(call)
    return stage


def scoring(
    policy: Any, env: Any, *, seed: int, episodes: int | None = None, **seating: Any
) -> Stage:
    """A stage that scores a policy on the episodes that end a run with this seed."""
    policy, env = policy_file(_as_file(policy)), tracked(env)
    if not seating:
        _check_player(policy, env)
    return Stage.verbatim(
        score, policy=policy, env=env, episodes=episodes, seed=seed, **seating_files(seating)
    )


def tracked(env: Any, folder: Path = Path()) -> Any:
    """If `env` names a task's file in `folder`, so that its content is hashed and shipped."""
    from tacit.envs import factory
    from tacit.envs.tabular import task_file

    if not isinstance(env, str | Path):
        return env
    name = factory.split_id(str(env))[0]
    path = folder / Path(name).expanduser()
    if name in gymnasium.registry or not task_file.names_file(str(path)):
        return env
    return TaskFile(File(storage.existing(path).absolute()), str(env).removeprefix(name))


def policy_file(given: Any) -> Any:
    """A model of Stable-Baselines3 is opened here, as a copy of its file has no statistics."""
    from tacit.data.formats.policies import split_statistics

    is_model = isinstance(given, Path) and Path(split_statistics(given)[0]).suffix == ".zip"
    return tacit.load_policy(given) if is_model else given


def train(algorithm: "Algorithm[Any]", env: Any, **options: Any) -> dict[str, Any]:
    run = tacit.train(algorithm, env, **{"evaluations": 0, **options}, progress=False)
    rows = [*run.metrics, {**run.result, "step": run.result["steps"]}]
    scored = [row for row in rows if "return_mean" in row]
    curve = {"step": [r["step"] for r in scored], "return": [r["return_mean"] for r in scored]}
    rates = [row.get("success_rate") for row in scored]
    found = {"curve": curve | {"success_rate": None if None in rates or not rates else rates}}
    parts = {"": run.result, **run.result}
    found["figures"] = {name: parts.get(part, {}).get(key) for name, (part, key) in FIGURES.items()}
    return {"policy": run.policy, "reward": run.reward, **_with_success(run.result), **found}


def score(policy: Any, env: Any, episodes: int | None, seed: int, **seating: Any) -> dict[str, Any]:
    from tacit.envs import factory
    from tacit.runs import spec

    found = factory.resolve(env, **seating)
    episodes = episodes or spec.default_episodes(found)
    scored = tacit.evaluate(policy, found, episodes, seed=spec.evaluation_seed(seed))
    return _with_success(scored.to_dict())


def demonstrate(
    expert: Any, env: Any, episodes: int, seed: int, **seating: Any
) -> "tacit.Episodes":
    return tacit.collect(expert, env, episodes, seed=seed, **seating)


def chosen_members(pool: Any, choice: str) -> "list[tacit.Policy]":
    from tacit.envs import agents
    from tacit.envs.games import partners

    return list(partners.members(agents.as_policy(pool), choice).values())


def _with_success(figures: dict[str, Any]) -> dict[str, Any]:
    rate = figures.get("success_rate")
    highest = None if rate is None else figures["max_reward"]
    return figures | {"success": {"rate": rate, "max_reward": highest}}


def _as_file(value: Any) -> Any:
    """Text that names a file becomes a `Path`, so that its content is hashed and shipped."""
    if isinstance(value, list | tuple):
        return [_as_file(item) for item in value]
    is_file = isinstance(value, str) and (Path(value).expanduser().exists() or ":" not in value)
    return Path(value) if is_file else value


def seating_files(options: dict[str, Any]) -> dict[str, Any]:
    """With any `partners` that are files as paths, so that their content is hashed and shipped."""
    from tacit.envs.games import partners

    def as_file(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {str(seat): as_file(player) for seat, player in entry.items()}
        path, choice = partners.path_in(entry) or (entry, "")
        return Stage(chosen_members, pool=path, choice=choice) if choice else policy_file(path)

    if isinstance(given := options.get("partners"), Pending | None):
        return options
    return options | {"partners": list(map(as_file, partners.listed(given)))}


def _stamps(values: Iterable[Any]) -> list[int]:
    flat = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [path.expanduser().stat().st_mtime_ns for path in flat if isinstance(path, Path)]


def _check_run(algorithm: "Algorithm[Any]", env: Any, options: dict[str, Any]) -> None:
    from tacit.envs import factory
    from tacit.envs.games import factories
    from tacit.runs.inputs import check
    from tacit.runs.spec import RunSpec

    for name, least in _COUNTS.items():
        if not _is_pending(count := options.get(name)):
            checked(name, count, int | None, at_least=least)
    inputs = {
        name: value for name, value in options.items() if name not in ("episodes", "evaluations")
    }
    if not _is_pending([env, *inputs.values()]):
        RunSpec.prepare(algorithm, env=env, **inputs)
        return
    check(algorithm, {"env": env, **inputs})
    if env is not None and not _is_pending(env):
        (factories.open_game if "partners" in options else factory.resolve)(env)


def _check_player(policy: Any, env: Any) -> None:
    from tacit.envs import agents, factory

    if not _is_pending(policy) and not _is_pending(env):
        agents.as_agent(policy, factory.resolve(env))


def _is_pending(value: Any) -> bool:
    return isinstance(value, Pending) or (
        isinstance(value, list | tuple) and any(map(_is_pending, value))
    )
