"""Making, reusing and exchanging the modules of a modular agent."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tacit.core import spaces
from tacit.core.errors import SettingError, SpaceError
from tacit.core.stacks import member, stacked
from tacit.core.storage import PathLike
from tacit.envs.agents import as_policy
from tacit.nn.modular import Modular
from tacit.nn.policy import Policy
from tacit.nn.torsos import MLP


def join(task: Policy | PathLike, partners: Policy | PathLike) -> Policy:
    """The agent with the task module of one agent, and the partner modules of another."""
    policy, donor = as_policy(task), as_policy(partners)
    first, second = _modular(policy, "task module"), _modular(donor, "partner modules")
    if spaces.Frozen(policy.action_space) != spaces.Frozen(donor.action_space):
        raise SpaceError(
            f"The task module's actions are {policy.action_space}, and the partner modules' are "
            f"{donor.action_space}. Join agents of the same game."
        )
    check_latent(first.task, second.partners)
    return policy.replace(network=dataclasses.replace(second, task=first.task))


def check_latent(task: MLP, partners: MLP) -> None:
    gives, takes = task.weights[-1].shape[0], partners.weights[0].shape[-2]
    if gives != takes:
        raise SettingError(
            f"The modules differ in size: the task module's z has {gives} numbers, and the "
            f"partner modules read {takes}. Train both with the same --hidden and --latent."
        )


def widths(network: MLP) -> tuple[int, ...]:
    """Of the hidden layers."""
    return tuple(bias.shape[-1] for bias in network.biases[:-1])


def partner_modules(
    task: MLP,
    hidden: Sequence[int],
    identities: Sequence[int],
    earlier: Modular | None,
    rng: np.random.Generator,
) -> MLP:
    """A module for each partner: the one that `earlier` has for it, or else a silent new one."""
    latent, outputs = task.weights[-1].shape
    found = []
    for identity in identities:
        if earlier is None or (index := earlier.index(identity)) is None:
            activation = task.activation if earlier is None else earlier.partners.activation
            found.append(MLP.create([latent, *hidden, outputs], rng, activation, 0.01))
            continue
        check_latent(task, earlier.partners)
        if widths(earlier.partners) != tuple(hidden):
            raise SettingError(
                f"The modules differ in size: the agent's partner modules have hidden layers of "
                f"{widths(earlier.partners)}, and new ones would have {tuple(hidden)}. Leave out "
                "--partner-hidden, or replace them all with --fresh partners."
            )
        found.append(member(earlier.partners, index))
    return stacked(found)


def _modular(policy: Policy, wanted: str) -> Modular:
    if not isinstance(policy.network, Modular):
        raise SettingError(f"That policy has no {wanted} to give. Train it with modular-ppo.")
    return policy.network
