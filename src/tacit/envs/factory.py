"""From whatever a user calls an environment to one description of it."""

import contextlib
import dataclasses
import functools
import inspect
import json
import os
import pkgutil
import re
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Space
from gymnasium.vector import VectorEnv

from tacit.core import spaces
from tacit.core.errors import EnvError, SettingError, suggest
from tacit.core.objectives import Objective
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.envs import gymnax, identity, jaxmarl, registration
from tacit.envs.environment import Environment
from tacit.envs.games.game import Game
from tacit.envs.host import layers
from tacit.envs.host.guards import Guard, WarnOnce
from tacit.envs.host.making import Maker, names_maker
from tacit.envs.host.subprocess_pool import SubprocessPool
from tacit.envs.tabular import task_file
from tacit.envs.tabular.task import TabularTask
from tacit.envs.wrappers import AsGymnasium
from tacit.nn.agent import Agent
from tacit.nn.policy import Policy

if TYPE_CHECKING:
    from tacit.envs.games.factories import FixedPartnerEnv
    from tacit.envs.games.partners import Partners

_MOST_COMPILED, _MOST_HOSTED = 2**20, 2**14


@dataclasses.dataclass(frozen=True)
class EnvFactory:
    """An environment's facts, and how to get copies of it.

    Attributes:
        make: Gives a Gymnasium copy, for the host path.
        compiled: The same for the compiled path, if there is one.
        borrowed: `make` always involves the user's one instance, which Tacit must not close.
        vector: That instance, if it is a vector environment.
        portable: `make` is known to work in another process.
        isolated: It is a user's own code, and gets a process of its own in case it dies.
        made_with: The arguments and wrappers of a Gymnasium environment, for `identity`.
        objectives: Those that the user named, in place of the environment's own.
        workers: The processes in which copies run. None leaves that to `host_vec`.
        timeout: The seconds that a step of all copies may take.
    """

    name: str
    observation_space: Space
    action_space: Space
    reward_space: Box | None
    time_limit: int | None
    make: Callable[[], Any]
    compiled: Environment | None = None
    borrowed: bool = False
    vector: VectorEnv | None = None
    portable: bool = False
    isolated: bool = False
    made_with: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)
    objectives: tuple[Objective, ...] | None = None
    workers: int | None = None
    timeout: float | None = None
    subprocess_pool: SubprocessPool = dataclasses.field(
        default_factory=SubprocessPool, init=False, compare=False
    )

    def __post_init__(self) -> None:
        spaces.to_json(self.observation_space)
        if not isinstance(self.action_space, spaces.ARRAY_SPACES):
            raise EnvError(
                f"The actions of {self.name} are {self.action_space}. Tacit acts in Box, Discrete, "
                "MultiDiscrete and MultiBinary spaces; flatten others with a Gymnasium wrapper."
            )

    @property
    def sections(self) -> tuple[str, ...]:
        """The names of the report sections that runs in this environment get."""
        return ("tabular",) if isinstance(self.compiled, TabularTask) else ()

    @property
    def partner_names(self) -> list[str]:
        return []

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments of `tacit.load` that it settles."""
        return {}

    def identity(self) -> dict[str, Any]:
        """What decides a run here, besides the name. At a game, that is the partners too."""
        return {
            "partners": [],
            "seat": None,
            "time_limit": self.time_limit,
            "objectives": identity.plain(self.objectives),
            "env.observation_space": identity.plain(self.observation_space),
            "env.action_space": identity.plain(self.action_space),
            **(self.made_with if self.compiled is None else identity.of_compiled(self.compiled)),
        }

    def each(self) -> "Sequence[FixedPartnerEnv]":
        """The same seat with each partner alone, if there are partners."""
        return []

    def adapt(self, agent: Agent) -> Agent:
        """The agent as it must act here. Call this outside compiled code."""
        return agent

    def own_policy(self, policy: Policy) -> Policy:
        """Of one policy for all seats of a game, the part that plays here."""
        return policy

    def with_objectives(self, given: Sequence[Objective | str] | None) -> Self:
        """Each is an `Objective`, or text such as `floods,cost=true,unit=m3,scale=100`."""
        if not given:
            return self
        listed: Any = given if isinstance(given, list | tuple) else [given]
        named = dataclasses.replace(self, objectives=tuple(map(_objective, listed)))
        objectives_of(named)
        return named

    def hosted(self, workers: int | None, timeout: float | None) -> Self:
        """With the arguments of `tacit.train` that say how simulators run."""
        workers = checked("workers", workers, int | None, at_least=0)
        if workers and self.borrowed:
            raise SettingError(
                f"Workers make their own copies, and {self.name} or a partner in it is one "
                "instance. Give an id or a function that makes it, or set workers=0."
            )
        timeout = checked("timeout", timeout, float | None, at_least=0)
        return dataclasses.replace(self, workers=workers, timeout=timeout)

    def check_holds(self, other: "EnvFactory", owner: str) -> None:
        """Raise unless the steps of `other`, which is the `owner`'s, fit these spaces."""
        for what, ours, theirs in (
            ("observations", self.observation_space, other.observation_space),
            ("actions", self.action_space, other.action_space),
        ):
            if not spaces.holds(ours, theirs):
                raise spaces.misfit(owner, what, theirs, self.name, ours)

    def check_copies(self, wanted: int) -> None:
        path, most = (
            ("host", _MOST_HOSTED) if self.compiled is None else ("compiled", _MOST_COMPILED)
        )
        if wanted > most and self.vector is None:
            raise SettingError(
                f"{wanted:,} copies of {self.name} are too many: the {path} path runs at most "
                f"{most:,}. Lower --envs (envs=)."
            )

    def copies(self, wanted: int) -> int:
        """How many copies can run side by side on the host, if `wanted` are asked for."""
        if self.vector is not None:
            return self.vector.num_envs
        return 1 if self.borrowed else wanted

    @contextlib.contextmanager
    def instance(self) -> Iterator[Any]:
        """One copy on the host. It is closed afterwards, unless it is the user's."""
        with WarnOnce():
            made = self.make()
        try:
            yield made
        finally:
            if not self.borrowed:
                made.close()

    def through(self, instance: Any) -> Self:
        """The same environment, played in this process by one instance that the caller closes."""
        return dataclasses.replace(
            self, make=lambda: instance, compiled=None, borrowed=True, workers=0
        )


