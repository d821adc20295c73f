"""What a run is asked to learn from, and whether that suits its algorithm. Nothing is opened."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from tacit.core.errors import SettingError
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.envs.agents import PolicyLike
from tacit.envs.factory import EnvLike
from tacit.envs.games.partners import Partners
from tacit.envs.games.seating import FixedPartnerEnv
from tacit.imitation.dagger import DAgger
from tacit.nn.policy import Policy
from tacit.nn.reward import Reward
from tacit.rl.algorithm import Algorithm

Related: TypeAlias = Episodes | Reward | PathLike

_REFUSALS = {
    "data": "stored episodes. To start from them, clone them and use --init.",
    "expert": "a live expert. Record it with `tacit collect` instead.",
    "reward": "a reward file. Give that to PPO instead.",
    "init": "a starting policy. Leave out --init.",
    "related": "related tasks. Give them to population-irl or meta-airl.",
    "returns": "supplied returns. Give them to BAIL instead.",
}


class Request(NamedTuple):
    """Those arguments of `tacit.train` that make a `RunSpec`, as they were given.

    Attributes:
        by_hand: DAgger's demonstrations may come later, so it needs no expert.
    """

    algorithm: Algorithm[Any]
    env: EnvLike | None = None
    data: Episodes | PathLike | None = None
    steps: int | None = None
    seed: int = 0
    init: Policy | PathLike | None = None
    expert: PolicyLike | None = None
    expert_env: EnvLike | None = None
    reward: Reward | PathLike | None = None
    related: Sequence[Related] | Related | None = None
    returns: ArrayLike | PathLike | None = None
    partners: Partners | None = None
    seat: int = 1
    workers: int | None = None
    timeout: float = 120
    by_hand: bool = False

    @property
    def related_tasks(self) -> list[Any]:
        if self.related is None:
            return []
        return list(self.related) if isinstance(self.related, list | tuple) else [self.related]

    def check(self) -> None:
        """Raise if the algorithm lacks an input that it needs, or has one that it can't use."""
        if not isinstance(algorithm := self.algorithm, Algorithm):
            raise SettingError(f"Expected an algorithm, such as tacit.GAIL(), not {algorithm!r}.")
        given = self._replace(related=self.related_tasks or None)._asdict()
        has = {key for key, value in given.items() if value is not None}
        if isinstance(self.env, FixedPartnerEnv):
            has.add("partners")
        _check_needs(algorithm, has)
        for key, refusal in _REFUSALS.items():
            if key in has and not takes(algorithm, key):
                raise SettingError(f"{type(algorithm).__name__} doesn't learn from {refusal}")
        _check_teacher(algorithm, has, self.by_hand)


def takes(algorithm: Algorithm[Any], key: str) -> bool:
    """Whether it can use `data`, `expert`, `reward`, `init`, `related` or `returns`."""
    inputs = algorithm.inputs
    if key == "reward":
        paid = inputs.reward and (inputs.env or inputs.model)
        return paid and not (inputs.objectives or inputs.partners)
    return not inputs.model if key == "init" else getattr(inputs, key)


def _check_needs(algorithm: Algorithm[Any], has: set[str]) -> None:
    name, inputs = type(algorithm).__name__, algorithm.inputs
    if inputs.env and "env" not in has:
        raise SettingError(f"{name} needs an environment to act in. Give one with --env (env=).")
    if inputs.model and "env" not in has:
        raise SettingError(f"{name} needs a task to plan in. Give one with --env (env=).")
    if inputs.related and "related" not in has:
        raise SettingError(f"{name} needs related tasks. Give them with --related (related=).")
    if inputs.partners and "partners" not in has:
        raise SettingError(f"{name} needs partners to play with. Give --partners (partners=).")
    if "partners" in has and "env" not in has:
        raise SettingError("Partners need a game to play. Give one with --env (env=).")


def _check_teacher(algorithm: Algorithm[Any], has: set[str], by_hand: bool) -> None:
    name, inputs = type(algorithm).__name__, algorithm.inputs
    if "expert_env" in has and "expert" not in has:
        raise SettingError("An expert's environment was given with no expert. Add --expert.")
    if isinstance(algorithm, DAgger):
        if "expert" not in has and not by_hand:
            raise SettingError("DAgger needs an expert to ask. Give --expert (expert=), or use BC.")
        if "expert_env" in has:
            raise SettingError("DAgger asks its expert in the learner's environment, not another.")
    elif {"data", "expert"} <= has:
        raise SettingError(f"{name} learns from stored episodes or from a live expert, not both.")
    elif (inputs.data or inputs.expert) and not has & {"data", "expert", "related"}:
        flags = [f"--{key} ({key}=)" for key in ("data", "expert") if getattr(inputs, key)]
        raise SettingError(f"{name} has nothing to learn from. Give {' or '.join(flags)}.")
