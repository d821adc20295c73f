"""Which inputs an algorithm needs, and which it refuses. Nothing is opened here."""

from typing import Any

from tacit.core.errors import SettingError
from tacit.imitation.dagger import DAgger
from tacit.rl.algorithm import Algorithm


def check_inputs(algorithm: Algorithm[Any], by_hand: bool, **given: Any) -> None:
    """Raise unless the `given` arguments of `train` that aren't None suit the algorithm."""
    name, inputs = type(algorithm).__name__, algorithm.inputs
    has = {key for key, value in given.items() if value is not None}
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
    special = inputs.objectives or inputs.partners
    refusals = {
        "data": (inputs.data, "stored episodes", "To start from them, clone them and use --init."),
        "expert": (inputs.expert, "a live expert", "Record it with `tacit collect` instead."),
        "reward": (
            inputs.reward and (inputs.env or inputs.model) and not special,
            "a reward file",
            "Give that to PPO instead.",
        ),
        "init": (not inputs.model, "a starting policy", "Leave out --init."),
        "related": (inputs.related, "related tasks", "Give them to population-irl or meta-airl."),
        "returns": (inputs.returns, "supplied returns", "Give them to BAIL instead."),
    }
    for key, (accepted, what, remedy) in refusals.items():
        if key in has and not accepted:
            raise SettingError(f"{name} doesn't learn from {what}. {remedy}")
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