EnvLike: TypeAlias = (
    PathLike | gymnasium.Env | VectorEnv | Callable[[], Any] | Environment | EnvFactory
)


def resolve(env: EnvLike, partners: "Partners | None" = None, seat: int = 1) -> EnvFactory:
    """An id or a task's file may carry arguments, as in `Pendulum-v1,g=5,max_episode_steps=400`.

    At a game, `seat` is the learner's, counted from 1. Without partners it has all seats.
    """
    seat = checked("seat", seat, int, at_least=1)
    if partners is None:
        if is_pettingzoo(env) or seat > 1:
            raise SettingError(
                "A seat at a game needs partners. Give them with --partners (partners=), or give "
                "'self' there for one policy in all seats."
            )
        if (found := _from_any(env)) is env or not isinstance(found.compiled, Game):
            return found
        env = found
    from tacit.envs.games import factories

    return factories.at_game(env, partners, seat - 1)


def is_pettingzoo(env: Any) -> bool:
    return hasattr(env, "possible_agents") and not isinstance(env, type)


def _from_any(env: EnvLike) -> EnvFactory:
    if isinstance(env, EnvFactory):
        return env
    if isinstance(env, str | os.PathLike):
        return _from_id(os.fspath(env))
    if isinstance(env, Environment):
        return _from_compiled(type(env).__name__, env)
    if isinstance(env, VectorEnv):  # First, as EnvPool's are of both kinds.
        return _from_vector(env)
    if isinstance(env, gymnasium.Env):
        return _from_host(env, lambda: env, borrowed=True)
    if jaxmarl.is_env(env):
        game = jaxmarl.adapted(env)
        return _from_compiled(f"{jaxmarl.PREFIX}{game.env.name}", game)
    if (adapted := gymnax.adapted(env)) is not None:
        return _from_compiled(adapted.name, adapted)
    if callable(env):
        return _from_function(env)
    raise EnvError(
        "env must be a Gymnasium id, environment or vector environment, a function that makes "
        f"one, a tacit.Environment, or one of gymnax or JaxMARL, not {type(env).__name__}."
    )


