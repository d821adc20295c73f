"""The objectives of an environment with a vector reward, on either path."""

from typing import Any

from tacit.core.errors import EnvError
from tacit.core.objectives import Objective
from tacit.envs.source import Source


def objectives_of(env: Source) -> tuple[Objective, ...]:
    """Those that it declares as `objectives`, or else `reward_0`, `reward_1` and so on."""
    shape = () if env.reward_space is None else env.reward_space.shape
    if len(shape) != 1 or shape[0] < 2:
        raise EnvError(
            f"{env.name} has rewards of the shape {shape}, and a front needs two objectives or "
            "more. Give it a reward_space and a vector reward, as in MO-Gymnasium."
        )
    if (declared := _declared(env, shape[0])) is None:
        return tuple(Objective(f"reward_{index}") for index in range(shape[0]))
    names = {each.name for each in declared if isinstance(each, Objective)}
    if not len(names) == len(declared) == shape[0]:
        raise EnvError(
            f"{env.name} has {shape[0]} rewards, so its objectives must be {shape[0]} "
            f"tacit.Objective values with different names, not {declared!r}."
        )
    return tuple(declared)


def _declared(env: Source, count: int) -> Any:
    """None unless it is meant for Tacit: an environment may use the name for something else."""
    if not isinstance(found := _attribute(env), list | tuple):
        return None
    if len(found) == count and all(isinstance(each, str) for each in found):
        return [Objective(name) for name in found]
    return found if any(isinstance(each, Objective) for each in found) else None


def _attribute(env: Source) -> Any:
    if (whole := env.compiled or env.vector) is not None:
        return getattr(whole, "objectives", None)
    with env.instance() as copy:
        return copy.get_wrapper_attr("objectives") if copy.has_wrapper_attr("objectives") else None
