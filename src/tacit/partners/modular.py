"""An agent that keeps a game's rules apart from each partner's conventions, and its modules."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import numpy as np

from tacit.core import spaces
from tacit.core.arrays import Array, namespace
from tacit.core.errors import SettingError, SpaceError
from tacit.core.stacks import member, stacked
from tacit.core.storage import PathLike
from tacit.envs.agents import as_policy
from tacit.nn.policy import Policy
from tacit.nn.torsos import MLP, Torso, each


class Modular(Torso):
    """With partner i, the logits are the task module's plus those of partner module i.

    Attributes:
        task: Maps features to logits. Its last hidden layer is the latent z.
        partners: Each maps z to logits. Their weights are stacked along a leading axis.
        known: The identity of each module's partner, unless the modules have been trained as one.
        task_logits: If False the task module gives z alone, and its logits count as zeros.
    """

    task: MLP
    partners: MLP
    known: Array | None
    task_logits: bool = eqx.field(static=True, default=True)

    def __call__(self, features: Array) -> Array:
        """For a partner who could be anyone, the modules count by their mean."""
        rules, conventions = self.logits(features)
        return rules + conventions.mean(axis=0)

    @property
    def count(self) -> int:
        return len(self.partners.biases[0])

    def logits(self, features: Array) -> tuple[Array, Array]:
        """The task module's, and each partner module's along a leading axis."""
        latent = self.task.latent(features)
        conventions = each(self.partners, latent)
        if not self.task_logits:
            return namespace(latent).zeros_like(conventions[0]), conventions
        return self.task.last_layer(latent), conventions

    def index(self, identity: int) -> int | None:
        """The number of this partner's module, if it has one."""
        known = [] if self.known is None else np.asarray(self.known).tolist()
        return known.index(identity) if identity in known else None

    def for_partner(self, identity: int | None) -> Self:
        """With that partner's module alone, if it has one.

        Another learner trains the modules' mean, after which they stand for no partner.
        """
        if identity is None:
            return dataclasses.replace(self, known=None)
        return self if (index := self.index(identity)) is None else self.only(index)

    def only(self, index: int) -> Self:
        partners, known = jax.tree.map(
            lambda stack: stack[index : index + 1], (self.partners, self.known)
        )
        return dataclasses.replace(self, partners=partners, known=known)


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
    return policy.replace(torso=dataclasses.replace(second, task=first.task))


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
    if not isinstance(policy.torso, Modular):
        raise SettingError(f"That policy has no {wanted} to give. Train it with modular-ppo.")
    return policy.torso