def split_id(name: str) -> tuple[str, dict[str, Any]]:
    """An id, and the arguments that follow it."""
    env_id, *pairs = re.split(r",\s*(?=\w+=)", name)
    return env_id, {key: _literal(text) for key, _, text in (p.partition("=") for p in pairs)}


def _from_id(name: str) -> EnvFactory:
    env_id, options = split_id(name)
    checked("max_episode_steps", options.get("max_episode_steps"), int | None, at_least=1)
    if names_maker(env_id):
        found = _from_function(Maker(env_id, options, None))
        apart = found.compiled is None and not found.borrowed
        return dataclasses.replace(found, name=name, portable=apart, isolated=apart)
    if env_id not in gymnasium.registry and task_file.names_file(env_id):
        return _from_compiled(name, task_file.read(env_id, options))
    if env_id not in gymnasium.registry and env_id.startswith(gymnax.PREFIX):
        return _from_compiled(name, gymnax.make(env_id, options))
    if env_id not in gymnasium.registry and env_id.startswith(jaxmarl.PREFIX):
        return _from_compiled(name, jaxmarl.make(env_id, options))
    with Maker(env_id, options, None)() as env:
        spec = gymnasium.registry.get(getattr(env.unwrapped.spec, "id", env_id))
        # A worker can't unpickle what a module holds before it has imported that module.
        as_text = spec and _importable(spec) and identity.plain(spec.kwargs) == spec.kwargs
        make = Maker(env_id, options, None if (own := ":" in env_id) and not as_text else spec)
        hosted = _from_host(env, make, name=name)
    if spec is not None and (twin := _twin(spec, options, hosted.time_limit)) is not None:
        return _from_compiled(name, twin, make)
    return dataclasses.replace(hosted, portable=own or _importable(spec), isolated=own)


def _importable(spec: EnvSpec | None) -> bool:
    paths = [spec.entry_point, *(w.entry_point for w in spec.additional_wrappers)] if spec else [0]
    return all(isinstance(path, str) and not path.startswith("__main__") for path in paths)


def _literal(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


def _twin(spec: EnvSpec, options: dict[str, Any], time_limit: int | None) -> Environment | None:
    """The compiled form of an id, unless it was registered anew or lacks one of the options."""
    if spec.id in registration.OWN:
        path, _ = registration.OWN[spec.id]
        original = registration.ENTRY_POINT, {"environment": path}
    elif path := registration.TWINS.get(spec.id, ""):
        original = f"gymnasium.envs.classic_control.{pkgutil.resolve_name(path).twin_of}", {}
    else:
        return None
    if (spec.entry_point, spec.kwargs) != original or spec.additional_wrappers:
        return None
    cls = pkgutil.resolve_name(path)
    options = {key: value for key, value in options.items() if key != "max_episode_steps"}
    if not set(options) <= set(inspect.signature(cls).parameters):
        return None
    kinds = typing.get_type_hints(cls)
    for key, value in options.items():
        if kinds[key] in (bool, int, float):
            options[key] = checked(key, value, kinds[key])
    limits = filter(None, [options.pop("time_limit", None), time_limit])
    twin: Environment = cls(**options, time_limit=min(limits, default=None))
    return twin


def _from_function(make: Callable[[], Any]) -> EnvFactory:
    with WarnOnce():
        first = make()
    if isinstance(first, Environment | VectorEnv) or jaxmarl.is_env(first) or gymnax.adapted(first):
        return _from_any(first)
    if not isinstance(first, gymnasium.Env):
        raise EnvError(
            f"The env function must return an environment, not {first!r}. "
            "For a game, give --partners (partners=) too."
        )
    with WarnOnce():
        second = make()
    if second.unwrapped is first.unwrapped:
        return _from_any(first)
    with contextlib.closing(first), contextlib.closing(second):
        return _from_host(first, make)


def _from_compiled(name: str, env: Environment, make: Maker | None = None) -> EnvFactory:
    found = (env.observation_space, env.action_space, env.reward_space, env.time_limit)
    return EnvFactory(name, *found, make or functools.partial(AsGymnasium, env), compiled=env)


def _from_host(
    env: gymnasium.Env, make: Callable[[], gymnasium.Env], name: str = "", borrowed: bool = False
) -> EnvFactory:
    name = name or (env.spec.id if env.spec else type(env.unwrapped).__name__)
    with Guard(name):
        found = (env.observation_space, env.action_space, layers.reward_space(env))
    made_with = identity.of_host(env)
    return EnvFactory(
        name, *found, layers.time_limit(env), make, borrowed=borrowed, made_with=made_with
    )


def _from_vector(env: VectorEnv) -> EnvFactory:
    inner: Any = env.unwrapped
    name = getattr(inner.spec, "id", None) or type(inner).__name__
    reward_space = getattr(inner, "single_reward_space", getattr(inner, "reward_space", None))
    with Guard(name), layers.members(env) as copies:
        made_with, limits = identity.of_host(env, *copies[:1]), [*map(layers.time_limit, copies)]
        reward_space = layers.reward_space(copies[0]) if copies else reward_space
    if layers.is_envpool(inner):
        if inner.config["batch_size"] not in (0, inner.num_envs):
            raise EnvError(f"{name} steps only some copies at a time. Leave out its batch_size.")
        limits = [inner.config["max_episode_steps"]]
    elif not copies and (spec := inner.spec) is not None:
        limits = [spec.kwargs.get("max_episode_steps", spec.max_episode_steps)]
    known = [limit for limit in limits if limit and 0 < limit < 2**31 - 1]
    return EnvFactory(
        name,
        env.single_observation_space,
        env.single_action_space,
        reward_space,
        max(known, default=None) if len(known) == len(limits) else None,
        lambda: env,
        borrowed=True,
        vector=env,
        made_with=made_with,
    )


def objectives_of(env: EnvFactory) -> tuple[Objective, ...]:
    """Those that it declares as `objectives`, or else `reward_0`, `reward_1` and so on."""
    shape = () if env.reward_space is None else env.reward_space.shape
    if len(shape) != 1 or shape[0] < 2:
        raise EnvError(
            f"{env.name} has rewards of the shape {shape}, and a front needs two objectives or "
            "more. Give it a reward_space and a vector reward, as in MO-Gymnasium."
        )
    if (declared := env.objectives or _declared(env, shape[0])) is None:
        return numbered(shape[0])
    names = {each.name for each in declared if isinstance(each, Objective)}
    if not len(names) == len(declared) == shape[0]:
        given = [getattr(each, "name", each) for each in declared]
        raise EnvError(
            f"{env.name} has {shape[0]} rewards, so its objectives must be {shape[0]} "
            f"tacit.Objective values with different names, not {given}."
        )
    return tuple(declared)


def numbered(count: int) -> tuple[Objective, ...]:
    return tuple(Objective(f"reward_{index}") for index in range(count))


def _objective(given: Objective | str) -> Objective:
    if isinstance(given, Objective):
        return given
    parts = [part.strip() for part in checked("An objective", given, str).split(",")]
    name, options = split_id(",".join("cost=true" if part == "cost" else part for part in parts))
    if "," in name:
        raise SettingError(
            f"The objective {given!r} is not a name and its fields, as in floods,cost,unit=m3. "
            "Give each objective by itself."
        )
    known = [field.name for field in dataclasses.fields(Objective)][1:]
    for key in options.keys() - known:
        raise SettingError(f"An objective has no field {key!r}. {suggest(key, known)}")
    return Objective(name, **options)


def _declared(env: EnvFactory, count: int) -> Any:
    """None unless it is meant for Tacit: an environment may use the name for something else."""
    if (whole := env.compiled or env.vector) is not None:
        found = getattr(whole, "objectives", None)
    else:
        with env.instance() as copy:
            found = layers.attribute(copy, "objectives")
    if not isinstance(found, list | tuple):
        return None
    if len(found) == count and all(isinstance(each, str) for each in found):
        return [Objective(name) for name in found]
    return found if any(isinstance(each, Objective) for each in found) else None
